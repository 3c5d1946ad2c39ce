"""Matmul, add and softmax: keywords and the allocation of results, over the functions of kops.h.

Each `opts` tuple holds the fields of the operation's C struct in order; None is the default.
"""

from typing import Literal

from kops import _native, _results
from kops._enums import ACTIVATION
from kops._errors import InvalidError
from kops._execution import run, run_into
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
    if out is not None:
        if out_dtype is not None:
            _results.check_out_dtype(out, out_dtype)
        run_into({"out": out}, _native.kops_matmul, framework, a, b, out, opts)
        return out
    if beta:
        raise InvalidError(f"beta: expected 0 when there is no out= to read, got {beta!r}")
    shape = _results.matmul_shape(shape_of("a", a), shape_of("b", b))
    scaled = scale_a is not None or scale_b is not None
    out = framework.empty(a, shape, _results.matmul_dtype(framework, a, out_dtype, scaled))
    run(_native.kops_matmul, framework, a, b, out, opts)
    return framework.finished(a, out)


def add(x: Array, y: Array, *, out: Array | None = None) -> Array:
    framework = framework_of("x", x)
    if out is not None:
        run_into({"out": out}, _native.kops_add, framework, x, y, out)
        return out
    out = framework.empty(x, _results.broadcast(shape_of("x", x), shape_of("y", y)), x.dtype)
    run(_native.kops_add, framework, x, y, out)
    return framework.finished(x, out)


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
    if out is not None:
        run_into({"out": out}, _native.kops_softmax, framework, x, out, opts)
        return out
    out = framework.empty(x, shape_of("x", x), x.dtype)
    run(_native.kops_softmax, framework, x, out, opts)
    return framework.finished(x, out)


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
    if dx is not None:
        run_into({"dx": dx}, _native.kops_softmax_backward, framework, dout, out, dx, opts)
        return dx
    dx = framework.empty(dout, shape_of("dout", dout), dout.dtype)
    run(_native.kops_softmax_backward, framework, dout, out, dx, opts)
    return framework.finished(dout, dx)
