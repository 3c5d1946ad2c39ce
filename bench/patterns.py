"""The layouts that are timed. They are seeded, so every process and every run gets the same."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import torch
from torch import Tensor

from kops import sparse


@dataclass(frozen=True)
class Pattern(ABC):
    block: int
    per_head: bool = field(default=False, kw_only=True)

    def name(self) -> str:
        return f"{self.kind()} {self.block}{' per head' if self.per_head else ''}"

    def kind(self) -> str:
        return type(self).__name__.lower()

    def layout(self, heads: int, length: int) -> sparse.Layout:
        return self.build(length, heads if self.per_head else None)

    @abstractmethod
    def build(self, length: int, heads: int | None) -> sparse.Layout:
        """A layout for each of `heads`, or for None one that they share."""


@dataclass(frozen=True)
class Fixed(Pattern):
    """A row sees its own window of four blocks and one block of every earlier window."""

    def build(self, length: int, heads: int | None) -> sparse.Layout:
        return sparse.fixed(length, self.block, window_blocks=4, causal=True, heads=heads)


@dataclass(frozen=True)
class BigBird(Pattern):
    """Three sliding blocks, the first row and column, and three random blocks in each row."""

    def build(self, length: int, heads: int | None) -> sparse.Layout:
        return sparse.bigbird(length, self.block, window_blocks=3, random_blocks=3, heads=heads)


@dataclass(frozen=True)
class Random(Pattern):
    """A share of the blocks, anywhere."""

    density: float
    diagonal: bool = field(default=False, kw_only=True)
    """The diagonal is always kept, so that no row is empty. It counts towards the share."""

    def kind(self) -> str:
        return f"{self.density:.0%} random"

    def build(self, length: int, heads: int | None) -> sparse.Layout:
        side = length // self.block
        shape = (heads, side, side) if heads else (side, side)
        merits = torch.rand(shape, generator=torch.Generator().manual_seed(0))
        count = round(self.density * side**2)
        if self.diagonal:
            merits += torch.eye(side)
            count = max(count, side)
        kept = merits.flatten(-2).topk(count).indices
        grid = torch.zeros(shape, dtype=torch.bool)
        grid.flatten(-2).scatter_(-1, kept, True)
        return sparse.Layout(grid, self.block)


def grid_of(layout: sparse.Layout) -> Tensor:
    """[heads, rows, columns] on the CPU, with one head if they share it."""
    return torch.from_numpy(layout.grid).reshape(-1, *layout.shape[-2:])
