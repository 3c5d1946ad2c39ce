"""`triton.ops`, which Triton has removed, with its signatures and meanings, on CUDA and the CPU.

Import from here, or call install() and leave the imports as they are. Triton is not needed. As
there, `matmul` names a function, and `from ... import` reaches the submodule of that name.
"""

import importlib

from kops.compat._aliases import install_as, is_importable
from kops.compat.triton_ops import blocksparse
from kops.compat.triton_ops.flash_attention import attention
from kops.compat.triton_ops.matmul import _matmul, get_higher_dtype, matmul

__all__ = ["_matmul", "attention", "blocksparse", "get_higher_dtype", "install", "matmul"]


def install() -> None:
    """Makes `triton.ops` and its submodules resolve to this package.

    An installed Triton is imported, and the rest of it stays as it is.
    """
    if not is_importable("triton"):
        # PyTorch looks for Triton once, on loading this, and would take an empty one for real.
        importlib.import_module("torch._dynamo")
    install_as(__name__, "triton.ops")
