import numpy as np
import pytest

import kops
import reference
from backends import on
from reference import assert_close

pytestmark = on("numpy", "torch-cuda")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_any_axis(backend, normal, axis, dtype):
    x = 3 * normal(4, 5, 37, dtype=dtype)
    out = backend.call(kops.softmax, x, axis)
    assert out.dtype == dtype
    assert_close(out, reference.softmax(x, axis))


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("scale", [2.5, 0])
def test_scale_bias_mask_and_log(backend, normal, scale, log):
    x, mask = normal(3, 6, 20), normal(6, 20) > -0.5
    mask[2] = False
    options = {"scale": scale, "bias": normal(20), "mask": mask, "log": log}
    assert_close(backend.call(kops.softmax, x, **options), reference.softmax(x, **options))


def test_in_place(backend, normal):
    x = normal(6, 20)
    array = backend.put(x.copy())
    assert kops.softmax(array, out=array) is array
    assert_close(backend.get(array), reference.softmax(x))


def gradient_by_differences(x, dout, **options):
    """Central differences of sum(dout * softmax(x)) over the entries that are kept."""

    def loss(point):
        out = reference.softmax(point, **options)
        return np.sum(dout * np.where(options.get("mask", True), out, 0))

    step = 1e-5
    steps = step * np.eye(x.size).reshape(x.size, *x.shape)
    slopes = [(loss(x + change) - loss(x - change)) / (2 * step) for change in steps]
    return np.reshape(slopes, x.shape)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("axis", [0, -1])
def test_backward_is_the_derivative(backend, normal, axis, masked, log):
    x, dout = normal(5, 9, dtype=np.float64), normal(5, 9, dtype=np.float64)
    options = {"axis": axis, "scale": 1.5, "log": log}
    if masked:
        options["mask"] = normal(5, 9) > -0.5
        options["mask"][2] = False
    out = backend.call(kops.softmax, x, **options)
    dx = backend.call(kops.softmax_backward, dout, out, **options)
    np.testing.assert_allclose(dx, gradient_by_differences(x, dout, **options), atol=1e-7)


@pytest.mark.parametrize("target", ["dout", "out"])
def test_backward_in_place(backend, normal, target):
    dout, out = normal(6, 20), reference.softmax(normal(6, 20)).astype(np.float32)
    arrays = {"dout": backend.put(dout.copy()), "out": backend.put(out.copy())}
    assert kops.softmax_backward(**arrays, dx=arrays[target]) is arrays[target]
    expected = out * (dout - np.sum(out * dout, axis=-1, keepdims=True))
    assert_close(backend.get(arrays[target]), expected)


def test_backward_names_a_mismatched_gradient(backend, normal):
    with pytest.raises(kops.InvalidError, match=r"dout: expected shape \[4, 6\].*got \[4, 7\]"):
        backend.call(kops.softmax_backward, normal(4, 7), normal(4, 6))
