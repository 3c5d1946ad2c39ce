"""The C module's shortcuts: they are taken, and they do what the general path does."""

import contextlib
import gc
import itertools
import sys

import numpy as np
import pytest

import kops
from backends import DEVICES, ON_GPU, on
from kops import _direct

SERVED = ("numpy", "torch-cpu", "torch-cuda")
SHAPES = [(3,), (3, 3), (1, 3), (0, 3), (2, 3, 3), (4, 1, 3, 3), (0, 1, 3, 3)]


def python_functions_in(call):
    """The names of the Python functions that a repeated call runs."""
    names = set()
    call()
    sys.setprofile(lambda frame, event, _: event == "call" and names.add(frame.f_code.co_name))
    try:
        call()
    finally:
        sys.setprofile(None)
    return names


def outcome(backend, function, *args, **kwargs):
    try:
        results = function(*args, **kwargs)
    except kops.Error as error:
        return repr(error)
    results = results if isinstance(results, tuple) else (results,)
    return [(each.dtype, tuple(each.shape), backend.get(each).tobytes()) for each in results]


def assert_paths_agree(backend, name, *args, **kwargs):
    public, direct = (getattr(module, name) for module in (kops, _direct))
    assert outcome(backend, public, *args, **kwargs) == outcome(backend, direct, *args, **kwargs)


@on(*SERVED)
def test_ordinary_calls_stay_in_the_c_module(backend, normal):
    q, cache = backend.put(normal(1, 4, 4, 4)), backend.put(normal(2, 1, 8, 4, 4))
    lens = backend.put(np.array([2], np.int32))

    def calls():
        kops.matmul(q, q, bias=q, activation="relu")
        kops.add(q, q, out=cache[0, :, :4])
        kops.softmax(q, 1, log=True)
        kops.attention(q, q, q, causal=True, window=(2, None), k_lens=lens, return_lse=True)
        kops.append_kv(q, q, lens, *cache)

    assert "dispatch" not in python_functions_in(calls)
    assert "dispatch" in python_functions_in(lambda: kops.add(q, 1.0))


@on(*SERVED)
@pytest.mark.parametrize("name", ["matmul", "add"])
def test_shapes_and_errors_are_those_of_the_general_path(backend, normal, name):
    arrays = [backend.put(normal(*shape)) for shape in [(), *SHAPES]]
    for x, y in itertools.product(arrays, repeat=2):
        assert_paths_agree(backend, name, x, y)


@on(*SERVED)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_attention_is_that_of_the_general_path(backend, normal, dtype):
    q, k, v = (backend.put(normal(2, *s, dtype=dtype)) for s in [(5, 4, 8), (7, 2, 8), (7, 2, 3)])
    options = {"scale": 0.5, "softcap": 3.0, "window": (3, 1), "q_position": 1, "return_lse": True}
    assert_paths_agree(backend, "attention", q, k, v, **options)
    offsets = backend.put(np.array([1, 3, 4], np.int32))
    assert_paths_agree(backend, "attention", q[0], k[0], v[0], q_starts=offsets, **options)


@pytest.mark.check
@pytest.mark.parametrize("device", DEVICES)
class TestTorch:
    def test_result_is_an_ordinary_tensor(self, torch, device):
        x = torch.ones(2, 1, 4, 4, device=device)
        kops.matmul(x, x)
        out, expected = kops.matmul(x, x), x @ x
        assert (out.device, out.stride(), out._base) == (x.device, x.stride(), None)
        assert torch.equal(out.resize_(64)[:32], expected.flatten())
        with torch.inference_mode():
            assert kops.matmul(x, x).is_inference()

    def test_parameter_takes_the_shortcut_only_without_grad(self, torch, device):
        x = torch.ones(4, 4, device=device)
        weight = torch.nn.Parameter(x.clone())
        with torch.no_grad():
            assert "dispatch" not in python_functions_in(lambda: kops.matmul(x, weight))
        assert kops.matmul(x, weight).requires_grad
        assert kops.matmul(x, x, bias=weight).requires_grad

    def test_learned_number_is_refused_beside_constant_operands(self, torch, device):
        x = torch.ones(1, 4, 4, 4, device=device)
        learned = torch.nn.Parameter(torch.tensor(2.0))
        calls = [
            ("alpha", lambda: kops.matmul(x, x, alpha=learned)),
            ("beta", lambda: kops.matmul(x, x, beta=learned, out=x.clone())),
            ("scale", lambda: kops.softmax(x, scale=learned)),
            ("softcap", lambda: kops.attention(x, x, x, softcap=learned)),
        ]
        for name, call in calls:
            with torch.no_grad():
                call()
            with pytest.raises(kops.UnsupportedError, match=f"^{name}: .*no gradient"):
                call()

    def test_explain_does_not_count_as_a_write(self, torch, device):
        x = torch.ones(4, device=device)
        kops.add(x, x)
        for add in (kops.add, _direct.add):
            kops.explain(add, x, x, out=x)
        assert x._version == 0

    def test_modes_are_not_bypassed(self, torch, device):
        x = torch.ones(4, 4, device=device)
        kops.matmul(x, x)
        with torch.autocast(device, dtype=torch.bfloat16):
            assert kops.matmul(x, x).dtype == torch.bfloat16
        with torch.autograd.forward_ad.dual_level():
            assert "dispatch" in python_functions_in(lambda: kops.matmul(x, x))

    def test_lazy_negation_is_applied(self, torch, device):
        x = torch.ones(4, device=device)
        assert kops.add(x, x).tolist() == [2] * 4
        assert kops.add(x, torch._neg_view(x)).tolist() == [0] * 4

    def test_calls_leave_no_references_and_no_tensors(self, torch, device):
        x = torch.ones(1, 2, 300, 2, device=device)
        calls = [
            lambda: kops.attention(x, x, x, return_lse=True),
            lambda: kops.add(x, x, out=x.clone()),
            lambda: kops.attention(x, x, x, window=(-1, 0), return_lse=True),
            lambda: kops.softmax(x, bias=x, scale="text"),
        ]

        def counts_after(rounds):
            for call in calls * rounds:
                with contextlib.suppress(kops.InvalidError):
                    call()
            gc.collect()
            held = torch.cuda.memory_allocated() if device == "cuda" else 0
            return sys.getallocatedblocks(), sys.getrefcount(x), sys.getrefcount(x.dtype), held

        (blocks, *exact), (blocks_later, *exact_later) = counts_after(100), counts_after(500)
        assert exact_later == exact
        assert blocks_later - blocks < 200


class TestOnGpu:
    pytestmark = ON_GPU

    def test_result_comes_from_the_caching_allocator(self, torch):
        x = torch.ones(1024, device="cuda")
        kops.add(x, x)
        gc.collect()
        before = torch.cuda.memory_allocated()
        out = kops.add(x, x)
        assert torch.cuda.memory_allocated() - before == out.nbytes

    def test_mixed_devices_are_named(self, torch):
        x = torch.ones(4, device="cuda")
        kops.add(x, x)
        with pytest.raises(kops.InvalidError, match=r"y: .*cuda:0 like x, got one on cpu; move"):
            kops.add(x, x.cpu())
