"""Triton's block-sparse softmax."""

import torch
from torch import Tensor

import kops.sparse
from kops._errors import InvalidError
from kops.compat._blocks import Blocks

__all__ = ["softmax"]


class softmax:  # noqa: N801
    """`op(a)` normalises the stored entries of each row of a sparse [Z, blocks, block, block].

    Args:
        layout: 0/1, [H, rows, columns] in blocks.
        device: Not needed: a call runs where its operand is.
        is_dense: Not needed: it promises a layout of all ones.
    """

    def __init__(
        self, layout: Tensor, block: int, device: torch.device | str | None, is_dense: bool = False
    ) -> None:
        self.blocks = Blocks(layout, block)
        self.layout = self.blocks.grid
        self.spdims = self.layout.shape
        self.block = block
        self.device = device
        self.is_dense = is_dense

    def __call__(
        self,
        a: Tensor,
        *,
        scale: float | Tensor = 1.0,
        rel_logits: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        """Returns softmax(scale * a + relative logits). A row with nothing kept gives NaN.

        Args:
            rel_logits: [Z, H, M, E], of a's type. Entry (i, j) gains the one at (i, E - 1 - i + j),
                if there is one. It gets a gradient.
            is_causal: Hides the entries j > i.
        """
        if rel_logits is None:
            return self._normalise(a, float(scale), is_causal)
        wide = torch.promote_types(a.dtype, torch.float32)
        logits = torch.add(self._in_blocks(rel_logits, a).to(wide), a, alpha=float(scale))
        return self._normalise(logits, 1.0, is_causal).to(a.dtype)

    def _normalise(self, logits: Tensor, scale: float, is_causal: bool) -> Tensor:
        return kops.sparse.softmax(
            logits,
            self.blocks.layout,
            scale=scale,
            causal=is_causal,
            q_position=0 if is_causal else None,
            nan_if_hidden=True,
        )

    def _in_blocks(self, rel_logits: Tensor, a: Tensor) -> Tensor:
        """What each stored entry gains, as a sparse tensor."""
        self._check(rel_logits, a)
        _, _, rows, extent = rel_logits.shape
        head, row, column = self.blocks.coordinates(a.device)[:, :, None, None]
        within = torch.arange(self.block, device=a.device)
        i = row * self.block + within[:, None]
        j = column * self.block + within
        offset = extent - 1 - i + j
        index = (head * rows + i) * extent + offset.clamp(0, extent - 1)
        gathered = rel_logits.flatten(1).index_select(1, index.flatten()).view(a.shape)
        return gathered.masked_fill((offset < 0) | (offset >= extent), 0)

    def _check(self, rel_logits: Tensor, a: Tensor) -> None:
        stored = (self.blocks.layout.num_blocks, self.block, self.block)
        if a.shape[1:] != stored:
            raise InvalidError(f"a: expected a batch of {stored}, got shape {tuple(a.shape)}")
        if (rel_logits.dtype, rel_logits.device) != (a.dtype, a.device):
            raise InvalidError(
                f"rel_logits: expected {a.dtype} on {a.device} like a,"
                f" got {rel_logits.dtype} on {rel_logits.device}"
            )
        leading = (len(a), self.blocks.heads, self.blocks.rows * self.block)
        if rel_logits.shape[:-1] != leading or rel_logits.shape[-1] == 0:
            raise InvalidError(
                f"rel_logits: expected shape {leading} and a last axis of at least 1,"
                f" got {tuple(rel_logits.shape)}"
            )
