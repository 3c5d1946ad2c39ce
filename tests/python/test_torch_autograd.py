"""Gradients, and what PyTorch builds on them: autocast, checkpointing, torch.func and graphs."""

import threading

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import kops
from backends import DEVICES
from kops._execution import Options, current_options
from kops.torch._matmul import _MATMUL
from torch_calls import CALLS, ONE_OF_EACH, PER_HEAD, with_gradients
from torch_reference import seeded  # noqa: F401

pytestmark = pytest.mark.check
on_each_device = pytest.mark.parametrize("device", DEVICES)


@on_each_device
@pytest.mark.parametrize("name", CALLS)
def test_gradcheck(device, name):
    function, inputs = CALLS[name].bind(device, torch.float64)
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True, nondet_tol=1e-10)
    with torch.no_grad():
        direct = function(*inputs)
    assert_close(function(*inputs), direct)


@pytest.mark.parametrize(
    "name", ["linear", "relu", "gelu", "add", "softmax", "log-softmax", "merge", "sdd", "dds"]
)
def test_second_derivatives(name):
    function, inputs = CALLS[name].bind("cpu", torch.float64)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@on_each_device
@pytest.mark.parametrize("activation", ["gelu", "gelu_tanh", "silu"])
def test_an_activation_sees_sums_that_would_overflow_the_result(device, activation):
    a = torch.tensor([[256.0]], dtype=torch.float16, device=device, requires_grad=True)
    b, bias = -2 * a.detach(), torch.ones(1, dtype=torch.float16, device=device)
    fused = _MATMUL(a, b, bias, None, None, None, 1.0, 0.0, activation, False, None)
    for out in (kops.matmul(a, b, bias=bias, activation=activation), fused):
        assert_close(out, torch.zeros_like(b))
        assert_close(torch.autograd.grad(out, a, torch.ones_like(out))[0], torch.zeros_like(b))


def test_missing_derivatives_are_refused():
    function, (q, k, v) = CALLS["attention"].bind("cpu")
    (dq,) = torch.autograd.grad(function(q, k, v)[0].sum(), q, create_graph=True)
    with pytest.raises(kops.UnsupportedError, match=r"^attention_backward: .*no derivative"):
        dq.sum().backward()
    with pytest.raises(kops.UnsupportedError, match=r"^alibi_slopes: .*as bias"):
        kops.attention(q, k, v, alibi_slopes=torch.ones(4, requires_grad=True))
    learned = torch.tensor(0.5, requires_grad=True)
    with pytest.raises(kops.UnsupportedError, match=r"^scale: .*no gradient"):
        kops.attention(q, k, v, scale=learned)
    with pytest.raises(kops.UnsupportedError, match=r"^alpha: .*no gradient"):
        kops.matmul(q, q.mT, alpha=learned)
    x = torch.ones(3)
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(x, x)
        with pytest.raises(kops.UnsupportedError, match="forward-mode"):
            kops.add(x, dual)


@on_each_device
@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn])
def test_scales_of_a_quantised_product_have_gradients(device, dtype):
    a, b = (torch.randint(-3, 4, shape, device=device).float() for shape in [(2, 3, 16), (16, 5)])
    terms = [torch.randn(shape, device=device, requires_grad=True) for shape in [(3,), (), (5,)]]

    def ours(scale_a, scale_b, bias):
        options = {"scale_a": scale_a, "scale_b": scale_b, "bias": bias, "out_dtype": "float32"}
        return (kops.matmul(a.to(dtype), b.to(dtype), alpha=0.5, **options),)

    def plain(scale_a, scale_b, bias):
        return (0.5 * scale_a[:, None] * scale_b * (a @ b) + bias,)

    assert_close(with_gradients(ours, terms), with_gradients(plain, terms), rtol=1e-4, atol=1e-4)


@on_each_device
def test_merged_parts_have_the_gradients_of_the_whole(device):
    """The early queries see none of the later part's keys."""
    inputs = [torch.randn(1, 8, 2, 16, device=device, requires_grad=True) for _ in range(3)]

    def in_parts(q, k, v):
        options = {"causal": True, "return_lse": True}
        parts = [
            kops.attention(q, k[:, s : s + 4], v[:, s : s + 4], q_position=-s, **options)
            for s in (0, 4)
        ]
        return kops.merge_attention(*zip(*parts, strict=True))

    def whole(q, k, v):
        return kops.attention(q, k, v, causal=True, return_lse=True)

    assert_close(with_gradients(in_parts, inputs), with_gradients(whole, inputs))


