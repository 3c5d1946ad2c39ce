"""The operators of torch.ops.kops: opcheck, torch.compile, export and meta tensors."""

import io
import shutil

import pytest

pytest.importorskip("torch")

import torch
from torch.nn.attention.bias import causal_lower_right
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint

import kops
import kops.torch
from torch_calls import CALLS, ONE_OF_EACH, PER_HEAD, with_gradients
from torch_reference import seeded  # noqa: F401

pytestmark = pytest.mark.check


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def compiled(function, **options):
    return torch.compile(function, **{"backend": "aot_eager", "fullgraph": True, **options})


class Recorder(TorchDispatchMode):
    """Keeps the first call of each operator of kops."""

    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "kops":
            self.calls.setdefault(operator.name(), (operator, args))
        return operator(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("operator", "name"),
    [
        ("matmul", "relu"),
        ("add", "add"),
        ("softmax", "softmax"),
        ("softmax_backward", "softmax"),
        ("attention", "attention-scored"),
        ("attention_backward", "attention-scored"),
        ("merge_attention", "merge"),
        ("append_kv", "append"),
        ("sparse_sdd", "sdd"),
        ("sparse_dsd", "dsd"),
        ("sparse_dds", "dds"),
        ("sparse_softmax", "sparse-softmax"),
        ("sparse_softmax_backward", "sparse-softmax"),
    ],
)
def test_opcheck(operator, name):
    with Recorder() as recorder:
        with_gradients(*CALLS[name].bind("cpu"))
    overload, args = recorder.calls[f"kops::{operator}"]
    has_gradient = operator not in ("append_kv", "attention_backward", "sparse_softmax_backward")
    args = tree_map_only(
        torch.Tensor,
        lambda x: x.detach().clone().requires_grad_(has_gradient and x.requires_grad),
        args,
    )
    assert set(torch.library.opcheck(overload, args).values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("device", "names"),
    [("cpu", list(CALLS)), pytest.param("cuda", ONE_OF_EACH, marks=pytest.mark.gpu)],
    ids=["cpu", "cuda"],
)
def test_every_call_compiles_into_one_graph(device, names):
    bound = [CALLS[name].bind(device) for name in names]
    inputs = [x for _, own in bound for x in own]

    def everything(*_):
        return tuple(result for function, own in bound for result in function(*own))

    assert_close(with_gradients(compiled(everything), inputs), with_gradients(everything, inputs))


def decoder_step(x, weight, k_cache, v_cache, lens):
    q = kops.matmul(x, weight, activation="relu").unflatten(-1, (2, 8))
    with torch.no_grad():
        kops.append_kv(q, q, lens, k_cache, v_cache)
    past = kops.attention(q, k_cache, v_cache, k_lens=lens, return_lse=True)
    new = kops.attention(q, q, q, window=(x.shape[1] // 2, 0), return_lse=True)
    out, _ = kops.merge_attention([past[0], new[0]], [past[1], new[1]])
    out = kops.torch.scaled_dot_product_attention(out, out, out[:1], is_causal=True)
    return (kops.softmax(kops.add(out.flatten(2), x)),)


def test_one_graph_serves_every_length():
    step = compiled(decoder_step, dynamic=True)
    for batch, length, stance in [(3, 6, "default"), (4, 11, "fail_on_recompile")]:
        inputs = [torch.randn(s, requires_grad=True) for s in [(batch, length, 16), (16, 16)]]
        caches, lens = torch.randn(2, batch, 20, 2, 8), torch.full((batch,), 3)

        def run(function, inputs=inputs, caches=caches, lens=lens):
            own = [cache.clone() for cache in caches]
            return *with_gradients(lambda *x: function(*x, *own, lens), inputs), *own

        with torch.compiler.set_stance(stance):
            assert_close(run(step), run(decoder_step))


def test_another_layout_is_noticed():
    a, b = torch.randn(2, 32, 32)
    sdd = compiled(kops.sparse.sdd, dynamic=True)
    for grid in ([[1, 0], [0, 1]], [[0, 1], [1, 0]]):
        layout = kops.sparse.Layout(grid, 16)
        assert_close(sdd(a, b, layout), kops.sparse.sdd(a, b, layout))


def test_every_kind_of_mask_compiles():
    q, k = torch.randn(1, 2, 3, 8), torch.randn(1, 2, 5, 8)
    attend = kops.torch.scaled_dot_product_attention
    for mask in (causal_lower_right(3, 5), torch.randn(3, 5), torch.randn(2, 1, 5) > 0):
        assert_close(compiled(attend)(q, k, k, mask), attend(q, k, k, mask))


@pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs a C++ compiler")
def test_inductor_with_autocast_checkpointing_and_dropout():
    """With equal scores and unit values the result is the probabilities, which also give dv."""
    q = torch.zeros(1, 2, 16, 16)
    v = torch.eye(16).repeat(1, 2, 1, 1).requires_grad_()

    def block(v):
        return kops.torch.scaled_dot_product_attention(q, q, v, dropout_p=0.5)

    step = compiled(lambda v: checkpoint(block, v, use_reentrant=False), backend="inductor")
    with torch.autocast("cpu", torch.bfloat16):
        first, second = step(v), step(v)
    assert first.dtype == torch.bfloat16
    assert not torch.equal(first, second)
    (dv,) = torch.autograd.grad(first.sum(), v)
    assert_close(dv[..., 0], first.float().sum(-2))


def test_export_saves_and_loads_with_its_layout():
    class Model(torch.nn.Module):
        def forward(self, q, k, v):
            return kops.attention(q, k, v, layout=PER_HEAD)

    inputs = tuple(x.detach() for x in CALLS["attention-layout"].bind("cpu")[1])
    file = io.BytesIO()
    torch.export.save(torch.export.export(Model(), inputs), file)
    file.seek(0)
    assert_close(torch.export.load(file).module()(*inputs), Model()(*inputs))


@pytest.mark.parametrize("name", CALLS)
def test_meta_tensors_give_shapes_and_types(name):
    def described(device):
        return [(x.shape, x.dtype) for x in with_gradients(*CALLS[name].bind(device))]

    assert described("meta") == described("cpu")
