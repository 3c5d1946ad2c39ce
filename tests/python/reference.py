"""The operations in plain NumPy float64, written from their definitions."""

import math

import numpy as np

ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x: x / (1 + np.exp(-x)),
}
TOLERANCES = {"float16": 4e-3, "float32": 5e-5, "float64": 1e-11}


def assert_close(actual, expected):
    """Element by element, to within what the type of `actual` allows. NaN always fails."""
    assert actual.shape == np.shape(expected)
    tolerance = TOLERANCES[actual.dtype.name]
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def wide(array):
    return np.asarray(array, np.float64)


def matmul(a, b, alpha=1, bias=0, activation=None):
    return ACTIVATIONS[activation](alpha * (wide(a) @ wide(b)) + bias)


def log_softmax_and_sum(scores, axis):
    total = np.logaddexp.reduce(scores, axis=axis, keepdims=True, initial=-np.inf)
    return scores - np.where(np.isneginf(total), 0, total), total


def softmax(x, axis=-1, scale=1, bias=0, mask=True, log=False):
    logs, _ = log_softmax_and_sum(np.where(mask, scale * wide(x) + bias, -np.inf), axis)
    return logs if log else np.exp(logs)


def attention(
    q,
    k,
    v,
    scale=None,
    causal=False,
    window=(None, None),
    q_position=None,
    softcap=None,
    alibi_slopes=None,
    sinks=None,
    bias=0,
    mask=True,
):
    """(out, lse) for whole sequences: [B, S, H, D], or a single one as [S, H, D]."""
    q_len, heads, head_size = q.shape[-3:]
    k_len, key_heads, _ = k.shape[-3:]
    q = wide(q).swapaxes(-3, -2)
    k, v = (wide(x).swapaxes(-3, -2).repeat(heads // key_heads, axis=-3) for x in (k, v))

    scores = q @ k.swapaxes(-1, -2) * (head_size**-0.5 if scale is None else scale)
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    positions = np.arange(q_len) + (k_len - q_len if q_position is None else q_position)
    ahead = np.arange(k_len) - positions[:, None]
    scores = scores + bias
    if alibi_slopes is not None:
        scores = scores - wide(alibi_slopes)[..., None, None] * abs(ahead)

    left, right = (np.inf if bound is None else bound for bound in window)
    visible = (ahead >= -left) & (ahead <= (0 if causal else right)) & mask
    scores = np.where(visible, scores, -np.inf)
    if sinks is not None:
        column = np.broadcast_to(sinks[:, None, None], (*scores.shape[:-1], 1))
        scores = np.concatenate([scores, column], axis=-1)

    logs, lse = log_softmax_and_sum(scores, axis=-1)
    return (np.exp(logs[..., :k_len]) @ v).swapaxes(-3, -2), lse[..., 0]


def packed_attention(q, k, v, starts, lens, outside=0.0, **options):
    """(out, lse) for self-attention within each sequence; other rows hold `outside`."""
    out = np.full(q.shape[:-1] + v.shape[-1:], outside)
    lse = np.full((q.shape[1], q.shape[0]), outside)
    for start, length in zip(starts, lens, strict=True):
        rows = slice(start, start + length)
        out[rows], lse[:, rows] = attention(q[rows], k[rows], v[rows], **options)
    return out, lse
