"""Where a call goes: through a framework that must see it, or straight to the C module.

The commonest calls never get here. A public function first offers its call to the C module's
shortcut, which returns None unless all arrays are plain ones of NumPy or PyTorch and nothing has to
see them.

torch.compile traces this module, perhaps as the first use of kops in a process. So frameworks are
found in sys.modules, and kops.torch is imported by plain statements, which Dynamo runs.
"""

import functools
import importlib
import sys
from typing import Any

from kops._arguments import leading_array, read_arrays
from kops._frameworks import Array

# For dense and for block-sparse operations.
_DIRECT = ("kops._direct", "kops.sparse._direct")
_TORCH = ("kops.torch._operations", "kops.torch._sparse")
_JAX = ("kops.jax._operations", "kops.jax._sparse")

_NUMBERS = ("alpha", "beta", "scale", "softcap")

_load = functools.cache(importlib.import_module)


def is_compiling() -> bool:
    """True while Dynamo reads the caller's code, which must then keep out of the C module."""
    compiler = sys.modules.get("torch.compiler")
    try:
        return compiler is not None and compiler.is_dynamo_compiling()
    except AttributeError:  # before torch 2.3, or while another thread imports it
        return False


def dispatch(
    name: str, operands: dict[str, Any], keywords: dict[str, Any], sparse: bool = False
) -> Any:
    """Calls the function `name` of the module that serves these arguments."""
    torch: Any = sys.modules.get("torch")
    compiling = is_compiling()
    if compiling and not isinstance(leading_array(operands, keywords), torch.Tensor):
        # Dynamo would take NumPy's arrays for tensors, so the call is left out of the graph.
        return torch.compiler.disable(dispatch)(name, operands, keywords, sparse)

    arrays = read_arrays(operands, keywords)
    if compiling:
        module = _import_while_compiling(sparse)
    elif torch is not None and isinstance(arrays[0], torch.Tensor):
        # A learned number goes there too, to be refused: reading it would lose its gradient.
        numbers = [keywords[key] for key in _NUMBERS if key in keywords]
        must_see = _load("kops._frameworks.torch").must_see(arrays + numbers)
        module = _load((_TORCH if must_see else _DIRECT)[sparse])
    else:
        module = _load((_JAX if _is_for_jax(arrays) else _DIRECT)[sparse])
    return getattr(module, name)(*operands.values(), **keywords)


def _is_for_jax(arrays: list[Array]) -> bool:
    jax = sys.modules.get("jax")
    if jax is None:
        return False
    tracer = jax.core.Tracer
    return isinstance(arrays[0], jax.Array) or any(isinstance(each, tracer) for each in arrays)


def _import_while_compiling(sparse: bool) -> Any:
    if sparse:
        import kops.torch._sparse as sparse_operations

        return sparse_operations
    import kops.torch._operations as operations

    return operations
