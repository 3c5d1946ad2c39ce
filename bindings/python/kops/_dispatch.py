"""Where a call goes: through a framework that must see it, or straight to the C module.

torch.compile traces all of this, perhaps as the first use of kops in a process. So frameworks are
found in sys.modules, and imported by plain statements, which Dynamo runs as it meets them.
"""

import sys
from typing import Any

from kops import _direct
from kops._arguments import arrays_among
from kops._execution import is_dry_run
from kops._frameworks import Array


def is_compiling() -> bool:
    """True while Dynamo reads the caller's code, which must then keep out of the C module."""
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_dynamo_compiling()


def dispatch(
    name: str, operands: dict[str, Any], keywords: dict[str, Any], sparse: bool = False
) -> Any:
    """Calls the function `name` of the module that serves these arguments."""
    arrays = arrays_among(operands, keywords)
    if _is_for_torch(arrays):
        module = _torch_module(sparse)
    elif _is_for_jax(arrays):
        module = _jax_module(sparse)
    else:
        module = sys.modules["kops.sparse._direct"] if sparse else _direct
    return getattr(module, name)(*operands.values(), **keywords)


def _is_for_torch(arrays: list[Array]) -> bool:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(arrays[0], torch.Tensor):
        return False
    if torch.compiler.is_dynamo_compiling():
        return True
    import kops._frameworks.torch

    return kops._frameworks.torch.must_see(arrays)


def _is_for_jax(arrays: list[Array]) -> bool:
    jax = sys.modules.get("jax")
    if jax is None:
        return False
    if any(isinstance(array, jax.core.Tracer) for array in arrays):
        return True
    return isinstance(arrays[0], jax.Array) and not is_dry_run()


def _torch_module(sparse: bool) -> Any:
    if sparse:
        import kops.torch._sparse as sparse_operations

        return sparse_operations
    import kops.torch._operations as operations

    return operations


def _jax_module(sparse: bool) -> Any:
    if sparse:
        import kops.jax._sparse as sparse_operations

        return sparse_operations
    import kops.jax._operations as operations

    return operations
