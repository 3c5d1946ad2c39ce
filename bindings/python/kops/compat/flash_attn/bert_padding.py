"""`flash_attn.bert_padding`: between padded batches and packed sequences, with gradients."""

import torch
from torch import Tensor

__all__ = ["index_first_axis", "index_put_first_axis", "pad_input", "unpad_input"]


def index_first_axis(values: Tensor, indices: Tensor) -> Tensor:
    """values[indices]."""
    return values.index_select(0, indices)


def index_put_first_axis(values: Tensor, indices: Tensor, first_axis_dim: int) -> Tensor:
    """`first_axis_dim` rows of zeros, with `values` in the rows `indices`."""
    return values.new_zeros(first_axis_dim, *values.shape[1:]).index_copy_(0, indices, values)


def unpad_input(
    hidden_states: Tensor, attention_mask: Tensor, unused_mask: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor, int, Tensor]:
    """Packs the rows of [B, S, ...] that either mask [B, S] marks.

    Returns them, their indices among the B * S rows, the running offsets of the sequences, the
    greatest length, and the lengths by `attention_mask` alone.
    """
    is_used = attention_mask.bool()
    is_kept = is_used if unused_mask is None else is_used | unused_mask.bool()
    lens = is_kept.sum(1)
    indices = is_kept.flatten().nonzero().flatten()
    offsets = torch.nn.functional.pad(lens.cumsum(0, dtype=torch.int32), (1, 0))
    packed = index_first_axis(hidden_states.flatten(0, 1), indices)
    return packed, indices, offsets, int(lens.max()), is_used.sum(1, dtype=torch.int32)


def pad_input(hidden_states: Tensor, indices: Tensor, batch: int, seqlen: int) -> Tensor:
    """Undoes unpad_input(), with zeros as padding."""
    rows = index_put_first_axis(hidden_states, indices, batch * seqlen)
    return rows.unflatten(0, (batch, seqlen))
