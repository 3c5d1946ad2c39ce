"""The options that shape the scores, and where flash_attn's conventions differ from kops's."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from kops._errors import InvalidError


class Scores(NamedTuple):
    """In kops's terms."""

    scale: float | None
    left: int | None
    right: int | None
    softcap: float | None
    slopes: Tensor | None

    def keywords(self) -> dict[str, Any]:
        """For kops.attention()."""
        causal = self.right == 0
        return {
            "scale": self.scale,
            "causal": causal,
            "window": (self.left, None if causal else self.right),
            "softcap": self.softcap,
            "alibi_slopes": self.slopes,
        }

    def is_bounded(self) -> bool:
        return self.left is not None or self.right is not None

    def shifts_lse(self) -> bool:
        """Upstream's causal ALiBi adds slope * j to a score, which is slope * p too much."""
        return self.slopes is not None and self.left is None and self.right == 0


def scores_of(
    softmax_scale: float | None,
    causal: bool,
    window_size: tuple[int, int],
    softcap: float,
    alibi_slopes: Tensor | None,
) -> Scores:
    if not isinstance(window_size, (tuple, list)) or len(window_size) != 2:
        raise InvalidError(f"window_size: expected a pair (left, right), got {window_size!r}")
    left, right = (None if bound < 0 else bound for bound in window_size)
    slopes = None if alibi_slopes is None else alibi_slopes.detach()
    cap = softcap if softcap > 0 else None
    return Scores(softmax_scale, left, 0 if causal else right, cap, slopes)


def batched_lse(lse: Tensor, scores: Scores, k_lens: int | Tensor) -> Tensor:
    """Upstream's lse [B, H, Sq], from kops's."""
    if scores.slopes is not None and scores.shifts_lse():
        behind_the_end = torch.arange(-lse.shape[2], 0, device=lse.device)
        ends = k_lens[:, None, None] if isinstance(k_lens, Tensor) else k_lens
        lse = lse + scores.slopes[..., None] * (ends + behind_the_end)
    return _finished(lse)


def packed_lse(lse: Tensor, scores: Scores, q_offsets: Tensor, k_offsets: Tensor) -> Tensor:
    """Upstream's lse [H, T], from kops's."""
    if scores.slopes is not None and scores.shifts_lse():
        rows = torch.arange(lse.shape[1], device=lse.device)
        sequences = torch.bucketize(rows, q_offsets[1:-1], right=True)
        positions = rows + (k_offsets.diff() - q_offsets[1:])[sequences]
        slopes = scores.slopes.expand(len(q_offsets) - 1, -1)[sequences]
        lse = lse + slopes.T * positions
    return _finished(lse)


def _finished(lse: Tensor) -> Tensor:
    """It has no gradient, and is +inf for a query that sees no key."""
    return lse.detach().masked_fill(lse == -torch.inf, torch.inf)
