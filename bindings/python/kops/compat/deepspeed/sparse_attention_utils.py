"""DeepSpeed's helpers for turning a pretrained BERT or RoBERTa into a long, sparse one."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kops._errors import InvalidError
from kops.compat.deepspeed.bert_sparse_self_attention import BertSparseSelfAttention
from kops.compat.deepspeed.sparse_self_attention import BASE_CONFIG, DEFAULT_MAX_SEQ_LENGTH
from kops.compat.deepspeed.sparsity_config import SparsityConfig

__all__ = ["SparseAttentionUtils"]

# The rows that come before position 0 in each kind of model's table.
_RESERVED_POSITIONS = {"bert": 0, "roberta": 2}


class SparseAttentionUtils:
    """Each method changes its first argument and returns it, except the two that pad and unpad."""

    @staticmethod
    def extend_position_embedding(model: Any, max_position: int) -> Any:
        """Repeats the learnt position embeddings, for sequences of up to `max_position` tokens.

        BERT's table takes whole repeats only, so give it a multiple of its length.
        """
        base, reserved = _base_model(model)
        table = base.embeddings.position_embeddings
        learnt = len(table.weight) - reserved
        if max_position <= learnt:
            raise AssertionError(  # DeepSpeed asserts it
                f"max_position: expected more than the model's {learnt}, got {max_position}"
            )
        count = max_position if reserved else max_position // learnt * learnt
        rows = torch.cat([torch.arange(reserved), reserved + torch.arange(count) % learnt])
        table.weight.data = table.weight.data[rows]
        table.weight.grad = None
        table.num_embeddings = len(rows)
        _extend_default_ids(base.embeddings, len(rows))
        model.config.max_position_embeddings = max_position + reserved
        return model

    @staticmethod
    def update_tokenizer_model_max_length(tokenizer: Any, max_position: int) -> Any:
        tokenizer.model_max_length = max_position
        tokenizer.init_kwargs["model_max_length"] = max_position
        return tokenizer

    @staticmethod
    def replace_model_self_attention_with_sparse_self_attention(
        model: Any, max_position: int, sparsity_config: SparsityConfig = BASE_CONFIG
    ) -> Any:
        """Makes every layer sparse. The layouts cover `max_position` tokens, and at least 2048."""
        base, reserved = _base_model(model)
        padded = max_position + -max_position % sparsity_config.block
        SparseAttentionUtils.replace_self_attention_layer_with_sparse_self_attention_layer(
            model.config, base.encoder.layer, sparsity_config, max(padded, DEFAULT_MAX_SEQ_LENGTH)
        )
        model.config.max_position_embeddings = max_position + reserved
        return model

    @staticmethod
    def replace_self_attention_layer_with_sparse_self_attention_layer(
        config: Any,
        layers: Any,
        sparsity_config: SparsityConfig = BASE_CONFIG,
        max_seq_length: int = DEFAULT_MAX_SEQ_LENGTH,
    ) -> Any:
        """Gives each layer a BertSparseSelfAttention that shares the projections of its old one."""
        for layer in layers:
            old = layer.attention.self
            new = BertSparseSelfAttention(config, sparsity_config, max_seq_length)
            new.query, new.key, new.value = old.query, old.key, old.value
            new.sparse_self_attention.to(next(old.parameters()).device)
            layer.attention.self = new.train(old.training)
        return layers

    @staticmethod
    def pad_to_block_size(
        block_size: int,
        input_ids: Tensor | None,
        attention_mask: Tensor | None,
        token_type_ids: Tensor | None,
        position_ids: Tensor | None,
        inputs_embeds: Tensor | None,
        pad_token_id: int,
        model_embeddings: Callable[[Tensor], Tensor],
    ) -> tuple[int, Tensor | None, Tensor | None, Tensor | None, Tensor | None, Tensor | None]:
        """Pads on the right to a multiple of `block_size`; returns the count, then the five inputs.

        Token ids and position ids are padded with `pad_token_id`, the mask and the type ids with 0,
        and embeddings with `model_embeddings` of the padding's ids. None stays None.
        """
        sequences = inputs_embeds if input_ids is None else input_ids
        if sequences is None:
            raise InvalidError("input_ids: expected it or inputs_embeds, got None for both")
        pad_len = -sequences.shape[1] % block_size

        def padded(ids: Tensor | None, value: int) -> Tensor | None:
            if ids is None or not pad_len:
                return ids
            return torch.nn.functional.pad(ids, (0, pad_len), value=value)

        if inputs_embeds is not None and pad_len:
            shape = (len(inputs_embeds), pad_len)
            pad_ids = inputs_embeds.new_full(shape, pad_token_id, dtype=torch.int64)
            inputs_embeds = torch.cat([inputs_embeds, model_embeddings(pad_ids)], dim=-2)
        return (
            pad_len,
            padded(input_ids, pad_token_id),
            padded(attention_mask, 0),
            padded(token_type_ids, 0),
            padded(position_ids, pad_token_id),
            inputs_embeds,
        )

    @staticmethod
    def unpad_sequence_output(pad_len: int, sequence_output: Tensor) -> Tensor:
        """Drops the last `pad_len` positions of axis 1."""
        return sequence_output[:, :-pad_len] if pad_len > 0 else sequence_output


def _base_model(model: Any) -> tuple[Any, int]:
    """The encoder with its embeddings, and the reserved rows of its position table."""
    for name, reserved in _RESERVED_POSITIONS.items():
        if hasattr(model, name):
            return getattr(model, name), reserved
    raise InvalidError(f"model: expected one with .bert or .roberta, got {type(model).__name__}")


def _extend_default_ids(embeddings: Any, count: int) -> None:
    """Transformers slices these buffers for a call that brings no position or type ids."""
    if hasattr(embeddings, "position_ids"):
        embeddings.position_ids = torch.arange(count).to(embeddings.position_ids).unsqueeze(0)
    if hasattr(embeddings, "token_type_ids"):
        embeddings.token_type_ids = embeddings.token_type_ids.new_zeros(1, count)
