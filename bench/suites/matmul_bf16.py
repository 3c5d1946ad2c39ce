"""The regression shapes in bf16."""

import torch

from bench.suites import matmul

DTYPE = torch.bfloat16
cases = matmul.cases
