"""Causal attention, in which two query heads share one key head.

The programs beside this one do the same in C, Rust and Julia, and all print expected.txt.
"""

import numpy as np
from numpy.typing import NDArray

import kops

TOKENS, HEADS, CHANNELS = 4, 2, 4


def sample(heads: int, step: int) -> NDArray[np.float32]:
    """Returns [1, TOKENS, heads, CHANNELS] values that are exact in every language."""
    values = (np.arange(TOKENS * heads * CHANNELS) * step % 11 - 5) / 4
    return values.astype(np.float32).reshape(1, TOKENS, heads, CHANNELS)


def main() -> None:
    q, k, v = sample(HEADS, step=3), sample(1, step=5), sample(1, step=7)
    out = kops.attention(q, k, v, causal=True)
    for token, head in np.ndindex(TOKENS, HEADS):
        print(f"token {token}, head {head}:", *(f"{value:.4f}" for value in out[0, token, head]))


if __name__ == "__main__":
    main()
