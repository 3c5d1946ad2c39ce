"""The gradient of the softmax, against a copy of as many bytes and against torch."""

from dataclasses import dataclass

import torch
from torch import Tensor

import kops
from bench.accuracy import Expected, sample_indices
from bench.case import Case, Inputs
from bench.suites.softmax import SHAPES, Softmax

DTYPE = torch.bfloat16


@dataclass(frozen=True)
class SoftmaxBackward(Softmax):
    def bytes_moved(self) -> int:
        return 3 * self.rows * self.columns * self.element_size()

    def make_inputs(self) -> Inputs:
        out = self.logits().softmax(-1)
        # Off centre, so that the mean of even a long row shows.
        return torch.randn_like(out).add_(1), out, torch.empty_like(out)

    def run_kops(self, *inputs: Tensor) -> Tensor:
        dout, out, dx = inputs
        return kops.softmax_backward(dout, out, dx=dx)

    def run_torch(self, *inputs: Tensor) -> Tensor:
        dout, out, dx = inputs
        return torch.ops.aten._softmax_backward_data.out(dout, out, -1, self.dtype, grad_input=dx)

    def expected(self, inputs: Inputs) -> Expected:
        rows = sample_indices(self.rows, 64, self.device)
        dout, out = inputs[0][rows].double(), inputs[1][rows].double()
        products = out * dout
        values = products - out * products.sum(-1, keepdim=True)
        summed = products.abs() + out * products.abs().sum(-1, keepdim=True)
        # torch rounds the products before it sums them.
        return Expected((rows,), values, summed + values.abs(), summed, terms=self.columns)


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [SoftmaxBackward(device, dtype, *shape) for shape in SHAPES[device]]
