"""Square products on the CPU, against the fastest of torch, NumPy and oneDNN."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bench.case import Case, Contender, Inputs
from bench.suites.matmul import Matmul

SIZES = (1024, 2048)


def _numpy_matmul(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    np.matmul(a.numpy(), b.numpy(), out=out.numpy())
    return out


def _to_onednn(inputs: Inputs) -> Inputs:
    a, b, _ = inputs
    return a.to_mkldnn(), b.t().contiguous().to_mkldnn()


@dataclass(frozen=True)
class AgainstBlas(Matmul):
    def peers(self) -> list[Contender]:
        peers = super().peers()
        if self.dtype in (torch.float32, torch.float64):
            peers.append(Contender("NumPy", _numpy_matmul, alternative=True))
        return peers


@dataclass(frozen=True)
class AgainstOneDnn(AgainstBlas):
    def peers(self) -> list[Contender]:
        """torch gives f32 to oneDNN only as a linear layer of mkldnn tensors, which allocates."""
        peers = super().peers()
        if self.dtype == torch.float32 and torch.backends.mkldnn.is_available():
            onednn = Contender(
                "oneDNN",
                torch.nn.functional.linear,
                prepare=_to_onednn,
                finish=Tensor.to_dense,
                alternative=True,
            )
            peers.append(onednn)
        return peers


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [AgainstOneDnn(device, dtype, size, size, size) for size in SIZES]
