"""Compares a result with an f64 reference, element by element."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import torch

Result: TypeAlias = torch.Tensor | tuple[torch.Tensor, ...]

# The accumulator's roundings that any result may lose. A sum of n terms may lose sqrt(n) more.
BASE_ROUNDINGS = 64


@dataclass(frozen=True)
class Expected:
    """`result[index]` should equal `values`, apart from rounding."""

    index: tuple[torch.Tensor, ...]
    values: torch.Tensor
    rounded: torch.Tensor
    """For each value, the magnitude of what may be rounded to the result's type."""
    summed: torch.Tensor
    """For each value, the sum of its terms' magnitudes."""
    terms: int
    """The length of the longest sum."""
    term_error: float = 0
    """The share of each term that the arithmetic may lose, as tf32 does."""

    def tolerance(self, dtype: torch.dtype) -> torch.Tensor:
        if not dtype.is_floating_point:
            return torch.full_like(self.values, 0.5)
        stored = torch.finfo(dtype)
        accumulator = torch.finfo(torch.promote_types(dtype, torch.float32))
        storing = stored.eps * (self.rounded + stored.smallest_normal)
        roundings = BASE_ROUNDINGS + math.sqrt(self.terms)
        return storing + (roundings * accumulator.eps + self.term_error) * self.summed

    def mismatch(self, result: Result) -> str | None:
        """What is wrong with `result`, if anything. Outside the sample it need only be finite."""
        (result,) = tensors_of(result)
        not_finite = int((result.isfinite().logical_not() | (result == poison(result.dtype))).sum())
        if not_finite:
            return f"{not_finite} of {result.numel()} values are unwritten, NaN or infinite"

        sample = result[self.index].double()
        if sample.shape != self.values.shape:
            return f"the sample has shape {list(sample.shape)}, not {list(self.values.shape)}"
        excess = ((sample - self.values).abs() / self.tolerance(result.dtype)).flatten()
        wrong = int((excess <= 1).logical_not().sum())
        if not wrong:
            return None
        worst = int(excess.argmax())
        got, want = float(sample.flatten()[worst]), float(self.values.flatten()[worst])
        return f"{wrong} of {sample.numel()} samples are wrong, at worst {got:.7g} for {want:.7g}"


@dataclass(frozen=True)
class ExpectedParts:
    """What is expected of each tensor of a result that has several, by name."""

    parts: dict[str, Expected]

    def mismatch(self, result: Result) -> str | None:
        for (name, part), tensor in zip(self.parts.items(), tensors_of(result), strict=True):
            if mismatch := part.mismatch(tensor):
                return f"{name}: {mismatch}"
        return None


def poison(dtype: torch.dtype) -> float:
    """What an output holds before the checked run: a value that no right result has."""
    return math.nan if dtype.is_floating_point else int(torch.iinfo(dtype).min)


def tensors_of(result: Result) -> tuple[torch.Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)


def sample_indices(extent: int, count: int, device: str) -> torch.Tensor:
    """At most `count` indices below `extent`: both ends, and the rest at random."""
    if extent <= count:
        return torch.arange(extent, device=device)
    ends = torch.tensor([0, extent - 1], device=device)
    return torch.cat([ends, torch.randint(extent, (count - 2,), device=device)])
