"""Between dense and sparse storage, by the framework's own indexing, for arrays of any type."""

import numpy as np

from kops._errors import InvalidError, UnsupportedError, blame
from kops._frameworks import Array, Framework, Shape, framework_of
from kops._plan import plan_of
from kops._results import shape_of
from kops.sparse._layout import Layout
from kops.sparse._shapes import leading_axes, matrix_shape, sparse_shape


def from_dense(dense: Array, layout: Layout) -> Array:
    """Returns the blocks of `dense` that the layout keeps, as a new sparse tensor.

    Args:
        dense: [Z, H, M, N], [H, M, N] or [M, N]. It broadcasts over the heads of the layout.
    """
    framework = _indexing_framework("dense", dense)
    plan_of(layout)
    shape = shape_of("dense", dense)
    batch, heads = (1, 1, *shape[:-2])[-2:]
    fits_heads = heads == 1 or layout.shape[:-2] in ((), (heads,))
    if len(shape) > 4 or shape[-2:] != matrix_shape(layout) or not fits_heads:
        expected = [*(layout.shape[:-2] or "H"), *matrix_shape(layout)]
        raise _misfit("dense", expected, layout, shape)

    tiles = dense.reshape(_tiled_shape(batch, heads, layout))
    kept = tiles[_kept_tiles(framework, tiles, layout)].swapaxes(0, 1)
    # By way of one axis, which makes the result contiguous whatever order indexing chose.
    return kept.ravel().reshape(sparse_shape(shape[:-2], layout))


def to_dense(sparse: Array, layout: Layout, *, fill: float = 0) -> Array:
    """Returns the [Z, H, M, N] that a sparse tensor stands for, with `fill` in the absent blocks.

    Z is left out if `sparse` has none, and then also H, for a single head of a shared layout.
    """
    framework = _indexing_framework("sparse", sparse)
    plan_of(layout)
    shape = shape_of("sparse", sparse)
    leading = leading_axes(shape, layout)
    if len(shape) > 4 or shape != sparse_shape(leading, layout):
        blocks = f"H * {layout.num_blocks}" if len(layout.shape) == 2 else layout.num_blocks
        raise _misfit("sparse", [blocks, layout.block_size, layout.block_size], layout, shape)

    batch, heads = (1, 1, *leading)[-2:]
    tiles = framework.empty(sparse, _tiled_shape(batch, heads, layout), sparse.dtype)
    index = _kept_tiles(framework, tiles, layout)
    try:
        tiles = framework.assigned(tiles, ..., fill)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise blame("fill", error) from error
    tiles = framework.assigned(tiles, index, sparse.reshape(batch, *shape[-3:]).swapaxes(0, 1))
    return tiles.reshape(leading + matrix_shape(layout))


def _indexing_framework(name: str, array: Array) -> Framework:
    framework = framework_of(name, array)
    if type(framework) is Framework:
        raise UnsupportedError(
            f"{name}: kops cannot index a {type(array).__name__};"
            " pass a NumPy, PyTorch, JAX or CuPy array"
        )
    return framework


def _tiled_shape(batch: int, heads: int, layout: Layout) -> Shape:
    rows, columns = layout.shape[-2:]
    return batch, heads, rows, layout.block_size, columns, layout.block_size


def _kept_tiles(framework: Framework, tiles: Array, layout: Layout) -> tuple[object, ...]:
    """The index that picks [blocks, Z, block_size, block_size] from an array of _tiled_shape."""
    heads = tiles.shape[1]
    grid = layout.grid
    if grid.ndim == 2:
        grid = np.broadcast_to(grid, (heads, *grid.shape))
    positions = np.stack(np.nonzero(grid))
    if heads == 1:
        positions[0] = 0
    head, row, column = framework.as_index(tiles, positions)
    whole = slice(None)
    return whole, head, row, whole, column, whole


def _misfit(name: str, expected: list[object], layout: Layout, shape: Shape) -> InvalidError:
    return InvalidError(
        f"{name}: expected shape [Z, {', '.join(map(str, expected))}] for layout"
        f" {list(layout.shape)} of block size {layout.block_size}, got {list(shape)}"
    )
