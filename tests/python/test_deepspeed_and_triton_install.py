"""install(), in fresh interpreters: with no package of the old name, and with a mock of one."""

import subprocess
import sys
import textwrap

import pytest

pytestmark = [pytest.mark.check, pytest.mark.usefixtures("torch")]

MOCK = {
    "deepspeed/__init__.py": "from . import ops\nmarker = 'real'",
    "deepspeed/ops/__init__.py": "from . import adam, sparse_attention",
    "deepspeed/ops/adam.py": "",
    "deepspeed/ops/sparse_attention/__init__.py": "from .matmul import MatMul",
    "deepspeed/ops/sparse_attention/matmul.py": "MatMul = None",
    "triton/__init__.py": "marker = 'real'",
}

ABSENT = """
    import sys

    class Without:
        def __init__(self, finder):
            self.finder = finder

        def __getattr__(self, name):
            return getattr(self.finder, name)

        def find_spec(self, name, *rest):
            hidden = name in ("deepspeed", "triton")
            return None if hidden else self.finder.find_spec(name, *rest)

    sys.meta_path[:] = map(Without, sys.meta_path)
"""

INSTALL_AND_IMPORT = """
    from kops.compat import deepspeed as ours, triton_ops

    for _ in range(2):
        ours.install()
        triton_ops.install()

    import deepspeed.ops.sparse_attention.softmax
    from deepspeed.ops import sparse_attention
    from deepspeed.ops.sparse_attention.bert_sparse_self_attention import BertSparseSelfAttention
    from deepspeed.ops.sparse_attention.matmul import MatMul
    from deepspeed.ops.sparse_attention.sparse_attention_utils import SparseAttentionUtils
    from deepspeed.ops.sparse_attention.sparse_self_attention import SparseSelfAttention
    from deepspeed.ops.sparse_attention.sparsity_config import FixedSparsityConfig

    assert sparse_attention is ours
    assert deepspeed.ops.sparse_attention.softmax.Softmax is ours.Softmax
    assert (MatMul, FixedSparsityConfig) == (ours.MatMul, ours.FixedSparsityConfig)

    import triton.ops.blocksparse
    from triton.ops.blocksparse.softmax import softmax
    from triton.ops.flash_attention import attention
    from triton.ops.matmul import get_higher_dtype, matmul

    assert triton.ops is triton_ops
    assert (softmax, attention) == (triton.ops.blocksparse.softmax, triton.ops.attention)
    assert matmul is triton.ops.matmul is triton.ops._matmul.apply
"""


def run(directory, *parts):
    script = "\n".join(map(textwrap.dedent, parts))
    path = f"import sys; sys.path.insert(0, {str(directory)!r})"
    command = [sys.executable, "-c", f"{path}\n{script}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_without_the_packages_torch_still_trains(tmp_path):
    train = """
        import torch
        from torch.utils._triton import has_triton_package

        torch.optim.SGD([torch.ones(1, requires_grad=True)]).step()
        assert not has_triton_package()
    """
    run(tmp_path, ABSENT, INSTALL_AND_IMPORT, train)


def write(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def test_package_that_fails_to_import_gives_a_warning(tmp_path):
    write(tmp_path, {**MOCK, "deepspeed/ops/adam.py": "raise AttributeError('too old')"})
    errors = run(tmp_path, INSTALL_AND_IMPORT)
    assert "deepspeed cannot be imported" in errors
    assert "too old" in errors


@pytest.mark.parametrize("before", ["", "import deepspeed, triton"], ids=["installed", "imported"])
def test_the_rest_of_a_real_package_stays(tmp_path, before):
    write(tmp_path, MOCK)
    after = "import deepspeed.ops.adam; assert deepspeed.marker == triton.marker == 'real'"
    run(tmp_path, before, INSTALL_AND_IMPORT, after)
