"""DeepSpeed's block-sparse softmax."""

from torch import Tensor

from kops.compat._blocks import Blocks
from kops.compat.deepspeed._terms import check_dtype, read_terms, softmax_in_place

__all__ = ["Softmax"]


class Softmax:
    """`op(x)` normalises the stored entries of each row of a sparse [Z, blocks, block, block].

    Args:
        layout: 0/1, [H, rows, columns] in blocks.
        bench: Does nothing.
    """

    time_y = time_dx = None

    def __init__(self, layout: Tensor | Blocks, block: int, bench: bool = False) -> None:
        self.blocks = Blocks.of(layout, block)
        self.layout = self.blocks.grid
        self.spdims = self.layout.shape
        self.num_blocks = self.blocks.layout.num_blocks
        self.block = block
        self.bench = bench

    def __call__(
        self,
        x: Tensor,
        scale: float = 1.0,
        rpe: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        attn_mask: Tensor | None = None,
        key_padding_mask_mode: str = "add",
        attn_mask_mode: str = "add",
    ) -> Tensor:
        """Returns softmax(scale * x + rpe + the masks), and overwrites `x` with it.

        A row that is all -inf gives NaN. Only `x` gets a gradient. The other tensors are dense, of
        its type, and broadcast along their axes of size 1.

        Args:
            rpe: [Z, H, M, N].
            key_padding_mask: [Z, N].
            attn_mask: [M, N].
            key_padding_mask_mode: "mul" hides the entries where the mask is 0; any other adds it.
            attn_mask_mode: The same for `attn_mask`.
        """
        check_dtype("rpe", rpe, x.dtype)
        check_dtype("key_padding_mask", key_padding_mask, x.dtype)
        check_dtype("attn_mask", attn_mask, x.dtype)
        terms = read_terms(rpe, key_padding_mask, attn_mask, key_padding_mask_mode, attn_mask_mode)
        return softmax_in_place(x, self.blocks.layout, float(scale), terms)
