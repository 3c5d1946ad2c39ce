"""Triton's block-sparse product."""

import torch
from torch import Tensor

from kops._errors import InvalidError
from kops.compat._blocks import BlockMatmul

__all__ = ["matmul"]


class matmul(BlockMatmul):  # noqa: N801
    """`op(a, b)` multiplies, after swapping the last two axes of an operand whose flag is set.

    Dense matrices are [Z, H, rows, columns], and the sparse one is [Z, blocks, block, block].

    Args:
        layout: 0/1, [H, rows, columns] in blocks. It describes the sparse matrix as it is stored.
        mode: "sdd", "dsd" or "dds": whether the result, `a` and `b` are sparse or dense.
        device: Not needed: a call runs where its operands are.
        trans_c: Gives the transpose of the product.
    """

    def __init__(
        self,
        layout: Tensor,
        block: int,
        mode: str,
        device: torch.device | str | None,
        trans_a: bool = False,
        trans_b: bool = False,
        trans_c: bool = False,
    ) -> None:
        super().__init__(layout, block, mode, trans_a, trans_b)
        self.device = device
        self.trans_c = trans_c

    def __call__(self, a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
        """`out`, if given, is filled and returned."""
        product, a, b = self._product(a, b)
        if self.trans_c:
            product, a, b = product.transposed(a, b)
        if out is None:
            return product(a, b)

        # The library checks the other axes, but would broadcast the operands along this one.
        batch = len(b) if len(a) == 1 else len(a)
        if out.dim() != 4 or len(out) != batch:
            raise InvalidError(
                f"out: expected 4 axes and a batch of {batch}, got shape {tuple(out.shape)}"
            )
        return product(a, b, out)
