"""DeepSpeed's SparseSelfAttention: its results against dense float64, and its layout's life."""

import copy
import io
import random

import pytest

pytest.importorskip("torch")

import torch

import kops
import torch_reference as reference
from backends import DEVICES
from kops.compat import deepspeed
from kops.compat.deepspeed import SparseSelfAttention
from torch_reference import DTYPES, assert_close, assert_equivalent, hiding, normal, wide
from torch_reference import seeded as seeded

pytestmark = [pytest.mark.check, pytest.mark.parametrize("device", DEVICES)]

BATCH, HEADS, LENGTH, HEAD_SIZE = 3, 2, 128, 64


def inputs(length=LENGTH, **where):
    return normal(3, BATCH, HEADS, length, HEAD_SIZE, **where).unbind()


def bigbird(seed=0, **arguments):
    random.seed(seed)
    config = deepspeed.BigBirdSparsityConfig(HEADS, different_layout_per_head=True)
    return SparseSelfAttention(config, max_seq_length=LENGTH, **arguments)


def reference_of(module, added=0.0, length=LENGTH):
    block = module.sparsity_config.block
    visible = reference.token_mask(module.master_layout.cpu(), block)[:, :length, :length]
    return lambda q, k, v: reference.attention(q, k, v, visible, added)


def assert_uses_layout_of(module, owner, device):
    q, k, v = inputs(device=device)
    assert_close(module(q, k, v), reference_of(owner)(wide(q), wide(k), wide(v)))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Dense", {"block": 128}),
        ("Fixed", {"attention": "unidirectional"}),
        ("Variable", {"num_random_blocks": 1, "different_layout_per_head": True}),
        ("BigBird", {"block": 32}),
        ("BSLongformer", {}),
        ("LocalSlidingWindow", {"block": 64}),
    ],
)
def test_every_config_on_a_corner_of_its_layout(device, dtype, name, arguments):
    random.seed(0)
    config = getattr(deepspeed, f"{name}SparsityConfig")(HEADS, **arguments)
    module = SparseSelfAttention(config, max_seq_length=512, mpu=object()).to(device)
    qkv = inputs(256, dtype=dtype, device=device)
    assert_equivalent(module, reference_of(module, length=256), *qkv)
    assert module(*qkv).is_contiguous()


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=["float16", "float32"])
@pytest.mark.parametrize("has_rpe", [False, True], ids=["", "rpe"])
@pytest.mark.parametrize("key_mode", [None, "add", "mul"])
@pytest.mark.parametrize("mode", [None, "add", "mul"])
def test_terms(device, dtype, has_rpe, key_mode, mode):
    module = bigbird(key_padding_mask_mode=key_mode, attn_mask_mode=mode)
    # Boolean masks are cast, so adding one adds 1.
    keys = torch.rand(BATCH, 1, 1, LENGTH).to(device) < 0.7
    pairs = normal(1, 1, LENGTH, LENGTH, dtype=dtype, device=device).relu()
    rpe = normal(1, HEADS, LENGTH, LENGTH, dtype=dtype, device=device).requires_grad_()
    given, added = {}, 0.0
    for name, term, how in [
        ("rpe", rpe, has_rpe),
        ("key_padding_mask", keys, key_mode),
        ("attn_mask", pairs, mode),
    ]:
        if how:
            given[name] = term
            added = added + (hiding if how == "mul" else wide)(term)

    qkv = inputs(dtype=dtype, device=device)
    assert_equivalent(lambda *qkv: module(*qkv, **given), reference_of(module, added), *qkv)
    assert rpe.grad is None


def test_default_masks_reach_one_fused_call_as_they_are(device, monkeypatch):
    seen, attention = [], kops.torch._operations.attention

    def spy(*args, **kwargs):
        seen.append((kwargs["bias"].data_ptr(), kwargs["mask"].data_ptr()))
        return attention(*args, **kwargs)

    monkeypatch.setattr("kops.compat.deepspeed.sparse_self_attention.attention", spy)
    keys = normal(BATCH, LENGTH, device=device)
    causal = torch.ones(LENGTH, LENGTH, dtype=torch.bool, device=device).tril()
    bigbird()(*inputs(device=device), key_padding_mask=keys, attn_mask=causal)
    assert seen == [(keys.data_ptr(), causal.data_ptr())]


def test_transposed_key(device):
    module = bigbird()
    q, k, v = inputs(dtype=torch.float16, device=device)
    exact = reference_of(module)
    assert_equivalent(module, lambda q, k, v: exact(q, k.mT, v), q, k.mT.contiguous(), v)


