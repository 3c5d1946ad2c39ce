"""torch.nn.functional.scaled_dot_product_attention, in terms of kops.attention."""

import math
from typing import Any

import torch
from torch import Tensor

import kops
from kops._errors import InvalidError, UnsupportedError
from kops._frameworks.torch import must_see
from kops._frameworks.torch_state import is_autocast_on
from kops.torch import _attention, _sdpa_usual, _tensors
from kops.torch._operator import runs_plainly


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """PyTorch's function of this name, with its arguments and their meanings.

    A query that sees no key gives zeros. The result's axes lie in memory as those of `query` do.

    Args:
        query: [..., H, L, E]. The leading axes of the three, H included, broadcast or are absent.
        key: [..., H, S, E].
        value: [..., H, S, Ev].
        attn_mask: Broadcasts to [..., H, L, S]. A true entry keeps a key, and a float is added to
            its score. A causal bias of torch.nn.attention.bias is never materialised.
        dropout_p: The chance that a probability is dropped, by the device's default generator.
        is_causal: Query i sees the keys j <= i: the mask is aligned top-left.
        scale: By default 1 / sqrt(E).
        enable_gqa: The heads of `key` and of `value` need only divide those of `query`.
    """
    if isinstance(scale, Tensor):  # the usual route would read it with autograd off
        _tensors.check_constants(scale=scale)
    if attn_mask is None and dropout_p == 0 and _is_usual(query, key, value, enable_gqa):
        return _sdpa_usual.attend(query, key, value, bool(is_causal), scale)

    for name, tensor in (("query", query), ("key", key), ("value", value)):
        _check_operand(name, tensor)
    if not 0 <= dropout_p <= 1:
        raise InvalidError(f"dropout_p: expected a number from 0 to 1, got {dropout_p}")
    rank = max(query.dim(), key.dim(), value.dim())
    batch, (q, k, v) = _as_batch_of_heads(query, key, value, enable_gqa)
    options = _read_mask(attn_mask, is_causal, batch, q, k)
    options.update(scale=scale, dropout=0.0 if dropout_p == 1 else dropout_p)

    out = _attend(q, k, v, options)
    if dropout_p == 1:
        out = out * 0
    return out if rank == 4 else out.reshape((*batch, *out.shape[1:])[-rank:])


def _is_usual(q: Tensor, k: Tensor, v: Tensor, enable_gqa: bool) -> bool:
    if not runs_plainly(q, k, v) or is_autocast_on():
        return False
    is_nested = q.is_nested or k.is_nested or v.is_nested
    return not is_nested and _needs_no_views(q, k, v, enable_gqa)


def _needs_no_views(q: Tensor, k: Tensor, v: Tensor, enable_gqa: bool) -> bool:
    """Whether all three are [B, heads, rows, size], and nothing has to be broadcast."""
    q_shape, k_shape, v_shape = q.shape, k.shape, v.shape
    if not len(q_shape) == len(k_shape) == len(v_shape) == 4:
        return False
    heads_fit = q_shape[1] == k_shape[1] or (enable_gqa and _divides(k_shape[1], q_shape[1]))
    return bool(heads_fit and k_shape[1] == v_shape[1] and q_shape[0] == k_shape[0] == v_shape[0])


def _attend(query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]) -> Tensor:
    """On [B, H, S, D]."""
    q, k, v = query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2)
    if torch.compiler.is_compiling() or must_see([q, k, v, options.get("bias")]):
        heads_first = _sdpa_usual.has_heads_first(query)
        return _attention.attention(q, k, v, heads_first=heads_first, **options).transpose(1, 2)
    out = _sdpa_usual.new_result(query, v.shape[3])
    kops.attention(q, k, v, out=out.transpose(1, 2), **options)
    return out


def _check_operand(name: str, tensor: Tensor) -> None:
    if not isinstance(tensor, Tensor):
        raise InvalidError(f"{name}: expected a tensor, got {type(tensor).__name__}")
    if tensor.is_nested:
        raise UnsupportedError(
            f"{name}: expected a dense tensor, got a nested one; give its values() to"
            " kops.attention, with its offsets() as q_starts"
        )
    if tensor.dim() < 2:
        raise InvalidError(f"{name}: expected at least 2 axes, got shape {tuple(tensor.shape)}")


