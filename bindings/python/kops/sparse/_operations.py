"""The block-sparse products and softmax: keywords and the allocation of results.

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
    opts = (bool(transposed), bool(tf32))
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
    """Sparse = dense @ dense: returns the blocks of a @ b that the layout keeps.

    Args:
        a: [Z, H, M, K]. Both operands broadcast over Z and H.
        b: [Z, H, K, N].
        transpose_sparse: The result holds the transpose of a @ b, which the layout describes.
        tf32: Lets float32 inputs be rounded to tf32 where that is faster.
    """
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
    """Dense = sparse @ dense: returns a @ b as [Z, H, M, N].

    Args:
        a: Sparse, with zeros for its absent blocks. It broadcasts over Z.
        b: [Z, H, K, N]. It broadcasts over Z and H.
        transpose_sparse: Multiplies by the transpose of `a`; the layout describes `a` as stored.
        tf32: Lets float32 inputs be rounded to tf32 where that is faster.
    """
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
    """Dense = dense @ sparse: returns a @ b as [Z, H, M, N].

    Args:
        a: [Z, H, M, K]. It broadcasts over Z and H.
        b: Sparse, with zeros for its absent blocks. It broadcasts over Z.
        transpose_sparse: Multiplies by the transpose of `b`; the layout describes `b` as stored.
        tf32: Lets float32 inputs be rounded to tf32 where that is faster.
    """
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
    """Returns softmax(scale * x + bias + key_bias) over the stored entries of each row.

    `x` and the result are sparse, and stand for [Z, H, M, N]. The other arrays are dense, and are
    read only where the layout has blocks. A row with nothing kept gives zeros. `out` may be `x`.

    Args:
        bias: Broadcasts to [Z, H, M, N]; of the type of `x`, or float32.
        key_bias: A second bias, for key padding; broadcasts to [Z, N].
        mask: Broadcasts to [Z, H, M, N]; true keeps an entry.
        causal: Hides the columns j > i + q_position of row i.
        q_position: By default N - M, which aligns bottom-right; 0 aligns top-left.
        nan_if_hidden: A row that keeps nothing gives NaN, as in an unfused softmax, and not zeros.
    """
    framework = framework_of("x", x)
    plan = plan_of(layout)
    opts = (scale, bias, key_bias, mask, bool(causal), q_position, bool(nan_if_hidden))
    if out is not None:
        run_into({"out": out}, _native.kops_sparse_softmax, framework, x, plan, out, opts)
        return out
    out = framework.empty(x, shape_of("x", x), x.dtype)
    run(_native.kops_sparse_softmax, framework, x, plan, out, opts)
    return out


def softmax_backward(
    dout: Array, out: Array, layout: Layout, *, scale: float = 1.0, dx: Array | None = None
) -> Array:
    """Returns the gradient of `x` in `out = softmax(x, layout, scale=scale, ...)`.

    That is scale * out * (dout - sum(out * dout)), summing over each row. `dx` receives it, and may
    be `dout` or `out`.
    """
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
