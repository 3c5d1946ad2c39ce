"""BertSparseSelfAttention and SparseAttentionUtils: alone, inside transformers, and the example."""

import copy
import os
import random
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

pytest.importorskip("torch")

import torch

import torch_reference as reference
from backends import DEVICES, require
from kops.compat import deepspeed
from kops.compat.deepspeed import BertSparseSelfAttention
from kops.compat.deepspeed import SparseAttentionUtils as Utils
from torch_reference import DTYPES, assert_close, assert_equivalent, normal, wide
from torch_reference import seeded as seeded

pytestmark = pytest.mark.check
on_devices = pytest.mark.parametrize("device", DEVICES)
both_kinds = pytest.mark.parametrize("kind", ["Bert", "Roberta"])

EXAMPLE = Path(__file__).parents[2] / "examples" / "long_bert.py"
HEADS, HIDDEN, POSITIONS, PAD = 2, 128, 64, 1
CONFIG = SimpleNamespace(hidden_size=HIDDEN, num_attention_heads=HEADS)
DENSE = deepspeed.DenseSparsityConfig(HEADS)
SLIDING = deepspeed.LocalSlidingWindowSparsityConfig(HEADS, attention="bidirectional")


def small_model(kind="Bert", **settings):
    transformers = require("transformers")
    config = getattr(transformers, f"{kind}Config")(
        **vars(CONFIG),
        vocab_size=50,
        num_hidden_layers=2,
        intermediate_size=64,
        max_position_embeddings=POSITIONS + 2 * (kind == "Roberta"),
        pad_token_id=PAD,
        initializer_range=0.1,
        **settings,
    )
    return getattr(transformers, f"{kind}ForMaskedLM")(config).eval()


def made_sparse(model, sparsity_config, max_position=POSITIONS):
    return Utils.replace_model_self_attention_with_sparse_self_attention(
        copy.deepcopy(model), max_position, sparsity_config
    )


def tokens(lengths, device="cpu"):
    mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).long()
    ids = torch.randint(2, 50, mask.shape).masked_fill(mask == 0, PAD)
    return ids.to(device), mask.to(device)


@on_devices
@pytest.mark.parametrize("dtype", DTYPES)
def test_plain_call_adds_the_mask_and_returns_a_tensor(device, dtype):
    layer = BertSparseSelfAttention(CONFIG, deepspeed.FixedSparsityConfig(HEADS)).to(device, dtype)
    exact = copy.deepcopy(layer).to("cpu", torch.float64)
    visible = reference.token_mask(layer.sparse_self_attention.get_layout(128), 16)
    mask = normal(3, 1, 1, 128, dtype=dtype, device=device)

    def attend(x):
        projections = (exact.query(x), exact.key(x), exact.value(x))
        qkv = (y.view(3, 128, HEADS, -1).transpose(1, 2) for y in projections)
        return reference.attention(*qkv, visible, wide(mask)).transpose(1, 2).reshape(x.shape)

    x = normal(3, 128, HIDDEN, dtype=dtype, device=device)
    assert_equivalent(lambda x: layer(x, mask), attend, x)
    assert_close(layer.query.weight.grad, exact.query.weight.grad)


def test_state_and_errors_of_the_layer():
    layer = BertSparseSelfAttention(SimpleNamespace(hidden_size=32, num_attention_heads=4))
    linear = {f"{name}.{part}" for name in ("query", "key", "value") for part in ("weight", "bias")}
    assert set(layer.state_dict()) == {*linear, "sparse_self_attention.master_layout"}
    with pytest.raises(ValueError, match="2048, got 2064"):
        layer(normal(1, 2064, 32), None)
    with pytest.raises(NotImplementedError, match="head_mask: expected None"):
        layer(normal(1, 16, 32), None, torch.ones(4))
    with pytest.raises(NotImplementedError, match="cache: expected None"):
        layer(normal(1, 16, 32), cache=object())
    with pytest.raises(ValueError, match="multiple of the 4 attention heads, got 30"):
        BertSparseSelfAttention(SimpleNamespace(hidden_size=30, num_attention_heads=4))


