import numpy as np
import pytest

import kops
import reference
from backends import on
from reference import assert_close

pytestmark = on("numpy", "torch-cuda")

OPTIONS = {
    "plain": lambda normal: {},
    "scale": lambda normal: {"scale": 0.1},
    "zero_scale": lambda normal: {"scale": 0},
    "causal": lambda normal: {"causal": True},
    "window": lambda normal: {"window": (3, 1)},
    "left_bound": lambda normal: {"window": (0, None)},
    "top_left": lambda normal: {"causal": True, "q_position": 0},
    "rows_that_see_nothing": lambda normal: {"causal": True, "q_position": -2},
    "softcap": lambda normal: {"softcap": 1.5},
    "alibi_slopes": lambda normal: {"alibi_slopes": abs(normal(4))},
    "alibi_slopes_by_batch": lambda normal: {"alibi_slopes": abs(normal(2, 4))},
    "sinks": lambda normal: {"sinks": normal(4)},
    "bias": lambda normal: {"bias": normal(4, 7, 11)},
    "mask": lambda normal: {"mask": normal(2, 1, 7, 11) > 0},
}


def indices(*values):
    return np.array(values, np.int32)


def assert_both_close(actual, expected):
    assert_close(actual[0], expected[0])
    assert_close(actual[1], expected[1])


@pytest.mark.parametrize("name", OPTIONS)
def test_option(backend, normal, name):
    q, k, v = normal(2, 7, 4, 16), normal(2, 11, 2, 16), normal(2, 11, 2, 8)
    options = OPTIONS[name](normal)
    actual = backend.call(kops.attention, q, k, v, return_lse=True, **options)
    assert_both_close(actual, reference.attention(q, k, v, **options))


@pytest.mark.parametrize(
    ("dtype", "lse_dtype"),
    [(np.float16, np.float32), (np.float32, np.float32), (np.float64, np.float64)],
)
def test_result_types(backend, normal, dtype, lse_dtype):
    q, k, v = (normal(1, 40, 2, 64, dtype=dtype) for _ in range(3))
    out, lse = backend.call(kops.attention, q, k, v, return_lse=True)
    assert (out.dtype, lse.dtype) == (dtype, lse_dtype)
    assert_close(out, reference.attention(q, k, v)[0])


def test_padding_on_both_sides(backend, normal):
    q, k, v = normal(2, 6, 2, 8), normal(2, 9, 2, 8), normal(2, 9, 2, 8)
    ranges = {
        "q_starts": indices(0, 2),
        "q_lens": indices(4, 3),
        "k_starts": indices(3, 1),
        "k_lens": indices(6, 5),
    }
    expected = np.zeros(q.shape)
    expected[0, :4] = reference.attention(q[0, :4], k[0, 3:], v[0, 3:], causal=True)[0]
    expected[1, 2:5] = reference.attention(q[1, 2:5], k[1, 1:6], v[1, 1:6], causal=True)[0]
    assert_close(backend.call(kops.attention, q, k, v, causal=True, **ranges), expected)


@pytest.mark.parametrize("hint", [None, 1, 100])
def test_packed_offsets_with_any_hint(backend, normal, hint):
    q, k, v = (normal(20, 2, 8) for _ in range(3))
    options = {"q_starts": indices(0, 5, 5, 20), "max_q_len": hint, "max_k_len": hint}
    actual = backend.call(kops.attention, q, k, v, return_lse=True, **options)
    assert_both_close(actual, reference.packed_attention(q, k, v, [0, 5], [5, 15]))


def test_new_packed_results_are_zero_outside_the_sequences(backend, normal):
    q, k, v = (normal(20, 2, 8) for _ in range(3))
    starts, lens = indices(12, 1), indices(6, 7)
    # Leaves NaN in the memory that the allocator will hand out next.
    for shape in [q.shape, (2, 20)] * 4:
        backend.put(np.full(shape, np.nan, np.float32))
    actual = backend.call(kops.attention, q, k, v, q_starts=starts, q_lens=lens, return_lse=True)
    assert_both_close(actual, reference.packed_attention(q, k, v, starts, lens))


def test_packed_out_is_untouched_outside_the_sequences(backend, normal):
    q, k, v = (normal(20, 2, 8) for _ in range(3))
    starts, lens = indices(12, 1), indices(6, 7)
    out = backend.call(kops.attention, q, k, v, q_starts=starts, q_lens=lens, out=q * 0 + 7)
    assert_close(out, reference.packed_attention(q, k, v, starts, lens, outside=7.0)[0])


def test_paged_keys(backend, normal):
    q, k, v = normal(2, 1, 4, 8), normal(6, 4, 2, 8), normal(6, 4, 2, 8)
    table, lens = indices([5, 0, 3], [2, 4, 1]), indices(10, 3)
    out = backend.call(kops.attention, q, k, v, page_table=table, k_lens=lens)
    for entry, (pages, length) in enumerate(zip(table, lens, strict=True)):
        keys, values = (cache[pages].reshape(-1, 2, 8)[:length] for cache in (k, v))
        assert_close(out[entry], reference.attention(q[entry], keys, values)[0])


@pytest.mark.parametrize("seed", [2**64 - 1, -1, np.array([3])], ids=["large", "negative", "array"])
def test_seed_without_dropout_changes_nothing(backend, normal, seed):
    q = normal(1, 5, 2, 8)
    assert_close(backend.call(kops.attention, q, q, q, seed=seed), reference.attention(q, q, q)[0])
