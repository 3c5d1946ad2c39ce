"""The mask interface: turns a model's padding and mask function into lengths and bounds."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from transformers import masking_utils
from transformers.utils.import_utils import is_tracing

from kops.transformers._pattern import MaskFunction, pattern_of
from kops.transformers._visibility import Visibility


def make_mask(
    *,
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: int | Tensor = 0,
    kv_offset: int = 0,
    mask_function: MaskFunction = masking_utils.causal_mask_function,
    attention_mask: Tensor | Visibility | None = None,
    device: torch.device | str = "cpu",
    **hints: Any,
) -> Visibility | None:
    """Describes which keys each query sees. Waits for the device if there is padding to read.

    Args:
        q_offset: The first query's position in the text; a tensor with a static cache.
        kv_offset: The first key's.
        attention_mask: [B, positions], false at padding.
    """
    if isinstance(attention_mask, Visibility):  # generate() has prepared it for a static cache.
        return attention_mask

    pattern = pattern_of(mask_function, hints)
    visibility = Visibility((batch_size, 1, q_length, kv_length), pattern.causal, pattern.window)
    is_packed = pattern.sequence_ids is not None
    is_plain = pattern.is_complete and not is_packed and attention_mask is None
    if is_plain and visibility.hides_nothing() and hints.get("allow_is_bidirectional_skip"):
        return None

    first_query = q_offset - kv_offset
    visibility = _placed(visibility, first_query, device)
    if not pattern.is_complete or (is_packed and is_tracing(pattern.sequence_ids)):
        dense = masking_utils.sdpa_mask(
            batch_size=batch_size,
            q_length=q_length,
            kv_length=kv_length,
            q_offset=q_offset,
            kv_offset=kv_offset,
            mask_function=mask_function,
            attention_mask=attention_mask,
            allow_is_causal_skip=False,
            use_vmap=hints.get("use_vmap", False),
            device=device,
        )
        return replace(visibility, mask=dense)

    if is_packed:
        offsets = _offsets_of(pattern.sequence_ids)
        visibility = replace(visibility, q_offsets=offsets, k_offsets=offsets)
    if attention_mask is None:
        return visibility
    is_real = masking_utils.prepare_padding_mask(attention_mask, kv_length, kv_offset)
    return _padded(visibility, is_real[:, kv_offset : kv_offset + kv_length].bool(), first_query)


def _placed(
    visibility: Visibility, first_query: int | Tensor, device: torch.device | str
) -> Visibility:
    """Sets the first query against the key with the index `first_query`."""
    batch, _, queries, keys = visibility.shape
    end = first_query + queries
    if visibility.hides_nothing() or (not isinstance(end, Tensor) and end == keys):
        return visibility
    if not visibility.causal:
        return replace(visibility, q_position=int(first_query))
    # A static cache has room to spare. Ending the keys at the last query aligns the two, and keeps
    # the position, which changes with every step, out of a compiled graph.
    ends = torch.zeros(batch, dtype=torch.int64, device=device) + end
    return replace(visibility, k_lens=ends)


def _padded(visibility: Visibility, is_real: Tensor, first_query: int | Tensor) -> Visibility:
    """Hides the keys where `is_real` [B, Sk] is false, by starts and lengths if they can."""
    by_mask = replace(visibility, mask=is_real[:, None, None])
    if is_tracing(is_real):
        return by_mask
    if is_real.all():
        return visibility

    keys = is_real.shape[1]
    index = torch.arange(keys, device=is_real.device)
    ends = keys if visibility.k_lens is None else visibility.k_lens
    if visibility.k_lens is not None:
        is_real = is_real & (index < visibility.k_lens[:, None])
    lens = is_real.sum(1)
    starts = torch.where(is_real, index, keys).amin(1)
    run_ends = torch.where(is_real, index + 1, 0).amax(1)
    is_empty = lens == 0
    checks = (run_ends - starts == lens, starts == 0, run_ends == ends)
    answers = torch.stack([*(check | is_empty for check in checks), ~is_empty]).all(1).tolist()
    has_no_holes, begins_flush, ends_flush, has_keys = answers

    if not has_no_holes:
        return by_mask
    if begins_flush and ends_flush and has_keys:
        return visibility
    is_bottom_right = visibility.q_position is None
    if (ends_flush and is_bottom_right) or visibility.hides_nothing():
        return replace(visibility, k_starts=run_ends - lens, k_lens=lens)
    if begins_flush and not isinstance(first_query, Tensor):
        return replace(visibility, q_position=first_query, k_lens=lens)
    return by_mask


def _offsets_of(sequence_ids: Tensor) -> Tensor:
    """The running offsets of the sequences, once the batch's rows are laid end to end."""
    begins = torch.ones_like(sequence_ids, dtype=torch.bool)
    begins[:, 1:] = sequence_ids.diff() != 0
    return torch.nn.functional.pad(begins.flatten(), (0, 1), value=True).nonzero().flatten()
