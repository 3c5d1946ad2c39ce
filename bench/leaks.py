"""The growth of memory over a million calls from Python, on the paths of success and of errors."""

import argparse
import gc
import itertools
import mmap
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

import kops

# Under one byte for each of a million calls, where the least that a call could leak is 16.
LIMIT_BYTES = 2**19
WARM_UP_CALLS = 10_000

Calls = list[Callable[[], object]]


def sound_calls(x: torch.Tensor) -> Calls:
    return [
        lambda: kops.matmul(x, x),
        lambda: kops.softmax(x, bias=x),
        lambda: kops.attention(x, x, x, causal=True, return_lse=True),
        lambda: kops.add(x, x),
    ]


def faulty_calls(x: torch.Tensor) -> Calls:
    """Two that the library refuses after the results are allocated, and two that Python does."""

    def refused(call: Callable[[], object]) -> Callable[[], object]:
        def attempt() -> object:
            try:
                call()
            except kops.InvalidError as error:
                return str(error)
            raise AssertionError("a faulty call was accepted")

        return attempt

    return [
        refused(lambda: kops.softmax(x, axis=9)),
        refused(lambda: kops.attention(x, x, x, window=(-1, 0), return_lse=True)),
        refused(lambda: kops.add(x, "no array")),
        refused(lambda: kops.matmul(x, x, beta=1.0)),
    ]


def held_bytes(device: str) -> tuple[int, int]:
    """Resident on the host, and taken on the GPU by any allocator."""
    gc.collect()
    on_gpu = 0
    if device == "cuda":
        torch.cuda.synchronize()
        free, total = torch.cuda.mem_get_info()
        on_gpu = total - free + torch.cuda.memory_allocated()
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE, on_gpu


def repeat(calls: Calls, count: int) -> None:
    for call in itertools.islice(itertools.cycle(calls), count):
        call()


def stays_flat(name: str, calls: Calls, count: int, device: str) -> bool:
    repeat(calls, min(count, WARM_UP_CALLS))
    before, start = held_bytes(device), time.perf_counter()
    repeat(calls, count)
    host, gpu = (new - old for new, old in zip(held_bytes(device), before, strict=True))
    is_flat = max(host, gpu) <= LIMIT_BYTES
    print(
        f"{name:<8}{count:>9} calls in {time.perf_counter() - start:4.1f} s:"
        f" host {host // 1024:+} KiB, GPU {gpu // 1024:+} KiB{'' if is_flat else '  FAILED'}"
    )
    return is_flat


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default)
    parser.add_argument("--calls", type=int, default=10**6)
    parser.add_argument("--errors", type=int, help="by default as many; on a GPU, a tenth")
    arguments = parser.parse_args()
    device, calls = arguments.device, arguments.calls
    # A refused call launches nothing, so the CPU's run covers the same code.
    errors = arguments.errors or (calls // 10 if device == "cuda" else calls)

    side, dtype = (64, torch.float16) if device == "cuda" else (2, torch.float32)
    x = torch.randn(1, 1, side, side, device=device, dtype=dtype)
    results = [
        stays_flat("success", sound_calls(x), calls, device),
        stays_flat("errors", faulty_calls(x), errors, device),
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
