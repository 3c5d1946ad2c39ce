"""attn_implementation="kops" against eager attention, in whole models."""

import functools
import itertools
import os
import runpy
from pathlib import Path

import pytest

pytest.importorskip("torch")
pytest.importorskip("transformers")

import torch
import transformers

import kops
from backends import DEVICES
from small_models import VOCABULARY, batch, in_bfloat16, twins
from torch_reference import seeded as seeded

# The argument's new name is missing from older releases.
pytestmark = [pytest.mark.check, pytest.mark.filterwarnings("ignore:`past_key_values` is depre")]
on_devices = pytest.mark.parametrize("device", DEVICES)
decoders = pytest.mark.parametrize("name", ["llama", "mistral", "gemma2", "gpt_oss"])

EXAMPLE = Path(__file__).parents[2] / "examples" / "hugging_face.py"
PADDINGS = {
    "none": ["###################", "###################"],
    "right": ["###################", "############.......", "#.................."],
    "left": ["###################", ".......############", "..................#"],
    "both": ["..###############..", "############.......", ".......############"],
    "holes": ["###..######.#######", "..####....######..."],
}
PACKED_POSITIONS = [[*range(9), 0, *range(9)], [*range(3), *range(16)]]


def assert_same(actual, expected):
    scale = expected.abs().max().item()
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4 * scale + 1e-7)


def assert_same_logits(ours, eager, inputs, where=...):
    with torch.no_grad():
        actual, expected = ours(**inputs).logits, eager(**inputs).logits
    assert actual.isfinite().all()
    assert_same(actual[where], expected[where])


def assert_same_gradients(ours, eager, inputs):
    is_real = inputs.get("attention_mask", torch.ones_like(inputs["input_ids"])).bool()
    for model in (ours, eager):
        model(**inputs).logits[is_real].float().square().mean().backward()
    for mine, theirs in zip(ours.parameters(), eager.parameters(), strict=True):
        assert_same(mine.grad, theirs.grad)


@torch.no_grad()
def logits_in_pieces(model, inputs, cuts, static):
    ids, mask = inputs["input_ids"], inputs["attention_mask"]
    cache = transformers.StaticCache(model.config, max_cache_len=96) if static else None
    pieces = []
    for start, end in itertools.pairwise(cuts):
        output = model(ids[:, start:end], attention_mask=mask[:, :end], past_key_values=cache)
        cache = output.past_key_values
        pieces.append(output.logits)
    return torch.cat(pieces, 1)


def packed(device):
    positions = torch.tensor(PACKED_POSITIONS, device=device)
    return {"input_ids": torch.randint_like(positions, VOCABULARY), "position_ids": positions}


@pytest.fixture
def calls(monkeypatch):
    """The keywords of each call of kops.attention."""
    seen = []

    def spy(*operands, real=kops.attention, **keywords):
        seen.append(keywords)
        return real(*operands, **keywords)

    monkeypatch.setattr(kops, "attention", spy)
    return seen


@on_devices
@pytest.mark.parametrize(
    "name", ["llama", "mistral", "gemma2", "gpt_oss", "llama4", "bert", "modernbert"]
)
def test_padded_batches(name, device):
    ours, eager = twins(name, device)
    for rows in PADDINGS.values():
        inputs = batch(rows, device)
        assert_same_logits(ours, eager, inputs, inputs["attention_mask"].bool())
    assert_same_logits(ours, eager, {"input_ids": inputs["input_ids"]})


@pytest.mark.parametrize("name", ["llama", "bert"])
def test_padded_positions_that_see_a_key_agree_too(name):
    assert_same_logits(*twins(name, "cpu"), batch(PADDINGS["right"], "cpu"))


@on_devices
@decoders
@pytest.mark.parametrize("side", ["left", "right"])
def test_bfloat16_is_as_accurate_as_eager(name, side, device):
    ours, eager = twins(name, device)
    rows = ["#" * 150, "#" * 61 + "." * 89]
    inputs = batch([row[::-1] if side == "left" else row for row in rows], device)
    is_real = inputs["attention_mask"].bool()

    def results(model):
        model.zero_grad()
        logits = model(**inputs).logits[is_real].float()
        logits.square().mean().backward()
        return logits.detach(), model.model.layers[0].self_attn.k_proj.weight.grad.float().clone()

    exact = results(eager)
    rounded = (results(in_bfloat16(model)) for model in (ours, eager))
    for mine, theirs, right in zip(*rounded, exact, strict=True):
        assert (mine - right).norm() <= 2 * (theirs - right).norm()


