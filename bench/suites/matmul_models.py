"""Linear layers of real models: a few tokens against wide weights, and Whisper's 1500 frames."""

import torch

from bench.case import Case
from bench.suites.matmul import Matmul

DTYPE = torch.float16
SHAPES = {
    "cuda": [
        # Llama 3 8B: the attention's output, the fused q, k and v, and the two MLP shapes.
        (1, 4096, 4096),
        (4, 6144, 4096),
        *[(tokens, 14336, 4096) for tokens in (1, 8, 32)],
        *[(tokens, 4096, 14336) for tokens in (1, 8, 32)],
        # The vocabulary of Llama 2.
        (16, 32000, 4096),
        # Whisper large's attention and MLP, and Whisper tiny's MLP.
        (1500, 1280, 1280),
        (1500, 5120, 1280),
        (1500, 1280, 5120),
        (1500, 1536, 384),
    ],
    "cpu": [(1, 1024, 768), (150, 384, 384)],
}


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Matmul(device, dtype, *shape, column_major_b=True) for shape in SHAPES[device]]
