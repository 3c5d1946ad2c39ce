"""kops.compat.flash_attn against a dense reference of upstream's conventions."""

import itertools
import subprocess
import sys

import pytest

pytest.importorskip("torch")

import torch

import kops
from backends import DEVICES
from kops.compat import flash_attn
from kops.compat.flash_attn.bert_padding import pad_input, unpad_input
from kops.compat.flash_attn.layers.rotary import RotaryEmbedding, apply_rotary_emb
from torch_reference import Operators, assert_close, assert_equivalent, normal, wide
from torch_reference import seeded as seeded

pytestmark = pytest.mark.check
on_devices = pytest.mark.parametrize("device", DEVICES)

HEADS, KEY_HEADS, SIZE = 4, 2, 32
SLOPES = torch.tensor([[0.1, 0.2, 0.05, 0.0], [0.3, 0.01, 0.1, 0.2], [0.02, 0.1, 0.2, 0.1]])
OPTIONS = {
    "plain": {},
    "causal": {"causal": True, "softmax_scale": 0.1},
    "window": {"window_size": (5, 2)},
    "causal window": {"causal": True, "window_size": (5, 9), "alibi_slopes": SLOPES},
    "softcap": {"softcap": 1.5, "alibi_slopes": SLOPES[0]},
    "causal alibi": {"causal": True, "alibi_slopes": SLOPES},
}
each_option = pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)


def moved(options, device):
    return {key: x.to(device) if torch.is_tensor(x) else x for key, x in options.items()}


def ints(values, device):
    return torch.tensor(values, dtype=torch.int32, device=device)


