"""Turns DeepSpeed's position bias and two masks into the terms that kops adds to the scores."""

from typing import NamedTuple

import torch
from torch import Tensor

from kops._errors import InvalidError
from kops.sparse import Layout
from kops.torch import _sparse

MULTIPLY = "mul"
"""The mode in which a mask hides the entries where it is 0. Any other mode adds the mask."""


class Terms(NamedTuple):
    """The keywords of kops.sparse.softmax. None of them gets a gradient."""

    bias: Tensor | None
    key_bias: Tensor | None
    mask: Tensor | None


def compact(term: Tensor) -> Tensor:
    """`term` with its expanded axes back at size 1, so that arithmetic does not fill them."""
    kept = tuple(slice(1) if stride == 0 else slice(None) for stride in term.stride())
    return term.detach()[kept]


def read_terms(
    rpe: Tensor | None,
    key_padding_mask: Tensor | None,
    attn_mask: Tensor | None,
    key_padding_mask_mode: str,
    attn_mask_mode: str,
) -> Terms:
    """Nothing grows beyond the shape that it came in, except the sum of rpe and an added mask."""
    bias = None if rpe is None else rpe.detach()
    key_bias = mask = None
    if key_padding_mask is not None:
        key_bias = _matrix("key_padding_mask", key_padding_mask, "[batch, keys]")
        if key_padding_mask_mode == MULTIPLY:
            key_bias = torch.zeros_like(key_bias).masked_fill_(key_bias == 0, -torch.inf)
    if attn_mask is not None:
        attn_mask = _matrix("attn_mask", attn_mask, "[queries, keys]")
        if attn_mask_mode == MULTIPLY:
            mask = compact(attn_mask).bool()
        elif bias is None:
            bias = attn_mask
        else:
            wide = torch.promote_types(bias.dtype, torch.float32)
            bias = compact(bias) + compact(attn_mask).to(wide)
    return Terms(bias, key_bias, mask)


def softmax_in_place(x: Tensor, layout: Layout, scale: float, terms: Terms) -> Tensor:
    """As DeepSpeed's: the result takes the memory of `x`, and a hidden row is NaN."""
    return _sparse.softmax(
        x, layout, scale=scale, overwrite=True, nan_if_hidden=True, **terms._asdict()
    )


def check_dtype(name: str, term: Tensor | None, dtype: torch.dtype) -> None:
    if term is not None and term.dtype != dtype:
        raise InvalidError(f"{name}: expected the type of the scores, {dtype}, got {term.dtype}")


def _matrix(name: str, term: Tensor, meaning: str) -> Tensor:
    # With another rank, broadcasting could take the batch for the heads.
    if term.dim() != 2:
        raise InvalidError(f"{name}: expected {meaning}, got shape {tuple(term.shape)}")
    return term.detach()
