"""A real model: the example's tokens, and real activations through every kernel."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest

import kops
import save_gpt2_activations
from backends import DEVICES, is_hopper, require, without_gpu

pytestmark = pytest.mark.check

EXAMPLE = Path(__file__).parents[2] / "examples" / "gpt2.py"
OFFLINE = os.environ.get("HF_HUB_OFFLINE") == "1"


@pytest.mark.skipif(OFFLINE, reason="needs the model's weights")
def test_greedy_tokens_equal_those_of_transformers(torch):
    transformers = require("transformers")
    example = runpy.run_path(str(EXAMPLE))
    tokenizer = transformers.AutoTokenizer.from_pretrained(example["MODEL"])
    theirs = transformers.AutoModelForCausalLM.from_pretrained(example["MODEL"])
    ours = example["GPT2"]()

    for text in ["Alan Turing believed that computers would", save_gpt2_activations.PROMPT]:
        inputs = tokenizer(text, return_tensors="pt")
        prompt = inputs.input_ids[0].tolist()
        expected = theirs.generate(**inputs, max_new_tokens=24, do_sample=False)[0, len(prompt) :]
        assert list(example["generate"](ours, prompt, 24)) == expected.tolist()


@pytest.fixture(scope="module")
def activations(tmp_path_factory):
    path = Path(
        os.environ.get("KOPS_GPT2_ACTIVATIONS") or tmp_path_factory.mktemp("gpt2") / "a.npz"
    )
    if not path.exists():
        if OFFLINE:
            without_gpu("KOPS_GPT2_ACTIVATIONS names no file, and the model cannot be fetched")
        require("transformers")
        save_gpt2_activations.save(path)
    with np.load(path) as arrays:
        return dict(arrays)


def candidates_beyond(bound, expected, function, *arguments, **options):
    """Each candidate whose error passes `bound` anywhere, with its worst multiple of the bound."""
    candidates = kops.explain(function, *arguments, **options).candidates
    assert candidates
    multiples = {}
    for candidate in candidates:
        # NaN first, so that a kernel cannot pass on what the one before it wrote.
        out = arguments[0].new_full(expected.shape, np.nan)
        with kops.options(kernel=candidate):
            function(*arguments, out=out, **options)
        multiples[candidate] = ((out.cpu().double() - expected).abs() / bound).max().item()
    return {name: multiple for name, multiple in multiples.items() if not multiple <= 1}


def assert_offered(torch, kernel, function, *arguments, **options):
    if arguments[0].is_cuda and is_hopper(torch):
        report = kops.explain(function, *arguments, **options)
        assert any(name.startswith(kernel) for name in report.candidates), report.declined


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
class TestEveryCandidateAgreesWithTheCpuInFloat64:
    @pytest.mark.parametrize("queries", [slice(None), slice(-1, None)], ids=["prefill", "decode"])
    def test_attention(self, torch, activations, device, dtype, queries):
        q, k, v = (torch.tensor(activations[name]).to(getattr(torch, dtype)) for name in "qkv")
        q = q[:, queries]
        expected = kops.attention(q.double(), k.double(), v.double(), causal=True)
        # The probabilities and the result are each rounded once; f16's small ones are subnormal.
        magnitude = kops.attention(q.double(), k.double(), v.double().abs(), causal=True)
        bound = 2 * torch.finfo(q.dtype).eps * magnitude + 1e-4

        inputs = [x.to(device) for x in (q, k, v)]
        assert not candidates_beyond(bound, expected, kops.attention, *inputs, causal=True)
        kernel = "sm80_decode" if q.shape[1] == 1 else "sm90_wgmma"
        assert_offered(torch, kernel, kops.attention, *inputs, causal=True)

    @pytest.mark.parametrize("log", [False, True], ids=["softmax", "log-softmax"])
    def test_softmax(self, torch, activations, device, dtype, log):
        logits = torch.tensor(activations["logits"]).to(getattr(torch, dtype))
        expected = kops.softmax(logits.double(), log=log)
        limits = torch.finfo(logits.dtype)
        bound = limits.eps * (expected.abs() + limits.tiny) + (1e-4 if log else 0)

        logits = logits.to(device)
        assert not candidates_beyond(bound, expected, kops.softmax, logits, log=log)
        assert_offered(torch, "resident", kops.softmax, logits, log=log)