@on_devices
def test_every_form_of_mask_from_transformers_means_the_same(device):
    layer = BertSparseSelfAttention(CONFIG, DENSE).to(device)
    x, (_, keep) = normal(2, 32, HIDDEN, device=device), tokens([32, 9], device)
    square = keep.bool()[:, None, None].expand(2, 1, 32, 32)
    additive = torch.where(square, 0.0, torch.finfo(x.dtype).min)
    expected = wide(layer(x, additive[:, :, :1]))
    for mask in (keep, square, square.int(), additive):
        out, weights = layer(x, attention_mask=mask, encoder_hidden_states=None)
        assert_close(out, expected)
        assert weights is None
    assert_close(layer(x, additive, None, None, None, None, False)[0], expected)


@on_devices
@both_kinds
@pytest.mark.parametrize("implementation", ["eager", "sdpa"])
@pytest.mark.parametrize("lengths", [[128, 128], [128, 37]], ids=["full", "padded"])
def test_dense_config_equals_the_stock_model(device, kind, implementation, lengths):
    stock = small_model(kind, attn_implementation=implementation).to(device)
    Utils.extend_position_embedding(stock, 128)
    ours = made_sparse(stock, DENSE, 128)
    ids, mask = tokens(lengths, device)
    results = [model(ids, attention_mask=mask, labels=ids) for model in (ours, stock)]
    for result in results:
        result.loss.backward()

    torch.testing.assert_close(results[0].logits, results[1].logits, rtol=1e-4, atol=1e-4)
    gradients = [{name: x.grad for name, x in model.named_parameters()} for model in (ours, stock)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)


