"""`flash_attn.layers.rotary`: rotary position embeddings, in PyTorch's own operations."""

import torch
from torch import Tensor
from torch.nn.functional import embedding

from kops._errors import InvalidError
from kops.compat.flash_attn._shapes import check_axes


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
