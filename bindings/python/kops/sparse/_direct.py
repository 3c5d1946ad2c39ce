"""The block-sparse operations, straight to the C module, as kops._direct has the dense ones.

Each `opts` tuple holds the fields of the operation's C struct in order; None is the default.
"""

from collections.abc import Callable

from kops import _native
from kops._execution import run, run_into
from kops._frameworks import Array, Shape, framework_of
from kops._plan import plan_of
from kops._results import shape_of
from kops.sparse._layout import Layout
from kops.sparse._shapes import dds_shape, dsd_shape, sdd_shape


def _multiply(
    operation: Callable[..., int],
    result_shape: Callable[[Shape, Shape, Layout, bool], Shape],
    a: Array,
    b: Array,
    layout: Layout,
    transposed: bool,
    tf32: bool,
    out: Array | None,
) -> Array:
    framework = framework_of("a", a)
    plan = plan_of(layout)
    opts = (transposed, tf32)
    if out is not None:
        run_into({"out": out}, operation, framework, a, b, plan, out, opts)
        return out
    shape = result_shape(shape_of("a", a), shape_of("b", b), layout, transposed)
    out = framework.empty(a, shape, a.dtype)
    run(operation, framework, a, b, plan, out, opts)
    return out


def sdd(
    a: Array,
    b: Array,
    layout: Layout,
    *,
    transpose_sparse: bool = False,
    tf32: bool = False,
    out: Array | None = None,
) -> Array:
    return _multiply(_native.kops_sparse_sdd, sdd_shape, a, b, layout, transpose_sparse, tf32, out)


def dsd(
    a: Array,
    b: Array,
    layout: Layout,
    *,
    transpose_sparse: bool = False,
    tf32: bool = False,
    out: Array | None = None,
) -> Array:
    return _multiply(_native.kops_sparse_dsd, dsd_shape, a, b, layout, transpose_sparse, tf32, out)


def dds(
    a: Array,
    b: Array,
    layout: Layout,
    *,
    transpose_sparse: bool = False,
    tf32: bool = False,
    out: Array | None = None,
) -> Array:
    return _multiply(_native.kops_sparse_dds, dds_shape, a, b, layout, transpose_sparse, tf32, out)


def softmax(
    x: Array,
    layout: Layout,
    *,
    scale: float = 1.0,
    bias: Array | None = None,
    key_bias: Array | None = None,
    mask: Array | None = None,
    causal: bool = False,
    q_position: int | None = None,
    nan_if_hidden: bool = False,
    out: Array | None = None,
) -> Array:
    framework = framework_of("x", x)
    plan = plan_of(layout)
    opts = (scale, bias, key_bias, mask, causal, q_position, nan_if_hidden)
    if out is not None:
        run_into({"out": out}, _native.kops_sparse_softmax, framework, x, plan, out, opts)
        return out
    out = framework.empty(x, shape_of("x", x), x.dtype)
    run(_native.kops_sparse_softmax, framework, x, plan, out, opts)
    return out


def softmax_backward(
    dout: Array, out: Array, layout: Layout, *, scale: float = 1.0, dx: Array | None = None
) -> Array:
    framework = framework_of("dout", dout)
    operation = _native.kops_sparse_softmax_backward
    plan = plan_of(layout)
    opts = (scale, None, None, None, None, None, None)
    if dx is not None:
        run_into({"dx": dx}, operation, framework, dout, out, plan, dx, opts)
        return dx
    dx = framework.empty(dout, shape_of("dout", dout), dout.dtype)
    run(operation, framework, dout, out, plan, dx, opts)
    return dx