@on_devices
@decoders
@pytest.mark.parametrize("static", [False, True])
def test_bfloat16_decoding_is_as_accurate_as_eager(name, static, device):
    ours, eager = twins(name, device)
    inputs = batch(["#" * 80, "." * 33 + "#" * 47, "." * 73 + "#" * 7], device)
    cuts = [0, 76, 77, 78, 79, 80]
    exact = logits_in_pieces(eager, inputs, cuts, static)[:, 76:]
    mine, theirs = (
        logits_in_pieces(in_bfloat16(model), inputs, cuts, static)[:, 76:]
        for model in (ours, eager)
    )
    assert (mine - exact).norm() <= 2 * (theirs - exact).norm()


@pytest.mark.parametrize("name", ["gemma2", "bert"])
@pytest.mark.parametrize("padding", ["none", "right", "left"])
def test_ordinary_padding_needs_no_mask(name, padding, calls):
    twins(name, "cpu")[0](**batch(PADDINGS[padding], "cpu"))
    assert [(call["mask"], call["bias"]) for call in calls] == [(None, None)] * 2
    assert (calls[0]["k_lens"] is None) == (padding == "none")


def test_holes_need_one_row_of_mask(calls):
    twins("mistral", "cpu")[0](**batch(PADDINGS["holes"], "cpu"))
    assert calls[0]["mask"].shape == (2, 1, 1, 19)


@pytest.mark.gpu
def test_no_layer_waits_for_the_device():
    ours = twins("llama", "cuda", num_hidden_layers=5)[0].bfloat16()
    inputs = batch(PADDINGS["left"], "cuda")
    ours(**inputs)
    ours.model.layers[0].register_forward_pre_hook(
        lambda *_: torch.cuda.set_sync_debug_mode("error")
    )
    try:
        logits = ours(**inputs).logits
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert logits.isfinite().all()


@on_devices
@decoders
def test_packed_by_positions(name, device, calls):
    ours, eager = twins(name, device, use_cache=False)
    inputs = packed(device)
    assert_same_logits(ours, eager, inputs)
    assert_same_gradients(ours, eager, inputs)
    assert all(call.get("mask") is None for call in calls)


@on_devices
@pytest.mark.parametrize("hole", [False, True])
def test_packed_by_offsets(hole, device):
    ours, eager = twins("mistral", device)
    inputs = batch(["###.############" if hole else "#" * 16], device)
    offsets = torch.tensor([0, 9, 16], dtype=torch.int32, device=device)
    positions = torch.tensor([[*range(9), *range(7)]], device=device)
    with torch.no_grad():
        actual = ours(
            **inputs, position_ids=positions, cu_seq_lens_q=offsets, cu_seq_lens_k=offsets
        )
        parts = [
            eager(**{key: value[:, part] for key, value in inputs.items()}).logits
            for part in (slice(9), slice(9, 16))
        ]
    assert_same(actual.logits, torch.cat(parts, 1))


@on_devices
@pytest.mark.parametrize("padding", ["right", "left"])
def test_cross_attention_and_position_bias(padding, device):
    ours, eager = twins("t5", device)
    inputs = batch(PADDINGS[padding], device)
    inputs["decoder_input_ids"] = torch.randint_like(inputs["input_ids"], VOCABULARY)
    assert_same_logits(ours, eager, inputs)
    assert_same_gradients(ours, eager, inputs)
    del inputs["decoder_input_ids"]
    assert torch.equal(*(model.generate(**inputs, max_new_tokens=4) for model in (ours, eager)))


@on_devices
def test_a_dense_mask_of_the_user(device):
    ours, eager = twins("llama", device)
    ids = batch(PADDINGS["none"], device)["input_ids"]
    keep = ((torch.rand(2, 1, 19, 19) < 0.5) | torch.eye(19, dtype=torch.bool)).to(device)
    additive = torch.where(keep, 0.0, torch.finfo(torch.float32).min)
    with torch.no_grad():
        expected = eager(ids, attention_mask=additive).logits
        for mask in (keep, additive):
            assert_same(ours(ids, attention_mask=mask).logits, expected)
    with pytest.raises(kops.InvalidError, match=r"attention_mask: .* got torch\.int64"):
        ours(ids, attention_mask=keep.long())


@on_devices
@decoders
@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generation(name, cache, device):
    """The prompts are first shorter than the window, which then fills, and then longer."""
    ours, eager = twins(name, device)
    for rows in (["####", "..##"], ["########", ".....###"], ["#.######", "..#..###"]):
        actual, expected = (
            model.generate(
                **inputs,
                max_new_tokens=5,
                cache_implementation=cache,
                disable_compile=True,
                output_logits=True,
                return_dict_in_generate=True,
            )
            for inputs in [batch(rows, device)]
            for model in (ours, eager)
        )
        assert_same(torch.stack(actual.logits), torch.stack(expected.logits))


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("padding", PADDINGS)
def test_a_prompt_in_pieces(padding, static):
    ours, eager = twins("gemma2", "cpu")
    inputs = batch(PADDINGS[padding], "cpu")
    is_real = inputs["attention_mask"].bool()
    actual = logits_in_pieces(ours, inputs, [0, 4, 14, 19], static)
    assert_same(actual[is_real], eager(**inputs).logits[is_real])


