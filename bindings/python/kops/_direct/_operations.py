"""Matmul, add and softmax: keywords and the allocation of results, over the functions of kops.h.

Each `opts` tuple holds the fields of the operation's C struct in order; None is the default.
"""

from typing import Literal

from kops import _native, _results
from kops._direct._run import run
from kops._enums import ACTIVATION
from kops._frameworks import Array, DType, framework_of
from kops._results import shape_of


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
    framework = framework_of("a", a)
    code = None if activation is None else ACTIVATION.code("activation", activation)
    opts = (alpha, beta, bias, scale_a, scale_b, code, tf32)
    result = out
    if out is None:
        if beta:
            raise _results.beta_without_out(beta)
        shape = _results.matmul_shape(shape_of("a", a), shape_of("b", b))
        scaled = scale_a is not None or scale_b is not None
        result = framework.empty(a, shape, _results.matmul_dtype(framework, a, out_dtype, scaled))
    elif out_dtype is not None:
        _results.check_out_dtype(out, out_dtype)
    run(_native.kops_matmul, framework, (a, b, result, opts), ("out", out))
    return framework.finished(a, result) if out is None else out


def add(x: Array, y: Array, *, out: Array | None = None) -> Array:
    framework = framework_of("x", x)
    result = out
    if out is None:
        result = framework.empty(x, _results.broadcast(shape_of("x", x), shape_of("y", y)), x.dtype)
    run(_native.kops_add, framework, (x, y, result), ("out", out))
    return framework.finished(x, result) if out is None else out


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
    framework = framework_of("x", x)
    opts = (axis, scale, bias, mask, log)
    result = framework.empty(x, shape_of("x", x), x.dtype) if out is None else out
    run(_native.kops_softmax, framework, (x, result, opts), ("out", out))
    return framework.finished(x, result) if out is None else out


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
    framework = framework_of("dout", dout)
    opts = (axis, scale, None, mask, log)
    result = framework.empty(dout, shape_of("dout", dout), dout.dtype) if dx is None else dx
    run(_native.kops_softmax_backward, framework, (dout, out, result, opts), ("dx", dx))
    return framework.finished(dout, result) if dx is None else dx
