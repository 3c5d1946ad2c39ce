"""The growth of memory over long runs from Python: repeated calls, refused ones, changing shapes,
and layouts, threads and graphs that come and go."""

import argparse
import ctypes
import gc
import itertools
import math
import mmap
import random
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import torch

import kops

# Under one byte for each of a million calls, where the least that a call could leak is 16.
LIMIT_BYTES = 2**19
WARM_UP_CALLS = 10_000
CALLS_THAT_FILL_CACHES = 150_000
M_TRIM_THRESHOLD = -1  # from malloc.h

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


def changing_calls(x: torch.Tensor, longest: int) -> Calls:
    """They seldom repeat a shape or a cache key, so every cache of kops overflows many times."""
    draw = random.Random(0).randint
    values = torch.randn(longest * 16 * 128, device=x.device, dtype=x.dtype)

    def tensor(*shape: int) -> torch.Tensor:
        return values[: math.prod(shape)].view(shape)

    def attention() -> object:
        heads, head_size = draw(1, 16), 8 * draw(1, 16)
        q, k = (tensor(1, draw(1, longest), heads, head_size) for _ in range(2))
        return kops.attention(q, k, k, window=(2 ** draw(0, 30), 2 ** draw(0, 30)))

    def factors() -> tuple[torch.Tensor, torch.Tensor]:
        m, n, k = (draw(1, 128) for _ in range(3))
        return tensor(m, k), tensor(k, n)

    return [
        attention,
        lambda: kops.matmul(*factors()),
        lambda: kops.explain(kops.matmul, *factors()),
        lambda: kops.softmax(tensor(draw(1, longest), draw(1, 2048))),
    ]


def with_new_layout(x: torch.Tensor) -> object:
    blocks = torch.rand(2, 2) < 0.5
    rows = x.new_ones(1, 32, 1, 64)
    return kops.attention(rows, rows, rows, layout=kops.sparse.Layout(blocks, 16))


def on_new_thread(x: torch.Tensor) -> None:
    thread = threading.Thread(target=repeat, args=(sound_calls(x), 4))
    thread.start()
    thread.join()


def graph_calls(x: torch.Tensor) -> Calls:
    """Decoding splits its keys, so a graph borrows a workspace. It also keeps a layout alive.
    None is launched, since driver 580 then leaks 208 bytes for any graph that holds an object."""
    stream = torch.cuda.Stream()

    def capture(pool_of: torch.cuda.CUDAGraph | None) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(stream):
            keys = x.new_ones(1, random.randint(1024, 8192), 1, 64)
            graph.capture_begin(pool_of.pool() if pool_of else None)
            kops.attention(keys[:, :1], keys, keys)
            with_new_layout(x)
            graph.capture_end()
        stream.synchronize()
        return graph

    # All share one pool, since torch itself never frees the host's records of a pool.
    first = capture(None)
    return [lambda: capture(first)]


def held_bytes(device: str) -> tuple[int, int]:
    """Resident on the host, and taken on the GPU by any allocator."""
    gc.collect()
    on_gpu = 0
    if device == "cuda":
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        free, total = torch.cuda.mem_get_info()
        on_gpu = total - free + torch.cuda.memory_allocated()
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE, on_gpu


def repeat(calls: Calls, count: int) -> None:
    for call in itertools.islice(itertools.cycle(calls), count):
        call()


def stays_flat(
    name: str, calls: Calls, count: int, device: str, warm_up: int = WARM_UP_CALLS
) -> bool:
    repeat(calls, min(count, warm_up))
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
        stays_flat("layouts", [lambda: with_new_layout(x)], calls // 50, device),
        stays_flat("threads", [lambda: on_new_thread(x)], calls // 200, device),
    ]
    if device == "cuda":
        results.append(stays_flat("graphs", graph_calls(x), calls // 100, device))
    # Last, since later leaks could hide in the room that emptied caches leave. The heap keeps that
    # room, so that it does not matter how full they are when it is measured.
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    changing = changing_calls(x, longest=256 if device == "cuda" else 16)
    results.append(stays_flat("shapes", changing, calls // 4, device, CALLS_THAT_FILL_CACHES))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