def test_frozen_layer_does_not_keep_its_input():
    x, weight = torch.randn(2, 3, 4, requires_grad=True), torch.randn(5, 4)
    hidden = x.clone()
    out = kops.matmul(hidden, weight.T)
    hidden.detach().zero_()  # autograd would refuse to go on, had it saved this
    assert_close(torch.autograd.grad(out.sum(), x)[0], weight.sum(0).expand_as(x))


def test_other_arrays_may_join_a_recorded_call():
    _, (q, k, v) = CALLS["attention"].bind("cpu")
    expected = with_gradients(
        lambda q: (kops.attention(q, k, v, k_lens=torch.tensor([7, 3])),), [q]
    )
    for lens in ([7, 3], np.array([3, 7])[::-1]):
        actual = with_gradients(lambda q, lens=lens: (kops.attention(q, k, v, k_lens=lens),), [q])
        assert_close(actual, expected)
    with pytest.raises(kops.InvalidError, match=r"^mask: "):
        kops.attention(q, k, v, mask=object())


def test_bad_out_is_named_and_left_alone():
    x = torch.ones(3, 3, requires_grad=True)
    for out in (
        torch.zeros(2, 3, 3),
        torch.zeros(3, 3).double(),
        torch.zeros_like(x).requires_grad_(),
    ):
        with pytest.raises(kops.InvalidError, match=r"^out: expected"):
            kops.add(x, x, out=out)
        assert not out.any()


def test_explain_changes_nothing():
    _, (q, k, v) = CALLS["attention"].bind("cpu")
    out, state = torch.full((2, 5, 4, 16), 7.0), torch.get_rng_state()
    assert kops.explain(kops.attention, q, k, v, dropout=0.5, out=out).kernel
    assert (out == 7).all()
    assert torch.equal(torch.get_rng_state(), state)


@on_each_device
@pytest.mark.parametrize("compiled", [False, True])
def test_backward_keeps_the_options_of_forward_but_not_its_kernel(device, compiled, monkeypatch):
    _, inputs = CALLS["attention"].bind(device)
    function = torch.compile(
        kops.attention, backend="aot_eager", fullgraph=True, disable=not compiled
    )
    seen, backward = [], kops._direct.attention_backward

    def spy(*args, **kwargs):
        seen.append(current_options())
        return backward(*args, **kwargs)

    monkeypatch.setattr(kops._direct, "attention_backward", spy)
    function(*inputs).sum().backward()
    with kops.options(tune="off", deterministic=True):
        kernel = kops.explain(kops.attention, *inputs).candidates[-1]
        with kops.options(kernel=kernel):
            function(*inputs).sum().backward()
            loss = function(*inputs).sum()
    thread = threading.Thread(target=loss.backward)
    thread.start()
    thread.join()
    assert seen == [Options(), *[Options(tune="off", deterministic=True)] * 2]


@pytest.mark.gpu
def test_deterministic_switch_repeats_the_gradients():
    shapes = [(2, 1024, heads, 128) for heads in (8, 2, 2)]
    inputs = [torch.randn(s, device="cuda", dtype=torch.bfloat16).requires_grad_() for s in shapes]
    torch.use_deterministic_algorithms(True)
    try:
        runs = [with_gradients(lambda *x: (kops.attention(*x),), inputs) for _ in range(2)]
    finally:
        torch.use_deterministic_algorithms(False)
    assert_close(*runs, rtol=0, atol=0)


@on_each_device
@pytest.mark.parametrize("name", ["linear", "attention", "attention-scored", "sdd", "dsd", "dds"])
def test_autocast_lowers_products_and_attention(device, name):
    function, inputs = CALLS[name].bind(device)
    expected = with_gradients(function, inputs)
    with torch.autocast(device, torch.bfloat16):
        actual = with_gradients(function, inputs)
        with torch.no_grad():
            assert_close(function(*inputs)[0], actual[0])
        assert function(*(x.double() for x in inputs))[0].dtype == torch.float64
    assert actual[0].dtype == torch.bfloat16
    for x, y in zip(actual, expected, strict=True):
        assert_close(x.float(), y, rtol=0, atol=0.04 * y.abs().max().item())


