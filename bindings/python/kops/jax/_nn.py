"""Attention with the arguments of jax.nn."""

import jax
import jax.numpy as jnp

from kops._errors import InvalidError
from kops._frameworks import Array
from kops.jax._axes import widened, with_rank
from kops.jax._operations import attention


def dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    *,
    scale: float | Array | None = None,
    is_causal: bool = False,
    query_seq_lengths: Array | None = None,
    key_value_seq_lengths: Array | None = None,
    local_window_size: int | tuple[int, int] | None = None,
    implementation: str | None = None,
    return_residual: bool = False,
) -> Array:
    """Takes the place of jax.nn.dot_product_attention, with its arguments and their meanings.

    One result differs: a query that sees no key gives zeros and a residual of -inf, where JAX gives
    the mean of the values.

    Args:
        query: [B, T, N, H], or [T, N, H].
        key: [B, S, K, H], or [S, K, H]. K divides N.
        value: As `key`.
        bias: Added to the logits; broadcasts to [B, N, T, S].
        mask: True keeps a key; broadcasts to [B, N, T, S].
        scale: By default 1 / sqrt(H). One that JAX is tracing multiplies `query` instead.
        is_causal: Aligns top-left, as does the window.
        query_seq_lengths: [B]; the rows beyond give zeros.
        key_value_seq_lengths: [B]; the keys beyond are hidden.
        local_window_size: (left, right), or one size for both.
        implementation: "xla", "cudnn" or None. kops runs in every case.
        return_residual: Also returns the log of each denominator, [B, T, N], in the type of `query`
            and without a gradient.
    """
    if implementation not in (None, "xla", "cudnn"):
        raise InvalidError(
            f'implementation: expected "xla", "cudnn" or None, got {implementation!r}'
        )
    query = jnp.asarray(query)
    q, k, v = (with_rank(jnp.asarray(x), 4) for x in (query, key, value))
    if isinstance(scale, jax.core.Tracer):
        q, scale = (widened(q) * scale).astype(q.dtype), 1.0
    if bias is not None:
        bias = jnp.asarray(bias)
        if bias.dtype != q.dtype:
            bias = bias.astype(jnp.promote_types(q.dtype, jnp.float32))
    if local_window_size is None or isinstance(local_window_size, int):
        window = (local_window_size, local_window_size)
    else:
        window = local_window_size

    results = attention(
        q,
        k,
        v,
        scale=scale,
        causal=is_causal,
        window=window,
        q_position=0,
        bias=bias,
        mask=mask,
        q_lens=_clipped(query_seq_lengths, q),
        k_lens=_clipped(key_value_seq_lengths, k),
        return_lse=return_residual,
    )
    rows = query.shape[:-1]
    if not return_residual:
        return results.reshape(*rows, v.shape[-1])
    out, lse = results
    residual = jax.lax.stop_gradient(lse.mT.astype(q.dtype))
    return out.reshape(*rows, v.shape[-1]), residual.reshape(rows)


def _clipped(lengths: Array | None, rows: Array) -> Array | None:
    """JAX takes a length beyond the array as all of it."""
    return None if lengths is None else jnp.clip(jnp.asarray(lengths), 0, rows.shape[1])
