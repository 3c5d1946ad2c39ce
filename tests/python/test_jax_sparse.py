"""The block-sparse operations under JAX's transformations."""

from functools import partial

import numpy as np
import pytest

import jax_cases
import kops
from jax_cases import assert_same_gradients, draw, is_one_call, on_each_device
from kops.sparse import Layout, from_dense, to_dense
from sparse_reference import token_mask

pytestmark = [pytest.mark.check, pytest.mark.usefixtures("jax_device")]

SHARED = Layout([[1, 0, 1], [0, 1, 1]], 16)
PER_HEAD = Layout([[[1, 0, 1], [0, 1, 0]], [[0, 1, 0], [1, 1, 0]]], 16)
SPARSE = {SHARED: (8, 16, 16), PER_HEAD: (6, 16, 16)}


def dense_product(kind, layout, transposed, a, b):
    def turned(x):
        return x.mT if transposed else x

    if kind == "sdd":
        return from_dense(turned(a @ b), layout)
    return turned(to_dense(a, layout)) @ b if kind == "dsd" else a @ turned(to_dense(b, layout))


@pytest.mark.parametrize("kind", ["sdd", "dsd", "dds"])
@pytest.mark.parametrize(("layout", "transposed"), [(SHARED, False), (PER_HEAD, True)], ids=repr)
def test_products(jax, kind, layout, transposed):
    rows, columns = (48, 32) if transposed else (32, 48)
    shapes = {
        "sdd": ((3, 2, 2, rows, 5), (5, columns)),
        "dsd": ((3, *SPARSE[layout]), (2, 1, columns, 5)),
        "dds": ((3, 2, 2, 5, rows), SPARSE[layout]),
    }
    fused = partial(getattr(kops.sparse, kind), layout=layout, transpose_sparse=transposed)
    plain = partial(dense_product, kind, layout, transposed)
    fused, plain = (jax.vmap(function, (0, None)) for function in (fused, plain))
    args = draw(*shapes[kind])
    assert_same_gradients(fused, plain, *args)
    assert is_one_call(fused, *args)


@pytest.mark.parametrize(
    ("layout", "bias_shape"), [(SHARED, (32, 48)), (PER_HEAD, (2, 2, 1, 48))], ids=repr
)
def test_softmax(jax, layout, bias_shape):
    mask = np.arange(48) % 7 != 3

    def fused(x, bias, key_bias):
        return kops.sparse.softmax(x, layout, scale=0.7, bias=bias, key_bias=key_bias, mask=mask)

    def plain(x, bias, key_bias):
        logits = 0.7 * to_dense(x, layout) + bias + key_bias[:, None, None]
        return from_dense(jax.nn.softmax(logits, where=token_mask(layout.grid, 16) & mask), layout)

    fused, plain = (jax.vmap(function, (None, None, 0)) for function in (fused, plain))
    args = draw((2, *SPARSE[layout]), bias_shape, (3, 2, 48))
    assert_same_gradients(fused, plain, *args)
    assert is_one_call(fused, *args)


def test_softmax_of_one_block_without_leading_axes(jax):
    def fused(x, bias):
        return kops.sparse.softmax(x, Layout([[1]], 16), bias=bias)

    assert_same_gradients(fused, lambda x, bias: jax.nn.softmax(x + bias), *draw((16, 16), (16,)))


def test_second_derivatives_in_both_modes(jax):
    from jax.test_util import check_grads

    def in_steps(q, k):
        scores = kops.sparse.sdd(q, k.mT, SHARED)
        return kops.sparse.dsd(kops.sparse.softmax(scores, SHARED, scale=0.5), k, SHARED)

    check_grads(jax.jit(in_steps), draw((2, 32, 3), (2, 48, 3)), order=2)


@on_each_device
def test_fused_attention():
    def plain(q, k, v):
        return jax_cases.attention(q, k, v, visible=token_mask(PER_HEAD.grid, 16))[0]

    args = draw((1, 32, 2, 8), (1, 48, 2, 8), (1, 48, 2, 8))
    assert_same_gradients(partial(kops.attention, layout=PER_HEAD), plain, *args)


@on_each_device
def test_half_types_at_the_fast_kernels_sizes(jax):
    layout = kops.sparse.sliding_window(128, 32, radius_tokens=32)

    def in_steps(q, k, v):
        probabilities = kops.sparse.softmax(kops.sparse.sdd(q, k.mT, layout), layout, scale=1 / 8)
        return kops.sparse.dsd(probabilities, v, layout)

    def plain(*args):
        q, k, v = (x.astype(float).swapaxes(1, 2) for x in args)
        out, _ = jax_cases.attention(q, k, v, visible=token_mask(layout.grid, 32))
        return out.swapaxes(1, 2).astype("float16")

    args = draw(*[(2, 2, 128, 64)] * 3, dtype=np.float16)
    assert_same_gradients(in_steps, plain, *args, tolerance=0.02)
