import ctypes
import functools
import os

import numpy as np
import pytest

import kops
from backends import BACKENDS, require, without_gpu

# Set before JAX starts, or it takes most of the GPU that torch and CuPy share with it.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ.pop("KOPS_TUNE", None)


@functools.cache
def has_gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    started = driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0
    return started and count.value > 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        without_gpu("no CUDA device")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps this process, and the ones that it starts, away from the user's tuning cache."""
    path = tmp_path_factory.mktemp("cache")
    os.environ["KOPS_CACHE_DIR"] = str(path)
    kops.set_cache_dir(path)
    return path


@pytest.fixture
def normal():
    """normal(*shape) draws seeded values, a few of them outliers."""
    random = np.random.default_rng(0)

    def draw(*shape, dtype=np.float32):
        outliers = np.where(random.random(shape) < 0.02, 4.0, 1.0)
        return np.asarray(random.standard_normal(shape) * outliers, dtype)

    return draw


@pytest.fixture
def backend(request):
    return BACKENDS[request.param]()


@pytest.fixture
def torch():
    return require("torch")


@pytest.fixture
def jax():
    return require("jax")


@pytest.fixture
def jax_device(request, jax):
    """Makes the CPU JAX's default device, or the one that the test names, with float64 on."""
    platform = getattr(request, "param", "cpu")
    try:
        device = jax.devices(platform)[0]
    except RuntimeError as error:
        without_gpu(f"JAX has no {platform}: {error}")
    with jax.default_device(device), jax.enable_x64(True):
        yield device


@pytest.fixture
def cupy():
    return require("cupy")
