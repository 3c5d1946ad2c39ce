"""A layout's plan on the GPU outlasts the work and the graphs that use it."""

import gc

import pytest

import kops
from backends import ON_GPU
from kops.sparse import Layout, dsd, sdd, softmax
from test_streams import SLEEP_CYCLES

pytestmark = ON_GPU


def new_layout():
    return kops.sparse.bigbird(512, 16, heads=2)


def both_ways(q, layout):
    """Fused attention, and the same in three steps."""
    by_head = q.transpose(1, 2)
    weights = softmax(sdd(by_head, by_head.mT, layout), layout, scale=0.125)
    return kops.attention(q, q, q, layout=layout), dsd(weights, by_head, layout)


def reuse_freed_plans():
    """Returns other plans of the same size, which take over any memory that has been freed."""
    gc.collect()
    others = [Layout(new_layout().grid[::-1, ::-1], 16) for _ in range(4)]
    for other in others:
        other.prepare("cuda")
    return others


@pytest.fixture
def q(torch):
    """Small, so that every kept block has weight."""
    return torch.randn(2, 512, 2, 64, device="cuda", dtype=torch.float16) / 2


def assert_results(torch, actual, q):
    torch.cuda.synchronize()
    torch.testing.assert_close(actual, both_ways(q, new_layout()), rtol=0, atol=2e-3)


def test_layout_dropped_under_queued_work(torch, q):
    layout = new_layout()
    both_ways(q, layout)  # loading a kernel can wait for the stream
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SLEEP_CYCLES)
        results = both_ways(q, layout)
    del layout
    _others = reuse_freed_plans()
    assert_results(torch, results, q)


@pytest.mark.parametrize("prepared", [True, False])
@pytest.mark.parametrize("dropped", ["during_capture", "after_capture"])
def test_graph_outlives_its_layout(torch, q, prepared, dropped):
    layouts = [new_layout()]
    if prepared:
        layouts[0].prepare(q)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = both_ways(q, layouts[0])
        if dropped == "during_capture":
            layouts.clear()
    layouts.clear()
    _others = reuse_freed_plans()
    for _ in range(2):
        q.normal_(std=0.5)
        graph.replay()
        assert_results(torch, captured, q)


def test_unrelated_layout_dropped_during_a_capture(torch, q):
    """The garbage collector can do this at any time."""
    layout, unrelated = new_layout(), new_layout()
    unrelated.prepare(q)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        del unrelated
        captured = both_ways(q, layout)
    graph.replay()
    assert_results(torch, captured, q)
