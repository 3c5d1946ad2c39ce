"""The two registered functions alone, on masks that no small model makes."""

import runpy
import sys
from types import SimpleNamespace

import pytest

pytest.importorskip("torch")
pytest.importorskip("transformers")

import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import masking_utils as masks

import kops
import torch_reference as reference
from kops.transformers._attention import attention
from kops.transformers._mask import make_mask
from torch_reference import assert_close, normal, wide
from torch_reference import seeded as seeded

pytestmark = pytest.mark.check

MODULE = torch.nn.Identity()
FUNCTIONS = [
    masks.causal_mask_function,
    masks.bidirectional_mask_function,
    masks.sliding_window_causal_mask_function(3),
    masks.sliding_window_bidirectional_mask_function(2),
    masks.chunked_causal_mask_function(3, torch.tensor([0, 1])),
    masks.and_masks(masks.sliding_window_overlay(2), masks.sliding_window_overlay(4)),
    masks.and_masks(masks.causal_mask_function, lambda b, h, i, j: (i + j) % 3 != 0),
    masks.or_masks(masks.causal_mask_function, lambda b, h, i, j: j < 4),
]


@st.composite
def mask_arguments(draw):
    queries, past, spare = (draw(st.integers(low, 5)) for low in (1, 0, 0))
    forgotten = draw(st.integers(0, past))
    seen = past + queries
    starts = st.integers(0, seen) if draw(st.booleans()) else st.just(0)
    ends = st.integers(0, seen) if draw(st.booleans()) else st.just(seen)
    padding = torch.zeros(2, seen, dtype=torch.bool)
    for row in padding:
        row[draw(starts) : draw(ends)] = True
    if draw(st.booleans()):
        padding[0, draw(st.integers(0, seen - 1))] = False
    return {
        "batch_size": 2,
        "q_length": queries,
        "kv_length": seen - forgotten + spare,
        "q_offset": draw(st.sampled_from([int, torch.tensor]))(past),
        "kv_offset": forgotten,
        "mask_function": draw(st.sampled_from(FUNCTIONS)),
        "attention_mask": draw(st.sampled_from([padding, padding, None])),
    }


@settings(max_examples=400, deadline=None, derandomize=True)
@given(arguments=mask_arguments(), has_bias=st.booleans())
def test_any_mask_equals_the_dense_one(arguments, has_bias):
    queries, keys = arguments["q_length"], arguments["kv_length"]
    q, (k, v) = normal(2, 2, queries, 8), normal(2, 2, 2, keys, 8)
    bias = normal(1, 2, queries, keys) if has_bias else None
    dense = masks.sdpa_mask(**arguments, allow_is_causal_skip=False)
    expected = reference.attention(wide(q), wide(k), wide(v), dense, bias if has_bias else 0.0)
    out, _ = attention(MODULE, q, k, v, make_mask(**arguments), position_bias=bias)
    assert_close(out.transpose(1, 2), expected)


@pytest.mark.parametrize(("is_causal", "right"), [(True, 0), (False, 2)])
def test_without_a_mask_the_keywords_decide(is_causal, right):
    q, k, v = normal(3, 2, 2, 7, 8)
    band = torch.ones(7, 7, dtype=torch.bool).tril(right).triu(-2)
    out, _ = attention(MODULE, q, k, v, None, is_causal=is_causal, sliding_window=3)
    assert_close(out.transpose(1, 2), reference.attention(wide(q), wide(k), wide(v), band))


def test_one_set_of_queries_serves_a_batch():
    q, (k, v) = normal(1, 2, 3, 8), normal(2, 4, 2, 7, 8)
    out, _ = attention(MODULE, q, k, v, None, is_causal=False, deterministic=True)
    assert_close(out.transpose(1, 2), reference.attention(wide(q), wide(k), wide(v)))


@pytest.mark.parametrize("name", ["block_indices", "cache", "head_mask", "indices", "sinks"])
def test_what_is_not_honoured_raises(name):
    with pytest.raises(kops.UnsupportedError, match=f"^{name}:"):
        attention(MODULE, *normal(3, 1, 2, 4, 8), None, **{name: torch.ones(2)})


def test_mismatches_are_named():
    q, k, v = normal(3, 1, 2, 4, 8)
    with pytest.raises(kops.InvalidError, match="for 4 keys, got one for 5"):
        attention(MODULE, q, k, v, make_mask(batch_size=1, q_length=4, kv_length=5))
    with pytest.raises(kops.InvalidError, match="both or neither"):
        attention(MODULE, q, k, v, None, cu_seq_lens_q=torch.tensor([0, 4]))


def test_the_mask_does_not_pass_for_a_tensor():
    mask = make_mask(batch_size=1, q_length=4, kv_length=4)
    assert not hasattr(mask, "to")  # Or accelerate would call it.
    for use in (lambda: mask.dtype, lambda: mask[0], lambda: torch.zeros(4) + mask):
        with pytest.raises(kops.UnsupportedError, match="attention_mask: this model"):
            use()


def test_old_transformers_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", SimpleNamespace(__version__="4.50.0"))
    monkeypatch.delitem(sys.modules, "kops.transformers._mask")
    with pytest.raises(ImportError, match=r"than 4\.50\.0; install"):
        runpy.run_path(kops.transformers.__file__)
