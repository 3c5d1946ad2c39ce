"""Fills masks in a text of 4096 tokens, with a BERT that was pretrained on 512.

    pip install torch transformers
    python examples/long_bert.py [--pattern bigbird] [--file long_text_with_masks.txt]

The position embeddings are repeated, and each layer's attention becomes block-sparse. Nothing is
trained: that is the usual start of fine-tuning on long texts, and already reads nearby context.
The weights (about 440 MB) come from Hugging Face on the first run.
"""

import argparse
import functools
import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from kops.compat import deepspeed
from kops.compat.deepspeed import SparseAttentionUtils, SparsityConfig
from kops.sparse import Layout

MODEL = "google-bert/bert-base-uncased"
MAX_TOKENS = 4096
BLOCK = 16

# Each takes the number of heads.
PATTERNS: dict[str, Callable[[int], SparsityConfig]] = {
    "longformer": functools.partial(
        deepspeed.BSLongformerSparsityConfig, num_sliding_window_blocks=9
    ),
    "bigbird": functools.partial(deepspeed.BigBirdSparsityConfig, num_sliding_window_blocks=9),
    "fixed": functools.partial(deepspeed.FixedSparsityConfig, num_local_blocks=32),
    "dense": deepspeed.DenseSparsityConfig,
}
DEFAULT_PATTERN = "longformer"

JOURNAL = (
    "We left the harbour at dawn, and the wind stayed in the west all day.",
    "The cook made soup from the last of the onions, and nobody complained.",
    "In the afternoon we passed a small island with a white lighthouse.",
    "The captain studied his maps until the lamp ran out of oil.",
    "Rain fell during the night, so we filled the barrels with fresh water.",
    "Two of the sailors mended the torn sail while the others slept.",
    "A flock of birds followed the ship for many hours.",
)
QUESTION = "At last we reached Paris, the capital of [MASK], and our long journey was over."
ANSWER = "france"


class Guess(NamedTuple):
    position: int
    context: str
    words: list[str]
    """The likeliest first."""


def load_pretrained() -> tuple[Any, Any]:
    return AutoModelForMaskedLM.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)


def extend(model: Any, tokenizer: Any, sparsity: SparsityConfig) -> Any:
    """Makes the model and its tokenizer take MAX_TOKENS tokens, and returns the model."""
    SparseAttentionUtils.update_tokenizer_model_max_length(tokenizer, MAX_TOKENS)
    SparseAttentionUtils.extend_position_embedding(model, MAX_TOKENS)
    return SparseAttentionUtils.replace_model_self_attention_with_sparse_self_attention(
        model, MAX_TOKENS, sparsity
    )


def sample_text(tokenizer: Any, limit: int) -> str:
    """A journal of nearly `limit` tokens, whose last sentence has a mask."""
    sentences = []
    room = limit - len(tokenizer.encode(QUESTION))
    for sentence in itertools.cycle(JOURNAL):
        room -= len(tokenizer.tokenize(sentence))
        if room < 0:
            break
        sentences.append(sentence)
    return " ".join([*sentences, QUESTION])


@torch.inference_mode()
def fill_masks(model: Any, tokenizer: Any, text: str) -> tuple[int, list[Guess]]:
    """The number of tokens, and a guess for each mask."""
    inputs = tokenizer(text, return_tensors="pt").to(model.device)
    tokens = inputs.input_ids[0].tolist()
    padding, ids, mask, *_ = SparseAttentionUtils.pad_to_block_size(
        BLOCK,
        inputs.input_ids,
        inputs.attention_mask,
        token_type_ids=None,
        position_ids=None,
        inputs_embeds=None,
        pad_token_id=tokenizer.pad_token_id,
        model_embeddings=model.get_input_embeddings(),
    )
    hidden = model.bert(ids, attention_mask=mask).last_hidden_state
    hidden = SparseAttentionUtils.unpad_sequence_output(padding, hidden)

    guesses = []
    for position, token in enumerate(tokens):
        if token == tokenizer.mask_token_id:
            likeliest = model.cls(hidden[0, position]).topk(3).indices.tolist()
            context = tokenizer.decode(tokens[max(position - 8, 0) : position + 5])
            guesses.append(Guess(position, context, tokenizer.convert_ids_to_tokens(likeliest)))
    return len(tokens), guesses


def main() -> None:
    parser = argparse.ArgumentParser(description="Fills masks in a long text with a sparse BERT.")
    parser.add_argument("--pattern", choices=PATTERNS, default=DEFAULT_PATTERN)
    parser.add_argument("--file", type=Path, help="a text in which [MASK] stands for a word")
    arguments = parser.parse_args()
    try:
        text = arguments.file and arguments.file.read_text(encoding="utf-8")
    except (OSError, UnicodeError) as error:
        parser.error(f"--file: {error}")

    model, tokenizer = load_pretrained()
    sparsity = PATTERNS[arguments.pattern](model.config.num_attention_heads)
    extend(model, tokenizer, sparsity)
    if torch.cuda.is_available():
        model.to("cuda", torch.float16)

    text = sample_text(tokenizer, MAX_TOKENS) if text is None else text
    tokens = tokenizer.encode(text)
    masks = tokens.count(tokenizer.mask_token_id)
    if len(tokens) > MAX_TOKENS or not masks:
        parser.error(
            f"--file: expected up to {MAX_TOKENS} tokens with a [MASK],"
            f" got {len(tokens)} tokens and {masks} masks"
        )

    first_layer = model.bert.encoder.layer[0].attention.self.sparse_self_attention
    print(Layout(first_layer.master_layout[0], BLOCK))
    start = time.perf_counter()
    count, guesses = fill_masks(model, tokenizer, text)
    print(f"{count} tokens in {time.perf_counter() - start:.1f} s on {model.device}")
    for guess in guesses:
        print(f"token {guess.position}: ... {guess.context} ... -> {', '.join(guess.words)}")


if __name__ == "__main__":
    main()
