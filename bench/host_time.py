"""The host's time for a tiny call from Python, result included, beside the framework's own."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

import kops

BURST = 100  # calls; few enough that a stream's queue never fills and makes the host wait
SIDE = 64


class Pair(NamedTuple):
    name: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]


def torch_pairs(device: str) -> list[Pair]:
    # The CPU does the arithmetic within the call, so it gets almost none.
    side, dtype = (SIDE, torch.float16) if device == "cuda" else (4, torch.float32)
    a, b = torch.randn(2, side, side, device=device, dtype=dtype)
    q, k, v = torch.randn(3, 1, side, 1, side, device=device, dtype=dtype)
    q_t, k_t, v_t = (each.transpose(1, 2) for each in (q, k, v))
    return [
        Pair("matmul", lambda: kops.matmul(a, b), lambda: torch.matmul(a, b)),
        Pair("add", lambda: kops.add(a, b), lambda: torch.add(a, b)),
        Pair("softmax", lambda: kops.softmax(a), lambda: torch.softmax(a, -1)),
        Pair(
            "attention",
            lambda: kops.attention(q, k, v, causal=True),
            lambda: scaled_dot_product_attention(q_t, k_t, v_t, is_causal=True),
        ),
    ]


def numpy_pairs() -> list[Pair]:
    a, b = np.random.default_rng(0).standard_normal((2, 4, 4), dtype=np.float32)
    return [Pair("matmul, NumPy", lambda: kops.matmul(a, b), lambda: np.matmul(a, b))]


def check(pair: Pair) -> None:
    # Flat, since attention's one head is on a different axis for each side.
    ours, theirs = (torch.as_tensor(call()).flatten() for call in (pair.ours, pair.theirs))
    torch.testing.assert_close(ours, theirs, rtol=1e-2, atol=1e-2)


def burst_seconds(call: Callable[[], Any], device: str) -> float:
    """The seconds a call in one burst, which starts from an idle device."""
    if device == "cuda":
        torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(BURST):
        call()
    return (time.perf_counter() - start) / BURST


def median_seconds(pair: Pair, device: str, rounds: int) -> tuple[float, float]:
    """Of kops and of its peer, which take turns."""
    samples = [
        (burst_seconds(pair.ours, device), burst_seconds(pair.theirs, device))
        for _ in range(rounds)
    ]
    ours, theirs = zip(*samples, strict=True)
    return statistics.median(ours), statistics.median(theirs)


def read_arguments(description: str | None, rounds: int) -> tuple[str, int]:
    """The device and the rounds."""
    parser = argparse.ArgumentParser(description=description)
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default)
    parser.add_argument("--rounds", type=int, default=rounds, help="bursts for each side")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error(f"--rounds: expected 1 or more, got {arguments.rounds}")
    return arguments.device, arguments.rounds


def main() -> None:
    device, rounds = read_arguments(__doc__, rounds=200)
    print(f"{device + ', us a call':<16}{'kops':>8}{'peer':>8}{'ratio':>8}")
    for pair in torch_pairs(device) + (numpy_pairs() if device == "cpu" else []):
        check(pair)
        ours, theirs = median_seconds(pair, device, rounds)
        print(f"{pair.name:<16}{ours * 1e6:8.2f}{theirs * 1e6:8.2f}{theirs / ours:8.2f}")


if __name__ == "__main__":
    main()
