"""One query a sequence over shuffled pages, against cuDNN over a contiguous cache."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

import kops
from bench.accuracy import Expected, sample_indices
from bench.case import Case, Contender, Inputs
from bench.suites.attention import ONLY_CUDNN, scaled_products, weighted_values

DTYPE = torch.float16
BATCHES_AND_LENGTHS = {
    "cuda": [(1, 4096), (1, 32768), (16, 4096), (64, 2048)],
    "cpu": [(2, 128)],
}
HEADS = 32
KEY_HEADS = 8
HEAD_SIZE = 128
PAGE_SIZE = 16


@dataclass(frozen=True)
class Decode(Case):
    batch: int
    length: int

    def name(self) -> str:
        return f"{self.batch}x{HEADS}/{KEY_HEADS}x{self.length}x{HEAD_SIZE}"

    def bytes_moved(self) -> int:
        return 2 * self.batch * (HEADS + KEY_HEADS * self.length) * HEAD_SIZE * self.element_size()

    def make_inputs(self) -> Inputs:
        pages = self.batch * self.length // PAGE_SIZE
        q = self.random(self.batch, 1, HEADS, HEAD_SIZE)
        k, v = (self.random(pages, PAGE_SIZE, KEY_HEADS, HEAD_SIZE) for _ in range(2))
        table = torch.randperm(pages, device=self.device).int().view(self.batch, -1)
        return q, k, v, table, table.new_full((self.batch,), self.length)

    def run_kops(self, *inputs: Tensor) -> Tensor:
        q, k, v, table, lens = inputs
        return kops.attention(q, k, v, page_table=table, k_lens=lens)

    def peers(self) -> list[Contender]:
        if self.device == "cpu":
            return [Contender("torch", _sdpa, prepare=_without_pages)]
        return [Contender("cuDNN", _sdpa, ONLY_CUDNN, prepare=_without_pages)]

    def expected(self, inputs: Inputs) -> Expected:
        q, k, v, table, lens = inputs
        batches = sample_indices(self.batch, 4, self.device)
        sample = _without_pages((q[batches], k, v, table[batches], lens))
        q, k, v = (tensor.double() for tensor in sample)
        # The heads of a group stand in for the queries of one head.
        heads = torch.arange(HEADS, device=self.device).view(KEY_HEADS, -1)
        index = (batches[:, None, None], torch.zeros_like(heads), heads)
        return weighted_values(index, scaled_products(q[:, heads, 0], k), v)


def _without_pages(inputs: Inputs) -> Inputs:
    """q, k and v as contiguous [B, H, S, D]."""
    q, k, v, table, _ = inputs
    k, v = (pages[table].flatten(1, 2).transpose(1, 2).contiguous() for pages in (k, v))
    return q.view(len(q), HEADS, 1, HEAD_SIZE), k, v


def _sdpa(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return scaled_dot_product_attention(q, k, v, enable_gqa=True).transpose(1, 2)


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Decode(device, dtype, *sizes) for sizes in BATCHES_AND_LENGTHS[device]]
