"""Matmul, add and softmax. kops._dispatch says where a call goes."""

from typing import Literal

from kops import _native
from kops._dispatch import dispatch, is_compiling
from kops._enums import ACTIVATION
from kops._errors import InvalidError
from kops._frameworks import Array, DType

# To NumPy, SciPy and JAX it means all axes, and to the C module the default one.
_NO_AXIS = "axis: expected an integer, got None; to normalise over all axes, flatten the array"


def matmul(
    a: Array,
    b: Array,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    bias: Array | None = None,
    activation: Literal["none", "relu", "gelu", "gelu_tanh", "silu"] | None = None,
    scale_a: Array | None = None,
    scale_b: Array | None = None,
    tf32: bool = False,
    out_dtype: DType | None = None,
    out: Array | None = None,
) -> Array:
    """Returns activation(alpha * (a @ b) + beta * out + bias), by NumPy's rules for the shapes.

    Args:
        beta: Any but 0 reads `out`, and so needs it.
        bias: Broadcasts to the result; of its type, or float32.
        scale_a: For int8 and fp8 inputs: float32 factors, one or one for each row of `a`.
        scale_b: The same, for each column of `b`.
        tf32: Lets float32 inputs be rounded to tf32 where that is faster.
        out_dtype: A type or its name. By default that of `a`; but int32 for int8 without scales,
            and bfloat16 for int8 with scales and for fp8.
    """
    if out_dtype is None and not is_compiling():
        code = None if activation is None else ACTIVATION.code("activation", activation)
        result = _native.shortcut_matmul(a, b, out, alpha, beta, bias, scale_a, scale_b, code, tf32)
        if result is not None:
            return result
    keywords = {
        "alpha": alpha,
        "beta": beta,
        "bias": bias,
        "activation": activation,
        "scale_a": scale_a,
        "scale_b": scale_b,
        "tf32": tf32,
        "out_dtype": out_dtype,
        "out": out,
    }
    return dispatch("matmul", {"a": a, "b": b}, keywords)


def add(x: Array, y: Array, *, out: Array | None = None) -> Array:
    """Returns x + y, broadcasting, in one float type. `out` may be `x` or `y`."""
    if not is_compiling():
        result = _native.shortcut_add(x, y, out)
        if result is not None:
            return result
    return dispatch("add", {"x": x, "y": y}, {"out": out})


def softmax(
    x: Array,
    axis: int = -1,
    *,
    scale: float = 1.0,
    bias: Array | None = None,
    mask: Array | None = None,
    log: bool = False,
    out: Array | None = None,
) -> Array:
    """Returns softmax(scale * x + bias) along an axis. `out` may be `x`.

    Args:
        bias: Broadcasts to `x`; of its type, or float32.
        mask: Broadcasts to `x`; true keeps an entry. A row with nothing kept gives zeros.
        log: Gives log-softmax.
    """
    if axis is None:
        raise InvalidError(_NO_AXIS)
    if not is_compiling():
        result = _native.shortcut_softmax(x, out, axis, scale, bias, mask, log)
        if result is not None:
            return result
    keywords = {"axis": axis, "scale": scale, "bias": bias, "mask": mask, "log": log, "out": out}
    return dispatch("softmax", {"x": x}, keywords)


def softmax_backward(
    dout: Array,
    out: Array,
    axis: int = -1,
    *,
    scale: float = 1.0,
    mask: Array | None = None,
    log: bool = False,
    dx: Array | None = None,
) -> Array:
    """Returns the gradient of `x` in `out = softmax(x, axis, scale=scale, mask=mask, log=log)`.

    That is scale * out * (dout - sum(out * dout)), or with `log`,
    scale * (dout - exp(out) * sum(dout)). `dx` receives it, and may be `dout` or `out`.

    Args:
        mask: Entries that it hides get zero and enter no sum, whatever they hold.
    """
    if axis is None:
        raise InvalidError(_NO_AXIS)
    keywords = {"axis": axis, "scale": scale, "mask": mask, "log": log, "dx": dx}
    return dispatch("softmax_backward", {"dout": dout, "out": out}, keywords)
