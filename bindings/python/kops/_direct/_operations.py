"""Matmul, add and softmax: keywords and the allocation of results, over the functions of kops.h.

Each `opts` tuple holds the fields of the operation's C struct in order; None is the default.
"""

from typing import Literal

from kops import _native, _results
from kops._direct._run import compute
from kops._enums import ACTIVATION
from kops._frameworks import Array, DType, Shape, framework_of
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
    if out is None:
        _results.check_no_beta(beta)
    elif out_dtype is not None:
        _results.check_out_dtype(out, out_dtype)

    def result() -> tuple[Shape, DType]:
        shape = _results.matmul_shape(shape_of("a", a), shape_of("b", b))
        scaled = scale_a is not None or scale_b is not None
        return shape, _results.matmul_dtype(framework, a, out_dtype, scaled)

    return compute(
        _native.kops_matmul, framework, (a, b), out, opts, result=result, keeps_subclass=True
    )


def add(x: Array, y: Array, *, out: Array | None = None) -> Array:
    return compute(
        _native.kops_add,
        framework_of("x", x),
        (x, y),
        out,
        result=lambda: (_results.broadcast(shape_of("x", x), shape_of("y", y)), x.dtype),
        keeps_subclass=True,
    )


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
    return compute(
        _native.kops_softmax,
        framework_of("x", x),
        (x,),
        out,
        (axis, scale, bias, mask, log),
        result=lambda: (shape_of("x", x), x.dtype),
        keeps_subclass=True,
    )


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
    return compute(
        _native.kops_softmax_backward,
        framework_of("dout", dout),
        (dout, out),
        dx,
        (axis, scale, None, mask, log),
        result=lambda: (shape_of("dout", dout), dout.dtype),
        out_name="dx",
        keeps_subclass=True,
    )
