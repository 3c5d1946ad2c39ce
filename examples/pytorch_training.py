"""Trains a one-layer transformer to copy a sequence, with kops under autograd and autocast.

python examples/pytorch_training.py [--device cuda] [--compile]
"""

import argparse

import torch
from torch import Tensor, nn

import kops
from kops.torch import scaled_dot_product_attention

SYMBOLS, LENGTH, WIDTH, HEADS, BATCH = 16, 8, 64, 2, 32


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.symbols = nn.Embedding(SYMBOLS, WIDTH)
        self.positions = nn.Parameter(torch.randn(2 * LENGTH, WIDTH))
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.hidden = nn.Linear(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, SYMBOLS)

    def forward(self, tokens: Tensor) -> Tensor:
        """From [B, S] to the log-probabilities of each next token."""
        x = self.symbols(tokens) + self.positions[: tokens.shape[1]]
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)

        # The same call as torch.nn.functional's.
        mixed = scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + mixed.transpose(1, 2).flatten(2)

        # The functions of kops itself are differentiable too.
        x = kops.matmul(x, self.hidden.weight.T, bias=self.hidden.bias, activation="gelu")
        return kops.softmax(self.head(x), log=True)


def train(device: str = "cpu", compiled: bool = False, steps: int = 80) -> float:
    """Returns the share of tokens that the last step copied right."""
    torch.manual_seed(0)
    model = Model().to(device)
    forward = torch.compile(model, fullgraph=True) if compiled else model
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-2)
    for step in range(1, steps + 1):
        original = torch.randint(SYMBOLS, (BATCH, LENGTH), device=device)
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            predicted = forward(original.repeat(1, 2)[:, :-1])[:, LENGTH - 1 :]
        loss = nn.functional.nll_loss(predicted.mT, original)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
    return float((predicted.argmax(-1) == original).float().mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--compile", action="store_true")
    arguments = parser.parse_args()
    print(f"copied right: {train(arguments.device, arguments.compile):.0%}")
