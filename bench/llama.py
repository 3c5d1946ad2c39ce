"""Prefill and a training step of a Llama-shaped model in transformers, on kops and on SDPA.

    python -m bench.llama

It stands apart from the suites because host time counts here, and because transformers would give
SDPA a dense mask under graph capture.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, LlamaConfig

import kops.transformers  # noqa: F401
from bench import timing
from kops._timing import Effort, Reading, median_seconds

PEER = "sdpa"
EFFORT = Effort(cpu_sample_seconds=0, seconds_per_contender=1, min_rounds=6, max_rounds=20)
IGNORED_LABEL = -100
PADDED_SHARES = (1, 0.75)  # Of the tokens, in each row of a padded batch.


class Setting(NamedTuple):
    config: dict[str, int]
    tokens: int
    dtype: torch.dtype
    tolerance: float
    """Of the distance between the two results, over the norm of the peer's."""


def layers(count: int, width: int, heads: int, vocabulary: int) -> dict[str, int]:
    return {
        "num_hidden_layers": count,
        "hidden_size": width,
        "intermediate_size": 7 * width // 2,
        "num_attention_heads": heads,
        "num_key_value_heads": heads // 4,
        "vocab_size": vocabulary,
    }


SETTINGS = {
    # An eighth of Llama 3 8B's layers and of its vocabulary, so attention keeps its share.
    "cuda": Setting(layers(4, 4096, 32, 16032), 4096, torch.bfloat16, 0.1),
    "cpu": Setting(layers(2, 128, 4, 256), 128, torch.float32, 1e-4),
}


def prefill(model: Any, ids: Tensor, mask: Tensor) -> Tensor:
    """Fills a cache. Returns the last token's logits."""
    with torch.no_grad():
        return model(ids, attention_mask=mask, logits_to_keep=1).logits


def train(model: Any, ids: Tensor, mask: Tensor) -> Tensor:
    """The loss and every gradient, without an optimiser. Returns the first layer's for values."""
    model.zero_grad()
    labels = ids.masked_fill(mask == 0, IGNORED_LABEL)
    model(ids, attention_mask=mask, labels=labels, use_cache=False).loss.backward()
    return model.model.layers[0].self_attn.v_proj.weight.grad


class Side:
    """One attention implementation. Both sides share the model."""

    def __init__(self, model: Any, name: str, work: Callable[[], Tensor]) -> None:
        self._model = model
        self._name = name
        self._work = work

    def fresh_result(self) -> Tensor:
        self._model.set_attn_implementation(self._name)
        return self._work().float()

    def sample(self) -> Reading:
        self._model.set_attn_implementation(self._name)
        seconds = timing.wall_seconds(self._work, self._model.device.type)
        return lambda: seconds


def report(name: str, model: Any, work: Callable[[], Tensor], tolerance: float) -> bool:
    """Checks, times and prints one case. Returns whether the two sides agree."""
    sides = [Side(model, each, work) for each in ("kops", PEER)]
    ours, theirs = (side.fresh_result() for side in sides)
    distance = float((ours - theirs).norm() / theirs.norm())
    agrees = distance <= tolerance
    seconds, peer_seconds = median_seconds(sides, EFFORT)
    verdict = f"{peer_seconds / seconds:.3f}x" if agrees else "FAILED"
    times = f"{seconds * 1e3:8.2f} {peer_seconds * 1e3:8.2f}"
    print(f"{name:<32} {times} {verdict:>7} {distance:9.1e}", flush=True)
    return agrees


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.llama", description=__doc__)
    parser.add_argument("--device", choices=SETTINGS, help="by default the GPU, if there is one")
    device = parser.parse_args().device or ("cuda" if torch.cuda.is_available() else "cpu")
    config, tokens, dtype, tolerance = SETTINGS[device]

    torch.manual_seed(0)
    with torch.device(device):
        settings = LlamaConfig(**config, max_position_embeddings=tokens)
        model = AutoModelForCausalLM.from_config(settings, dtype=dtype)
        ids = torch.randint(settings.vocab_size, (len(PADDED_SHARES), tokens))
        lens = tokens * torch.tensor(PADDED_SHARES)
        right = (torch.arange(tokens) < lens[:, None]).long()
    cases = [
        ("prefill", prefill, right[:1]),
        ("prefill, left-padded", prefill, right.flip(1)),
        ("training", train, right[:1]),
        ("training, right-padded", train, right),
    ]

    print(f"{'llama, ' + str(dtype):<32} {'kops ms':>8} {PEER + ' ms':>8} {'ratio':>7}  distance")
    agreements = []
    for name, step, mask in cases:
        model.train(step is train)
        work = partial(step, model, ids[: len(mask)], mask)
        agreements.append(report(f"{len(mask)}x{tokens} {name}", model, work, tolerance))
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
