"""The shapes of block-sparse results. As in kops._results, nothing here judges the inputs."""

from kops._frameworks import Shape
from kops._results import broadcast
from kops.sparse._layout import Layout


def sparse_shape(leading: Shape, layout: Layout) -> Shape:
    """Of the sparse tensor that goes with dense ones whose leading axes are [Z, H], [H] or []."""
    blocks, size = layout.num_blocks, layout.block_size
    if leading and len(layout.shape) == 2:
        blocks *= leading[-1]
    return (*leading[:-1], blocks, size, size)


def leading_axes(sparse: Shape, layout: Layout) -> Shape:
    """The [Z, H] that a sparse tensor stands for, less the axes that nothing speaks of."""
    heads = layout.shape[:-2]
    if not heads and len(sparse) > 2:
        count = sparse[-3] // layout.num_blocks if layout.num_blocks else 1
        if count != 1 or len(sparse) > 3:
            heads = (count,)
    return sparse[:-3] + heads


def matrix_shape(layout: Layout) -> tuple[int, int]:
    shape, size = layout.shape, layout.block_size
    return shape[-2] * size, shape[-1] * size


def sdd_shape(a: Shape, b: Shape, layout: Layout, transposed: bool) -> Shape:
    return sparse_shape(broadcast(a[:-2], b[:-2]), layout)


def dsd_shape(a: Shape, b: Shape, layout: Layout, transposed: bool) -> Shape:
    rows = matrix_shape(layout)[1 if transposed else 0]
    return (*broadcast(leading_axes(a, layout), b[:-2]), rows, *b[-1:])


def dds_shape(a: Shape, b: Shape, layout: Layout, transposed: bool) -> Shape:
    columns = matrix_shape(layout)[0 if transposed else 1]
    return (*broadcast(leading_axes(b, layout), a[:-2]), *a[-2:-1], columns)
