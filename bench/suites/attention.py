"""Attention forward, against cuDNN through torch's scaled_dot_product_attention."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import kops
from bench.accuracy import Expected, ExpectedParts, Result, sample_indices
from bench.case import Case, Contender, Inputs


class Shape(NamedTuple):
    batch: int
    heads: int
    key_heads: int
    length: int
    head_size: int
    causal: bool


DTYPE = torch.float16
SHAPES = {
    "cuda": [
        Shape(4, 48, 48, 4096, 64, causal=True),
        Shape(4, 8, 8, 1024, 64, causal=True),
        Shape(4, 32, 32, 4096, 64, causal=False),
        Shape(16, 16, 16, 1024, 128, causal=True),
        Shape(4, 16, 16, 4096, 128, causal=True),
        Shape(1, 16, 16, 16384, 128, causal=True),
        Shape(1, 16, 16, 16384, 128, causal=False),
        Shape(2, 32, 8, 8192, 128, causal=True),
        Shape(2, 8, 8, 8192, 256, causal=True),
    ],
    "cpu": [
        Shape(1, 4, 4, 512, 64, causal=True),
        Shape(2, 4, 4, 256, 64, causal=True),
        Shape(1, 8, 2, 256, 128, causal=False),
    ],
}
SMALL = Shape(2, 4, 2, 100, 32, causal=True)
"""What the other attention suites run on the CPU."""

ONLY_CUDNN = partial(sdpa_kernel, SDPBackend.CUDNN_ATTENTION)
ONLY_FLASH = partial(sdpa_kernel, SDPBackend.FLASH_ATTENTION)


@dataclass(frozen=True)
class Attention(Case):
    """The tensors are [B, S, H, D] as views, and in memory as the first peer prefers."""

    shape: Shape
    against_flash: bool = field(default=False, kw_only=True)
    """FlashAttention 2 is the peer. It copies gradients that are not [B, S, H, D] in memory."""

    def name(self) -> str:
        batch, heads, key_heads, length, head_size, causal = self.shape
        grouping = "" if key_heads == heads else f"/{key_heads}"
        return f"{batch}x{heads}{grouping}x{length}x{head_size}{' causal' if causal else ''}"

    def flops(self) -> int:
        batch, heads, _, length, head_size, causal = self.shape
        return (2 if causal else 4) * batch * heads * length**2 * head_size

    def bytes_moved(self) -> int:
        batch, heads, key_heads, length, head_size, _ = self.shape
        return 2 * batch * (heads + key_heads) * length * head_size * self.element_size()

    def make_inputs(self) -> Inputs:
        counts = (self.shape.heads, self.shape.key_heads, self.shape.key_heads)
        return tuple(map(self.random_heads, counts))

    def random_heads(self, count: int) -> torch.Tensor:
        batch, _, _, length, head_size, _ = self.shape
        if self.against_flash:
            return self.random(batch, length, count, head_size)
        return self.random(batch, count, length, head_size).transpose(1, 2)

    def options(self) -> dict[str, Any]:
        """The keywords of the kops call."""
        return {"causal": self.shape.causal}

    def run_kops(self, *inputs: torch.Tensor) -> Result:
        # torch takes no output here: it allocates one, laid out like q, in every call.
        q, k, v = inputs
        return kops.attention(q, k, v, **self.options(), out=torch.empty_like(q))

    def peers(self) -> list[Contender]:
        if self.device == "cpu":
            return [Contender("torch", self.sdpa)]
        if self.against_flash:
            return [Contender("FA2", self.sdpa, ONLY_FLASH)]
        return [
            Contender("cuDNN", self.sdpa, ONLY_CUDNN),
            Contender("FA2", self.sdpa, ONLY_FLASH, optional=True),
        ]

    def sdpa(self, *inputs: torch.Tensor) -> torch.Tensor:
        q, k, v = heads_first(inputs)
        grouped = self.shape.key_heads != self.shape.heads
        out = scaled_dot_product_attention(q, k, v, is_causal=self.shape.causal, enable_gqa=grouped)
        return out.transpose(1, 2)

    def score_bias(self, heads: torch.Tensor, queries: torch.Tensor) -> torch.Tensor:
        """What is added to the scores of these heads and queries; -inf hides a key."""
        keys = torch.arange(self.shape.length, device=self.device)
        bias = torch.zeros(len(heads), len(queries), len(keys), device=self.device).double()
        return bias.masked_fill(keys > queries[:, None], -math.inf) if self.shape.causal else bias

    def key_bias(self) -> torch.Tensor:
        """[B or 1, S]: what is further added to the scores of every head and query."""
        return torch.zeros(1, self.shape.length, device=self.device)

    def capped(self, scores: torch.Tensor) -> torch.Tensor:
        """The scaled products, as they are before `score_bias` is added."""
        return scores

    def expected(self, inputs: Inputs) -> Expected | ExpectedParts:
        shape = self.shape
        pairs = sample_indices(shape.batch * shape.heads, 8, self.device)
        batches, heads = pairs // shape.heads, pairs % shape.heads
        key_heads = heads // (shape.heads // shape.key_heads)
        queries = sample_indices(shape.length, 256, self.device)
        index = (batches[:, None], queries, heads[:, None])

        q = inputs[0][index].double()
        k, v = (tensor[batches, :, key_heads].double() for tensor in inputs[1:])
        scores = self.capped(scaled_products(q, k)) + self.score_bias(heads, queries)
        scores += self.key_bias().expand(shape.batch, -1)[batches, None]
        return weighted_values(index, scores, v)


def scaled_products(q: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
    return q @ k.mT / math.sqrt(q.shape[-1])


def weighted_values(
    index: tuple[torch.Tensor, ...], scores: torch.Tensor, v: torch.Tensor
) -> Expected:
    weights = scores.softmax(-1)
    summed = weights @ v.abs()
    # Both the weights and the result may be rounded to the inputs' type.
    return Expected(index, weights @ v, rounded=2 * summed, summed=summed, terms=v.shape[-2])


def heads_first(inputs: Inputs) -> Inputs:
    return tuple(tensor.transpose(1, 2) for tensor in inputs)


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Attention(device, dtype, shape) for shape in SHAPES[device]]