@pytest.mark.parametrize("has_rpe", [False, True], ids=["fused", "in-steps"])
def test_hidden_rows_give_nan_and_empty_rows_zeros(device, has_rpe):
    module = bigbird()
    module.master_layout[1, 2] = 0
    keys = torch.zeros(BATCH, LENGTH, device=device)
    keys[0] = -torch.inf
    rpe = torch.zeros(1, 1, 1, 1, device=device) if has_rpe else None
    out = module(*inputs(device=device), rpe, keys)

    expected = torch.zeros(out.shape, dtype=torch.bool)
    expected[0] = True
    expected[0, 1, 32:48] = False
    assert torch.equal(out.isnan().cpu(), expected)
    assert not out[:, 1, 32:48].any()


@pytest.mark.parametrize("dtype", DTYPES)
def test_padding_of_the_lowest_finite_value_gives_no_nan(device, dtype):
    config = deepspeed.LocalSlidingWindowSparsityConfig(HEADS)
    module = SparseSelfAttention(config, max_seq_length=LENGTH)
    keys = torch.zeros(BATCH, LENGTH, dtype=dtype, device=device)
    keys[:, 40:] = torch.finfo(dtype).min  # the last queries see nothing else
    qkv = inputs(dtype=dtype, device=device)
    out = module(*qkv, key_padding_mask=keys)

    assert out.isfinite().all()
    assert out.is_contiguous()
    expected = reference_of(module, wide(keys)[:, None, None])(*map(wide, qkv))
    assert_close(out[:, :, :40], expected[:, :, :40])


def test_three_steps_agree_with_the_fused_call(device):
    module = bigbird()
    sdd, dsd, softmax = module.get_ops(HEADS, LENGTH)
    assert_equivalent(
        lambda q, k, v: dsd(softmax(sdd(q, k), scale=HEAD_SIZE**-0.5), v),
        reference_of(module),
        *inputs(device=device),
    )


@pytest.mark.parametrize("assign", [False, True], ids=["copied", "assigned"])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode], ids=["", "inference"])
def test_checkpoint_replaces_a_layout_that_has_run(device, assign, mode):
    with mode():
        saved, module = bigbird(1).to(device), bigbird(2).to(device)
        assert not torch.equal(saved.master_layout, module.master_layout)
        assert_uses_layout_of(module, module, device)

        state = saved.state_dict()
        assert {name: x.dtype for name, x in state.items()} == {"master_layout": torch.int64}
        module.load_state_dict(state, assign=assign)
        assert_uses_layout_of(module, saved, device)


def test_layout_is_planned_again_only_when_it_changes(device):
    module = bigbird()
    planned = module.get_ops(HEADS, LENGTH)
    module.to(device).master_layout.mul_(1)
    assert module.get_ops(HEADS, LENGTH) is planned
    module.master_layout[0, 3] = 1
    assert_uses_layout_of(module, module, device)


def test_copies_and_pickles_run(device):
    module = bigbird().to(device)
    assert_uses_layout_of(module, module, device)
    file = io.BytesIO()
    torch.save(module, file)
    file.seek(0)
    for twin in (copy.deepcopy(module), torch.load(file, weights_only=False)):
        assert_uses_layout_of(twin, module, device)


@pytest.mark.parametrize("shared", [False, True])
def test_modules_share_the_first_layout_only_on_request(device, shared, monkeypatch):
    monkeypatch.setattr(SparseSelfAttention, "ops", {})
    if shared:
        monkeypatch.setattr(SparseSelfAttention, "share_layouts", True)
    first, second = bigbird(1), bigbird(2)
    assert_uses_layout_of(first, first, device)
    assert_uses_layout_of(second, first if shared else second, device)


def test_first_call_takes_the_layout_of_rank_zero(device, monkeypatch):
    leader, module, sources = bigbird(1), bigbird(2).to(device), []

    def broadcast(tensor, src):
        sources.append(src)
        tensor.data.copy_(leader.master_layout)

    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "broadcast", broadcast)
    assert_uses_layout_of(module, leader, device)
    assert torch.equal(module.get_layout(64), leader.master_layout[:, :4, :4])
    assert sources == [0]


def test_errors(device):
    module = bigbird()
    q, k, v = inputs(device=device)
    with pytest.raises(ValueError, match="multiple of the block size 16, got 40"):
        module(*inputs(40, device=device))
    with pytest.raises(ValueError, match="max_seq_length, 128, got 144"):
        module(*inputs(144, device=device))
    with pytest.raises(ValueError, match="layout: expected a grid"):
        module(*(x.repeat(1, 2, 1, 1) for x in (q, k, v)))
    with pytest.raises(ValueError, match=r"attn_mask: expected \[queries, keys\]"):
        module(q, k, v, attn_mask=q.new_ones(HEADS, 1, LENGTH, LENGTH))
    with pytest.raises(ValueError, match="rpe: expected the type"):
        module(q, k, v, rpe=q.new_ones(1, 1, 1, 1).half())
    with pytest.raises(NotImplementedError, match="only self-attention"):
        module(q, k, v[:, :, :64])
    with pytest.raises(NotImplementedError, match="defines make_layout"):
        SparseSelfAttention()
