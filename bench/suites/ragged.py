"""A packed batch of sequences of random lengths, against torch's variable-length kernel."""

import math
import random
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor

import kops
from bench.accuracy import Expected, Result, sample_indices
from bench.case import Case, Contender, Inputs
from bench.suites.attention import Attention, Shape, scaled_products, weighted_values

DTYPE = torch.float16
SHAPES = {
    "cuda": [
        Shape(16, 32, 8, 4096, 128, causal=True),
        Shape(128, 12, 12, 512, 64, causal=False),
    ],
    "cpu": [Shape(5, 4, 2, 100, 32, causal=True)],
}


@dataclass(frozen=True)
class Ragged(Attention):
    """The lengths are uniform from 1 to the shape's, and the same in every run."""

    @cached_property
    def lengths(self) -> list[int]:
        draw = random.Random(0)
        return [draw.randint(1, self.shape.length) for _ in range(self.shape.batch)]

    def flops(self) -> int:
        return super().flops() * sum(n**2 for n in self.lengths) // self._padded(power=2)

    def bytes_moved(self) -> int:
        return super().bytes_moved() * sum(self.lengths) // self._padded(power=1)

    def _padded(self, power: int) -> int:
        return self.shape.batch * int(self.shape.length**power)

    def random_heads(self, count: int) -> Tensor:
        return self.random(sum(self.lengths), count, self.shape.head_size)

    def make_inputs(self) -> Inputs:
        offsets = torch.tensor([0, *accumulate(self.lengths)], device=self.device).int()
        return *super().make_inputs(), offsets

    def run_kops(self, *inputs: Tensor) -> Result:
        q, k, v, offsets = inputs
        longest = max(self.lengths)
        options = {"q_starts": offsets, "max_q_len": longest, "max_k_len": longest}
        return kops.attention(q, k, v, **self.options() | options, out=torch.empty_like(q))

    def peers(self) -> list[Contender]:
        if self.device == "cpu":
            return [Contender("torch", self._one_by_one)]
        return [Contender("FA2 varlen", self._flash)]

    def _flash(self, q: Tensor, k: Tensor, v: Tensor, offsets: Tensor) -> Tensor:
        """The kernel behind torch.nn.attention.varlen, whose own keywords vary by version."""
        longest = max(self.lengths)
        out, *_ = torch.ops.aten._flash_attention_forward(
            q, k, v, offsets, offsets, longest, longest,
            dropout_p=0.0, is_causal=self.shape.causal, return_debug_mask=False,
        )  # fmt: skip
        return out

    def _one_by_one(self, *inputs: Tensor) -> Tensor:
        pieces = (tensor[None].split(self.lengths, dim=1) for tensor in inputs[:3])
        return torch.cat([self.sdpa(*sequence)[0] for sequence in zip(*pieces, strict=True)])

    def expected(self, inputs: Inputs) -> Expected:
        q, k, v, offsets = inputs
        heads = sample_indices(self.shape.heads, 4, self.device)
        key_heads = heads // (self.shape.heads // self.shape.key_heads)
        queries = sample_indices(len(q), 256, self.device)
        index = (queries, heads[:, None])

        keys = torch.arange(len(k), device=self.device)
        sequences = torch.bucketize(keys, offsets.long(), right=True)
        hidden = sequences != sequences[queries, None]
        if self.shape.causal:
            hidden |= keys > queries[:, None]
        k, v = (tensor.transpose(0, 1)[key_heads].double() for tensor in (k, v))
        scores = scaled_products(q[index].double(), k).masked_fill(hidden, -math.inf)
        return weighted_values(index, scores, v)


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Ragged(device, dtype, shape) for shape in SHAPES[device]]
