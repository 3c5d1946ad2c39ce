"""Attention, the merge and the append under JAX's transformations."""

from functools import partial

import numpy as np
import pytest

import jax_cases
import kops
import reference
from jax_cases import (
    assert_same,
    assert_same_gradients,
    draw,
    is_one_call,
    looped,
    on_each_device,
    with_gradients,
)

pytestmark = [pytest.mark.check, pytest.mark.usefixtures("jax_device")]

Q, K, V = (2, 5, 4, 8), (2, 7, 2, 8), (2, 7, 2, 6)
CAUSAL = np.tri(5, 7, 2, dtype=bool)


def indices(*values):
    return np.array(values, np.int32)


@on_each_device
def test_every_gradient_through_both_results():
    mask = np.arange(7) != 1
    slopes = np.array([0.5, 0.25, 0.1, 0.0])
    ahead = np.arange(7) - np.arange(2, 7)[:, None]

    def fused(q, k, v, bias, sinks):
        terms = {"bias": bias, "sinks": sinks, "mask": mask, "alibi_slopes": slopes}
        options = {"causal": True, "window": [3, None], "softcap": 4.0, "return_lse": True}
        return kops.attention(q, k, v, **terms, **options)

    def plain(q, k, v, bias, sinks):
        bias = bias - slopes[:, None, None] * abs(ahead)
        return jax_cases.attention(q, k, v, bias, sinks, CAUSAL & mask & (ahead >= -3), softcap=4)

    assert_same_gradients(fused, plain, *draw(Q, K, V, (4, 1, 7), (4,)))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@on_each_device
def test_half_types_at_the_fast_kernels_sizes(jax, dtype):
    def plain(*args):
        visible = np.tri(256, dtype=bool)
        return jax_cases.attention(*(x.astype(float) for x in args), visible=visible)[0].astype(
            dtype
        )

    args = draw((2, 256, 4, 64), (2, 256, 2, 64), (2, 256, 2, 64), dtype=getattr(jax.numpy, dtype))
    tolerance = 0.01 if dtype == "float16" else 0.06
    assert_same_gradients(partial(kops.attention, causal=True), plain, *args, tolerance=tolerance)


@on_each_device
def test_packed_rows_outside_every_sequence_are_zero(jax):
    def fused(q, k, v):
        rows = {"q_starts": indices(6, 1), "q_lens": indices(4, 3)}
        return kops.attention(q, k, v, **rows, return_lse=True)

    def plain(q, k, v):
        out, lse = jax.numpy.zeros((12, 2, 8)), jax.numpy.zeros((2, 12))
        for rows in (slice(6, 10), slice(1, 4)):
            part, part_lse = jax_cases.attention(q[rows], k[rows], v[rows])
            out, lse = out.at[rows].set(part), lse.at[:, rows].set(part_lse)
        return out, lse

    # Under vmap each step of the loop reuses buffers, which are then far from clean.
    assert_same_gradients(jax.vmap(fused), jax.vmap(plain), *draw(*[(3, 12, 2, 8)] * 3))


def test_finite_differences_with_padding_and_dropout(jax):
    from jax.test_util import check_grads

    rows = {"q_lens": indices(5, 3), "k_starts": indices(0, 2), "k_lens": indices(6, 4)}
    fused = partial(kops.attention, **rows, dropout=0.3, seed=jax.random.key(1))
    check_grads(jax.jit(fused), draw(Q, K, V), order=1, modes=["rev"])


@pytest.mark.parametrize(
    ("in_axes", "bias_shape", "folds"),
    [
        ((0, 0, 0, None, None), (5, 7), True),
        ((2, None, None, 0, None), (3, 2, 1, 5, 7), True),
        ((None, None, None, None, 0), (1, 7), False),
    ],
    ids=str,
)
def test_vmap_inside_and_outside_grad(jax, in_axes, bias_shape, folds):
    lens = indices(7, 4)

    def fused(q, k, v, bias, sinks):
        return kops.attention(q, k, v, bias=bias, sinks=sinks, k_lens=lens, return_lse=True)

    def plain(*args):
        return jax_cases.attention(*args, visible=np.arange(7) < lens[:, None, None, None])

    shapes = [
        shape if axis is None else (*shape[:axis], 3, *shape[axis:])
        for shape, axis in zip((Q, K, V, (), (4,)), in_axes, strict=True)
    ]
    args = draw(*shapes[:3], bias_shape, shapes[4])
    assert_same_gradients(jax.vmap(fused, in_axes), jax.vmap(plain, in_axes), *args)
    assert is_one_call(jax.vmap(fused, in_axes), *args) == folds
    each = [jax.jit(jax.vmap(with_gradients(x), in_axes))(*args) for x in (fused, plain)]
    assert_same(*each)


