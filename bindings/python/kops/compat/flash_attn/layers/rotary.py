"""`flash_attn.layers.rotary`: rotary position embeddings, in PyTorch's own operations."""

import torch
from torch import Tensor
from torch.nn.functional import embedding

from kops._errors import InvalidError, UnsupportedError
from kops.compat.flash_attn._shapes import check_axes

__all__ = [
    "RotaryEmbedding",
    "apply_rotary_emb",
    "apply_rotary_emb_func",
    "apply_rotary_emb_kv_",
    "apply_rotary_emb_qkv_",
]


def apply_rotary_emb(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    interleaved: bool = False,
    inplace: bool = False,
    seqlen_offsets: int | Tensor = 0,
    cu_seqlens: Tensor | None = None,
    max_seqlen: int | None = None,
) -> Tensor:
    """Rotates the first 2 * R channels of x [B, S, H, D], or of x [T, H, D] with `cu_seqlens`.

    Args:
        cos: [positions, R], as is `sin`.
        interleaved: Pair t is the channels (2t, 2t + 1), not (t, t + R).
        seqlen_offsets: The position of each sequence's first row: one for all, or [B].
        max_seqlen: Sizes upstream's launch, and is not needed here.
    """
    check_axes("B, S, H, D" if cu_seqlens is None else "T, H, D", x=x)
    rows = torch.arange(x.shape[-3], device=x.device)
    if cu_seqlens is not None:
        sequences = torch.bucketize(rows, cu_seqlens[1:-1], right=True)
        positions = rows + (seqlen_offsets - cu_seqlens[:-1])[sequences]
    elif isinstance(seqlen_offsets, Tensor):
        positions = rows + seqlen_offsets[..., None]
    elif (needed := seqlen_offsets + len(rows)) > len(cos):
        raise InvalidError(f"cos: expected at least {needed} positions, got {len(cos)}")
    else:
        positions = rows + seqlen_offsets
    rotated = rotate_at(x, cos, sin, positions, interleaved)
    return x.copy_(rotated) if inplace else rotated


apply_rotary_emb_func = apply_rotary_emb


def apply_rotary_emb_qkv_(
    qkv: Tensor,
    cos: Tensor,
    sin: Tensor,
    cos_k: Tensor | None = None,
    sin_k: Tensor | None = None,
    interleaved: bool = False,
    seqlen_offsets: int | Tensor = 0,
    num_heads_q: int | None = None,
) -> Tensor:
    """Rotates q and k in place: in [B, S, 3, H, D], or [B, S, H + 2 Hk, D] with `num_heads_q`."""
    if qkv.ndim == 4 and num_heads_q is not None:
        key_heads, remainder = divmod(qkv.shape[2] - num_heads_q, 2)
        if remainder or key_heads < 1:
            raise InvalidError(
                f"num_heads_q: expected to leave pairs of key and value heads among {qkv.shape[2]},"
                f" got {num_heads_q}"
            )
        q, k = qkv[:, :, :num_heads_q], qkv[:, :, num_heads_q:-key_heads]
    else:
        check_axes("B, S, 3, H, D", qkv=qkv)
        q, k = qkv[:, :, 0], qkv[:, :, 1]
    k_tables = cos if cos_k is None else cos_k, sin if sin_k is None else sin_k
    apply_rotary_emb(q, cos, sin, interleaved, inplace=True, seqlen_offsets=seqlen_offsets)
    apply_rotary_emb(k, *k_tables, interleaved, inplace=True, seqlen_offsets=seqlen_offsets)
    return qkv


def apply_rotary_emb_kv_(
    kv: Tensor,
    cos: Tensor,
    sin: Tensor,
    interleaved: bool = False,
    seqlen_offsets: int | Tensor = 0,
) -> Tensor:
    """Rotates k in place in kv [B, S, 2, Hk, D]."""
    check_axes("B, S, 2, Hk, D", kv=kv)
    k = kv[:, :, 0]
    apply_rotary_emb(k, cos, sin, interleaved, inplace=True, seqlen_offsets=seqlen_offsets)
    return kv


class RotaryEmbedding(torch.nn.Module):
    """Rotates the first `dim` channels, pair t by the angle position / base ** (2 t / dim)."""

    def __init__(
        self,
        dim: int,
        base: float = 10000.0,
        interleaved: bool = False,
        scale_base: float | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        super().__init__()
        if scale_base is not None:
            raise UnsupportedError(f"scale_base: expected None (no xPos), got {scale_base}")
        self.dim, self.base, self.interleaved = dim, base, interleaved
        # Not buffers: converting the module would round them, and again on the way back.
        self._cos_cached = self._sin_cached = torch.empty(0, dim // 2, device=device)

    def forward(
        self,
        qkv: Tensor,
        kv: Tensor | None = None,
        seqlen_offset: int | Tensor = 0,
        max_seqlen: int | None = None,
        num_heads_q: int | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Works in place. With `kv`, `qkv` is only q. Offsets in a tensor need `max_seqlen`."""
        if max_seqlen is None:
            if isinstance(seqlen_offset, Tensor) and not len(self._cos_cached):
                raise InvalidError("max_seqlen: expected a value, since seqlen_offset is a tensor")
            first = 0 if isinstance(seqlen_offset, Tensor) else seqlen_offset
            max_seqlen = first + qkv.shape[1]
        self._update_cos_sin_cache(max_seqlen, qkv.device, qkv.dtype)
        tables = self._cos_cached, self._sin_cached
        if kv is None:
            return apply_rotary_emb_qkv_(
                qkv, *tables, None, None, self.interleaved, seqlen_offset, num_heads_q
            )
        q = apply_rotary_emb(qkv, *tables, self.interleaved, True, seqlen_offset)
        return q, apply_rotary_emb_kv_(kv, *tables, self.interleaved, seqlen_offset)

    def _update_cos_sin_cache(self, seqlen: int, device: torch.device, dtype: torch.dtype) -> None:
        cached = self._cos_cached
        if seqlen <= len(cached) and (cached.device, cached.dtype) == (device, dtype):
            return
        exponents = torch.arange(0, self.dim, 2, device=device, dtype=torch.float32) / self.dim
        positions = torch.arange(max(seqlen, len(cached)), device=device, dtype=torch.float32)
        angles = positions[:, None] * self.base**-exponents
        self._cos_cached, self._sin_cached = angles.cos().to(dtype), angles.sin().to(dtype)


def rotate_at(x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, interleaved: bool) -> Tensor:
    """`positions` broadcasts to the axes of `x` ahead of its heads. The result is rounded once."""
    check_axes("positions, R", cos=cos, sin=sin)
    pairs = cos.shape[1]
    if sin.shape != cos.shape or 2 * pairs > x.shape[-1]:
        raise InvalidError(
            f"cos, sin: expected one shape with at most {x.shape[-1] // 2} columns,"
            f" got {list(cos.shape)} and {list(sin.shape)}"
        )
    wide = torch.promote_types(x.dtype, torch.float32)
    # Unlike indexing, embedding() refuses a negative position.
    cos, sin = (embedding(positions, each.detach()).unsqueeze(-2).to(wide) for each in (cos, sin))
    head, tail = x[..., : 2 * pairs], x[..., 2 * pairs :]
    a, b = (head[..., 0::2], head[..., 1::2]) if interleaved else head.chunk(2, -1)
    turned = torch.addcmul(a * cos, b, sin, value=-1), torch.addcmul(a * sin, b, cos)
    head = torch.stack(turned, -1 if interleaved else -2).flatten(-2).to(x.dtype)
    return torch.cat([head, tail], -1) if tail.shape[-1] else head
