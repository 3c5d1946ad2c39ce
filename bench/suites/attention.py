"""Attention forward, against cuDNN through torch's scaled_dot_product_attention."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import kops
from bench.accuracy import Expected, sample_indices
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


@dataclass(frozen=True)
class Attention(Case):
    """The tensors are [B, H, S, D] in memory, as torch prefers, and [B, S, H, D] as views."""

    shape: Shape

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
        batch, heads, key_heads, length, head_size, _ = self.shape
        return tuple(
            self.random(batch, count, length, head_size).transpose(1, 2)
            for count in (heads, key_heads, key_heads)
        )

    def run_kops(self, *inputs: torch.Tensor) -> torch.Tensor:
        # torch takes no output here: it allocates one, laid out like q, in every call.
        q, k, v = inputs
        return kops.attention(q, k, v, causal=self.shape.causal, out=torch.empty_like(q))

    def peers(self) -> list[Contender]:
        if self.device == "cpu":
            return [Contender("torch", self._sdpa)]
        only_cudnn = partial(sdpa_kernel, SDPBackend.CUDNN_ATTENTION)
        only_flash = partial(sdpa_kernel, SDPBackend.FLASH_ATTENTION)
        return [
            Contender("cuDNN", self._sdpa, only_cudnn),
            Contender("FA2", self._sdpa, only_flash, optional=True),
        ]

    def _sdpa(self, *inputs: torch.Tensor) -> torch.Tensor:
        q, k, v = heads_first(inputs)
        grouped = self.shape.key_heads != self.shape.heads
        out = scaled_dot_product_attention(q, k, v, is_causal=self.shape.causal, enable_gqa=grouped)
        return out.transpose(1, 2)

    def score_bias(self, heads: torch.Tensor, queries: torch.Tensor) -> torch.Tensor:
        """What is added to the scores of these heads and queries; -inf hides a key."""
        keys = torch.arange(self.shape.length, device=self.device)
        bias = torch.zeros(len(heads), len(queries), len(keys), device=self.device).double()
        return bias.masked_fill(keys > queries[:, None], -math.inf) if self.shape.causal else bias

    def expected(self, inputs: Inputs) -> Expected:
        shape = self.shape
        pairs = sample_indices(shape.batch * shape.heads, 8, self.device)
        batches, heads = pairs // shape.heads, pairs % shape.heads
        key_heads = heads // (shape.heads // shape.key_heads)
        queries = sample_indices(shape.length, 256, self.device)
        index = (batches[:, None], queries, heads[:, None])

        q = inputs[0][index].double()
        k, v = (tensor[batches, :, key_heads].double() for tensor in inputs[1:])
        scores = q @ k.mT / math.sqrt(shape.head_size) + self.score_bias(heads, queries)
        weights = scores.softmax(-1)
        summed = weights @ v.abs()
        # Both the weights and the result may be rounded to the inputs' type.
        return Expected(index, weights @ v, rounded=2 * summed, summed=summed, terms=shape.length)


def heads_first(inputs: Inputs) -> Inputs:
    return tuple(tensor.transpose(1, 2) for tensor in inputs)


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Attention(device, dtype, shape) for shape in SHAPES[device]]
