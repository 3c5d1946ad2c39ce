import numpy as np
import pytest

import kops
import reference
from backends import on
from reference import assert_close

pytestmark = on("jax-cpu", "jax-cuda")


def test_out_is_refused(backend, normal):
    x = backend.put(normal(4))
    with pytest.raises(kops.InvalidError, match=r"^out: JAX arrays are immutable"):
        kops.add(x, x, out=x)


@pytest.mark.parametrize("transform", ["jit", "grad", "vmap"])
@pytest.mark.parametrize("traced", ["x", "y"])
def test_tracing_is_refused(backend, jax, normal, transform, traced):
    concrete = backend.put(normal(4))

    def function(tracer):
        return kops.add(**{"x": concrete, "y": concrete, traced: tracer}).sum()

    with pytest.raises(kops.UnsupportedError, match=r"outside jax\.jit"):
        getattr(jax, transform)(function)(concrete)


def test_pending_inputs_and_eager_readers(backend, normal):
    """JAX is still computing the input when kops is called, and reads the result at once."""
    a = np.sign(normal(1024, 1024))
    product = a @ a
    array = backend.put(a)
    for factor in (1.0, 2.0, 3.0):
        pending = array * factor
        out = kops.matmul(pending, array) + 1
        np.testing.assert_array_equal(backend.get(out), factor * product + 1)


def test_bfloat16(backend, jax, normal):
    x = backend.put(normal(4, 8).astype(jax.numpy.bfloat16))
    out = kops.matmul(x, x.T, out_dtype=jax.numpy.float32)
    assert_close(backend.get(out), reference.matmul(backend.get(x), backend.get(x).T))
    assert kops.softmax(x).dtype == jax.numpy.bfloat16
