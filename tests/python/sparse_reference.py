"""Irregular grids, and block-sparse storage written from its definition."""

import numpy as np

BLOCK_SIZES = [16, 32, 64, 128]


def irregular_grid(*shape):
    """Random blocks, with an empty row and column, and an empty head if there are over two."""
    grid = np.random.default_rng(shape).random(shape) < 0.6
    grid[..., 0, 0] = True
    grid[..., 1, :] = grid[..., -2] = False
    if len(shape) == 3 and shape[0] > 2:
        grid[1] = False
    return grid


def token_mask(grid, size):
    return grid.repeat(size, axis=-2).repeat(size, axis=-1)


def stored(dense, grid, size):
    """The sparse tensor of a dense [Z, H, M, N]."""
    kept = np.argwhere(np.broadcast_to(grid, (dense.shape[1], *grid.shape[-2:])))
    blocks = [
        dense[:, head, row * size : (row + 1) * size, column * size : (column + 1) * size]
        for head, row, column in kept
    ]
    return np.ascontiguousarray(np.stack(blocks, axis=1))
