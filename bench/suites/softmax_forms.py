"""Softmax over a middle axis, and with a scale, a bias and a mask, against a copy."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

import kops
from bench.accuracy import Expected, sample_indices
from bench.case import Case, Contender, DenseCase, Inputs
from bench.suites.softmax import LOGIT_SPREAD

DTYPE = torch.bfloat16
SHAPE = {"cuda": (64, 1024), "cpu": (4, 256)}
SCALE = 0.125


@dataclass(frozen=True)
class MiddleAxis(DenseCase):
    """Over a stack of square matrices."""

    matrices: int
    size: int

    def shape(self) -> tuple[int, int, int]:
        return self.matrices, self.size, self.size

    def name(self) -> str:
        return f"{self.matrices}x{self.size}x{self.size} {self.form()}"

    def form(self) -> str:
        return "axis 1"

    def bytes_moved(self) -> int:
        return 2 * math.prod(self.shape()) * self.element_size()

    def make_inputs(self) -> Inputs:
        return self.random(*self.shape()).mul_(LOGIT_SPREAD), self.empty(*self.shape())

    def run_kops(self, *inputs: Tensor) -> Tensor:
        x, out = inputs
        return kops.softmax(x, 1, out=out)

    def peers(self) -> list[Contender]:
        return self.copy_peers()

    def reference(self, inputs: Inputs, matrices: Tensor) -> Tensor:
        return inputs[0][matrices].double().softmax(1)

    def expected(self, inputs: Inputs) -> Expected:
        matrices = sample_indices(self.matrices, 4, self.device)
        values = self.reference(inputs, matrices)
        return Expected((matrices,), values, rounded=values, summed=values, terms=self.size)


@dataclass(frozen=True)
class Scores(MiddleAxis):
    """Attention's scores: one bias for all the matrices, and a mask of keys for each."""

    def form(self) -> str:
        return "bias mask"

    def bytes_moved(self) -> int:
        terms = self.size * (self.size * self.element_size() + self.matrices)
        return super().bytes_moved() + terms

    def make_inputs(self) -> Inputs:
        x, out = super().make_inputs()
        mask = torch.rand(self.matrices, 1, self.size, device=self.device) < 0.8
        return x.div_(SCALE), self.random(self.size, self.size), mask, out

    def run_kops(self, *inputs: Tensor) -> Tensor:
        x, bias, mask, out = inputs
        return kops.softmax(x, scale=SCALE, bias=bias, mask=mask, out=out)

    def reference(self, inputs: Inputs, matrices: Tensor) -> Tensor:
        x, bias, mask, _ = inputs
        logits = SCALE * x[matrices].double() + bias.double()
        return logits.masked_fill(~mask[matrices], -math.inf).softmax(-1)


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [kind(device, dtype, *SHAPE[device]) for kind in (MiddleAxis, Scores)]
