"""With no cuBLASLt, kops's own kernels multiply every type on the GPU."""

import os
import subprocess
import sys

import pytest

import kops
from backends import ON_GPU

pytestmark = ON_GPU

TYPES = [
    ("float64", "float64"),
    ("float32", "float32"),
    ("float16", "float16"),
    ("float16", "float32"),
    ("bfloat16", "bfloat16"),
    ("int8", "int32"),
    ("int8", "bfloat16"),
    ("float8_e4m3fn", "float32"),
    ("float8_e5m2", "bfloat16"),
]
# Batch, M, N and K: aligned, odd, one row, and few tiles over a long K, which cuBLASLt would get.
SHAPES = [(1, 256, 384, 128), (3, 67, 45, 51), (1, 1, 512, 256), (1, 64, 64, 2048)]


def check_product(torch, dtype, out_dtype, shape, b_is_transposed, **options):
    """Small integers make every sum exact, so the result is rounded just once."""
    batch, m, n, k = shape
    a, b = (torch.randint(-2, 3, (batch, rows, k)).double() for rows in (m, n))
    b = b.mT if b_is_transposed else b.mT.contiguous()
    operands = [x.float().to(dtype).cuda() for x in (a, b)]
    options["out_dtype"] = out_dtype

    report = kops.explain(kops.matmul, *operands, **options)
    assert not [name for name in report.candidates if name.startswith("cublaslt")]
    out = kops.matmul(*operands, **options)
    assert torch.equal(out.cpu(), (a @ b).to(out_dtype)), (dtype, shape, options, report.kernel)


def check_every_product(torch):
    torch.manual_seed(0)
    for shape in SHAPES:
        for b_is_transposed in (False, True):
            for names in TYPES:
                dtype, out_dtype = (getattr(torch, name) for name in names)
                check_product(torch, dtype, out_dtype, shape, b_is_transposed)
            check_product(torch, torch.float32, torch.float32, shape, b_is_transposed, tf32=True)


@pytest.mark.usefixtures("torch")
def test_matmul_is_right_in_every_type():
    # The library looks for cuBLASLt once, so this takes a new process.
    variables = os.environ | {"KOPS_CUBLASLT": "none"}
    done = subprocess.run(
        [sys.executable, __file__], env=variables, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stdout) == (0, "checked\n"), done.stderr


if __name__ == "__main__":
    import torch

    check_every_product(torch)
    print("checked")
