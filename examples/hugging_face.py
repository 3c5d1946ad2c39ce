"""Completes a padded batch of prompts with a Hugging Face model whose attention runs on kops.

    pip install torch transformers
    python examples/hugging_face.py ["A prompt" ...]

The weights (about 550 MB) come from Hugging Face on the first run.
"""

import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import kops.transformers  # noqa: F401

MODEL = "openai-community/gpt2"
PROMPTS = ["The tallest mountain on Earth is", "Once upon"]


def complete(prompts: list[str], tokens: int = 20) -> list[str]:
    # The fast GPU kernels take 16-bit types.
    device, dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
    model = AutoModelForCausalLM.from_pretrained(MODEL, attn_implementation="kops", dtype=dtype)
    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token

    inputs = tokenizer(prompts, padding=True, return_tensors="pt").to(device)
    ids = model.to(device).generate(
        **inputs, max_new_tokens=tokens, pad_token_id=tokenizer.pad_token_id
    )
    return [tokenizer.decode(row, skip_special_tokens=True) for row in ids]


if __name__ == "__main__":
    print(*complete(sys.argv[1:] or PROMPTS), sep="\n\n")
