import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import kops
from backends import on


@settings(deadline=None, database=None, derandomize=True)
@given(mutually_broadcastable_shapes(num_shapes=2, max_dims=4, min_side=0, max_side=3))
def test_shapes_broadcast_as_in_numpy(shapes):
    random = np.random.default_rng(0)
    x, y = (random.standard_normal(shape) for shape in shapes.input_shapes)
    np.testing.assert_array_equal(kops.add(x, y), x + y, strict=True)


@on("numpy", "torch-cuda")
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_sum_is_rounded_once(backend, normal, dtype):
    x, y = normal(7, 33, dtype=dtype), normal(33, dtype=dtype)
    np.testing.assert_array_equal(backend.call(kops.add, x, y), x + y, strict=True)


def test_in_place(normal):
    x, y = normal(5, 6), normal(6)
    expected = x + y
    assert kops.add(x, y, out=x) is x
    np.testing.assert_array_equal(x, expected)
