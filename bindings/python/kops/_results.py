"""The shapes and types of the results that the package allocates.

Nothing here judges the inputs. For ones that do not fit together it gives some answer, so that the
call reaches the library, which says what is wrong.
"""

import functools
from collections.abc import Callable
from itertools import zip_longest

from kops._errors import InvalidError
from kops._frameworks import Array, DType, Framework, Shape, framework_of


def shape_of(name: str, array: Array) -> Shape:
    try:
        return tuple(array.shape)
    except AttributeError:
        framework_of(name, array)  # has the better message for what is no array at all
        raise InvalidError(f"{name}: {type(array).__name__} has no shape; pass out=") from None


def broadcast(x: Shape, y: Shape) -> Shape:
    if x == y or not y:
        return x
    pairs = zip_longest(reversed(x), reversed(y), fillvalue=1)
    return tuple(n if m == 1 else m for m, n in pairs)[::-1]


def matmul_shape(a: Shape, b: Shape) -> Shape:
    """By NumPy's rules: a vector operand leaves no axis in the result."""
    columns = b[-1:] if len(b) > 1 else ()
    return broadcast(a[:-2], b[:-2]) + a[-2:-1] + columns


def attention_shape(q: Shape, v: Shape) -> Shape:
    return q[:-1] + v[-1:]


def lse_shape(q: Shape) -> Shape:
    """[B, H, Sq] for queries [B, Sq, H, D], and [H, T] for [T, H, D]."""
    return q[:-3] + q[-2:-1] + q[-3:-2]


def allocator_of_rows(framework: Framework, shape: Shape) -> Callable[[Array, Shape, DType], Array]:
    """Zeros for a packed shape, since the library skips the rows outside every sequence."""
    return framework.zeros if len(shape) == 3 else framework.empty


def spell_type(dtype: DType) -> str:
    """The name that frameworks agree on: "float16" for torch.float16 and numpy.float16 alike."""
    return dtype.__name__ if isinstance(dtype, type) else str(dtype).rpartition(".")[2]


type_name = functools.cache(spell_type)  # NumPy takes microseconds to spell one


def matmul_type_name(name: str, scaled: bool) -> str:
    """The default for a product in the named type; `scaled` says whether either scale is given."""
    if name == "int8":
        return "bfloat16" if scaled else "int32"
    return "bfloat16" if name.startswith("float8") else name


def lse_type_name(q: DType) -> str:
    return "float64" if type_name(q) == "float64" else "float32"


def matmul_dtype(framework: Framework, a: Array, out_dtype: DType, scaled: bool) -> DType:
    if out_dtype is not None:
        return framework.dtype(a, type_name(out_dtype))
    own = type_name(a.dtype)
    name = matmul_type_name(own, scaled)
    return a.dtype if name == own else framework.dtype(a, name)


def beta_without_out(beta: float) -> InvalidError:
    """The library cannot know that a new array holds nothing yet."""
    return InvalidError(f"beta: expected 0 when there is no out= to read, got {beta!r}")


def check_out_dtype(out: Array, out_dtype: DType) -> None:
    """The library sees only `out`, so it cannot notice an `out_dtype` that disagrees."""
    wanted = type_name(out_dtype)
    actual = type_name(getattr(out, "dtype", out_dtype))
    if wanted != actual:
        raise InvalidError(f"out_dtype: expected the type of out, {actual}, got {wanted}")


def float_dtype(framework: Framework, like: Array, array: Array) -> DType:
    """The float type of `array` in the framework of `like`, which may be another."""
    name = type_name(getattr(array, "dtype", like.dtype))
    is_float = name in ("float16", "bfloat16", "float32", "float64")
    return framework.dtype(like, name) if is_float and name != type_name(like.dtype) else like.dtype


def lse_dtype(framework: Framework, q: Array) -> DType:
    return framework.dtype(q, lse_type_name(q.dtype))
