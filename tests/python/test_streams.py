"""Calls follow the framework's current CUDA stream, and can be captured in a graph."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import kops
from backends import ON_GPU

pytestmark = ON_GPU

SLEEP_CYCLES = 200_000_000  # long enough for work on any other stream to overtake


@pytest.fixture
def zeros(torch):
    """A tensor whose kernels are loaded already, since loading one can wait for other streams."""
    x = torch.zeros(4096, device="cuda")
    kops.add(x.fill_(0), x)
    torch.cuda.synchronize()
    return x


def fill_late(torch, x, stream):
    with torch.cuda.stream(stream):
        torch.cuda._sleep(SLEEP_CYCLES)
        x.fill_(1)


def block(q, weight):
    """Every operation, each reading the result of the one before."""
    mixed = kops.attention(q, q, q, causal=True).flatten(-2)
    return kops.softmax(kops.add(kops.matmul(mixed, weight), mixed))


@pytest.mark.parametrize("route", ["exchange-api", "capsule"])
def test_torch_side_stream(torch, zeros, route, monkeypatch):
    if route == "capsule":
        monkeypatch.setattr(kops._frameworks.framework_of("x", zeros), "has_exchange_api", False)
        zeros = zeros.as_subclass(type("Unclaimed", (torch.Tensor,), {}))  # by the C module
    stream = torch.cuda.Stream()
    fill_late(torch, zeros, stream)
    with torch.cuda.stream(stream):
        assert (kops.add(zeros, zeros).cpu() == 2).all()


def test_cupy_side_stream(torch, cupy, zeros):
    x = cupy.from_dlpack(zeros)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        fill_late(torch, zeros, torch.cuda.ExternalStream(stream.ptr))
        assert (kops.add(x, x).get(stream=stream) == 2).all()
        stream.synchronize()


def test_call_waits_for_the_stream_of_another_framework(torch, cupy, zeros):
    x = cupy.from_dlpack(torch.full_like(zeros, 2))
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    fill_late(torch, zeros, stream)
    with torch.cuda.stream(stream):
        assert (kops.add(x, zeros).get() == 3).all()


@pytest.mark.parametrize(("tune", "length"), [("off", 200), ("on", 333)])
def test_torch_graph_replays_on_new_inputs(torch, tune, length):
    q = torch.randn(2, length, 2, 64, device="cuda", dtype=torch.float16)
    weight = torch.randn(128, 128, device="cuda", dtype=torch.float16) / 8
    graph = torch.cuda.CUDAGraph()
    with kops.options(tune=tune), torch.cuda.graph(graph):
        captured = block(q, weight)
    for _ in range(2):
        q.normal_()
        graph.replay()
        torch.testing.assert_close(captured, block(q, weight), rtol=2e-2, atol=1e-4)


def test_cupy_graph_replays_on_new_inputs(cupy, normal):
    x, out = cupy.asarray(normal(64)), cupy.asarray(normal(64))
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        kops.add(x, x, out=out)
        graph = stream.end_capture()
        values = normal(64)
        x.set(values, stream=stream)
        graph.launch(stream)
        stream.synchronize()
    assert (out.get() == 2 * values).all()


def test_check_indices_reads_the_device(torch):
    q = torch.ones(1, 8, 1, 64, device="cuda")
    lens = torch.tensor([9], device="cuda")
    with kops.options(check_indices=True), pytest.raises(kops.InvalidError, match=r"k_lens.*9"):
        kops.attention(q, q, q, k_lens=lens)


def test_thread_that_has_not_used_cuda(torch, zeros):
    ones, out = zeros + 1, zeros.clone()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(kops.add, ones, ones, out=out).result()
    assert (out.cpu() == 2).all()
