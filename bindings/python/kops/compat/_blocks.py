"""What the block-sparse operators of DeepSpeed and of triton.ops have in common."""

from typing import NamedTuple

import torch
from torch import Tensor

import kops.sparse
from kops._errors import InvalidError, UnsupportedError
from kops.sparse import Layout
from kops.torch._sparse_matmul import transposed
from kops.torch._tensors import without_autocast


class Blocks:
    """A 0/1 tensor [H, rows, columns], planned for kops. One without a head axis is one head."""

    def __init__(self, layout: Tensor, block: int) -> None:
        grid = torch.as_tensor(layout, device="cpu").clone()
        self.grid = grid.unsqueeze(0) if grid.dim() == 2 else grid
        self.layout = Layout(self.grid, block)
        self.size = block
        self.heads, self.rows, self.columns = self.grid.shape
        self._coordinates: dict[torch.device, Tensor] = {}
        self._has_blocks: dict[torch.device, Tensor] = {}

    @classmethod
    def of(cls, layout: "Tensor | Blocks", block: int) -> "Blocks":
        """Lets several operators share one plan."""
        return layout if isinstance(layout, Blocks) else cls(layout, block)

    def coordinates(self, device: torch.device) -> Tensor:
        """[3, blocks]: the head, the block row and the block column of each stored block."""
        if device not in self._coordinates:
            self._coordinates[device] = self.grid.nonzero().T.contiguous().to(device)
        return self._coordinates[device]

    def has_blocks(self, device: torch.device) -> Tensor:
        """[H, rows * size]: whether each row of the dense matrix has any stored entry."""
        if device not in self._has_blocks:
            found = self.grid.bool().any(-1).repeat_interleave(self.size, -1)
            self._has_blocks[device] = found.to(device)
        return self._has_blocks[device]


def torch_allows_tf32() -> bool:
    """Whether the user lets PyTorch's own float32 products round to tf32."""
    settings = torch.backends.cuda.matmul
    # Once fp32_precision has been set, reading the older flag raises.
    precision = getattr(settings, "fp32_precision", None)
    return bool(settings.allow_tf32 if precision is None else precision == "tf32")


class Product(NamedTuple):
    """a @ b, where one of the three matrices is sparse."""

    mode: str
    """The name of the function in kops.sparse: sdd, dsd or dds."""
    layout: Layout
    transpose_sparse: bool = False
    tf32: bool = False

    def __call__(self, a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
        options = {"transpose_sparse": self.transpose_sparse, "tf32": self.tf32, "out": out}
        return without_autocast(getattr(kops.sparse, self.mode), a, b, self.layout, **options)

    def transposed(self, a: Tensor, b: Tensor) -> tuple["Product", Tensor, Tensor]:
        """The product and the operands that give the transpose of this one's result."""
        mode, a, b = ("sdd", a, b) if self.mode == "sdd" else transposed(self.mode, a, b)
        return Product(mode, self.layout, not self.transpose_sparse, self.tf32), a, b


class BlockMatmul:
    """op(a) @ op(b), where the layout describes the sparse matrix as it is stored."""

    def __init__(
        self, layout: Tensor | Blocks, block: int, mode: str, trans_a: bool, trans_b: bool
    ) -> None:
        if mode not in ("sdd", "dsd", "dds"):
            raise UnsupportedError(f"mode: expected 'sdd', 'dsd' or 'dds', got {mode!r}")
        self.blocks = Blocks.of(layout, block)
        self.layout = self.blocks.grid
        self.spdims = self.layout.shape
        self.block = block
        self.mode = mode
        self.trans_a = trans_a
        self.trans_b = trans_b

    def _product(self, a: Tensor, b: Tensor) -> tuple[Product, Tensor, Tensor]:
        """The product and its operands, with a dense one transposed by its strides."""
        for name, operand in (("a", a), ("b", b)):
            if operand.dim() != 4:
                raise InvalidError(f"{name}: expected 4 axes, got shape {tuple(operand.shape)}")
        transpose_sparse = {"sdd": False, "dsd": self.trans_a, "dds": self.trans_b}[self.mode]
        tf32 = a.dtype == torch.float32 and torch_allows_tf32()
        return (
            Product(self.mode, self.blocks.layout, bool(transpose_sparse), tf32),
            a.mT if self.trans_a and self.mode != "dsd" else a,
            b.mT if self.trans_b and self.mode != "dds" else b,
        )
