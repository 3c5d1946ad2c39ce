"""Attention backward alone, against cuDNN through torch's autograd."""

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

import kops
from bench.accuracy import Expected, ExpectedParts, Result, sample_indices
from bench.case import Case, Contender, Inputs
from bench.gradients import gradients_of_group
from bench.suites.attention import SHAPES, SMALL, Attention

DTYPE = torch.float16


@dataclass(frozen=True)
class Backward(Attention):
    def flops(self) -> int:
        return 5 * super().flops() // 2

    def bytes_moved(self) -> int:
        return 2 * super().bytes_moved()

    def make_inputs(self) -> Inputs:
        q, k, v = super().make_inputs()
        out, lse = kops.attention(
            q, k, v, **self.options(), return_lse=True, out=torch.empty_like(q)
        )
        return self.random_heads(self.shape.heads), q, k, v, out, lse

    def run_kops(self, *inputs: Tensor) -> Result:
        gradients = kops.attention_backward(*inputs, **self.options())
        return gradients.dq, gradients.dk, gradients.dv

    def peers(self) -> list[Contender]:
        return [replace(peer, prepare=self._record, run=_replay) for peer in super().peers()]

    def _record(self, inputs: Inputs) -> Inputs:
        """The peer's own forward pass. Autograd will follow its stream, the one to be captured."""
        dout, *operands = inputs[:4]
        leaves = [tensor.detach().requires_grad_() for tensor in operands]
        return dout, self.sdpa(*leaves), *leaves

    def expected(self, inputs: Inputs) -> ExpectedParts:
        dout, q, k, v = inputs[:4]
        batch, heads, key_heads, length, _, _ = self.shape
        group = heads // key_heads
        pairs = sample_indices(batch * key_heads, 3, self.device)
        batches, shared = pairs // key_heads, pairs % key_heads
        members = group * shared[:, None] + torch.arange(group, device=self.device)
        rows = torch.arange(length, device=self.device)
        q_index = (batches[:, None, None], rows, members[..., None])
        k_index = (batches[:, None], rows, shared[:, None])

        groups = zip(q[q_index], k[k_index], v[k_index], dout[q_index], members, strict=True)
        results = [
            gradients_of_group(q, k, v, dout, partial(self.score_bias, member))
            for q, k, v, dout, member in groups
        ]

        def part(which: int, index: tuple[Tensor, ...]) -> Expected:
            values, rounded, summed = torch.stack([result[which] for result in results], dim=1)
            return Expected(index, values, rounded, summed, terms=group * length)

        return ExpectedParts(
            {"dq": part(0, q_index), "dk": part(1, k_index), "dv": part(2, k_index)}
        )


def _replay(dout: Tensor, out: Tensor, *leaves: Tensor) -> Result:
    """All of the peer's backward pass, with its sum over grouped heads."""
    return tuple(torch.autograd.grad(out, leaves, dout, retain_graph=True))


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    shapes = SHAPES[device] if device == "cuda" else [SMALL]
    return [Backward(device, dtype, shape) for shape in shapes]
