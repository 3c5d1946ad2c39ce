"""What holds for the arrays of every framework, on each device."""

import itertools
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import kops
import reference
from backends import BACKENDS, ON_GPU, on, require
from producers import Producer
from reference import assert_close

MUTABLE = [name for name in BACKENDS if not name.startswith("jax")]


def framework_module(name):
    return runpy.run_path(str(Path(kops._frameworks.__file__).with_name(f"{name}.py")))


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
    module = framework_module("cupy")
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


@pytest.mark.check
@pytest.mark.parametrize(("handle", "asked"), [(0, 1), (2, 1), (7, 7)])
def test_torch_is_asked_only_for_streams_that_it_takes(torch, monkeypatch, handle, asked):
    monkeypatch.setattr(torch.cuda, "device", mock.MagicMock())
    tensor = mock.Mock(__dlpack_device__=lambda: (2, 0), __dlpack__=mock.Mock())
    kops._frameworks.framework_of("x", torch.ones(1)).capsule(tensor, handle)
    assert tensor.__dlpack__.call_args.kwargs["stream"] == asked


@pytest.mark.check
@pytest.mark.gpu
def test_torch_is_a_guest_on_the_per_thread_stream(torch, cupy):
    with cupy.cuda.Stream.ptds:
        out = kops.add(cupy.ones(4, cupy.float32), torch.full((4,), 2.0, device="cuda"))
        assert out.tolist() == [3, 3, 3, 3]


@pytest.mark.parametrize(("device", "waited"), [((2, 1), [1]), ((13, 0), [1, 2]), ((3, 0), [])])
def test_call_waits_for_every_gpu_that_it_may_have_used(monkeypatch, device, waited):
    """Managed memory has the number 0 on any GPU. Mocked: of three GPUs, the first is unused."""
    retained = []

    def writes(value):
        def function(pointer, *arguments):
            pointer._obj.value = value(*arguments)
            return 0

        return function

    driver = mock.Mock(
        cuDeviceGetCount=writes(lambda: 3),
        cuDeviceGet=writes(lambda ordinal: ordinal),
        cuDevicePrimaryCtxGetState=lambda gpu, _, active: writes(bool)(active, gpu.value),
        cuDevicePrimaryCtxRetain=writes(lambda gpu: retained.append(gpu.value)),
        cuCtxPushCurrent_v2=lambda _: 0,
        cuStreamSynchronize=mock.Mock(return_value=0),
    )
    with mock.patch("ctypes.CDLL", return_value=driver):
        module = SimpleNamespace(**framework_module("cuda_driver"))
    monkeypatch.setattr(kops._frameworks, "cuda_driver", module, raising=False)

    array = Producer(np.ones(1, np.float32), device=device)
    kops._frameworks.framework_of("x", array).wait(array)
    assert (retained, driver.cuStreamSynchronize.call_count) == (waited, len(waited))


@pytest.mark.check
def test_tensor_that_requires_grad_is_a_guest_of_jax_when_nothing_records(torch, jax, jax_device):
    weight = torch.ones(4, requires_grad=True)
    with torch.no_grad():
        assert kops.add(jax.numpy.ones(4, "float32"), weight).tolist() == [2, 2, 2, 2]


@pytest.mark.check
@pytest.mark.parametrize("requires_grad", [False, True], ids=["direct", "recorded"])
class TestAutogradChangesNoRule:
    @pytest.fixture
    def x(self, torch, requires_grad):
        return torch.ones(1, 2, 2, 2, requires_grad=requires_grad)

    def test_masked_array_is_refused(self, x):
        with pytest.raises(kops.InvalidError, match=r"^y: .*masked"):
            kops.add(x, np.ma.array([1, 2], np.float32, mask=[True, False]))

    def test_array_that_cannot_be_exported_is_named(self, x):
        with pytest.raises(kops.InvalidError, match=r"^y: "):
            kops.add(x, np.ones(2, object))

    def test_numpy_bfloat16_is_read(self, x):
        y = np.array([1, 2], require("ml_dtypes").bfloat16)[::-1]
        assert kops.add(x.bfloat16(), y)[0, 0, 0].tolist() == [3, 2]

    def test_window_may_be_none(self, x):
        assert kops.attention(x, x, x, window=None).equal(x)

    def test_type_without_a_width_is_refused(self, x):
        with pytest.raises(kops.InvalidError, match=r"^out_dtype: "):
            kops.matmul(x, x, out_dtype="float")

    def test_unknown_option_of_the_backward_pass_is_refused(self, x):
        out, lse = kops.attention(x, x, x, return_lse=True)
        with pytest.raises(TypeError, match="casual"):
            kops.attention_backward(x, x, x, x, out, lse, casual=True)
