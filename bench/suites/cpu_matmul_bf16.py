"""Square bf16 products on the CPU, against torch without AMX."""

import torch

from bench.case import Case
from bench.suites import cpu_matmul


def cases(device: str, _dtype: torch.dtype) -> list[Case]:
    both = cpu_matmul.cases(device, torch.bfloat16)
    # Without oneDNN's kernels torch takes seconds for the first, and the second times out.
    return both if torch.ops.mkldnn._is_mkldnn_bf16_supported() else both[:1]
