"""The block-sparse products and softmax. kops._dispatch says where a call goes."""

from kops._dispatch import dispatch
from kops._frameworks import Array
from kops.sparse._layout import Layout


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
    keywords = {"transpose_sparse": transpose_sparse, "tf32": tf32, "out": out}
    return dispatch("sdd", {"a": a, "b": b, "layout": layout}, keywords, sparse=True)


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
    keywords = {"transpose_sparse": transpose_sparse, "tf32": tf32, "out": out}
    return dispatch("dsd", {"a": a, "b": b, "layout": layout}, keywords, sparse=True)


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
    keywords = {"transpose_sparse": transpose_sparse, "tf32": tf32, "out": out}
    return dispatch("dds", {"a": a, "b": b, "layout": layout}, keywords, sparse=True)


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
    keywords = {
        "scale": scale,
        "bias": bias,
        "key_bias": key_bias,
        "mask": mask,
        "causal": causal,
        "q_position": q_position,
        "nan_if_hidden": nan_if_hidden,
        "out": out,
    }
    return dispatch("softmax", {"x": x, "layout": layout}, keywords, sparse=True)


def softmax_backward(
    dout: Array, out: Array, layout: Layout, *, scale: float = 1.0, dx: Array | None = None
) -> Array:
    """Returns the gradient of `x` in `out = softmax(x, layout, scale=scale, ...)`.

    That is scale * out * (dout - sum(out * dout)), summing over each row. `dx` receives it, and may
    be `dout` or `out`.
    """
    keywords = {"scale": scale, "dx": dx}
    return dispatch(
        "softmax_backward", {"dout": dout, "out": out, "layout": layout}, keywords, sparse=True
    )
