"""The sparse suites time the work that they name, and give their peers the same work."""

import pytest
import torch
from torch.nn.attention.flex_attention import create_block_mask

from bench import suites
from bench.measure import Settings, measure
from bench.patterns import BigBird, Fixed, Random, grid_of
from bench.suites.sparse_attention import FLEX_TILES

FORWARD = suites.load("sparse_attention", "cpu", None)


@pytest.mark.parametrize(
    ("pattern", "density"),
    [(Fixed(16), 0.133), (BigBird(16), 0.031), (BigBird(64), 0.121), (Random(32, 0.1), 0.1)],
)
def test_the_density_at_4096_tokens(pattern, density):
    assert pattern.layout(16, 4096).density == pytest.approx(density, rel=0.02)


@pytest.mark.parametrize(
    "pattern", [Fixed, BigBird, lambda block, **how: Random(block, 0.1, **how)]
)
def test_heads_differ_only_on_request_and_runs_never_do(pattern):
    assert pattern(16).layout(2, 512).shape == (32, 32)
    layout = pattern(16, per_head=True).layout(2, 512)
    assert not torch.equal(*grid_of(layout))
    assert layout == pattern(16, per_head=True).layout(2, 512)


def test_the_diagonal_is_kept_even_beyond_the_share():
    (grid,) = grid_of(Random(64, 0.01, diagonal=True).layout(1, 4096))
    assert torch.equal(grid, torch.eye(64, dtype=torch.bool))


@pytest.mark.parametrize("case", FORWARD, ids=lambda case: case.name())
@pytest.mark.parametrize("tile", FLEX_TILES)
def test_the_block_mask_is_the_one_that_torch_makes(case, tile):
    length, heads = case.shape.length, len(case.grid)
    theirs = create_block_mask(case.mask_mod(), None, heads, length, length, "cpu", tile)
    ours = case.block_mask(tile)
    for name in ("kv_num_blocks", "kv_indices", "full_kv_num_blocks", "full_kv_indices"):
        torch.testing.assert_close(getattr(ours, name), getattr(theirs, name))
    assert case.has_partial_tiles(tile) or not theirs.kv_num_blocks.any()


def test_the_bsr_tensor_is_the_same_matrix():
    case = suites.load("sparse_matmul", "cpu", None)[0]
    inputs = case.make_inputs()
    assert torch.equal(case.bsr_inputs(inputs)[0].to_dense(), case.dense_inputs(inputs)[0])


@pytest.mark.parametrize("case", suites.load("sparse_steps", "cpu", None), ids=lambda c: c.name())
def test_the_copy_moves_as_many_bytes_as_the_step(case):
    inputs = case.make_inputs()
    buffers = case.peers()[0].prepare(inputs)
    assert sum(tensor.nbytes for tensor in buffers) == sum(tensor.nbytes for tensor in inputs)


def test_a_dense_peer_is_checked_too(monkeypatch):
    monkeypatch.setattr("bench.suites.attention.Attention.sdpa", lambda _, q, k, v: v.clone())
    row = measure(FORWARD[0], Settings(quick=True))
    assert [outcome.name for outcome in row.failures()] == ["dense torch"]
