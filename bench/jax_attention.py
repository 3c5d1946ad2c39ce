"""Times attention inside JAX, beside jax.nn.dot_product_attention, on JAX's default device.

    python -m bench.jax_attention

Times are by the wall clock, for calls queued back to back. `host` is how long a call of kops takes
to return: on a GPU it stays small as the work grows, since nothing waits for the device.
"""

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import kops

ROUNDS, CALLS = 7, 10
# [B, S, H, D]. The first is so small that only the cost of a call shows.
SHAPES = {
    "gpu": [(1, 16, 2, 64), (8, 1024, 16, 64), (2, 4096, 32, 128)],
    "cpu": [(1, 16, 2, 64), (1, 512, 4, 64)],
}

Function = Callable[..., Any]


def backward(attention: Function) -> Function:
    """Both passes. It returns the result too, so that XLA drops none of the work."""

    def both(q: jax.Array, k: jax.Array, v: jax.Array) -> Any:
        out, pull_back = jax.vjp(attention, q, k, v)
        return out, pull_back(v)

    return both


def sample(function: Function, inputs: list[jax.Array]) -> tuple[float, float]:
    """Microseconds a call: until it is done, and until it has returned."""
    start = time.perf_counter()
    results = [function(*inputs) for _ in range(CALLS)]
    returned = time.perf_counter()
    jax.block_until_ready(results)
    return (time.perf_counter() - start) / CALLS * 1e6, (returned - start) / CALLS * 1e6


def compare(name: str, ours: Function, peer: Function, inputs: list[jax.Array]) -> None:
    results = [jax.tree.leaves(function(*inputs)) for function in (ours, peer)]
    for pair in zip(*results, strict=True):
        got, wanted = (np.asarray(x).astype(np.float32) for x in pair)
        np.testing.assert_allclose(got, wanted, atol=0.03 * abs(wanted).max(), equal_nan=False)

    rounds = [(*sample(ours, inputs), sample(peer, inputs)[0]) for _ in range(ROUNDS)]
    done, returned, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"{name:32}{done:10.0f}{returned:10.0f}{theirs:10.0f}{theirs / done:8.2f}")


def main() -> None:
    platform = jax.default_backend()
    dtype, implementation = ("float32", "xla") if platform == "cpu" else ("bfloat16", "cudnn")
    ours = functools.partial(kops.jax.dot_product_attention, is_causal=True)
    peer = functools.partial(
        jax.nn.dot_product_attention, is_causal=True, implementation=implementation
    )
    print(f"JAX {jax.__version__}, {jax.devices()[0].device_kind}, {dtype}, causal, microseconds")
    print(f"{'':32}{'kops':>10}{'host':>10}{implementation:>10}{'ratio':>8}")
    for shape in SHAPES[platform]:
        inputs = list(jax.random.normal(jax.random.key(0), (3, *shape), dtype))
        size = "x".join(map(str, shape))
        compare(f"{size} forward", jax.jit(ours), jax.jit(peer), inputs)
        compare(f"{size} both passes", jax.jit(backward(ours)), jax.jit(backward(peer)), inputs)


if __name__ == "__main__":
    main()
