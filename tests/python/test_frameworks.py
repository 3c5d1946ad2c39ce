"""What holds for the arrays of every framework, on each device."""

import itertools
import runpy
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import kops
import reference
from backends import BACKENDS, ON_GPU, on
from reference import assert_close

MUTABLE = [name for name in BACKENDS if not name.startswith("jax")]


def pairs(names, marks):
    return [pytest.param(*pair, marks=marks) for pair in itertools.permutations(names, 2)]


@on(*BACKENDS)
def test_results_are_of_the_first_arguments_kind(backend, normal):
    q = backend.put(normal(1, 4, 4, 4))
    results = [kops.matmul(q, q), kops.add(q, q), kops.softmax(q)]
    for result in [*results, *kops.attention(q, q, q, return_lse=True)]:
        assert (type(result), result.dtype) == (type(q), q.dtype)
        assert result.__dlpack_device__() == q.__dlpack_device__()


@on(*BACKENDS)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_values(backend, normal, dtype):
    q, k, bias = (normal(1, 8, 8, 8, dtype=dtype) for _ in range(3))
    mask = normal(8, 8) > -1
    assert_close(backend.call(kops.add, q, k), reference.wide(q) + k)
    assert_close(backend.call(kops.matmul, q, k), reference.matmul(q, k))
    assert_close(backend.call(kops.softmax, q, mask=mask), reference.softmax(q, mask=mask))
    expected, _ = reference.attention(q, k, k, bias=bias, causal=True)
    assert_close(backend.call(kops.attention, q, k, k, bias=bias, causal=True), expected)


@on(*BACKENDS)
def test_packed_results_are_zero_outside_the_sequences(backend, normal):
    q = normal(12, 2, 8)
    out = backend.call(kops.attention, q, q, q, q_starts=np.array([2, 5, 9], np.int32))
    assert_close(out, reference.packed_attention(q, q, q, [2, 5], [3, 4])[0])


@on(*BACKENDS)
@pytest.mark.parametrize("shape", [(), (4,)], ids=str)
def test_results_share_no_memory(backend, shape):
    inputs = [backend.put(np.full(shape, value, np.float32)) for value in (1, 2, 3)]
    results = [kops.add(x, x) for x in inputs]
    assert [backend.get(array).max() for array in inputs + results] == [1, 2, 3, 2, 4, 6]


@on(*MUTABLE)
def test_views_are_used_in_place(backend, normal):
    a, b = normal(6, 5), normal(6, 4)
    buffer = backend.put(np.zeros((5, 9), np.float32))
    kops.matmul(backend.put(a).T, backend.put(b), out=buffer[:, 1::2])
    expected = np.zeros((5, 9))
    expected[:, 1::2] = reference.matmul(a.T, b)
    assert_close(backend.get(buffer), expected)


@pytest.mark.parametrize(
    ("backend", "other"),
    pairs(["numpy", "torch-cpu", "jax-cpu"], pytest.mark.check)
    + pairs(["torch-cuda", "jax-cuda", "cupy-cuda"], ON_GPU),
    indirect=["backend"],
)
def test_frameworks_mix(backend, other, normal):
    x, y = normal(4), normal(4)
    first, second = backend.put(x), BACKENDS[other]().put(y)
    out = kops.add(first, second)
    assert type(out) is type(first)
    np.testing.assert_array_equal(backend.get(out), x + y)


def test_cupy_exports_an_array_with_its_device_current(monkeypatch):
    """CuPy orders the export on the current device. Mocked, since showing it takes two GPUs."""
    monkeypatch.setitem(sys.modules, "cupy", mock.Mock())
    module = runpy.run_path(str(Path(kops._frameworks.__file__).with_name("cupy.py")))
    array = mock.MagicMock(__dlpack_device__=lambda: (2, 1))
    array.attach_mock(mock.Mock(), "__dlpack__")
    module["CuPy"](array).capsule(array, 7)
    steps = [name for name, *_ in array.mock_calls]
    assert steps == ["device.__enter__", "__dlpack__", "device.__exit__"]


@on("torch-cuda", "cupy-cuda")
def test_mixed_devices_are_named(backend, normal):
    x = normal(4)
    with pytest.raises(kops.InvalidError, match=r"y: .* cuda:0 like x, got one on cpu; move it"):
        kops.add(backend.put(x), x)
    with pytest.raises(kops.InvalidError, match=r"y: .* cpu like x, got one on cuda:0"):
        kops.add(x, backend.put(x))