def test_explicit_backward_folds_with_a_gradient_for_each_example(jax):
    q, k, v, bias = draw((3, 1, *Q[1:]), (1, *K[1:]), (1, *V[1:]), (5, 7))

    def explicit(q):
        options = {"bias": bias, "alibi_slopes": np.zeros((1, 4))}
        out, lse = kops.attention(q, k, v, **options, return_lse=True)
        gradients = kops.attention_backward(out, q, k, v, out, lse, bias_grad=True, **options)
        assert gradients.dsinks is None
        return gradients[:4]

    def loss(*args):
        return (jax_cases.attention(*args)[0] ** 2).sum() / 2

    expected = jax.vmap(lambda q: jax.grad(loss, (0, 1, 2, 3))(q, k, v, bias))
    assert_same(jax.jit(jax.vmap(explicit))(q), jax.jit(expected)(q))
    assert "scan" not in str(jax.make_jaxpr(jax.vmap(explicit))(q))


def test_checkpointed_layers_in_a_scan(jax):
    def model(attention, matmul, x, weights):
        @jax.checkpoint
        def layer(x, weight):
            return x + attention(matmul(x, weight), x, x), None

        return jax.vmap(lambda x: jax.lax.scan(layer, x, weights)[0])(x)

    fused = partial(model, kops.attention, kops.matmul)
    plain = partial(model, lambda *args: jax_cases.attention(*args)[0], jax.numpy.matmul)
    assert_same_gradients(fused, plain, *draw((2, *Q), (3, 8, 8)), tolerance=1e-8)


@pytest.mark.parametrize("x64", [False, True])
@on_each_device
def test_integer_seeds_drop_what_they_do_for_numpy(jax, normal, x64):
    q = normal(1, 8, 2, 8)
    dropped = partial(kops.attention, dropout=0.5)
    with jax.enable_x64(x64):
        on_device = jax.device_put(q)
        for seed in (7, 2**40 + 3, np.array([-(2**40)])):
            assert_same(dropped(on_device, q, q, seed=seed), dropped(q, q, q, seed=seed), 1e-5)
        seeds = indices(7, -3)
        mapped = jax.vmap(lambda seed: dropped(q, q, q, seed=seed))(seeds)
        assert_same(mapped, np.stack([dropped(q, q, q, seed=int(x)) for x in seeds]), 1e-5)


def test_keys_are_seeds(jax):
    (q,) = draw(Q)
    dropped = jax.jit(lambda key: kops.attention(q, q, q, dropout=0.5, seed=key))
    first = np.asarray(dropped(jax.random.key(0)))
    assert_same(dropped(jax.random.PRNGKey(0)), first)
    assert (np.asarray(dropped(jax.random.key(1))) != first).any()


@on_each_device
def test_merge_has_the_gradients_of_the_whole(jax):
    def in_parts(q, k, v):
        parts = [
            kops.attention(q, k[:, keys], v[:, keys], mask=CAUSAL[:, keys], return_lse=True)
            for keys in (slice(4), slice(4, 7))  # the first queries see nothing of the second
        ]
        return kops.merge_attention(*zip(*parts, strict=True))

    whole = partial(jax_cases.attention, visible=CAUSAL)
    mapped = [jax.vmap(function, (0, None, None)) for function in (in_parts, whole)]
    assert_same_gradients(*mapped, *draw((3, *Q), K, V))


def test_rows_that_no_part_sees_have_no_gradient(jax):
    out, lse = draw((3, 2, 4), (2, 3))
    lse = lse.at[:, 0].set(-np.inf)
    merge = with_gradients(lambda out, lse: kops.merge_attention([out, out], [lse, lse]))
    dout, dlse = map(np.asarray, jax.jit(merge)(out, lse)[1])
    assert not dout[0].any()
    assert not dlse[:, 0].any()
    assert np.isfinite(dlse).all()


