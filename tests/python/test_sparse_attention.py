import numpy as np
import pytest

import kops
import reference
from backends import BACKENDS, on
from kops.sparse import Layout, dsd, sdd, softmax
from reference import assert_close, wide
from sparse_reference import BLOCK_SIZES, irregular_grid, token_mask
from test_attention import assert_both_close, indices
from test_attention_backward import gradients

BOTH_DEVICES = on("numpy", "torch-cuda")
GRID = irregular_grid(4, 3, 5)
VISIBLE = token_mask(GRID, 16)[:, :40, :70]

OPTIONS = {
    "causal": lambda normal: {"causal": True},
    "window": lambda normal: {"window": (20, 3)},
    "alibi_slopes": lambda normal: {"alibi_slopes": abs(normal(4)) / 8},
    "sinks": lambda normal: {"sinks": normal(4)},
    "bias": lambda normal: {"bias": normal(4, 40, 70)},
    "mask": lambda normal: {"mask": normal(2, 1, 40, 70) > 0},
    "dropout": lambda normal: {"dropout": 0.25, "seed": 3},
    "padding": lambda normal: {"q_lens": indices(40, 21), "k_lens": indices(33, 70)},
}


def inputs(normal):
    """Grouped heads, and a ragged last block on both sides."""
    return normal(2, 40, 4, 16), normal(2, 70, 2, 16), normal(2, 70, 2, 8)


def dense_gradients(dout, q, k, v, mask):
    dout, q, k, v = (wide(x).swapaxes(1, 2) for x in (dout, q, k, v))
    scale = q.shape[-1] ** -0.5
    p = reference.softmax(q @ k.mT, scale=scale, mask=mask)
    dp = dout @ v.mT
    ds = scale * p * (dp - (p * dp).sum(axis=-1, keepdims=True))
    return [x.swapaxes(1, 2) for x in (ds @ k, ds.mT @ q, p.mT @ dout)]


@on(*BACKENDS)
@pytest.mark.parametrize("heads", [slice(None), 0], ids=["per_head", "shared"])
def test_layout_acts_as_its_mask(backend, normal, heads):
    q, k, v = inputs(normal)
    actual = backend.call(kops.attention, q, k, v, layout=Layout(GRID[heads], 16), return_lse=True)
    assert_both_close(actual, reference.attention(q, k, v, mask=VISIBLE[heads]))


@on(*BACKENDS)
def test_gradients(backend, normal):
    dout, q, k, v = (normal(2, length, 4, 16) for length in (40, 40, 70, 70))
    actual = backend.call(gradients, dout, q, k, v, layout=Layout(GRID, 16))
    for got, expected in zip(actual[:3], dense_gradients(dout, q, k, v, VISIBLE), strict=True):
        assert_close(got, expected)


@BOTH_DEVICES
@pytest.mark.parametrize("name", OPTIONS)
def test_option_with_a_layout(backend, normal, name):
    """Both passes equal those of dense float64 attention on the CPU under the layout's mask."""
    arrays, options = (normal(2, 40, 4, 8), *inputs(normal)), OPTIONS[name](normal)

    def both_passes(dout, q, k, v, **options):
        return (kops.attention(q, k, v, **options), *gradients(dout, q, k, v, **options))

    actual = backend.call(both_passes, *arrays, layout=Layout(GRID, 16), **options)
    masked = options | {"mask": VISIBLE & options.get("mask", True)}
    for got, expected in zip(actual, both_passes(*map(wide, arrays), **masked), strict=True):
        if expected is not None:
            assert_close(got, expected)


@BOTH_DEVICES
@pytest.mark.parametrize("size", BLOCK_SIZES)
def test_every_candidate(backend, normal, size):
    lengths = (3 * size - 5, 3 * size - 5, 5 * size - 9, 5 * size - 9)
    arrays = [normal(1, length, 4, 64, dtype=np.float16) for length in lengths]
    mask = token_mask(GRID, size)[:, : lengths[0], : lengths[-1]]
    layout = Layout(GRID, size)
    dout, q, k, v = map(backend.put, arrays)
    out, lse = kops.attention(q, k, v, layout=layout, return_lse=True)
    wrong = []

    def check(function, arguments, expected):
        for kernel in kops.explain(function, *arguments, layout=layout).candidates:
            with kops.options(kernel=kernel):
                result = function(*arguments, layout=layout)
            results = result[:3] if isinstance(result, tuple) else [result]
            for got, want in zip(results, expected, strict=True):
                # Probabilities and their gradients may be rounded to float16 on the way.
                if not (error := abs(backend.get(got) - want).max() / abs(want).max()) < 4e-3:
                    wrong.append((function.__name__, kernel, error))

    check(kops.attention, (q, k, v), reference.attention(*arrays[1:], mask=mask)[:1])
    check(kops.attention_backward, (dout, q, k, v, out, lse), dense_gradients(*arrays, mask))
    assert not wrong


@BOTH_DEVICES
def test_packed_sequences_each_start_at_the_corner_of_the_layout(backend, normal):
    q, k, v = normal(3, 60, 4, 16)
    layout = Layout(GRID, 16)
    out = backend.call(kops.attention, q, k, v, q_starts=indices(0, 40, 60), layout=layout)
    for rows, length in [(slice(0, 40), 40), (slice(40, 60), 20)]:
        mask = VISIBLE[:, :length, :length]
        assert_close(out[rows], reference.attention(q[rows], k[rows], v[rows], mask=mask)[0])


@BOTH_DEVICES
def test_fused_equals_the_three_steps(backend, normal):
    layout = kops.sparse.bigbird(256, 16, causal=True, heads=2)

    def unfused(q, k, v):
        q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
        scores = sdd(q, k.swapaxes(2, 3), layout)
        return dsd(softmax(scores, layout, scale=0.25, causal=True), v, layout).swapaxes(1, 2)

    arrays = normal(3, 2, 256, 2, 16)
    fused = backend.call(kops.attention, *arrays, layout=layout, causal=True)
    assert_close(fused, backend.call(unfused, *arrays))
