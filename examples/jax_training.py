"""Trains a small transformer in JAX to repeat a string, with every matmul and attention in kops.

    pip install jax
    python examples/jax_training.py --steps 100

Each sequence is random tokens followed by the same tokens again. Only attention can predict the
second half, so its loss falls well below the log(16) = 2.77 of guessing.
"""

import argparse
from collections.abc import Iterator
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

import kops

Weights: TypeAlias = dict[str, jax.Array]

VOCABULARY, HALF, BATCH = 16, 8, 32
HEADS, HEAD_SIZE = 2, 32
WIDTH = HEADS * HEAD_SIZE
LEARNING_RATE = 0.5


def initial_weights(random: np.random.Generator) -> Weights:
    shapes = {
        "tokens": (VOCABULARY, WIDTH),
        "positions": (2 * HALF, WIDTH),
        "qkv": (WIDTH, 3 * WIDTH),
        "hidden": (WIDTH, WIDTH),
        "logits": (WIDTH, VOCABULARY),
    }
    scales = {name: 1 if name in ("tokens", "positions") else WIDTH**-0.5 for name in shapes}
    return {name: jnp.asarray(random.normal(0, scales[name], shapes[name])) for name in shapes}


def loss(weights: Weights, tokens: jax.Array, key: jax.Array) -> jax.Array:
    x = weights["tokens"][tokens] + weights["positions"]
    qkv = kops.matmul(x, weights["qkv"]).reshape(BATCH, -1, 3, HEADS, HEAD_SIZE)
    q, k, v = jnp.unstack(qkv, axis=2)
    x += kops.attention(q, k, v, causal=True, dropout=0.05, seed=key).reshape(x.shape)
    x = kops.matmul(x, weights["hidden"], activation="gelu")
    logs = kops.softmax(kops.matmul(x, weights["logits"]), log=True)
    return -jnp.take_along_axis(logs[:, HALF - 1 : -1], tokens[:, HALF:, None], axis=-1).mean()


def step(weights: Weights, tokens: jax.Array, key: jax.Array) -> tuple[Weights, jax.Array]:
    value, gradients = jax.value_and_grad(loss)(weights, tokens, key)
    return {name: weights[name] - LEARNING_RATE * gradients[name] for name in weights}, value


def train(steps: int) -> Iterator[float]:
    """Yields the loss of each step."""
    random = np.random.default_rng(0)
    weights = initial_weights(random)
    compiled_step = jax.jit(step)
    for key in jax.random.split(jax.random.key(0), steps):
        tokens = np.tile(random.integers(VOCABULARY, size=(BATCH, HALF)), 2)
        weights, value = compiled_step(weights, tokens, key)
        yield float(value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=100)
    for index, value in enumerate(train(parser.parse_args().steps)):
        if index % 20 == 0:
            print(f"step {index:4}  loss {value:.3f}")


if __name__ == "__main__":
    main()