def _as_batch_of_heads(
    q: Tensor, k: Tensor, v: Tensor, enable_gqa: bool
) -> tuple[tuple[int, ...], list[Tensor]]:
    """The common batch axes, and the three as [B, heads, rows, size] with those folded into B."""
    if _needs_no_views(q, k, v, enable_gqa):
        return (q.shape[0],), [q, k, v]

    q, k, v = (x[(None,) * (4 - x.dim())] for x in (q, k, v))
    heads, key_heads = _count_heads(q.shape[-3], k.shape[-3], v.shape[-3], enable_gqa)
    try:
        batch = tuple(torch.broadcast_shapes(q.shape[:-3], k.shape[:-3], v.shape[:-3]))
    except RuntimeError:
        raise InvalidError(
            "query, key and value: expected batch axes that broadcast, got"
            f" {tuple(q.shape[:-3])}, {tuple(k.shape[:-3])} and {tuple(v.shape[:-3])}"
        ) from None
    operands = (_with_heads(q, heads), _with_heads(k, key_heads), _with_heads(v, key_heads))
    return batch, [_folded(x, batch) for x in operands]


def _count_heads(query: int, key: int, value: int, enable_gqa: bool) -> tuple[int, int]:
    """Those of the result, and the fewest that can stand for both the keys and the values."""
    heads = query if enable_gqa or query != 1 else (value if key == 1 else key)
    for name, count in (("key", key), ("value", value)):
        if enable_gqa and not _divides(count, heads):
            raise InvalidError(f"{name}: expected heads that divide {heads}, got {count}")
        if not enable_gqa and count != 1 and count != heads:
            raise InvalidError(
                f"{name}: expected 1 or {heads} heads, got {count}; enable_gqa=True groups them"
            )
    if _divides(value, key):
        return heads, key
    return heads, value if _divides(key, value) else heads


def _divides(part: int, whole: int) -> bool:
    return part > 0 and whole % part == 0


def _with_heads(x: Tensor, heads: int) -> Tensor:
    if x.shape[-3] == heads:
        return x
    grouped = x.unsqueeze(-3).expand(*x.shape[:-2], heads // x.shape[-3], *x.shape[-2:])
    return grouped.flatten(-4, -3)


def _folded(x: Tensor, batch: tuple[int, ...]) -> Tensor:
    return x.expand(*batch, *x.shape[-3:]).flatten(0, -4)


def _read_mask(
    mask: Any, is_causal: bool, batch: tuple[int, ...], q: Tensor, k: Tensor
) -> dict[str, Any]:
    """As keywords of kops.attention."""
    options: dict[str, Any] = {"causal": True, "q_position": 0} if is_causal else {}
    if mask is None:
        return options
    # By its attribute, since importing torch.nn.attention.bias loads the whole compiler.
    if hasattr(mask, "variant"):
        return _read_causal_bias(mask, is_causal, q.shape[2], k.shape[2])
    _check_mask(mask, (*batch, *q.shape[1:3], k.shape[2]))
    if len(batch) > 1 and mask.dim() > 3:
        is_shared = math.prod(mask.shape[:-3]) == 1
        mask = mask.flatten(0, -4) if is_shared else _folded(mask, batch)
    options["mask" if mask.dtype == torch.bool else "bias"] = mask
    return options


def _check_mask(mask: Any, scores: tuple[int, ...]) -> None:
    if not isinstance(mask, Tensor) or not (mask.dtype == torch.bool or mask.is_floating_point()):
        found = mask.dtype if isinstance(mask, Tensor) else type(mask).__name__
        raise InvalidError(f"attn_mask: expected a tensor of bools or floats, got {found}")
    pairs = zip(mask.shape[::-1], scores[::-1], strict=False)
    if mask.dim() > len(scores) or any(size != 1 and size != full for size, full in pairs):
        raise InvalidError(
            f"attn_mask: expected a shape that broadcasts to {scores}, got {tuple(mask.shape)}"
        )


def _read_causal_bias(bias: Any, is_causal: bool, queries: int, keys: int) -> dict[str, Any]:
    if is_causal:
        raise InvalidError("is_causal: expected False when attn_mask is a causal bias, got True")
    # PyTorch takes a square bias for is_causal=True, whatever the lengths.
    if bias.variant.name == "UPPER_LEFT" or bias.seq_len_q == bias.seq_len_kv:
        return {"causal": True, "q_position": 0}
    if (bias.seq_len_q, bias.seq_len_kv) != (queries, keys):
        raise InvalidError(
            f"attn_mask: expected a causal bias of {queries} x {keys},"
            f" got {bias.seq_len_q} x {bias.seq_len_kv}"
        )
    return {"causal": True}
