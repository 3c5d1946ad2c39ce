"""`flash_attn.flash_attn_interface`: attention on batched and on packed sequences."""

from typing import TypeAlias

import torch
from torch import Tensor

import kops
from kops._frameworks.torch import draw_seed
from kops.compat.flash_attn._attend import attend
from kops.compat.flash_attn._kvcache import flash_attn_with_kvcache
from kops.compat.flash_attn._probabilities import as_batch, signed_probabilities
from kops.compat.flash_attn._scores import batched_lse, packed_lse, scores_of
from kops.compat.flash_attn._shapes import check_axes, unbound

__all__ = [
    "USE_TRITON_ROCM",
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
]

USE_TRITON_ROCM = False

Result: TypeAlias = Tensor | tuple[Tensor, Tensor, Tensor]


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Result:
    """Attention of q [B, Sq, H, D] to k and v [B, Sk, Hk, D], aligned bottom-right.

    Args:
        dropout_p: Applies whenever it is above 0, in training or not.
        window_size: (left, right), both inclusive; a negative bound is no bound.
        softcap: 0 is none.
        alibi_slopes: [H] or [B, H]. They get no gradient.
        deterministic: Makes the bits of the gradients repeat.
        return_attn_probs: Returns (out, lse, S_dmask). S_dmask is empty without dropout.
    """
    check_axes("B, S, H, D", q=q, k=k, v=v)
    scores = scores_of(softmax_scale, causal, window_size, softcap, alibi_slopes)
    options = {**scores.keywords(), "dropout": dropout_p}
    if not return_attn_probs:
        return attend(q, k, v, deterministic, **options)

    seed = draw_seed(q) if dropout_p else None
    out, lse = attend(q, k, v, deterministic, seed=seed, return_lse=True, **options)
    record = q.new_empty(0)
    if seed is not None:
        record = signed_probabilities(q, k, None, scores, dropout_p, seed)
    return out, batched_lse(lse, scores, k.shape[1]), record


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Result:
    """flash_attn_func() on packed sequences: q is [Tq, H, D], and k and v are [Tk, Hk, D].

    Args:
        cu_seqlens_q: B + 1 running offsets, as is `cu_seqlens_k`.
        block_table: [B, max_pages]; k and v are then [pages, page_size, Hk, D], with no gradients.
    """
    check_axes("T, H, D", q=q)
    check_axes("T, Hk, D" if block_table is None else "pages, page_size, Hk, D", k=k, v=v)
    check_axes("B + 1", cu_seqlens_q=cu_seqlens_q, cu_seqlens_k=cu_seqlens_k)
    scores = scores_of(softmax_scale, causal, window_size, softcap, alibi_slopes)
    options = {
        **scores.keywords(),
        "dropout": dropout_p,
        "q_starts": cu_seqlens_q,
        "max_q_len": int(max_seqlen_q),
        "max_k_len": int(max_seqlen_k),
    }
    if block_table is None:
        options["k_starts"] = cu_seqlens_k
    else:
        options.update(page_table=block_table, k_lens=cu_seqlens_k.diff())
    if not return_attn_probs:
        return attend(q, k, v, deterministic, **options)

    if dropout_p and block_table is not None:
        raise kops.UnsupportedError("return_attn_probs: no record of dropout with a block_table")
    seed = draw_seed(q) if dropout_p else None
    out, lse = attend(q, k, v, deterministic, seed=seed, return_lse=True, **options)
    record = q.new_empty(0)
    if seed is not None:
        batches = as_batch(q, cu_seqlens_q, max_seqlen_q), as_batch(k, cu_seqlens_k, max_seqlen_k)
        lens = cu_seqlens_q.diff(), cu_seqlens_k.diff()
        record = signed_probabilities(*batches, lens, scores, dropout_p, seed)
    return out, packed_lse(lse, scores, cu_seqlens_q, cu_seqlens_k), record


def flash_attn_qkvpacked_func(
    qkv: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Result:
    """flash_attn_func() on qkv [B, S, 3, H, D]."""
    q, k, v = unbound("qkv", qkv, "B, S, 3, H, D")
    return flash_attn_func(
        q, k, v,
        dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic,
        return_attn_probs,
    )  # fmt: skip


def flash_attn_kvpacked_func(
    q: Tensor,
    kv: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Result:
    """flash_attn_func() on kv [B, Sk, 2, Hk, D]."""
    k, v = unbound("kv", kv, "B, Sk, 2, Hk, D")
    return flash_attn_func(
        q, k, v,
        dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic,
        return_attn_probs,
    )  # fmt: skip


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor,
    cu_seqlens: Tensor,
    max_seqlen: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Result:
    """flash_attn_varlen_func() on qkv [T, 3, H, D]."""
    q, k, v = unbound("qkv", qkv, "T, 3, H, D")
    return flash_attn_varlen_func(
        q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen,
        dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic,
        return_attn_probs,
    )  # fmt: skip


def flash_attn_varlen_kvpacked_func(
    q: Tensor,
    kv: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Result:
    """flash_attn_varlen_func() on kv [Tk, 2, Hk, D]."""
    k, v = unbound("kv", kv, "Tk, 2, Hk, D")
    return flash_attn_varlen_func(
        q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k,
        dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic,
        return_attn_probs,
    )  # fmt: skip


def _get_block_size_n(
    device: torch.device | str, head_dim: int, is_dropout: bool, is_causal: bool
) -> int:
    """The width of the key tiles that S_dmask is scaled by. Here one tile holds any row."""
    return 2**30