@on_each_device
def test_autocast_lets_types_meet(device):
    wide = torch.randn(1, 2, 2, 8, device=device)
    half, lens = wide.bfloat16(), torch.zeros(1, dtype=torch.int32, device=device)
    k_cache, v_cache = torch.zeros_like(half), torch.zeros_like(half)
    with torch.autocast(device, torch.bfloat16):
        assert_close(kops.add(half, wide), half + wide)
        assert_close(kops.softmax(half), torch.softmax(half, -1))
        assert kops.matmul(wide, wide.mT, out=wide.new_empty(1, 2, 2, 2)).dtype == torch.float32
        kops.append_kv(wide, half, lens, k_cache, v_cache)
    assert_close((k_cache, v_cache), (half, half))


@on_each_device
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_repeats_dropout(device, reentrant):
    def block(q, k, v):
        return kops.attention(q, k, v, dropout=0.5).square()

    def step(function):
        torch.manual_seed(1)
        _, inputs = CALLS["attention"].bind(device)
        out = function(*inputs)
        out.sum().backward()
        return out, *(x.grad for x in inputs)

    assert_close(step(lambda *x: checkpoint(block, *x, use_reentrant=reentrant)), step(block))


@pytest.mark.parametrize("name", sorted({*ONE_OF_EACH, "gelu", "gelu_tanh", "silu"} - {"append"}))
def test_torch_func(name):
    function, inputs = CALLS[name].bind("cpu")
    batch = [torch.stack([x.detach(), x.detach().flip(0)]).requires_grad_() for x in inputs]

    def loss(*inputs):
        return function(*inputs)[0].sin().sum()

    def by_entry(*batch):
        return torch.stack([loss(*entry) for entry in zip(*batch, strict=True)])

    expected = torch.autograd.grad(by_entry(*batch).sum(), batch)
    every = tuple(range(len(inputs)))
    assert_close(torch.vmap(torch.func.grad(loss, every))(*batch), expected)
    assert_close(torch.autograd.grad(torch.vmap(loss)(*batch).sum(), batch), expected)
    _, pull_back = torch.func.vjp(loss, *inputs)
    assert_close(pull_back(torch.tensor(1.0)), tuple(x[0] for x in expected))


def captured(step):
    """(graph, results), after a warm-up on a side stream, as PyTorch asks."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph, stream=stream):
        results = step()
    return graph, results


@pytest.mark.gpu
@pytest.mark.parametrize("name", [*ONE_OF_EACH, "attention-layout", "attention-paged"])
def test_graph_replays_forward_and_backward(name):
    function, inputs = CALLS[name].bind("cuda")
    PER_HEAD.prepare("cuda:0")
    graph, results = captured(lambda: with_gradients(function, inputs))
    for x in inputs:
        x.detach().normal_()
    graph.replay()
    assert_close(results, with_gradients(function, inputs), rtol=1e-4, atol=1e-4)


@pytest.mark.gpu
def test_each_replay_drops_anew_and_backward_agrees():
    q, k = torch.zeros(2, 1, 16, 1, 16, device="cuda")
    v = torch.eye(16, device="cuda").view_as(k).clone().requires_grad_()

    def step():
        out = kops.attention(q, k, v, dropout=0.5)
        return out.detach(), *torch.autograd.grad(out.sum(), v)

    graph, (probabilities, dv) = captured(step)
    graph.replay()
    first = probabilities.clone()
    graph.replay()
    assert not torch.equal(probabilities, first)
    assert_close(dv[0, :, 0, 0], probabilities[0, :, 0].sum(0))


def test_backward_functions_and_dropout_refuse_learned_options():
    x, learned = torch.ones(1, 2, 2, 2, requires_grad=True), torch.tensor(0.5, requires_grad=True)
    with pytest.raises(kops.UnsupportedError, match=r"^scale: "):
        kops.softmax_backward(x, x, scale=learned)
    blocks, layout = torch.ones(1, 16, 16), kops.sparse.Layout([[1]], 16)
    with pytest.raises(kops.UnsupportedError, match=r"^scale: "):
        kops.sparse.softmax_backward(blocks, blocks, layout, scale=learned)
    with pytest.raises(kops.UnsupportedError, match=r"^dropout: "):
        kops.attention(x, x, x, dropout=learned)


def test_packed_out_with_numpy_offsets():
    x, out = torch.ones(4, 2, 2, requires_grad=True), torch.zeros(4, 2, 2)
    for lens in ({"q_starts": np.array([1, 3])}, {"q_starts": [1], "q_lens": np.array([2])}):
        result = kops.attention(x, x, x, out=out.clone(), **lens)
        assert_close(result[:, 0, 0], torch.tensor([0.0, 1, 1, 0]))
