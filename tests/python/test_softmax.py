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
