"""A few long rows, as in sampling: too little work for one block a row to fill a GPU."""

from collections.abc import Hashable
from dataclasses import dataclass

import torch
from torch import Tensor

import kops
from bench.case import Case, Contender, Inputs
from bench.suites.softmax import Softmax

DTYPE = torch.bfloat16


@dataclass(frozen=True)
class FewRows(Softmax):
    """Every side allocates its result, since a compiled function must."""

    def make_inputs(self) -> Inputs:
        return (self.logits(),)

    def run_kops(self, *inputs: Tensor) -> Tensor:
        return kops.softmax(inputs[0])

    def compilation(self) -> Hashable | None:
        return self if self.device == "cuda" else None

    def peers(self) -> list[Contender]:
        def softmax(x: Tensor) -> Tensor:
            return torch.softmax(x, -1)

        peers = [Contender("torch", softmax), self.copy_peers()[0]]
        if self.device == "cuda":
            compiled = torch.compile(softmax, dynamic=False, fullgraph=True)
            peers.insert(0, Contender("compiled", compiled))
        return peers


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [FewRows(device, dtype, 8, 131072)]
