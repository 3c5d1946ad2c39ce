"""The merge of partial results of attention. Its operator takes one list: the outs, then lses."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kops import _direct
from kops.torch._operator import Arguments, Gradients, Operator


def merge_attention(outs: Sequence[Tensor], lses: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    out, lse = _MERGE(*outs, *lses)
    return out, lse


def _halves(parts: Sequence[Tensor]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
    return parts[: len(parts) // 2], parts[len(parts) // 2 :]


def _forward(*parts: Tensor) -> tuple[Tensor, Tensor]:
    return _direct.merge_attention(*_halves(parts))


def _fake(*parts: Tensor) -> tuple[Tensor, Tensor]:
    outs, lses = _halves(parts)
    return outs[0].new_empty(outs[0].shape), lses[0].new_empty(lses[0].shape)


def _save(ctx: Any, inputs: Arguments, output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*output, *inputs)


def _gradients(ctx: Any, dout: Tensor, dlse: Tensor) -> Gradients:
    """With w = exp(part_lse - lse): out = sum(w * part), and d lse / d part_lse = w."""
    out, lse, *parts = ctx.saved_tensors
    dout = dout.to(lse.dtype)
    shared = dlse - (dout * out).sum(-1).mT
    lse = lse.masked_fill(lse == -torch.inf, 0)
    douts, dlses = [], []
    for part, part_lse in zip(*_halves(parts), strict=True):
        weight = (part_lse - lse).exp()
        douts.append((weight.mT.unsqueeze(-1) * dout).to(part.dtype))
        # A part that saw no key is not read, whatever it holds.
        dlses.append(torch.where(weight == 0, 0, weight * (shared + (dout * part).sum(-1).mT)))
    return *douts, *dlses


_MERGE = Operator(
    "merge_attention(Tensor[] parts) -> (Tensor, Tensor)", _forward, _fake, _save, _gradients
)
