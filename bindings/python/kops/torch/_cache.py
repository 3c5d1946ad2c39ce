"""The append to a cache of keys and values."""

from typing import Any

import torch
from torch import Tensor

from kops import _direct, _native
from kops._errors import InvalidError
from kops.torch import _tensors
from kops.torch._operator import Operator


def append_kv(
    k: Tensor,
    v: Tensor,
    cache_lens: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    *,
    starts: Tensor | None = None,
    lens: Tensor | None = None,
    page_table: Tensor | None = None,
) -> None:
    for name, value in (("v", v), ("k_cache", k_cache), ("v_cache", v_cache)):
        _tensors.check_tensor(name, value)
    if _tensors.autocast_dtype(k) is not None:
        (k,), (v,) = _tensors.cast(k_cache.dtype, k), _tensors.cast(v_cache.dtype, v)
    places = (starts, lens, page_table)
    if not _tensors.is_recorded(k, v, k_cache, v_cache) or _tensors.is_explaining():
        _APPEND(k, v, cache_lens, k_cache, v_cache, *places)
        return

    # Appending the rows' numbers tells where each goes; autograd then follows a plain gather.
    _check_fit(k, v, k_cache, v_cache)
    rows = k.shape[:-2]
    numbers = torch.arange(rows.numel(), dtype=torch.float64, device=k.device).view(*rows, 1, 1)
    sources, spare = (numbers.new_full((*k_cache.shape[:2], 1, 1), -1) for _ in range(2))
    _APPEND(numbers, numbers, cache_lens, sources, spare, *places)
    if rows.numel() == 0:
        return
    index = sources.flatten().long().clamp(min=0)
    for name, new, cache in (("k_cache", k, k_cache), ("v_cache", v, v_cache)):
        gathered = new.flatten(0, -3).index_select(0, index).view(cache.shape)
        _tensors.delivered(torch.where(sources >= 0, gathered, cache), cache, name)


def _check_fit(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor) -> None:
    """What the library would check, if it saw these tensors."""
    if k.dim() not in (3, 4) or v.shape[:-1] != k.shape[:-1]:
        raise InvalidError(
            "k and v: expected [B, S, Hk, D] or [T, Hk, D], alike but for D,"
            f" got shapes {tuple(k.shape)} and {tuple(v.shape)}"
        )
    for name, new, cache in (("k_cache", k, k_cache), ("v_cache", v, v_cache)):
        expected = new.new_empty(()).expand(*k_cache.shape[:2], *new.shape[-2:])
        _tensors.check_like(name, cache, expected)
        _tensors.check_writable(name, cache)


def _forward(*args: Any) -> None:
    if _native.shortcut_append_kv(*args):
        return
    starts, lens, page_table = args[5:]
    _direct.append_kv(*args[:5], starts=starts, lens=lens, page_table=page_table)


_APPEND = Operator(
    "append_kv(Tensor k, Tensor v, Tensor cache_lens, Tensor(a!) k_cache, Tensor(b!) v_cache,"
    " Tensor? starts, Tensor? lens, Tensor? page_table) -> ()",
    _forward,
    lambda *args: None,
)