def scores_of(q, k, b, causal=False, window_size=(-1, -1), **options):
    """[H, Sq, Sk] for sequence b, with -inf at hidden keys."""
    k = k.repeat_interleave(q.shape[1] // k.shape[1], 1)
    scores = torch.einsum("ihd,jhd->hij", q, k) * options.get("softmax_scale", SIZE**-0.5)
    if cap := options.get("softcap"):
        scores = cap * (scores / cap).tanh()
    p, j = torch.arange(len(q))[:, None] + len(k) - len(q), torch.arange(len(k))
    left, right = window_size[0], 0 if causal else window_size[1]
    if "alibi_slopes" in options:
        slopes = options["alibi_slopes"].expand(3, -1)[b, :, None, None]
        scores = scores + slopes * (j if causal and left < 0 else -(p - j).abs())
    hidden = ((left >= 0) & (j < p - left)) | ((right >= 0) & (j > p + right))
    return scores.masked_fill(hidden, -torch.inf)


def attend(q, k, v, b, kept=1.0, **options):
    """(out, lse) of sequence b."""
    scores = scores_of(q, k, b, **options)
    is_blind = scores.isinf().all(-1, keepdim=True)
    weights = scores.masked_fill(is_blind, 0).softmax(-1) * ~is_blind * kept
    out = torch.einsum("hij,jhd->ihd", weights, v.repeat_interleave(q.shape[1] // v.shape[1], 1))
    return out, scores.logsumexp(-1).masked_fill(is_blind[..., 0], torch.inf)


def attend_all(qs, ks, vs, **options):
    sequences = enumerate(zip(qs, ks, vs, strict=True))
    return list(zip(*(attend(*each, b, **options) for b, each in sequences), strict=True))


def assert_same_lse(actual, expected):
    assert actual.dtype == torch.float32
    assert not actual.requires_grad
    torch.testing.assert_close(wide(actual), expected, rtol=0, atol=2e-3)


def operands(q_rows, k_rows, device, dtype=torch.float16):
    shapes = [(*q_rows, HEADS, SIZE), *[(*k_rows, KEY_HEADS, SIZE)] * 2]
    return [normal(*shape, dtype=dtype, device=device) for shape in shapes]


def rotated(x, cos, sin, positions, interleaved):
    """x [S, H, D], by multiplying complex numbers."""
    pairs = cos.shape[1]
    first = torch.arange(pairs) * (2 if interleaved else 1)
    second = first + (1 if interleaved else pairs)
    turns = torch.complex(wide(cos), wide(sin))[positions, None]
    turned = torch.complex(x[..., first], x[..., second]) * turns
    return x.index_copy(-1, first, turned.real).index_copy(-1, second, turned.imag)


def tables(positions, pairs, device):
    angles = 6.28 * torch.rand(positions, pairs)
    return angles.cos().to(device, torch.float16), angles.sin().to(device, torch.float16)


@on_devices
@each_option
@pytest.mark.parametrize(("queries", "keys"), [(13, 40), (21, 9)])
def test_batched(queries, keys, options, device):
    inputs = operands((3, queries), (3, keys), device, torch.bfloat16)
    assert_equivalent(
        lambda *qkv: flash_attn.flash_attn_func(*qkv, **moved(options, device)),
        lambda *qkv: torch.stack(attend_all(*qkv, **options)[0]),
        *inputs,
    )
    inputs[0].requires_grad_()
    _, lse, record = flash_attn.flash_attn_func(
        *inputs, **moved(options, device), deterministic=True, return_attn_probs=True
    )
    assert_same_lse(lse, torch.stack(attend_all(*map(wide, inputs), **options)[1]))
    assert record.numel() == 0


@on_devices
@each_option
def test_varlen(options, device):
    q_lens, k_lens = [7, 20, 3], [30, 11, 0]
    offsets = [ints([0, *itertools.accumulate(lens)], device) for lens in (q_lens, k_lens)]

    def ours(*qkv, **more):
        return flash_attn.flash_attn_varlen_func(
            *qkv, *offsets, 20, 30, **moved(options, device), **more
        )

    def dense(q, k, v):
        return attend_all(q.split(q_lens), k.split(k_lens), v.split(k_lens), **options)

    inputs = operands((30,), (41,), device, torch.bfloat16)
    assert_equivalent(ours, lambda *qkv: torch.cat(dense(*qkv)[0]), *inputs)
    lse = ours(*inputs, return_attn_probs=True)[1]
    assert_same_lse(lse, torch.cat(dense(*map(wide, inputs))[1], 1))


@on_devices
def test_varlen_paged(device):
    q, k, v = operands((9,), (5, 16), device)
    table = ints([[4, 1], [0, 3]], device)
    offsets = ints([0, 2, 9], device), ints([0, 20, 29], device)
    out = flash_attn.flash_attn_varlen_func(
        q, k, v, *offsets, 7, 20, causal=True, block_table=table
    )
    ks, vs = ([wide(x)[[4, 1]].flatten(0, 1)[:20], wide(x)[0, :9]] for x in (k, v))
    assert_close(out, torch.cat(attend_all(wide(q).split([2, 7]), ks, vs, causal=True)[0]))


@on_devices
@pytest.mark.parametrize("form", ["qkv", "kv", "varlen_qkv", "varlen_kv"])
def test_stacked_operands(form, device):
    function = getattr(flash_attn, f"flash_attn_{form}packed_func")
    offsets = ints([0, 17, 34, 51], device)
    lengths = {"varlen_qkv": (offsets, 17), "varlen_kv": (offsets, offsets, 17, 17)}.get(form, ())
    options = {"softmax_scale": 0.2, "causal": True, "window_size": (5, -1), "softcap": 2.0}

    def ours(qkv):
        x = qkv.flatten(0, 1) if lengths else qkv
        tensors = [x] if "qkv" in form else [x[..., 0, :, :], x[..., 1:, :, :]]
        out = function(*tensors, *lengths, 0.0, *options.values(), SLOPES.to(device))
        return out.view(3, 17, HEADS, SIZE)

    assert_equivalent(
        ours,
        lambda qkv: torch.stack(attend_all(*qkv.unbind(2), **options, alibi_slopes=SLOPES)[0]),
        normal(3, 17, 3, HEADS, SIZE, dtype=torch.bfloat16, device=device),
    )


@on_devices
@pytest.mark.parametrize("varlen", [False, True])
def test_the_record_of_dropout_explains_the_result(varlen, device):
    q, k, v = operands((2, 20), (2, 150), device)
    options = {**OPTIONS["softcap"], "window_size": (140, 3)}
    settings = {"dropout_p": 0.25, "return_attn_probs": True, **moved(options, device)}
    if varlen:
        q_lens, k_lens = [20, 9], [150, 70]
        inputs = [x.flatten(0, 1)[:rows] for x, rows in ((q, 29), (k, 220), (v, 220))]
        offsets = ints([0, 20, 29], device), ints([0, 150, 220], device)
        out, _, record = flash_attn.flash_attn_varlen_func(*inputs, *offsets, 20, 150, **settings)
        out = out.split(q_lens)
    else:
        q_lens, k_lens = [20, 20], [150, 150]
        out, _, record = flash_attn.flash_attn_func(q, k, v, **settings)

    assert record.shape == (2, HEADS, 128, 256)
    assert 0.23 < (record < 0).sum() / (record != 0).sum() < 0.27
    for b, (queries, keys) in enumerate(zip(q_lens, k_lens, strict=True)):
        sequence = wide(q[b, :queries]), wide(k[b, :keys]), wide(v[b, :keys])
        signed = record[b, :, :queries, :keys]
        scores = scores_of(*sequence[:2], b, **options)
        assert_close(signed.abs(), (scores - scores.amax(-1, keepdim=True)).exp())
        assert_close(out[b], attend(*sequence, b, (wide(signed) > 0) / 0.75, **options)[0])


@on_devices
@pytest.mark.parametrize("options", ["plain", "window", "causal alibi"])
@pytest.mark.parametrize("rotary", [None, "interleaved", "halves"])
@pytest.mark.parametrize("form", ["plain", "indexed", "leftpad", "indexed leftpad", "paged"])
def test_kvcache(form, rotary, options, device):
    options, lens = OPTIONS[options], [5, 29, 14]
    entries = [3, 0, 2] if "indexed" in form else [0, 1, 2]
    starts = [2, 11, 0] if "leftpad" in form else [0, 0, 0]
    q, k, v = operands((3, 3), (3, 3), device)
    caches = operands((1,), (4, 32), device)[1:]
    for cache, (entry, length) in itertools.product(caches, zip(entries, lens, strict=True)):
        cache[entry, length:] = torch.nan
    wanted = [wide(cache).clone() for cache in caches]

    arguments = {"cache_seqlens": ints(lens, device), **moved(options, device)}
    if "indexed" in form:
        arguments["cache_batch_idx"] = ints(entries, device)
    if "leftpad" in form:
        arguments["cache_leftpad"] = ints(starts, device)
    order = torch.randperm(8).to(device)
    if form == "paged":
        caches = [cache.view(8, 16, KEY_HEADS, SIZE)[order.argsort()] for cache in caches]
        arguments["block_table"] = order.view(4, 2)[:3].int()
    cos, sin = tables(32, 8, device)
    if rotary:
        arguments.update(rotary_cos=cos, rotary_sin=sin, rotary_interleaved=rotary != "halves")
    out, lse = flash_attn.flash_attn_with_kvcache(
        q, *caches, k, v, **arguments, return_softmax_lse=True
    )

    for b, (entry, start, length) in enumerate(zip(entries, starts, lens, strict=True)):
        new = torch.arange(length, length + 3)
        query, key = wide(q[b]), wide(k[b])
        if rotary:
            query, key = (
                rotated(x, cos, sin, positions, rotary != "halves").half().double()
                for x, positions in ((query, new if options else new[:1]), (key, new))
            )
        wanted[0][entry, new], wanted[1][entry, new] = key, wide(v[b])
        expected = attend(query, *(x[entry, start : length + 3] for x in wanted), b, **options)
        assert_close(out[b], expected[0])
        assert_same_lse(lse[b], expected[1])
    for cache, expected in zip(caches, wanted, strict=True):
        assert_close(cache[order].view(expected.shape) if form == "paged" else cache, expected)
    assert arguments["cache_seqlens"].tolist() == lens


@on_devices
@pytest.mark.parametrize("length", [None, 0, 7])
def test_kvcache_with_one_length(length, device):
    q, k, v = operands((3, 1), (3, 12), device)
    out = flash_attn.flash_attn_with_kvcache(q, k, v, cache_seqlens=length, num_splits=2)
    assert_close(out, torch.stack(attend_all(wide(q), *(wide(x)[:, :length] for x in (k, v)))[0]))


ONE, TABLE = torch.zeros(1, dtype=torch.int32), torch.ones(8, 4)
NEW = {"k": torch.ones(1, 2, 1, 8), "v": torch.ones(1, 2, 1, 8), "cache_seqlens": 1}


@pytest.mark.parametrize(
    ("culprit", "arguments"),
    [
        ("v", {**NEW, "v": None}),
        ("cache_seqlens", {**NEW, "cache_seqlens": None}),
        ("cache_seqlens", {**NEW, "cache_seqlens": 7}),
        ("k", {"rotary_cos": TABLE, "rotary_sin": TABLE}),
        ("rotary_sin", {**NEW, "rotary_cos": TABLE}),
        ("rotary_cos", {**NEW, "rotary_cos": TABLE[:5], "rotary_sin": TABLE[:5]}),
        ("cos, sin", {**NEW, "rotary_cos": torch.ones(8, 5), "rotary_sin": torch.ones(8, 5)}),
        ("cache_leftpad", {**NEW, "cache_leftpad": ONE, "block_table": ONE[None]}),
        ("cache_batch_idx", {**NEW, "cache_batch_idx": ONE, "block_table": ONE[None]}),
        ("window_size", {**NEW, "window_size": 3}),
    ],
)
def test_kvcache_refuses_before_it_writes(culprit, arguments):
    caches = torch.zeros(2, 1, 8, 1, 8)
    with pytest.raises(kops.Error, match=f"^{culprit}:"):
        flash_attn.flash_attn_with_kvcache(NEW["k"], *caches, **arguments)
    assert not caches.any()


def test_wrong_shapes_are_named():
    x = torch.zeros(4, 2, 8)
    with pytest.raises(kops.InvalidError, match=r"q: .* \[B, S, H, D\], got \[4, 2, 8\]"):
        flash_attn.flash_attn_func(x, x, x)
    with pytest.raises(kops.InvalidError, match=r"qkv: .* \[T, 3, H, D\], got \[1, 4, 2, 8\]"):
        flash_attn.flash_attn_varlen_qkvpacked_func(x[None], ONE, 1)


@on_devices
@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("form", ["one offset", "offsets", "packed", "in place"])
def test_rotary(form, interleaved, device):
    cos, sin = tables(20, 8, device)
    firsts = [3, 3] if form == "one offset" else [9, 2]
    settings = {
        "inplace": form == "in place",
        "seqlen_offsets": 3 if form == "one offset" else ints(firsts, device),
        "cu_seqlens": ints([0, 6, 12], device) if form == "packed" else None,
    }

    def ours(x):
        given = x.flatten(0, 1) if form == "packed" else x.clone()
        result = apply_rotary_emb(given, cos, sin, interleaved, **settings)
        assert (result is given) == settings["inplace"]
        return result.view_as(x)

    def dense(x):
        rows = [torch.arange(first, first + 6) for first in firsts]
        return torch.stack([rotated(x[b], cos, sin, rows[b], interleaved) for b in range(2)])

    assert_equivalent(ours, dense, normal(2, 6, 3, 24, dtype=torch.float16, device=device))


@pytest.mark.parametrize("form", ["stacked", "grouped", "apart"])
def test_rotary_module(form):
    module = RotaryEmbedding(8, base=50.0)
    angles = torch.arange(9)[:, None] * 50.0 ** -(torch.arange(4) / 4)
    module(torch.zeros(1, 2, 3, 1, 8))  # The tables must grow after this.

    def ours(x):
        x = x.clone()
        if form == "stacked":
            return module(x.unflatten(2, (3, 2)), seqlen_offset=4).flatten(2, 3)
        if form == "grouped":
            return module(x, seqlen_offset=torch.tensor([4]), max_seqlen=9, num_heads_q=2)
        q, kv = module(x[:, :, :2], x[:, :, 2:].unflatten(2, (2, 2)), 4)
        return torch.cat([q, kv.flatten(2, 3)], 2)

    def dense(x):
        turned = rotated(x[:, :, :4], angles.cos(), angles.sin(), torch.arange(4, 9), False)
        return torch.cat([turned, x[:, :, 4:]], 2)

    assert_equivalent(ours, dense, normal(1, 5, 6, 12))


def test_rotary_refusals():
    with pytest.raises(kops.UnsupportedError, match="scale_base"):
        RotaryEmbedding(8, scale_base=512)
    with pytest.raises(kops.InvalidError, match="max_seqlen"):
        RotaryEmbedding(8)(torch.zeros(1, 2, 3, 1, 8), seqlen_offset=ONE)
    with pytest.raises(kops.InvalidError, match="cos: expected at least 9 positions, got 8"):
        apply_rotary_emb(NEW["k"], TABLE, TABLE, seqlen_offsets=7)


@on_devices
def test_padding_round_trip(device):
    x = normal(2, 4, 3, device=device).requires_grad_()
    mask, unused = ints([[[1, 1, 0, 0], [0, 1, 0, 1]], [[0, 0, 1, 0], [0, 0, 0, 0]]], device)
    packed, indices, offsets, longest, lens = unpad_input(x, mask, unused)
    assert (indices.tolist(), offsets.tolist()) == ([0, 1, 2, 5, 7], [0, 3, 5])
    assert (longest, lens.tolist(), offsets.dtype) == (3, [2, 2], torch.int32)
    is_kept = (mask + unused)[..., None].float().expand_as(x)
    padded = pad_input(packed, indices, 2, 4)
    assert torch.equal(padded, x * is_kept)
    assert torch.equal(torch.autograd.grad(padded.sum(), x)[0], is_kept)


@pytest.mark.gpu
def test_deterministic_gradients_repeat():
    q, k, v = operands((1, 1024), (1, 1024), "cuda")
    out = flash_attn.flash_attn_func(q.requires_grad_(), k, v, deterministic=True)
    first, second = (torch.autograd.grad(out, q, out, retain_graph=True)[0] for _ in range(2))
    assert torch.equal(first, second)


def test_compiles_whole():
    def step(q, k, v, k_cache, v_cache, lens):
        mixed = flash_attn.flash_attn_func(q, k, v, causal=True)
        return flash_attn.flash_attn_with_kvcache(mixed, k_cache, v_cache, k, v, None, None, lens)

    inputs, caches = operands((2, 3), (2, 3), "cpu"), operands((1,), (2, 8), "cpu")[1:]
    copies, lens = [cache.clone() for cache in caches], ints([1, 4], "cpu")
    compiled = torch.compile(step, backend="aot_eager", fullgraph=True)
    assert torch.equal(compiled(*inputs, *caches, lens), step(*inputs, *copies, lens))
    assert all(map(torch.equal, caches, copies))


def test_install():
    program = """
import kops.compat.flash_attn as ours
ours.install()
import flash_attn
from flash_attn.bert_padding import unpad_input
from flash_attn.flash_attn_interface import USE_TRITON_ROCM, _get_block_size_n
from flash_attn.layers.rotary import apply_rotary_emb
assert flash_attn is ours and apply_rotary_emb is ours.layers.rotary.apply_rotary_emb
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@on_devices
def test_autocast_leaves_16_bit_inputs_alone(device):
    q, k, v = normal(3, 2, 8, HEADS, SIZE, dtype=torch.float16, device=device)
    for function in (flash_attn.flash_attn_func, flash_attn.flash_attn_with_kvcache):
        expected = function(q, k, v)
        with torch.autocast(device, dtype=torch.bfloat16):
            torch.testing.assert_close(function(q, k, v), expected)
            assert function(q.float(), k, v).dtype == torch.bfloat16


@on_devices
def test_asking_for_the_record_of_dropout_drops_the_same_entries(device):
    q, k, v = normal(3, 2, 8, HEADS, SIZE, device=device)
    torch.manual_seed(1)
    expected = flash_attn.flash_attn_func(q, k, v, 0.5)
    torch.manual_seed(1)
    out, _, _ = flash_attn.flash_attn_func(q, k, v, 0.5, return_attn_probs=True)
    torch.testing.assert_close(out, expected)


def test_strided_channels_reach_the_kernels_as_dense_rows():
    x = normal(2, 8, SIZE, HEADS).mT
    with Operators() as seen:
        flash_attn.flash_attn_func(x, x, x)
    assert [each.stride(-1) for each in seen.arguments["attention"][:3]] == [1, 1, 1]
