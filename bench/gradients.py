"""The gradients of attention in f64, with the magnitudes that bound their rounding errors."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

SCORES_PER_STEP = 2**26
ROUNDINGS = 3  # To the inputs' type: the forward result, the scores' gradient, and the gradient.


def gradients_of_group(
    q: Tensor, k: Tensor, v: Tensor, dout: Tensor, score_bias: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    """(dq, dk, dv) for queries [G, S, D] that share the keys [S, D].

    Each has a new first axis, which holds `values`, `rounded` and `summed` of an Expected.
    `score_bias` takes the indices of some queries.
    """
    # An error this far below the smallest normal number is absolute, not relative.
    smallest = torch.finfo(q.dtype).smallest_normal
    q, k, v, dout = (tensor.double() for tensor in (q, k, v, dout))
    dq, dk, dv = (tensor.new_zeros(3, *tensor.shape) for tensor in (q, k, v))
    group, length, head_size = q.shape
    scale = 1 / math.sqrt(head_size)

    step = max(1, SCORES_PER_STEP // (group * length))
    for rows in torch.arange(length, device=q.device).split(step):
        q_rows, dout_rows = q[:, rows], dout[:, rows]
        weights = (scale * q_rows @ k.T + score_bias(rows)).softmax(-1)
        floor = smallest * weights.sign()
        products = dout_rows * (weights @ v)
        delta, delta_size = products.sum(-1, keepdim=True), products.abs().sum(-1, keepdim=True)
        dweights = dout_rows @ v.T

        padded = ROUNDINGS * (weights + floor)
        dscores = (
            scale * weights * (dweights - delta),
            scale * padded * (dweights.abs() + delta_size) + floor,
            scale * weights * (dout_rows.abs() @ v.abs().T + delta_size),
        )
        for kind, (p, ds) in enumerate(zip((weights, padded, weights), dscores, strict=True)):
            factor = torch.abs if kind else torch.positive
            dq[kind][:, rows] = ds @ factor(k)
            dk[kind] += (ds.mT @ factor(q_rows)).sum(0)
            dv[kind] += (p.mT @ factor(dout_rows)).sum(0)
    return dq, dk, dv
