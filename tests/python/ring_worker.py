"""One rank of test_ring.py: `ring_worker.py DIRECTORY RANK SIZE DEVICE`.

It runs every check, and writes each one's traceback, or null, to DIRECTORY/RANK.json.
"""

import datetime
import json
import sys
import traceback
from functools import partial
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.utils.checkpoint import checkpoint

import kops
from kops.torch import ring_attention, ring_shard

BATCH, HEADS, KEY_HEADS = 2, 4, 2


def draw(*shape, device, dtype=torch.float64):
    return torch.randn(shape).to(device, dtype)


def consecutive(lens):
    """This rank's positions, when the first ranks hold that many tokens each."""
    lens = lens[: dist.get_world_size()]
    return torch.arange(sum(lens)).split(lens)[dist.get_rank()], sum(lens)


def compare(
    device, queries, keys, dtype=torch.float64, ring=None, attend=ring_attention, **options
):
    """Against one call over the whole sequence in float64. Sides are (my positions, total)."""
    (mine, q_total), (my_keys, k_total) = queries, keys
    sides = [(q_total, HEADS, 64), (k_total, KEY_HEADS, 64), (k_total, KEY_HEADS, 32)]
    whole = [draw(BATCH, *side, device=device, dtype=dtype).double() for side in sides]
    places = [mine, my_keys, my_keys]
    shards = [x[:, rows].to(dtype).requires_grad_() for x, rows in zip(whole, places, strict=True)]
    out, lse = attend(*shards, return_lse=True, **(ring or {}), **options)
    exact, exact_lse = kops.attention(
        *(x.requires_grad_() for x in whole), return_lse=True, **options
    )
    dout = draw(*exact.shape, device=device, dtype=dtype)
    dlse = draw(*exact_lse.shape, device=device)
    sinks = [options["sinks"]] if "sinks" in options else []

    incoming = (dout[:, mine], dlse[..., mine].to(lse.dtype))
    ours = torch.autograd.grad((out, lse), shards + sinks, incoming)
    theirs = torch.autograd.grad((exact, exact_lse), whole + sinks, (dout.double(), dlse))
    pairs = [(out, exact[:, mine]), (lse, exact_lse[..., mine])]
    pairs += [(x, y[:, rows]) for x, y, rows in zip(ours, theirs, places, strict=False)]
    if sinks:
        total = ours[3].cpu()
        dist.all_reduce(total)
        pairs.append((total.to(device), theirs[3]))
    assert (out.dtype, ours[1].dtype) == (dtype, dtype)
    tolerance = 1e-10 if dtype == torch.float64 else 0.02
    for actual, expected in pairs:
        large = expected.nan_to_num(neginf=0).abs().max().item() if expected.numel() else 0
        atol = tolerance * max(large, 1)
        torch.testing.assert_close(actual.double(), expected, rtol=0, atol=atol)


def even(device, tokens=29, zigzag=False, group=None, ring=None, **options):
    side = ring_shard(torch.arange(tokens), 0, group=group, zigzag=zigzag), tokens
    compare(device, side, side, ring={"zigzag": zigzag, "group": group, **(ring or {})}, **options)


def scored(device):
    sinks = draw(HEADS, device=device).requires_grad_()
    slopes = draw(HEADS, device=device).abs() / 8
    even(
        device, zigzag=True, window=(6, 2), softcap=3.0, scale=0.2, alibi_slopes=slopes, sinks=sinks
    )


def uneven(device):
    for lens in ([11, 1, 6], [0, 7, 2]):
        compare(device, consecutive(lens), consecutive(lens), causal=True)


def unequal_sides(device):
    short, long = consecutive([2, 3, 0]), consecutive([5, 4, 8])
    compare(device, short, long, causal=True)
    compare(device, long, short, causal=True)  # the first queries see nothing


def given_lens(device):
    size = dist.get_world_size()
    even(device, 6 * size, zigzag=True, causal=True, ring={"lens": [6] * size})


def subgroup(device):
    """The last two ranks, and then each one alone."""
    size = dist.get_world_size()
    pair = dist.new_group([size - 2, size - 1])
    alone = [dist.new_group([rank]) for rank in range(size)][dist.get_rank()]
    if dist.get_rank() >= size - 2:
        even(device, zigzag=True, causal=True, group=pair)
    even(device, zigzag=True, causal=True, group=alone)


def checkpointed(device):
    even(device, causal=True, attend=partial(checkpoint, ring_attention, use_reentrant=False))


def autocast(device):
    x = draw(1, 8, 2, 64, device=device, dtype=torch.float32).requires_grad_()
    with torch.autocast(device, torch.bfloat16):
        out = ring_attention(x, x, x)
    out.sum().backward()
    assert (out.dtype, x.grad.dtype) == (torch.bfloat16, torch.float32)


def refusals(device):
    """One rank's mistake stops them all, and leaves the group usable."""
    x, is_first = draw(1, 4, 2, 8, device=device), dist.get_rank() == 0
    for option in ({"dropout": 0.1}, {"mask": x > 0}):
        with pytest.raises(kops.UnsupportedError, match=f"^{next(iter(option))}: "):
            ring_attention(x, x, x, **option)
    with pytest.raises(kops.InvalidError, match="k: " if is_first else "rank 0 refused"):
        ring_attention(x, x.float() if is_first else x, x)
    with pytest.raises(kops.InvalidError, match="same batch"):
        ring_attention(x, x, x, causal=is_first)
    for name in ("sinks", "alibi_slopes"):
        with pytest.raises(kops.InvalidError, match="same batch"):
            ring_attention(x, x, x, **{name: x.new_ones(2) if is_first else None})
    with pytest.raises(kops.InvalidError, match=r"^lens: "):
        ring_attention(x, x, x, lens=[4])
    even(device)


CHECKS = {
    "plain": even,
    "zigzag": partial(even, zigzag=True),
    "causal": partial(even, causal=True),
    "causal-zigzag": partial(even, causal=True, zigzag=True),
    "bfloat16": partial(even, tokens=203, causal=True, zigzag=True, dtype=torch.bfloat16),
    "one-token": partial(even, tokens=1, causal=True, zigzag=True),
    **{
        check.__name__: check
        for check in (
            scored, uneven, unequal_sides, given_lens, subgroup, checkpointed, autocast, refusals,
        )
    },
}  # fmt: skip


def main(directory, rank, size, device):
    dist.init_process_group(
        "gloo",
        init_method=(directory / "rendezvous").as_uri(),
        rank=rank,
        world_size=size,
        timeout=datetime.timedelta(seconds=60),
    )
    failures = {}
    for name, check in CHECKS.items():
        torch.manual_seed(0)
        try:
            check(device)
            failures[name] = None
        except (Exception, pytest.fail.Exception):
            failures[name] = traceback.format_exc()
    (directory / f"{rank}.json").write_text(json.dumps(failures))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
