"""Matmul, add and softmax under JAX's transformations."""

from functools import partial

import numpy as np
import pytest

import kops
import reference
from jax_cases import assert_same, assert_same_gradients, draw, is_one_call, looped, on_each_device

pytestmark = [pytest.mark.check, pytest.mark.usefixtures("jax_device")]


def test_add(jax):
    x, y = draw((3, 2, 1), (4, 3))
    mapped = jax.vmap(kops.add, (0, 1))
    assert_same_gradients(mapped, jax.vmap(jax.numpy.add, (0, 1)), x, y)
    assert is_one_call(mapped, x, y)


@pytest.mark.parametrize(
    "shapes",
    [
        ((2, 3, 4), (4, 5), (5,)),
        ((2, 1, 3, 4), (3, 4, 5), (3, 1)),
        ((4,), (2, 4, 5), (2, 1)),
        ((3, 4), (4,), (3,)),
        ((4,), (4,), ()),
        ((3, 0), (0, 5), (5,)),
    ],
    ids=str,
)
def test_matmul_gradients(shapes):
    def fused(a, b, bias):
        return kops.matmul(a, b, alpha=0.5, bias=bias)

    assert_same_gradients(fused, lambda a, b, bias: 0.5 * (a @ b) + bias, *draw(*shapes))


@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu_tanh", "silu"])
def test_activations_have_the_slope_of_their_definition(jax, activation):
    a, b, bias = draw((3, 4), (4, 5), (3, 5))
    fused = partial(kops.matmul, a, b, activation=activation)
    out, slopes = jax.jit(lambda x: jax.jvp(lambda y: fused(bias=y), (x,), (x * 0 + 1,)))(bias)
    values = [
        reference.matmul(a, b, bias=np.asarray(bias) + step, activation=activation)
        for step in (0, 1e-6, -1e-6)
    ]
    assert_same(out, values[0])
    assert_same(slopes, (values[1] - values[2]) / 2e-6, 1e-7)


def test_second_derivatives_in_both_modes(jax):
    from jax.test_util import check_grads

    def network(a, b, bias):
        hidden = kops.softmax(kops.matmul(a, b, bias=bias), scale=2)
        return kops.softmax(hidden, 1, log=True)

    check_grads(jax.jit(network), draw((2, 3, 4), (4, 5), (5,)), order=2)


@pytest.mark.parametrize(
    ("shapes", "in_axes"),
    [
        (((3, 2, 4), (4, 5), (5,)), (1, None, None)),
        (((2, 3, 4), (4, 5, 2), (5,)), (None, 2, None)),
        (((3, 4), (4,), (2, 3)), (None, None, 0)),
        (((2, 4), (2, 3, 4, 5), (2, 3, 5)), (0, 0, 0)),
        (((2, 4), (2, 4), (2,)), (0, 0, 0)),
    ],
    ids=str,
)
def test_mapped_matmul_is_one_call(jax, shapes, in_axes):
    args = draw(*shapes)
    mapped = jax.vmap(lambda a, b, bias: kops.matmul(a, b, bias=bias), in_axes)
    assert_same_gradients(mapped, looped(lambda a, b, bias: a @ b + bias, in_axes), *args)
    assert is_one_call(mapped, *args)


def test_matmul_gradients_copy_no_transpose(jax):
    gradient = jax.grad(lambda a, b: kops.matmul(a, b).sum(), (0, 1))
    assert "transpose[" not in str(jax.make_jaxpr(gradient)(*draw((2, 3, 4), (4, 5))))


@pytest.mark.parametrize("out_dtype", ["bfloat16", "float32"])
@on_each_device
def test_bfloat16_gradients(jax, out_dtype):
    def fused(a, b, bias):
        return kops.matmul(a, b, bias=bias, activation="gelu", out_dtype=out_dtype)

    def plain(a, b, bias):
        exact = a.astype(float) @ b.astype(float) + bias
        return jax.nn.gelu(exact, approximate=False).astype(out_dtype)

    a, b = draw((2, 64, 32), (32, 48), dtype=jax.numpy.bfloat16)
    assert_same_gradients(fused, plain, a, b / 4, *draw((48,), dtype=np.float32), tolerance=0.1)


@pytest.mark.parametrize("dtype", ["int8", "float8_e4m3fn"])
@on_each_device
def test_quantised_matmul_has_gradients_for_its_scales(jax, dtype):
    a, b = (np.round(2 * np.asarray(x)) for x in draw((16, 32), (32, 48)))
    narrow = [x.astype(getattr(jax.numpy, dtype)) for x in (a, b)]

    def fused(scale_a, scale_b, bias):
        terms = {"scale_a": scale_a, "scale_b": scale_b, "bias": bias}
        return kops.matmul(*narrow, **terms, out_dtype="float32")

    def plain(scale_a, scale_b, bias):
        return (scale_a[:, None] * scale_b * (a @ b) + bias).astype("float32")

    terms = draw((2, 16), (1, 48), (48,), dtype=np.float32)
    mapped = [jax.vmap(function, (0, None, None)) for function in (fused, plain)]
    assert_same_gradients(*mapped, *terms, tolerance=1e-3)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("in_axes", [(1, None), (None, 0)], ids=str)
def test_softmax(jax, log, in_axes):
    mask = np.arange(12).reshape(3, 4) % 5 != 1
    formula = jax.nn.log_softmax if log else jax.nn.softmax

    def fused(x, bias):
        return jax.numpy.where(
            mask, kops.softmax(x, 0, scale=0.7, bias=bias, mask=mask, log=log), 0
        )

    def plain(x, bias):
        return jax.numpy.where(mask, formula(0.7 * x + bias, 0, where=mask), 0)

    args = draw((3, 2, 4), (3, 1)) if in_axes[0] else draw((3, 4), (2, 3, 1))
    assert_same_gradients(jax.vmap(fused, in_axes), looped(plain, in_axes), *args)
    assert is_one_call(jax.vmap(fused, in_axes), *args)


@pytest.mark.parametrize("log", [False, True])
def test_softmax_backward_is_the_gradient_and_has_its_own(jax, log):
    options = {"scale": 0.7, "log": log, "mask": np.array([True, False, True, True])}
    softmax = partial(kops.softmax, **options)

    def explicit(x, dout):
        return kops.softmax_backward(dout, softmax(x), **options)

    def plain(x, dout):
        kept = np.flatnonzero(options["mask"])
        formula = jax.nn.log_softmax if log else jax.nn.softmax
        return jax.vjp(lambda x: formula(0.7 * x[:, kept]), x)[1](dout[:, kept])[0]

    assert_same_gradients(explicit, plain, *draw((2, 4), (2, 4)))


@on_each_device
def test_a_row_with_nothing_kept_has_no_gradient(jax):
    (x,) = draw((2, 3))
    mask = np.array([[True], [False]])
    gradient = jax.jit(jax.grad(lambda x: (kops.softmax(x, mask=mask) ** 2).sum()))(x)
    assert np.asarray(gradient)[0].all()
    assert not np.asarray(gradient)[1].any()
