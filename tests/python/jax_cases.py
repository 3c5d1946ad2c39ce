"""What the JAX tests share: comparisons, and a float64 attention in JAX's own terms.

JAX is imported on use, so that collecting the tests needs none.
"""

import numpy as np
import pytest

from backends import DEVICES, require

# Compiling for a GPU is slow, and the rules of differentiation do not depend on the device. So this
# marks the tests that hand the library another kind of buffer or call.
on_each_device = pytest.mark.parametrize("jax_device", DEVICES, indirect=True)


def draw(*shapes, dtype=np.float64):
    jax = require("jax")
    random = np.random.default_rng([len(shape) for shape in shapes])
    return [jax.device_put(random.standard_normal(shape).astype(dtype)) for shape in shapes]


def assert_same(actual, expected, tolerance=1e-10):
    """Leaf by leaf. NaN always fails."""
    jax = require("jax")
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert got.shape == wanted.shape
        got, wanted = np.asarray(got).astype(float), np.asarray(wanted).astype(float)
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=False)


def with_gradients(function):
    """Gives the results, and every argument's gradient for cotangents that differ everywhere."""
    jax = require("jax")

    def weights(x):
        return np.cos(np.arange(x.size)).reshape(x.shape).astype(x.dtype)

    def both(*args):
        results, backward = jax.vjp(function, *args)
        return results, backward(jax.tree.map(weights, results))

    return both


def assert_same_gradients(function, formula, *args, tolerance=1e-10):
    jax = require("jax")
    # One program for the two, since compiling is what these tests spend their time on.
    pair = jax.jit(lambda *args: [with_gradients(each)(*args) for each in (function, formula)])
    assert_same(*pair(*args), tolerance)


def looped(function, in_axes):
    """What jax.vmap means."""
    jax = require("jax")

    def example(args, index):
        pairs = zip(args, in_axes, strict=True)
        return [x if axis is None else jax.numpy.take(x, index, axis) for x, axis in pairs]

    def loop(*args):
        size = next(x.shape[at] for x, at in zip(args, in_axes, strict=True) if at is not None)
        results = [function(*example(args, index)) for index in range(size)]
        return jax.tree.map(lambda *parts: jax.numpy.stack(parts), *results)

    return loop


def is_one_call(function, *args):
    jax = require("jax")
    program = str(jax.make_jaxpr(function)(*args))
    return program.count("kops[") == 1 and "scan" not in program


def attention(q, k, v, bias=0.0, sinks=None, visible=True, softcap=None):
    """(out, lse), where every query sees a key."""
    jax = require("jax")
    jnp = jax.numpy
    k, v = (jnp.repeat(x, q.shape[-2] // k.shape[-2], -2) for x in (k, v))
    scores = jnp.einsum("...ihd,...jhd->...hij", q, k) / np.sqrt(q.shape[-1])
    if softcap:
        scores = softcap * jnp.tanh(scores / softcap)
    scores = jnp.where(visible, scores + bias, -np.inf)
    lse = jax.nn.logsumexp(scores, -1)
    if sinks is not None:
        lse = jnp.logaddexp(lse, sinks[:, None])
    return jnp.einsum("...hij,...jhd->...ihd", jnp.exp(scores - lse[..., None]), v), lse
