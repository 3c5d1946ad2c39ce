"""Large products whose rows do not start on 16-byte boundaries."""

import torch

from bench.case import Case
from bench.suites.matmul import Matmul

DTYPE = torch.float16
# M, N, K, and whether `b` is column-major.
SHAPES = {
    "cuda": [
        (4096, 50257, 768, True),  # GPT-2's logits
        (4095, 4097, 4093, True),
        (4096, 768, 50257, False),  # The gradient of the logits' input
        (3000, 5001, 3001, False),
        (8191, 2047, 4099, True),
    ],
    "cpu": [(255, 257, 253, True)],
}


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Matmul(device, dtype, *shape) for shape in SHAPES[device]]
