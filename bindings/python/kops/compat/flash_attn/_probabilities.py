"""`S_dmask`, the dense record of dropout that `return_attn_probs` gives. It is slow, for tests."""

import torch
from torch import Tensor
from torch.nn.functional import pad

import kops
from kops.compat.flash_attn._scores import Scores

ROUNDING = 128  # Upstream rounds both lengths up to a multiple of this.
KEYS_PER_PROBE = 128


@torch.no_grad()
def signed_probabilities(
    q: Tensor,
    k: Tensor,
    lens: tuple[Tensor, Tensor] | None,
    scores: Scores,
    dropout: float,
    seed: Tensor,
) -> Tensor:
    """exp(score - the row's largest) as [B, H, Sq, Sk], negative where dropped, zero where hidden.

    `q` and `k` are batched, and `lens` gives their sequences' lengths if they are padded.
    """
    visible, values = _scores(q, k, lens, scores)
    values = values.masked_fill(~visible, -torch.inf)
    magnitudes = (values - values.amax(-1, keepdim=True)).exp()
    # Zero would lose the sign.
    magnitudes = magnitudes.clamp(min=torch.finfo(q.dtype).tiny).to(q.dtype)
    signed = torch.where(_kept(q, k.shape[1], dropout, seed), magnitudes, -magnitudes)
    padding = (0, -k.shape[1] % ROUNDING, 0, -q.shape[1] % ROUNDING)
    return pad(signed.masked_fill(~visible, 0), padding)


def as_batch(packed: Tensor, offsets: Tensor, length: int) -> Tensor:
    """[B, length, ...], with arbitrary rows past the end of each sequence."""
    rows = offsets[:-1, None] + torch.arange(length, device=packed.device)
    return packed[rows.clamp(max=len(packed) - 1)]


def _scores(
    q: Tensor, k: Tensor, lens: tuple[Tensor, Tensor] | None, scores: Scores
) -> tuple[Tensor, Tensor]:
    """Whether each key is visible, and its score."""
    q_lens, k_lens = q.shape[1], k.shape[1]
    i = torch.arange(q_lens, device=q.device)[:, None]
    j = torch.arange(k_lens, device=q.device)
    if lens is not None:
        q_lens, k_lens = (each[:, None, None, None] for each in lens)
    distance = j - (i + k_lens - q_lens)
    visible = (i < q_lens) & (j < k_lens)
    if scores.left is not None:
        visible &= distance >= -scores.left
    if scores.right is not None:
        visible &= distance <= scores.right

    k = k.repeat_interleave(q.shape[2] // k.shape[2], dim=2)
    scale = q.shape[3] ** -0.5 if scores.scale is None else scores.scale
    values = scale * torch.einsum("bihd,bjhd->bhij", q.float(), k.float())
    if scores.softcap is not None:
        values = scores.softcap * torch.tanh(values / scores.softcap)
    if scores.slopes is not None:
        values -= scores.slopes[..., None, None] * distance.abs()
    return visible, values


def _kept(q: Tensor, keys: int, dropout: float, seed: Tensor) -> Tensor:
    """Asks the kernels: with equal scores and one-hot values, a dropped key's channel is zero."""
    batch, queries, heads, _ = q.shape
    flat_q = q.new_zeros(batch, queries, heads, KEYS_PER_PROBE)
    flat_k = q.new_zeros(batch, keys, 1, KEYS_PER_PROBE)
    index = torch.arange(max(keys, KEYS_PER_PROBE), device=q.device)
    parts = []
    for first in range(0, keys, KEYS_PER_PROBE):
        one_hot = index[:keys, None, None] == first + index[:KEYS_PER_PROBE]
        v = one_hot.to(q.dtype).expand_as(flat_k).contiguous()
        parts.append(kops.attention(flat_q, flat_k, v, dropout=dropout, seed=seed) > 0)
    return torch.cat(parts, -1)[..., :keys].transpose(1, 2)
