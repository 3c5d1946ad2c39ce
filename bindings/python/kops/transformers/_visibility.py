"""What stands in for a dense attention mask on its way from the model to its layers."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import torch
from torch import Tensor

from kops._errors import UnsupportedError


class _NotATensorError(UnsupportedError, AttributeError):
    """It is an AttributeError too, for the sake of hasattr()."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "attention_mask: this model computes with its mask, which is no tensor under"
            ' attn_implementation="kops"; load it with "sdpa" or "eager"'
        )


# Not frozen, since FSDP assigns to the fields of the dataclasses that it passes on.
@dataclass(eq=False)
class Visibility:
    """Which keys each query sees. Fields named as keywords of kops.attention() mean the same.

    It is no tensor on purpose: a model that adds it to its scores fails instead of losing it.
    """

    shape: tuple[int, int, int, int]
    """That of the dense mask: [B, 1, Sq, Sk]."""
    causal: bool = False
    window: tuple[int | None, int | None] = (None, None)
    q_position: int | None = None
    k_starts: Tensor | None = None
    k_lens: Tensor | None = None
    mask: Tensor | None = None
    q_offsets: Tensor | None = None
    """The running offsets of packed sequences, over the rows of the whole batch."""
    k_offsets: Tensor | None = None

    # transformers passes a 4D mask on, where it would convert a 2D one.
    ndim = 4

    def hides_nothing(self) -> bool:
        is_unbounded = not self.causal and self.window == (None, None)
        return is_unbounded and self.is_unpadded() and self.q_offsets is None

    def is_unpadded(self) -> bool:
        return self.k_lens is None and self.mask is None and self.q_position is None

    def by_row(self) -> "Visibility":
        """The same, with every sequence starting at row 0, so that a bias lines up with it."""
        batch, _, queries, keys = self.shape
        result = self
        if self.k_starts is not None and self.k_lens is not None:
            is_real = torch.arange(keys, device=self.k_starts.device) >= self.k_starts[:, None]
            ends = self.k_starts + self.k_lens
            result = replace(result, k_starts=None, k_lens=ends)._masked(is_real[:, None, None])
        if self.q_offsets is not None and self.k_offsets is not None:
            q_ids = _sequence_ids(self.q_offsets, batch * queries).view(batch, 1, queries, 1)
            k_ids = _sequence_ids(self.k_offsets, batch * keys).view(batch, 1, 1, keys)
            result = replace(result, q_offsets=None, k_offsets=None)._masked(q_ids == k_ids)
        return result

    def _masked(self, mask: Tensor) -> "Visibility":
        return replace(self, mask=mask if self.mask is None else mask & self.mask.to(mask.device))

    def _refuse(self, *_: object) -> NoReturn:
        raise _NotATensorError

    __getattr__ = __getitem__ = __invert__ = __and__ = _refuse
    __add__ = __radd__ = __rsub__ = __mul__ = __lt__ = __gt__ = _refuse

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> NoReturn:
        raise _NotATensorError


def _sequence_ids(offsets: Tensor, rows: int) -> Tensor:
    return torch.bucketize(torch.arange(rows, device=offsets.device), offsets, right=True)
