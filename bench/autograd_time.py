"""The host's time for a tiny forward and backward pass under autograd, beside PyTorch's own."""

from collections.abc import Callable
from functools import partial

import torch
from torch.nn import functional

import kops
import kops.torch
from bench.host_time import SIDE, Pair, check, median_seconds, read_arguments

Function = Callable[..., torch.Tensor]


def step(function: Function, *inputs: torch.Tensor) -> Callable[[], object]:
    """Both passes. It returns the first input's gradient."""
    out = function(*inputs)
    dout = torch.linspace(-1, 1, out.numel()).view(out.shape).to(out)
    return lambda: torch.autograd.grad(function(*inputs), inputs, dout)[0]


def pairs(device: str) -> list[Pair]:
    side, dtype = (SIDE, torch.float16) if device == "cuda" else (4, torch.float32)
    draw = partial(torch.randn, device=device, dtype=dtype, requires_grad=True)
    work: list[tuple[str, Function, Function, list[torch.Tensor]]] = [
        ("matmul", kops.matmul, torch.matmul, [draw(side, side) for _ in range(2)]),
        ("softmax", kops.softmax, partial(torch.softmax, dim=-1), [draw(side, side)]),
        (
            "attention",
            partial(kops.torch.scaled_dot_product_attention, is_causal=True),
            partial(functional.scaled_dot_product_attention, is_causal=True),
            [draw(1, 2, side, side) for _ in range(3)],
        ),
    ]
    found = []
    for name, ours, theirs, inputs in work:
        found.append(Pair(f"{name}, forward", partial(ours, *inputs), partial(theirs, *inputs)))
        found.append(Pair(f"{name}, both", step(ours, *inputs), step(theirs, *inputs)))
    return found


def main() -> None:
    device, rounds = read_arguments(__doc__, rounds=20)
    print(f"{device + ', us a call':<20}{'kops':>8}{'torch':>8}")
    for pair in pairs(device):
        check(pair)
        ours, theirs = median_seconds(pair, device, rounds)
        print(f"{pair.name:<20}{ours * 1e6:8.1f}{theirs * 1e6:8.1f}")


if __name__ == "__main__":
    main()
