"""The usual layouts of self-attention. A row is a block of queries, a column a block of keys.

`tokens` need not be a multiple of the block size, since attention allows a ragged last block.
`causal` drops the blocks above the diagonal; within those on it, attention's own `causal` does.
"""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kops._errors import InvalidError
from kops._frameworks import Array
from kops.sparse._arguments import HostArray, read_integer, read_matrices
from kops.sparse._layout import Layout
from kops.sparse._tiles import reduce_tiles


def fixed(
    tokens: int,
    block_size: int,
    *,
    window_blocks: int = 4,
    global_blocks: int = 1,
    causal: bool = False,
    heads: int | None = None,
) -> Layout:
    """The fixed pattern of Sparse Transformers: a row sees its own window and the end of every one.

    Args:
        window_blocks: The sequence is cut into windows of this many blocks.
        global_blocks: How many blocks at the end of each window all rows see.
        causal: Drops the blocks above the diagonal. Attention still needs its own `causal`.
        heads: Gives each head its own grid. Each takes its global blocks just before those of the
            head before it, and starts again at the end when a window has no more.
    """
    side = _count_blocks(tokens, block_size)
    window_blocks = read_integer("window_blocks", window_blocks, least=1)
    global_blocks = read_integer("global_blocks", global_blocks)
    if global_blocks > window_blocks:
        raise InvalidError(
            f"global_blocks: expected at most window_blocks, {window_blocks}, got {global_blocks}"
        )
    blocks = np.arange(side)
    starts = blocks - blocks % window_blocks
    lengths = np.minimum(side - starts, window_blocks)

    grid = _empty_grid(heads, side)
    grid |= starts[:, None] == starts
    if global_blocks:
        group_from_end = (starts + lengths - 1 - blocks) // global_blocks
        groups = np.maximum(lengths // global_blocks, 1)
        for head, matrix in enumerate(_matrices(grid)):
            matrix |= group_from_end == head % groups
    return _finish(grid, block_size, causal)


def bigbird(
    tokens: int,
    block_size: int,
    *,
    window_blocks: int = 3,
    global_blocks: int = 1,
    random_blocks: int = 3,
    causal: bool = False,
    heads: int | None = None,
    seed: int = 0,
) -> Layout:
    """BigBird: a sliding window, global blocks at the start, and random blocks in every row.

    Args:
        window_blocks: The odd width of the band around the diagonal.
        global_blocks: How many leading blocks see, and are seen by, all others.
        random_blocks: How many different blocks each row draws, from all that `causal` leaves it.
            A draw may fall on the window or on a global block.
        causal: Drops the blocks above the diagonal. Attention still needs its own `causal`.
        heads: Gives each head its own draws.
        seed: The same seed gives the same layout in every process. No global generator is used.
    """
    side = _count_blocks(tokens, block_size)
    window_blocks = read_integer("window_blocks", window_blocks, least=1)
    if window_blocks % 2 == 0:
        raise InvalidError(f"window_blocks: expected an odd number, got {window_blocks}")
    global_blocks = read_integer("global_blocks", global_blocks)
    random_blocks = read_integer("random_blocks", random_blocks)
    # NumPy promises the raw stream of a bit generator for good, but not what Generator makes of it.
    bits = np.random.PCG64(read_integer("seed", seed))

    grid = _empty_grid(heads, side)
    choices = np.arange(1, side + 1) if causal else np.full(side, side)
    for matrix in _matrices(grid):
        _draw_blocks(matrix, min(random_blocks, side), choices, bits)
    grid |= _band(side, window_blocks // 2, window_blocks // 2)
    grid[..., :global_blocks, :] = grid[..., :global_blocks] = True
    return _finish(grid, block_size, causal)


def longformer(
    tokens: int,
    block_size: int,
    *,
    radius_tokens: int | Iterable[int] = 256,
    global_tokens: Iterable[int] = (0,),
    causal: bool = False,
) -> Layout:
    """Longformer: a sliding window, and chosen tokens whose blocks see and are seen by all.

    Args:
        radius_tokens: As in sliding_window(): one radius, or a list with one for each head.
        global_tokens: The positions of those tokens.
        causal: Drops the blocks above the diagonal. Attention still needs its own `causal`.
    """
    side = _count_blocks(tokens, block_size)
    radii = _read_integers("radius_tokens", radius_tokens)
    positions = _read_integers("global_tokens", global_tokens)
    if positions.ndim == 0:
        raise InvalidError(f"global_tokens: expected a list of positions, got {global_tokens!r}")
    if (positions >= tokens).any():
        raise InvalidError(
            f"global_tokens: expected positions below {tokens}, got {positions.max()}"
        )

    grid = np.zeros((*radii.shape, side, side), bool)
    for matrix, reach in zip(_matrices(grid), -(-radii.ravel() // block_size), strict=True):
        matrix |= _band(side, reach, reach)
    chosen = np.unique(positions // block_size)
    grid[..., chosen, :] = grid[..., chosen] = True
    return _finish(grid, block_size, causal)


def sliding_window(
    tokens: int, block_size: int, *, radius_tokens: int | Iterable[int], causal: bool = False
) -> Layout:
    """The blocks in which some query is at most `radius_tokens` away from some key.

    Args:
        radius_tokens: One radius, or a list with one for each head.
        causal: Drops the blocks above the diagonal. Attention still needs its own `causal`.
    """
    return longformer(
        tokens, block_size, radius_tokens=radius_tokens, global_tokens=(), causal=causal
    )


def from_mask(mask: Array, block_size: int) -> Layout:
    """The blocks in which a mask of tokens keeps anything. Attention can take both at once.

    Args:
        mask: [queries, keys] or [H, queries, keys], of any lengths; bools or integers, where true
            keeps an entry. One on a GPU is copied to the host.
    """
    block_size = _read_block_size(block_size)
    grid = reduce_tiles(np.logical_or, read_matrices("mask", mask), block_size, bool)
    return Layout(grid, block_size)


def _read_block_size(block_size: int) -> int:
    """Lets the library judge it before a grid, which a wrong one could make huge, is built."""
    return Layout([[0]], block_size).block_size


def _count_blocks(tokens: int, block_size: int) -> int:
    return -(-read_integer("tokens", tokens, least=1) // _read_block_size(block_size))


def _read_integers(name: str, given: int | Iterable[int]) -> HostArray:
    """One integer gives an array without axes."""
    if isinstance(given, Iterable) and getattr(given, "ndim", None) != 0:
        return np.array([read_integer(name, value) for value in given], np.int64)
    return np.array(read_integer(name, given), np.int64)


def _empty_grid(heads: int | None, side: int) -> HostArray:
    leading = () if heads is None else (read_integer("heads", heads, least=1),)
    return np.zeros((*leading, side, side), bool)


def _matrices(grid: HostArray) -> HostArray:
    """A view that has a head axis."""
    return grid if grid.ndim == 3 else grid[None]


def _band(side: int, below: int, above: int) -> HostArray:
    """A square that is true on those many diagonals around the main one, as a view of one row."""
    offsets = np.arange(1 - side, side)
    return sliding_window_view((offsets >= -below) & (offsets <= above), side)[::-1]


def _draw_blocks(
    empty: HostArray, count: int, choices: HostArray, bits: np.random.BitGenerator
) -> None:
    """Sets `count` of the first choices[row] cells in each row, or all of them if they are fewer.

    This is Floyd's sampling, for all rows at once: each step draws from a range that is one longer
    than before, and takes the range's new last cell when the draw is taken already.
    """
    for remaining in range(count, 0, -1):
        rows = np.flatnonzero(choices >= remaining)
        last = choices[rows] - remaining
        draws = (bits.random_raw(len(rows)) >> 1).astype(np.int64) % (last + 1)
        empty[rows, np.where(empty[rows, draws], last, draws)] = True


def _finish(grid: HostArray, block_size: int, causal: bool) -> Layout:
    if causal:
        side = grid.shape[-1]
        grid &= _band(side, below=side, above=0)
    return Layout(grid, block_size)
