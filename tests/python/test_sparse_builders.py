import pickle
import random

import numpy as np
import pytest

from backends import BACKENDS, on
from kops.sparse import bigbird, fixed, from_mask, longformer, sliding_window

CAUSAL = pytest.mark.parametrize("causal", [False, True])


def drawn(*rows):
    return [[cell == "#" for cell in row] for row in rows]


def blocks_of(mask, size):
    rows, columns = (range(0, extent, size) for extent in mask.shape)
    return [[mask[i : i + size, j : j + size].any() for j in columns] for i in rows]


@CAUSAL
def test_fixed_defaults(causal):
    row, column = np.indices((256, 256))
    expected = (row // 4 == column // 4) | (column % 4 == 3)
    layout = fixed(4096, 16, causal=causal)
    np.testing.assert_array_equal(layout.grid, np.tril(expected) if causal else expected)


def test_fixed_heads_take_turns_and_a_short_window_has_an_end():
    first, second, third = fixed(6 * 32 + 1, 32, window_blocks=5, global_blocks=2, heads=3).grid
    assert first.tolist() == third.tolist() == drawn(*["#######"] * 5, *["...####"] * 2)
    assert second.tolist() == drawn(*["#######"] * 5, *[".##..##"] * 2)


def test_fixed_without_global_blocks():
    assert fixed(48, 16, window_blocks=2, global_blocks=0).grid.tolist() == drawn(
        "##.", "##.", "..#"
    )


@CAUSAL
def test_bigbird_window_and_global_blocks(causal):
    row, column = np.indices((13, 13))
    expected = (abs(row - column) <= 2) | (row < 2) | (column < 2)
    layout = bigbird(200, 16, window_blocks=5, global_blocks=2, random_blocks=0, causal=causal)
    np.testing.assert_array_equal(layout.grid, np.tril(expected) if causal else expected)


@CAUSAL
@pytest.mark.parametrize("count", [1, 3, 8, 100])
def test_bigbird_draws_distinct_blocks_evenly(causal, count):
    only_draws = {"window_blocks": 1, "global_blocks": 0, "random_blocks": count, "heads": 2000}
    grid = bigbird(128, 16, causal=causal, **only_draws).grid
    choices = np.arange(1, 9) if causal else np.full(8, 8)
    draws = np.minimum(count, choices)
    assert np.isin(grid.sum(axis=-1) - draws, [0, 1]).all()  # the diagonal, unless it was drawn

    chance = np.where(np.arange(8) < choices[:, None], (draws / choices)[:, None], 0)
    np.testing.assert_allclose(grid.mean(axis=0), np.maximum(chance, np.eye(8)), atol=0.05)


def test_bigbird_depends_on_its_seed_alone():
    before = pickle.dumps((random.getstate(), np.random.get_state()))
    layout = bigbird(4096, 16, seed=0)
    assert pickle.dumps((random.getstate(), np.random.get_state())) == before
    assert layout == bigbird(4096, 16, seed=0) != bigbird(4096, 16, seed=1)
    # Models are trained on these draws, so a release must not change them.
    assert (layout.num_blocks, np.flatnonzero(layout.grid[100]).tolist()) == (
        2027,
        [0, 27, 98, 99, 100, 101, 159],
    )


@CAUSAL
@pytest.mark.parametrize("radius", [0, 1, 32, 33, 70, 2**63 - 1])
def test_sliding_window_is_the_least_cover_of_its_tokens(causal, radius):
    query, key = np.indices((161, 161))
    mask = (abs(query - key) <= radius) & ((key <= query) | (not causal))
    layout = sliding_window(161, 32, radius_tokens=radius, causal=causal)
    assert layout.grid.tolist() == blocks_of(mask, 32)


@CAUSAL
def test_longformer_with_a_radius_for_each_head(causal):
    query, key = np.indices((150, 150))
    is_global = np.isin(query, [3, 149]) | np.isin(key, [3, 149])
    allowed = (key <= query) | (not causal)
    expected = [blocks_of((is_global | (abs(query - key) <= r)) & allowed, 16) for r in (0, 40)]
    layout = longformer(150, 16, radius_tokens=[0, 40], global_tokens=[3, 149], causal=causal)
    assert layout.grid.tolist() == expected


@on(*BACKENDS)
@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_from_mask_with_ragged_sides(backend, normal, dtype):
    mask = normal(2, 70, 100) > 5
    mask[0, -1, -1] = True
    layout = from_mask(backend.put((mask * 128).astype(dtype)), 16)
    assert 0 < layout.density < 1
    assert layout.grid.tolist() == [blocks_of(head, 16) for head in mask]


def test_long_sequence():
    layout = sliding_window(131072, 16, radius_tokens=16)
    assert (layout.shape, layout.num_blocks) == ((8192, 8192), 3 * 8192 - 2)
