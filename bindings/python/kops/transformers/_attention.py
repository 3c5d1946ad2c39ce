"""The attention interface: one layer's call."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

import kops
from kops.transformers._visibility import Visibility

# Models pass these to change the result, so they must not be ignored like other stray keywords.
_UNSUPPORTED = ("block_indices", "cache", "head_mask", "indices", "sinks")


def attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Visibility | Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    *,
    is_causal: bool | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    position_bias: Tensor | None = None,
    cu_seq_lens_q: Tensor | None = None,
    cu_seq_lens_k: Tensor | None = None,
    max_length_q: int | None = None,
    max_length_k: int | None = None,
    deterministic: bool | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    """Takes [B, H, S, D] and returns [B, Sq, H, Dv], and None for the attention weights.

    Args:
        attention_mask: From make_mask(); or a tensor that broadcasts to [B, H, Sq, Sk], of bools
            (true keeps a key) or of floats to add. Without one, `is_causal` and `sliding_window`
            decide.
        s_aux: [H], the sinks.
        cu_seq_lens_q: The running offsets of packed sequences, as is `cu_seq_lens_k`.
    """
    _refuse_unsupported(others)
    # Learned queries come once for the whole batch.
    if query.shape[0] != key.shape[0] and query.shape[0] == 1:
        query = query.expand(key.shape[0], -1, -1, -1)
    q, k, v = query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2)
    shape = (q.shape[0], 1, q.shape[1], k.shape[1])

    bias = position_bias
    if attention_mask is None:
        causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
        reach = None if sliding_window is None else sliding_window - 1
        visibility = Visibility(shape, bool(causal), (reach, None if causal else reach))
    elif isinstance(attention_mask, Visibility):
        visibility = _fitted(attention_mask, shape)
    elif isinstance(attention_mask, Tensor) and attention_mask.dtype == torch.bool:
        visibility = Visibility(shape, mask=attention_mask)
    elif isinstance(attention_mask, Tensor) and attention_mask.is_floating_point():
        visibility = Visibility(shape)
        bias = attention_mask if bias is None else bias + attention_mask
    else:
        kind = getattr(attention_mask, "dtype", type(attention_mask).__name__)
        raise kops.InvalidError(f"attention_mask: expected a tensor of bools or floats, got {kind}")

    if cu_seq_lens_q is not None or cu_seq_lens_k is not None:
        visibility = _packed(visibility, cu_seq_lens_q, cu_seq_lens_k)
    is_packed = visibility.q_offsets is not None
    if bias is not None or (is_packed and not visibility.is_unpadded()):
        visibility = visibility.by_row()
    if bias is not None and bias.dtype != q.dtype:
        bias = bias.float()

    options = {
        "scale": scaling,
        "softcap": softcap,
        "sinks": s_aux,
        "bias": bias,
        "dropout": dropout,
        # Some models give a tensor, and reading it would wait for the device.
        "max_q_len": None if isinstance(max_length_q, Tensor) else max_length_q,
        "max_k_len": None if isinstance(max_length_k, Tensor) else max_length_k,
    }
    if deterministic:
        with kops.options(deterministic=True):
            return _attend(q, k, v, visibility, options), None
    return _attend(q, k, v, visibility, options), None


def _attend(
    q: Tensor, k: Tensor, v: Tensor, visibility: Visibility, options: dict[str, Any]
) -> Tensor:
    def here(tensor: Tensor | None) -> Tensor | None:
        """A model may be spread over several devices."""
        return None if tensor is None else tensor.to(q.device)

    options = {**options, "causal": visibility.causal, "window": visibility.window}
    if visibility.q_offsets is None:
        return kops.attention(
            q,
            k,
            v,
            q_position=visibility.q_position,
            k_starts=here(visibility.k_starts),
            k_lens=here(visibility.k_lens),
            mask=here(visibility.mask),
            **options,
        )
    out = kops.attention(
        q.flatten(0, 1),
        k.flatten(0, 1),
        v.flatten(0, 1),
        q_starts=here(visibility.q_offsets),
        k_starts=here(visibility.k_offsets),
        **options,
    )
    return out.unflatten(0, q.shape[:2])


def _fitted(visibility: Visibility, shape: tuple[int, int, int, int]) -> Visibility:
    """Checks that the mask was made for these keys, as adding a dense one would."""
    if visibility.shape[3] != shape[3] and not visibility.hides_nothing():
        raise kops.InvalidError(
            f"attention_mask: expected one for {shape[3]} keys, got one for {visibility.shape[3]}"
        )
    return replace(visibility, shape=shape)


def _packed(
    visibility: Visibility, q_offsets: Tensor | None, k_offsets: Tensor | None
) -> Visibility:
    if q_offsets is None or k_offsets is None:
        raise kops.InvalidError("cu_seq_lens_q, cu_seq_lens_k: expected both or neither, got one")
    return replace(visibility, q_offsets=q_offsets, k_offsets=k_offsets)


def _refuse_unsupported(keywords: dict[str, Any]) -> None:
    if keywords.get("output_attentions"):
        raise kops.UnsupportedError(
            'output_attentions: kops never stores the weights; use attn_implementation="eager"'
        )
    for name in _UNSUPPORTED:
        if keywords.get(name) is not None:
            raise kops.UnsupportedError(
                f"{name}: kops does not take this argument of a model's attention;"
                ' use attn_implementation="eager"'
            )
