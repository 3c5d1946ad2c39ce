"""DeepSpeed's block-sparse product."""

import torch
from torch import Tensor

from kops._errors import InvalidError
from kops.compat._blocks import BlockMatmul, Blocks

__all__ = ["MatMul"]

_SDD_INNER_MULTIPLE = 16


class MatMul(BlockMatmul):
    """`op(a, b)` multiplies, after swapping the last two axes of an operand whose flag is set.

    Dense matrices are [Z, H, rows, columns], and the sparse one is [Z, blocks, block, block].
    Leading axes of size 1 may be left out. Under autocast both operands become float16.

    Args:
        layout: 0/1, [H, rows, columns] in blocks. It describes the sparse matrix as it is stored.
        mode: "sdd", "dsd" or "dds": whether the result, `a` and `b` are sparse or dense.
        bench: Does nothing.
    """

    time_c = time_da = time_db = None

    def __init__(
        self,
        layout: Tensor | Blocks,
        block: int,
        mode: str,
        trans_a: bool = False,
        trans_b: bool = False,
        bench: bool = False,
    ) -> None:
        super().__init__(layout, block, mode, trans_a, trans_b)
        self.bench = bench

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        if torch.is_autocast_enabled(a.device.type):
            a, b = a.half(), b.half()
        rank = max(a.dim(), b.dim())
        product, a, b = self._product(_with_four_axes(a), _with_four_axes(b))
        if self.mode == "sdd" and a.shape[-1] % _SDD_INNER_MULTIPLE:
            raise InvalidError(
                f"a: expected an inner size that is a multiple of {_SDD_INNER_MULTIPLE} for sdd,"
                f" got {a.shape[-1]}"
            )
        c = product(a, b)
        while c.dim() > rank and c.shape[0] == 1:
            c = c.squeeze(0)
        return c


def _with_four_axes(x: Tensor) -> Tensor:
    return x[(None,) * (4 - x.dim())] if x.dim() < 4 else x