@on_each_device
def test_decoding_through_pages_in_a_scan(jax):
    q, k, v = draw((2, 6, 4, 8), (2, 6, 2, 8), (2, 6, 2, 8))
    table = np.array([[3, 0], [1, 4]], np.int32)

    def step(state, token):
        lens, *caches = state
        q, k, v = (x[:, None] for x in token)
        caches = kops.jax.append_kv(k, v, lens, *caches, page_table=table)
        out = kops.attention(q, *caches, page_table=table, k_lens=lens + 1)
        return (lens + 1, *caches), out[:, 0]

    unused = np.full((5, 4, 2, 8), np.nan)
    tokens = [np.swapaxes(x, 0, 1) for x in map(np.asarray, (q, k, v))]
    _, outs = jax.lax.scan(step, (indices(0, 0), unused, unused), tokens)
    assert_same(np.asarray(outs).swapaxes(0, 1), reference.attention(q, k, v, causal=True)[0])


@on_each_device
def test_append_leaves_its_arguments_alone():
    new, cache = draw((1, 2, 2, 4), (1, 5, 2, 4))
    expected, before = np.array(cache), np.array(cache)
    expected[:, 1:3] = new
    assert_same(kops.jax.append_kv(new, new, [1], cache, cache), (expected, expected))
    assert_same(cache, before)


def test_append_under_vmap_and_grad(jax):
    def appended(k, v, k_cache, v_cache):
        return kops.jax.append_kv(k, v, indices(1, 3), k_cache, v_cache, lens=indices(2, 1))

    def plain(k, v, *caches):
        pairs = zip((k, v), caches, strict=True)
        return [cache.at[0, 1:3].set(x[0]).at[1, 3].set(x[1, 0]) for x, cache in pairs]

    in_axes = (0, 0, None, 0)
    args = draw((3, 2, 2, 1, 4), (3, 2, 2, 1, 3), (2, 5, 1, 4), (3, 2, 5, 1, 3))
    assert_same_gradients(jax.vmap(appended, in_axes), looped(plain, in_axes), *args)


@pytest.mark.parametrize(
    ("batch", "options"),
    [
        ((), {"is_causal": True, "scale": 0.3}),
        ((2,), {"local_window_size": 2, "key_value_seq_lengths": indices(9, 4)}),
        ((2,), {"local_window_size": (1, 0), "query_seq_lengths": indices(3, 5)}),
        ((2,), {"mask": CAUSAL, "return_residual": True, "implementation": "xla"}),
    ],
)
def test_dot_product_attention_is_jaxs(jax, batch, options):
    functions = (kops.jax.dot_product_attention, jax.nn.dot_product_attention)
    args = draw((*batch, *Q[1:]), (*batch, *K[1:]), (*batch, *K[1:]), (4, 5, 7))
    # JAX's softmax is in float32 whatever the inputs.
    assert_same_gradients(*(partial(x, **options) for x in functions), *args, tolerance=1e-5)


def test_dot_product_attention_takes_a_traced_scale(jax):
    def scaled(attention):
        return lambda q, scale: attention(q, q, q, scale=scale)

    functions = map(scaled, (kops.jax.dot_product_attention, jax.nn.dot_product_attention))
    assert_same_gradients(*functions, *draw(Q, ()), tolerance=1e-4)


def test_mapped_queries_share_their_pages(jax):
    q, cache, slopes = draw((3, *Q), K, (3, 4))
    lens = np.array([[1, 14], [3, 8], [5, 0]], np.int32)

    def paged(q, lens, slopes):
        rows = {"page_table": [[0, 1], [1, 0]], "k_lens": lens}
        return kops.attention(q, cache, cache, **rows, alibi_slopes=slopes)

    assert_same(
        jax.jit(jax.vmap(paged))(q, lens, slopes), looped(paged, (0, 0, 0))(q, lens, slopes)
    )
    assert is_one_call(jax.vmap(paged), q, lens, slopes)


def test_donated_caches_are_updated_in_place(jax):
    new, *caches = draw((1, 1, 2, 4), (1, 64, 2, 4), (1, 64, 2, 4))
    caches = [cache + 1 for cache in caches]  # so that XLA owns the memory, and not NumPy
    addresses = {cache.unsafe_buffer_pointer() for cache in caches}
    append = jax.jit(partial(kops.jax.append_kv, new, new, [3]), donate_argnums=(0, 1))
    assert {cache.unsafe_buffer_pointer() for cache in append(*caches)} == addresses
