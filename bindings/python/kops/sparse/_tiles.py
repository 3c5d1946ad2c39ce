"""Shrinks matrices by reducing each square tile to one value."""

import numpy as np

from kops.sparse._arguments import HostArray


def reduce_tiles(operation: np.ufunc, matrices: HostArray, side: int, dtype: type) -> HostArray:
    """Tiles the last two axes; the last row and the last column of tiles may be ragged."""
    rows, columns = (range(0, extent, side) for extent in matrices.shape[-2:])
    result: HostArray = np.zeros((*matrices.shape[:-2], len(rows), len(columns)), dtype)
    starts = np.array(columns, np.intp)
    # A strip at a time, so that no temporary is as large as the matrices.
    for row, start in enumerate(rows):
        strip = operation.reduce(matrices[..., start : start + side, :], axis=-2, dtype=dtype)
        result[..., row, :] = operation.reduceat(strip, starts, axis=-1)
    return result
