"""Decodes token by token over a paged key-value cache, in NumPy or, with --gpu, in CuPy."""

import argparse
import importlib
import math
from types import ModuleType
from typing import Any

import kops

PAGE_SIZE = 16


def decode(xp: ModuleType, q: Any, k: Any, v: Any) -> Any:
    """Causal attention over [B, S, H, D], one position at a time. `xp` is numpy or cupy."""
    batch, length = q.shape[:2]
    pages = batch * math.ceil(length / PAGE_SIZE)
    k_cache = xp.empty((pages, PAGE_SIZE, *k.shape[2:]), k.dtype)
    v_cache = xp.empty((pages, PAGE_SIZE, *v.shape[2:]), v.dtype)
    # The sequences take turns for pages, as they would in a server.
    page_table = xp.arange(pages, dtype=xp.int32).reshape(-1, batch).T
    lens = xp.zeros(batch, xp.int32)

    out = xp.empty_like(q)
    for position in range(length):
        new = slice(position, position + 1)
        kops.append_kv(k[:, new], v[:, new], lens, k_cache, v_cache, page_table=page_table)
        lens += 1
        kops.attention(
            q[:, new], k_cache, v_cache, page_table=page_table, k_lens=lens, out=out[:, new]
        )
    return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true", help="use CuPy in place of NumPy")
    xp = importlib.import_module("cupy" if parser.parse_args().gpu else "numpy")

    random = xp.random.default_rng(0)
    q = random.standard_normal((2, 100, 8, 64), dtype=xp.float32)
    k, v = random.standard_normal((2, 2, 100, 2, 64), dtype=xp.float32)  # four queries share a key
    difference = xp.abs(decode(xp, q, k, v) - kops.attention(q, k, v, causal=True)).max()
    print(f"largest difference from one causal pass: {float(difference):.1e}")


if __name__ == "__main__":
    main()
