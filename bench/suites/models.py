"""Attention forward at shapes of real models that are not powers of two, or are short."""

import torch

from bench.case import Case
from bench.suites.attention import Attention, Shape

DTYPE = torch.float16
SHAPES = {
    "cuda": [
        Shape(8, 20, 20, 1500, 64, causal=False),  # Whisper large's encoder
        Shape(32, 16, 16, 577, 64, causal=False),  # ViT-L/14 at 336 pixels
        Shape(4, 32, 8, 2049, 128, causal=True),  # Llama 3 8B, one token past a tile
        Shape(2, 28, 4, 4096, 128, causal=True),  # Qwen2 7B
        Shape(2, 32, 32, 4096, 96, causal=True),  # Phi-3 mini
        Shape(4, 32, 32, 2048, 80, causal=True),  # Phi-2
        Shape(32, 12, 12, 128, 64, causal=False),  # BERT base
        Shape(32, 12, 12, 512, 64, causal=False),
    ],
    "cpu": [Shape(1, 7, 1, 77, 40, causal=False)],
}


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [Attention(device, dtype, shape) for shape in SHAPES[device]]
