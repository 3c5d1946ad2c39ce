"""Generates text with GPT-2, with every matmul, softmax and attention in kops.

    pip install numpy huggingface_hub safetensors tokenizers
    python examples/gpt2.py "The best way to learn is" --tokens 40

The weights (about 550 MB) come from Hugging Face on the first run.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import kops

Floats: TypeAlias = NDArray[np.float32]

MODEL = "openai-community/gpt2"


class GPT2:
    """The model, and the keys and values of the tokens that it has seen so far."""

    def __init__(self) -> None:
        config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
        self.weights: dict[str, Floats] = load_file(hf_hub_download(MODEL, "model.safetensors"))
        self.layers: int = config["n_layer"]
        self.heads: int = config["n_head"]
        self.context: int = config["n_positions"]
        self.epsilon: float = config["layer_norm_epsilon"]

        # For each layer, one sequence in the order that kops.attention takes: [1, S, H, D].
        shape = (self.layers, 1, self.context, self.heads, config["n_embd"] // self.heads)
        self.keys = np.empty(shape, np.float32)
        self.values = np.empty(shape, np.float32)
        self.length = 0

    def next_logits(self, tokens: Sequence[int]) -> Floats:
        """Appends the tokens to the sequence, and scores every token that could follow."""
        end = self.length + len(tokens)
        embeddings = self.weights["wte.weight"]
        x = kops.add(embeddings[list(tokens)], self.weights["wpe.weight"][self.length : end])

        for layer in range(self.layers):
            self.add_attention(x, layer)
            self.add_mlp(x, layer)
        self.length = end

        # A transposed view costs nothing: kops takes any strides.
        logits: Floats = kops.matmul(self.layer_norm(x[-1], "ln_f"), embeddings.T)
        return logits

    def add_attention(self, x: Floats, layer: int) -> None:
        weight, bias = self.parameters(f"h.{layer}.attn.c_attn")
        qkv = kops.matmul(self.layer_norm(x, f"h.{layer}.ln_1"), weight, bias=bias)
        q, k, v = np.split(qkv.reshape(1, len(x), 3 * self.heads, -1), 3, axis=2)

        end = self.length + len(x)
        keys, values = self.keys[layer, :, :end], self.values[layer, :, :end]
        keys[:, self.length :] = k
        values[:, self.length :] = v

        # Causal attention aligns the last query with the last key, so this one call serves both
        # the whole prompt and a single new token.
        mixed = kops.attention(q, keys, values, causal=True)

        # With beta=1 the product is added to `out`, which is the residual connection.
        weight, bias = self.parameters(f"h.{layer}.attn.c_proj")
        kops.matmul(mixed.reshape(x.shape), weight, bias=bias, beta=1.0, out=x)

    def add_mlp(self, x: Floats, layer: int) -> None:
        normed = self.layer_norm(x, f"h.{layer}.ln_2")
        weight, bias = self.parameters(f"h.{layer}.mlp.c_fc")
        hidden = kops.matmul(normed, weight, bias=bias, activation="gelu_tanh")

        weight, bias = self.parameters(f"h.{layer}.mlp.c_proj")
        kops.matmul(hidden, weight, bias=bias, beta=1.0, out=x)

    def layer_norm(self, x: Floats, name: str) -> Floats:
        weight, bias = self.parameters(name)
        centred = x - x.mean(axis=-1, keepdims=True)
        variance = np.square(centred).mean(axis=-1, keepdims=True)
        normed: Floats = centred / np.sqrt(variance + self.epsilon) * weight + bias
        return normed

    def parameters(self, name: str) -> tuple[Floats, Floats]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]


def generate(
    model: GPT2, prompt: Sequence[int], count: int, temperature: float = 0.0
) -> Iterator[int]:
    """Yields the `count` tokens after the prompt: sampled, or the likeliest at temperature 0."""
    random = np.random.default_rng()
    model.length = 0
    tokens = prompt
    for _ in range(count):
        probabilities = kops.softmax(model.next_logits(tokens), scale=1 / (temperature or 1))
        if temperature:
            token = int(random.choice(len(probabilities), p=probabilities))
        else:
            token = int(probabilities.argmax())
        yield token
        tokens = [token]


def main() -> None:
    parser = argparse.ArgumentParser(description="Generates text with GPT-2 on kops.")
    parser.add_argument("prompt", nargs="?", default="Alan Turing believed that computers would")
    parser.add_argument("--tokens", type=int, default=40, help="how many to generate")
    parser.add_argument("--temperature", type=float, default=0.0, help="0 takes the likeliest")
    arguments = parser.parse_args()
    if arguments.temperature < 0:
        parser.error(f"--temperature: expected 0 or more, got {arguments.temperature}")

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    prompt = tokenizer.encode(arguments.prompt).ids
    model = GPT2()
    if not prompt or not 0 < arguments.tokens <= model.context - len(prompt):
        parser.error(
            f"expected a prompt and new tokens, {model.context} at most in all,"
            f" got {len(prompt)} and {arguments.tokens}"
        )

    start = time.perf_counter()
    generated = list(generate(model, prompt, arguments.tokens, arguments.temperature))
    seconds = time.perf_counter() - start
    print(tokenizer.decode(prompt + generated))
    print(f"{len(generated) / seconds:.1f} tokens a second", file=sys.stderr)


if __name__ == "__main__":
    main()
