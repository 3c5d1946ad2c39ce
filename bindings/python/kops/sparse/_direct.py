"""The block-sparse operations, straight to the C module, as kops._direct has the dense ones.

Each `opts` tuple holds the fields of the operation's C struct in order; None is the default.
"""

from collections.abc import Callable

from kops import _native
from kops._direct._run import Operation, run
from kops._frameworks import Array, Shape, framework_of
from kops._plan import plan_of
from kops._results import shape_of
from kops.sparse._layout import Layout
from kops.sparse._shapes import dds_shape, dsd_shape, sdd_shape


def _product(
    operation: Operation, result_shape: Callable[[Shape, Shape, Layout, bool], Shape]
) -> Callable[..., Array]:
    def multiply(
        a: Array,
        b: Array,
        layout: Layout,
        *,
        transpose_sparse: bool = False,
        tf32: bool = False,
        out: Array | None = None,
    ) -> Array:
        framework = framework_of("a", a)
        plan, opts, result = plan_of(layout), (transpose_sparse, tf32), out
        if out is None:
            shape = result_shape(shape_of("a", a), shape_of("b", b), layout, transpose_sparse)
            result = framework.empty(a, shape, a.dtype)
        run(operation, framework, (a, b, plan, result, opts), ("out", out))
        return result

    return multiply


sdd = _product(_native.kops_sparse_sdd, sdd_shape)
dsd = _product(_native.kops_sparse_dsd, dsd_shape)
dds = _product(_native.kops_sparse_dds, dds_shape)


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
    opts = (scale, bias, key_bias, mask, causal, q_position, nan_if_hidden)
    result = framework.empty(x, shape_of("x", x), x.dtype) if out is None else out
    run(_native.kops_sparse_softmax, framework, (x, plan_of(layout), result, opts), ("out", out))
    return result


def softmax_backward(
    dout: Array, out: Array, layout: Layout, *, scale: float = 1.0, dx: Array | None = None
) -> Array:
    framework = framework_of("dout", dout)
    opts = (scale, None, None, None, None, None, None)
    result = framework.empty(dout, shape_of("dout", dout), dout.dtype) if dx is None else dx
    arguments = (dout, out, plan_of(layout), result, opts)
    run(_native.kops_sparse_softmax_backward, framework, arguments, ("dx", dx))
    return result
