"""Moves NumPy arrays to and from each framework and device, importing a framework only on use."""

import importlib
import os
from functools import partial

import numpy as np
import pytest

ON_GPU = [pytest.mark.check, pytest.mark.gpu]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def without_gpu(reason):
    if os.environ.get("KOPS_TEST_REQUIRE_GPU") == "1":
        pytest.fail(f"{reason}, and KOPS_TEST_REQUIRE_GPU=1")
    pytest.skip(reason)


def require(package):
    try:
        return importlib.import_module(package)
    except ImportError as error:
        return without_gpu(f"cannot import {package}: {error}")


def is_hopper(torch):
    return torch.cuda.get_device_capability() == (9, 0)


class Backend:
    def call(self, function, *args, **kwargs):
        """Runs a kops function here, with NumPy arrays for its arguments and results."""

        def put(value):
            return self.put(value) if isinstance(value, np.ndarray) else value

        def get(value):
            return None if value is None else self.get(value)

        result = function(*map(put, args), **{name: put(value) for name, value in kwargs.items()})
        return tuple(map(get, result)) if isinstance(result, tuple) else self.get(result)


class NumPy(Backend):
    put = get = staticmethod(np.asarray)


class Torch(Backend):
    def __init__(self, device):
        self.put = partial(require("torch").tensor, device=device)

    def get(self, array):
        return array.cpu().numpy()


class Jax(Backend):
    get = staticmethod(np.asarray)

    def __init__(self, platform):
        jax = require("jax")
        try:
            device = jax.devices(platform)[0]
        except RuntimeError as error:
            without_gpu(f"JAX has no {platform}: {error}")
        self.put = partial(jax.device_put, device=device)


class CuPy(Backend):
    def __init__(self):
        cupy = require("cupy")
        self.put, self.get = cupy.asarray, cupy.asnumpy


BACKENDS = {
    "numpy": NumPy,
    "torch-cpu": partial(Torch, "cpu"),
    "torch-cuda": partial(Torch, "cuda"),
    "jax-cpu": partial(Jax, "cpu"),
    "jax-cuda": partial(Jax, "gpu"),
    "cupy-cuda": CuPy,
}


def on(*names):
    """Runs a test with each of these as its `backend`."""

    def marks(name):
        if name == "numpy":
            return []
        return ON_GPU if name.endswith("cuda") else [pytest.mark.check]

    backends = [pytest.param(name, marks=marks(name)) for name in names]
    return pytest.mark.parametrize("backend", backends, indirect=True)