@on_devices
@pytest.mark.parametrize("implementation", ["eager", "sdpa"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_sparse_model_equals_the_stock_one_under_a_mask(device, implementation, dtype):
    stock = small_model(attn_implementation=implementation).to(dtype)
    ours = made_sparse(stock, SLIDING).to(device)
    # The last block of the short sequence sees only padding, which must not become NaN.
    ids, mask = tokens([64, 20])
    actual = ours(ids.to(device), attention_mask=mask.to(device)).logits
    visible = reference.token_mask(SLIDING.make_layout(64), 16) & mask.bool()[:, None, None]
    expected = stock.double()(ids, attention_mask=torch.where(visible, 0.0, -1e4).double()).logits

    assert actual.isfinite().all()
    tolerance = max(40 * torch.finfo(dtype).eps, 1e-4)
    kept = mask.bool()
    torch.testing.assert_close(wide(actual)[kept], expected[kept], rtol=0, atol=tolerance)


@on_devices
def test_decoder_stays_causal(device):
    stock = small_model(is_decoder=True).to(device)
    ids, _ = tokens([64], device)
    hidden = [model.bert(ids, use_cache=False)[0] for model in (made_sparse(stock, DENSE), stock)]
    torch.testing.assert_close(*hidden, rtol=1e-4, atol=1e-4)


@both_kinds
@pytest.mark.parametrize("max_position", [192, 200])
def test_position_embeddings_repeat(kind, max_position):
    model = small_model(kind)
    table = model.base_model.embeddings.position_embeddings
    old, reserved = table.weight.detach().clone(), 2 * (kind == "Roberta")
    assert Utils.extend_position_embedding(model, max_position) is model

    assert model.config.max_position_embeddings == max_position + reserved
    assert len(table.weight) == table.num_embeddings == (max_position + 2 if reserved else 192)
    expected = torch.cat([old[:reserved], old[reserved:].repeat(4, 1)])
    assert torch.equal(table.weight, expected[: len(table.weight)])
    with pytest.raises(AssertionError, match="max_position: expected more"):
        Utils.extend_position_embedding(model, 192)


def test_replacement_shares_the_projections_and_covers_the_model():
    model = small_model()
    layers = model.bert.encoder.layer
    query = layers[1].attention.self.query
    replace = Utils.replace_self_attention_layer_with_sparse_self_attention_layer
    assert replace(model.config, layers, SLIDING) is layers
    assert layers[1].attention.self.query is query
    assert not layers[1].attention.self.training

    longer = made_sparse(model, SLIDING, 4090).bert.encoder.layer[0].attention.self
    assert longer.sparse_self_attention.master_layout.shape == (HEADS, 256, 256)


def test_checkpoint_of_2048_tokens_loads_into_a_longer_model():
    random.seed(0)
    stock, config = small_model(), deepspeed.BigBirdSparsityConfig(HEADS, num_random_blocks=40)
    saved, model = made_sparse(stock, config), made_sparse(stock, config, 4096)
    ids, _ = tokens([64])
    model.load_state_dict(saved.state_dict())
    torch.testing.assert_close(model.state_dict(), saved.state_dict())
    torch.testing.assert_close(model(ids).logits, saved(ids).logits)


def test_model_of_another_kind():
    with pytest.raises(ValueError, match=r"\.bert or \.roberta, got Identity"):
        Utils.extend_position_embedding(torch.nn.Identity(), 128)
    with pytest.raises(ValueError, match=r"\.bert or \.roberta, got Identity"):
        made_sparse(torch.nn.Identity(), DENSE)


def test_tokenizer_limit():
    tokenizer = SimpleNamespace(model_max_length=512, init_kwargs={})
    assert Utils.update_tokenizer_model_max_length(tokenizer, 4096) is tokenizer
    assert (tokenizer.model_max_length, tokenizer.init_kwargs) == (4096, {"model_max_length": 4096})


@on_devices
def test_padding(device):
    ids = torch.full((2, 13), 5, device=device)
    embed = torch.nn.Embedding(9, 4).to(device)
    count, *padded, embeds = Utils.pad_to_block_size(16, ids, ids, ids, ids, embed(ids), 7, embed)
    assert count == 3
    assert [x[1, 12:].tolist() for x in padded] == [[5, *[fill] * 3] for fill in (7, 0, 0, 7)]
    assert torch.equal(embeds, embed(padded[0]))
    assert torch.equal(Utils.unpad_sequence_output(count, embeds), embed(ids))

    only_embeds = Utils.pad_to_block_size(16, None, ids, ids, None, embed(ids), 7, embed)
    assert only_embeds[1] is only_embeds[4] is None
    assert torch.equal(only_embeds[5], embeds)
    assert Utils.pad_to_block_size(13, ids, ids, ids, None, None, 7, embed)[:2] == (0, ids)
    assert Utils.unpad_sequence_output(0, embeds) is embeds


@pytest.fixture(scope="module")
def example():
    require("transformers")
    return SimpleNamespace(**runpy.run_path(str(EXAMPLE)))


@pytest.fixture(scope="module")
def pretrained(example):
    try:
        return example.load_pretrained()
    except OSError:
        if os.environ.get("HF_HUB_OFFLINE") != "1":
            raise
        return pytest.skip("needs the model's weights")


def test_pretrained_with_the_dense_config_equals_the_stock_model(example, pretrained):
    stock, tokenizer = pretrained
    ours = example.extend(*copy.deepcopy(pretrained), example.PATTERNS["dense"](12))
    texts = ["Paris is the [MASK] of France.", example.sample_text(tokenizer, 160)]
    inputs = tokenizer(texts, padding=True, pad_to_multiple_of=16, return_tensors="pt")
    with torch.no_grad():
        torch.testing.assert_close(ours(**inputs).logits, stock(**inputs).logits, rtol=0, atol=2e-3)


def test_example_fills_masks_beyond_the_stock_limit(example, pretrained):
    model, tokenizer = copy.deepcopy(pretrained)
    example.extend(model, tokenizer, example.PATTERNS[example.DEFAULT_PATTERN](12))
    _, guesses = example.fill_masks(model, tokenizer, example.sample_text(tokenizer, 700))
    assert guesses[-1].position > 512
    assert guesses[-1].words[0] == example.ANSWER
