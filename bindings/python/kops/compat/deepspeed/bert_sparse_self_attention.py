"""DeepSpeed's sparse replacement for the self-attention of a BERT layer."""

from typing import Any

import torch
from torch import Tensor

import kops
from kops._errors import InvalidError, UnsupportedError
from kops.compat.deepspeed.sparse_self_attention import DEFAULT_MAX_SEQ_LENGTH, SparseSelfAttention
from kops.compat.deepspeed.sparsity_config import FixedSparsityConfig, SparsityConfig

__all__ = ["BertSparseSelfAttention"]

_DEFAULT_CONFIG = FixedSparsityConfig(num_heads=4)

# What transformers may pass and this layer cannot honour, in the order of version 4's positions.
_UNSUPPORTED = (
    "head_mask",
    "encoder_hidden_states",
    "encoder_attention_mask",
    "past_key_value",
)
_UNSUPPORTED_KEYWORDS = (*_UNSUPPORTED, "past_key_values", "cache")


class BertSparseSelfAttention(torch.nn.Module):
    """The query, key and value projections, then sparse attention. There is no output projection.

    Args:
        config: Has `hidden_size` and `num_attention_heads`.
        max_seq_length: The most tokens; DeepSpeed fixes it at 2048.
    """

    def __init__(
        self,
        config: Any,
        sparsity_config: SparsityConfig = _DEFAULT_CONFIG,
        max_seq_length: int = DEFAULT_MAX_SEQ_LENGTH,
    ) -> None:
        super().__init__()
        hidden, heads = config.hidden_size, config.num_attention_heads
        if hidden % heads:
            raise InvalidError(
                f"config: expected a hidden_size that is a multiple of the {heads} attention heads,"
                f" got {hidden}"
            )
        self.num_attention_heads = heads
        self.attention_head_size = hidden // heads
        self.all_head_size = hidden
        self.is_decoder = bool(getattr(config, "is_decoder", False))
        self.query = torch.nn.Linear(hidden, hidden)
        self.key = torch.nn.Linear(hidden, hidden)
        self.value = torch.nn.Linear(hidden, hidden)
        self.sparse_self_attention = SparseSelfAttention(
            sparsity_config, max_seq_length=max_seq_length
        )

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *args: Any) -> None:
        # DeepSpeed's checkpoints cover 2048 tokens, however long a model they were made for.
        inner = self.sparse_self_attention
        count = DEFAULT_MAX_SEQ_LENGTH // inner.sparsity_config.block
        saved = state.get(f"{prefix}sparse_self_attention.master_layout")
        if saved is not None and saved.shape == (len(inner.master_layout), count, count):
            inner.master_layout = inner.master_layout.new_zeros(saved.shape)
        super()._load_from_state_dict(state, prefix, *args)

    def transpose_for_scores(self, x: Tensor) -> Tensor:
        """[B, L, hidden] as [B, H, L, D]."""
        return x.unflatten(-1, (self.num_attention_heads, -1)).transpose(1, 2)

    def forward(
        self, hidden_states: Tensor, attention_mask: Tensor | None = None, *args: Any, **kwargs: Any
    ) -> Tensor | tuple[Tensor, None]:
        """Returns [B, L, hidden] for `hidden_states` of that shape.

        With these two arguments the call is DeepSpeed's: the mask is [B, L] or [B, 1, 1, L], and is
        added to the scores. Any further argument marks a call from transformers, which gets the
        pair (result, None), and whose masks mean what they mean there.
        """
        q, k, v = (
            self.transpose_for_scores(projection(hidden_states))
            for projection in (self.query, self.key, self.value)
        )
        if not args and not kwargs:
            out = self.sparse_self_attention(q, k, v, key_padding_mask=attention_mask)
            return out.transpose(1, 2).flatten(2)

        _refuse_unsupported(dict(zip(_UNSUPPORTED, args, strict=False), **kwargs))
        blocks = self.sparse_self_attention.get_ops(q.shape[1], q.shape[2]).softmax.blocks
        # A padded query may see only padding. It gives zeros here: NaN would reach the next layer.
        out = kops.attention(
            *(x.transpose(1, 2) for x in (q, k, v)),
            layout=blocks.layout,
            causal=self.is_decoder,
            **_read_mask(attention_mask, q.dtype),
        )
        return out.flatten(2), None


def _refuse_unsupported(arguments: dict[str, Any]) -> None:
    for name in _UNSUPPORTED_KEYWORDS:
        if arguments.get(name) is not None:
            raise UnsupportedError(
                f"{name}: expected None, as sparse self-attention has no head mask, cross-attention"
                f" or cache (pass use_cache=False), got {type(arguments[name]).__name__}"
            )


def _read_mask(mask: Tensor | None, dtype: torch.dtype) -> dict[str, Any]:
    """A mask of transformers, as a keyword of kops.attention."""
    if mask is None:
        return {}
    if not isinstance(mask, Tensor):
        raise UnsupportedError(
            f"attention_mask: expected a tensor, got {type(mask).__name__};"
            " load the model with attn_implementation='sdpa' or 'eager'"
        )
    if mask.dim() == 2:  # the tokenizer's own, which the flash implementations hand on
        return {"mask": mask[:, None, None, :].bool()}
    if mask.dim() != 4:
        raise InvalidError(f"attention_mask: expected 2 or 4 axes, got shape {tuple(mask.shape)}")
    if not mask.is_floating_point():
        return {"mask": mask.bool()}
    return {"bias": mask.detach() if mask.dtype == dtype else mask.detach().float()}
