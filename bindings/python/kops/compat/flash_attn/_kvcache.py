"""A decoding step: append to the cache, and attend to it."""

from typing import Any

import torch
from torch import Tensor

import kops
from kops.compat.flash_attn._attend import attend
from kops.compat.flash_attn._scores import batched_lse, scores_of
from kops.compat.flash_attn._shapes import check_axes
from kops.compat.flash_attn.layers.rotary import rotate_at


@torch.no_grad()
def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Attention of q [B, Sq, H, D] to a cache, with no gradients. It never waits for the device.

    Args:
        k_cache: [Bc, capacity, Hk, D]; or [pages, page_size, Hk, D], with `block_table`.
        k: [B, Snew, Hk, D], first written to the cache from position cache_seqlens[b], as is `v`.
        rotary_cos: [positions, rotated channels / 2]. With `rotary_sin`, it rotates `q` and `k`.
        cache_seqlens: The positions in use, by default all. It is not advanced.
        cache_batch_idx: [B], the entry of the cache that each sequence uses.
        cache_leftpad: [B], the first position of each sequence.
        num_splits: A hint for upstream's speed; kops chooses its own split.
    """
    check_axes("B, S, H, D", q=q, k_cache=k_cache, v_cache=v_cache)
    _check_companions(
        k=k,
        v=v,
        rotary_cos=rotary_cos,
        rotary_sin=rotary_sin,
        cache_seqlens=cache_seqlens,
        cache_batch_idx=cache_batch_idx,
        cache_leftpad=cache_leftpad,
        block_table=block_table,
    )
    scores = scores_of(softmax_scale, causal, window_size, softcap, alibi_slopes)
    batch = q.shape[0]
    capacity = k_cache.shape[1] * (1 if block_table is None else block_table.shape[-1])
    added = 0 if k is None else k.shape[1]
    lens = _lens_of(cache_seqlens, q, added, capacity)

    page_table = block_table
    if cache_batch_idx is not None:
        page_table = cache_batch_idx[:, None]  # An entry is one large page.
    elif block_table is None and k_cache.shape[0] > batch:
        k_cache, v_cache = k_cache[:batch], v_cache[:batch]

    if k is not None and v is not None:
        check_axes("B, Snew, Hk, D", k=k, v=v)
        if rotary_cos is not None and rotary_sin is not None:
            tables = _checked_tables(rotary_cos, rotary_sin, capacity)
            steps = torch.arange(max(added, q.shape[1]), device=q.device)
            positions = lens[:, None] + steps
            k = rotate_at(k, *tables, positions[:, :added], rotary_interleaved)
            moving = q.shape[1] if scores.is_bounded() else 1
            q = rotate_at(q, *tables, positions[:, :moving], rotary_interleaved)
        kops.append_kv(k, v, lens, k_cache, v_cache, page_table=page_table)
        lens = lens + added

    keys: dict[str, Any] = {"page_table": page_table}
    if cache_leftpad is not None:
        lens = lens - cache_leftpad
        keys = {"k_starts": cache_leftpad}
        if cache_batch_idx is not None:  # Pages have no starts, but packed rows may lie anywhere.
            keys = {"k_starts": cache_batch_idx.long() * capacity + cache_leftpad}
            k_cache, v_cache = k_cache.flatten(0, 1), v_cache.flatten(0, 1)
    if isinstance(cache_seqlens, int):
        keys["max_k_len"] = cache_seqlens + added

    result = attend(
        q, k_cache, v_cache, k_lens=lens, return_lse=return_softmax_lse, **keys, **scores.keywords()
    )
    return (result[0], batched_lse(result[1], scores, lens)) if return_softmax_lse else result


_NEEDS = (
    ("k", "v"),
    ("v", "k"),
    ("k", "cache_seqlens"),
    ("rotary_cos", "rotary_sin"),
    ("rotary_sin", "rotary_cos"),
    ("rotary_cos", "k"),
)


def _check_companions(**arguments: object) -> None:
    given = {name for name, value in arguments.items() if value is not None}
    for name, needed in _NEEDS:
        if name in given and needed not in given:
            raise kops.InvalidError(f"{needed}: expected a value, since {name} is given, got None")
    for name in ("cache_batch_idx", "cache_leftpad"):
        if name in given and "block_table" in given:
            raise kops.UnsupportedError(f"{name}: cannot be combined with block_table")


def _lens_of(cache_seqlens: int | Tensor | None, q: Tensor, added: int, capacity: int) -> Tensor:
    if isinstance(cache_seqlens, Tensor):
        check_axes("B", cache_seqlens=cache_seqlens)
        return cache_seqlens
    length = capacity if cache_seqlens is None else cache_seqlens
    if not 0 <= length <= capacity - added:
        raise kops.InvalidError(
            f"cache_seqlens: expected 0 to {capacity - added}, so that {added} new positions fit a"
            f" cache of {capacity}, got {length}"
        )
    return q.new_full(q.shape[:1], length, dtype=torch.int32)


def _checked_tables(cos: Tensor, sin: Tensor, capacity: int) -> tuple[Tensor, Tensor]:
    if cos.shape[0] < capacity:
        raise kops.InvalidError(
            f"rotary_cos: expected a row for each of the cache's {capacity} positions,"
            f" got {cos.shape[0]}"
        )
    return cos, sin