@on_devices
@decoders
@pytest.mark.parametrize("padding", ["right", "left", "holes"])
def test_training(name, padding, device):
    ours, eager = twins(name, device)
    assert_same_gradients(ours.train(), eager.train(), batch(PADDINGS[padding], device))


@on_devices
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_repeats_the_dropout(reentrant, device):
    inputs = batch(PADDINGS["left"], device)
    plain, checkpointed = (
        twins("llama", device, attention_dropout=0.3, use_cache=False)[0] for _ in range(2)
    )
    checkpointed.gradient_checkpointing_enable({"use_reentrant": reentrant})
    without_dropout = plain(**inputs).logits
    for model in (plain, checkpointed):
        torch.manual_seed(1)
        logits = model.train()(**inputs).logits
        logits.square().mean().backward()
    assert (logits - without_dropout).abs().max() > 0.1
    for mine, theirs in zip(checkpointed.parameters(), plain.parameters(), strict=True):
        assert_same(mine.grad, theirs.grad)


@on_devices
def test_autocast(device):
    ours, eager = twins("llama", device)
    inputs = batch(PADDINGS["right"], device)
    exact = eager(**inputs).logits
    with torch.autocast(device, torch.bfloat16):
        actual, expected = ours(**inputs).logits, eager(**inputs).logits
    assert (actual - exact).norm() <= 2 * (expected - exact).norm()


@pytest.mark.parametrize("is_packed", [False, True])
def test_compiled_training(is_packed):
    ours, eager = twins("mistral", "cpu", use_cache=False, num_hidden_layers=1)
    inputs = packed("cpu") if is_packed else batch(PADDINGS["left"], "cpu")
    torch.compiler.reset()
    assert_same_gradients(torch.compile(ours, backend="aot_eager", fullgraph=True), eager, inputs)


@on_devices
def test_one_compiled_graph_serves_every_decoding_step(device):
    ours, eager = twins("llama", device, num_hidden_layers=1)
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    plain, compiled = ours.forward, torch.compile(ours.forward, backend=backend, fullgraph=True)
    ours.forward = functools.wraps(plain)(
        lambda **inputs: (compiled if inputs["input_ids"].shape[1] == 1 else plain)(**inputs)
    )
    inputs = batch(["####", "..##"], device)
    settings = {"max_new_tokens": 6, "cache_implementation": "static", "disable_compile": True}
    assert torch.equal(ours.generate(**inputs, **settings), eager.generate(**inputs, **settings))
    assert len(graphs) == 1


def test_attention_weights_are_refused():
    with pytest.raises(kops.UnsupportedError, match="output_attentions"):
        twins("llama", "cpu")[0](**batch(["###"], "cpu"), output_attentions=True)


def test_a_model_with_attention_of_its_own_is_refused():
    config = transformers.BloomConfig(vocab_size=VOCABULARY, n_layer=1, attn_implementation="kops")
    with pytest.raises(kops.UnsupportedError, match="attention_mask: this model"):
        transformers.BloomModel(config)(torch.ones(1, 3, dtype=torch.long))


def pretrained(loader, name, **settings):
    try:
        return loader.from_pretrained(name, **settings)
    except OSError:
        if os.environ.get("HF_HUB_OFFLINE") != "1":
            raise
        return pytest.skip("needs the model's weights")


@pytest.mark.parametrize(
    ("loader", "name"),
    [
        ("AutoModelForCausalLM", "openai-community/gpt2"),
        ("AutoModelForMaskedLM", "google-bert/bert-base-uncased"),
    ],
)
def test_pretrained(loader, name):
    loader = getattr(transformers, loader)
    ours, eager = (pretrained(loader, name, attn_implementation=each) for each in ("kops", "eager"))
    tokenizer = pretrained(transformers.AutoTokenizer, name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    texts = ["Paris is the capital of France, and lies on the river Seine.", "Hello there"]
    for side in ("right", "left"):
        inputs = tokenizer(texts, padding=True, padding_side=side, return_tensors="pt")
        assert_same_logits(ours, eager, inputs, inputs["attention_mask"].bool())


def test_example():
    example = runpy.run_path(str(EXAMPLE))
    tokenizer = pretrained(transformers.AutoTokenizer, example["MODEL"])
    eager = pretrained(
        transformers.AutoModelForCausalLM, example["MODEL"], attn_implementation="eager"
    )
    prompts = example["PROMPTS"]
    for prompt, text in zip(prompts, example["complete"](prompts, tokens=4), strict=True):
        alone = eager.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=4)
        assert text == tokenizer.decode(alone[0])
