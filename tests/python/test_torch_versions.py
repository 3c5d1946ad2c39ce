"""A PyTorch that lacks the private names that kops uses. Run as a script, this is such a process.

PyTorch needs those names itself, so they are missing only while kops looks them up.
"""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")

import torch
from torch.autograd import forward_ad
from torch.testing import assert_close

import kops
from torch_reference import Operators

pytestmark = pytest.mark.check

PACKAGE = Path(kops.__file__).parent
STATE = PACKAGE / "_frameworks" / "torch_state.py"
PRIVATE = re.findall(r'_private\(\s*"(\w+)', STATE.read_text())


def remove_private_names(patch):
    for name in PRIVATE:
        patch.delattr(torch._C, name, raising=False)
    patch.delattr(forward_ad, "_current_level")


def test_one_file_has_all_the_private_names():
    private = re.compile(r"torch\._C\b|\._current_level|\._schema\b")
    assert [path for path in PACKAGE.rglob("*.py") if private.search(path.read_text())] == [STATE]


def test_public_stand_ins_answer_alike():
    with pytest.MonkeyPatch.context() as patch:
        remove_private_names(patch)
        state = runpy.run_path(str(STATE))
    questions = [state[name] for name in ("is_autocast_on", "is_deterministic", "is_jit_tracing")]
    assert [ask() for ask in questions] == [False, False, False]
    with torch.autocast("cpu"):
        assert [ask() for ask in questions] == [True, False, False]
    torch.use_deterministic_algorithms(True)
    try:
        assert [ask() for ask in questions] == [False, True, False]
    finally:
        torch.use_deterministic_algorithms(False)


def test_operations_work_without_the_private_names():
    result = subprocess.run(
        [sys.executable, __file__], capture_output=True, text=True, timeout=180, check=False
    )
    assert result.returncode == 0, result.stderr


def main():
    with pytest.MonkeyPatch.context() as patch:
        remove_private_names(patch)
        from kops._frameworks import torch_state
    from kops.torch import scaled_dot_product_attention as attend

    assert torch_state.empty_on_cpu is None
    x = torch.randn(2, 2, 4, 4)
    leaf = x.clone().requires_grad_()
    for _ in range(2):  # the second call finds the C module's shortcut set up
        assert_close(kops.matmul(x, x), x @ x)
    results = [
        function(leaf, leaf, leaf, is_causal=True)
        for function in (attend, torch.nn.functional.scaled_dot_product_attention)
    ]
    assert_close(*results)
    assert_close(*(torch.autograd.grad(result, leaf, x) for result in results))

    caches = [torch.zeros(2, 3, 4, 4) for _ in range(2)]
    kops.append_kv(x, -x, torch.ones(2, dtype=torch.int32), *caches)
    assert_close([cache[:, 1:] for cache in caches], [x, -x])

    assert_close(torch.vmap(kops.softmax)(x), x.softmax(-1))
    with torch.autocast("cpu"):
        assert kops.matmul(x, x).dtype == torch.bfloat16
    with Operators() as seen:
        kops.add(x, x)
    assert list(seen.arguments) == ["add"]
    with forward_ad.dual_level(), pytest.raises(kops.UnsupportedError, match="forward-mode"):
        kops.add(forward_ad.make_dual(x, x), x)


if __name__ == "__main__":
    main()
