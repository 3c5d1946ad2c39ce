"""The operations: keywords and the allocation of results, over the functions of kops.h.

Each `opts` tuple holds the fields of the operation's C struct in order; None is the default.
"""

from collections.abc import Callable
from typing import Literal

from kops import _native, _results
from kops._enums import ACTIVATION
from kops._errors import InvalidError, UnsupportedError
from kops._execution import run
from kops._frameworks import Array, DType, Framework, framework_of
from kops._results import shape_of


def _run_into(
    out: Array, operation: Callable[..., int], framework: Framework, *arguments: Array
) -> None:
    """As run(), for a call that writes to an array of the caller's."""
    owner = framework_of("out", out)
    owner.check_output(out)
    run(operation, framework, *arguments)
    owner.mark_written(out)


def matmul(
    a: Array,
    b: Array,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    bias: Array | None = None,
    activation: Literal["none", "relu", "gelu", "gelu_tanh", "silu"] | None = None,
    scale_a: Array | None = None,
    scale_b: Array | None = None,
    tf32: bool = False,
    out_dtype: DType | None = None,
    out: Array | None = None,
) -> Array:
    """Returns activation(alpha * (a @ b) + beta * out + bias), by NumPy's rules for the shapes.

    Args:
        beta: Any but 0 reads `out`, and so needs it.
        bias: Broadcasts to the result; of its type, or float32.
        scale_a: For int8 and fp8 inputs: float32 factors, one or one for each row of `a`.
        scale_b: The same, for each column of `b`.
        tf32: Lets float32 inputs be rounded to tf32 where that is faster.
        out_dtype: A type or its name. By default that of `a`; but int32 for int8 without scales,
            and bfloat16 for int8 with scales and for fp8.
    """
    framework = framework_of("a", a)
    code = None if activation is None else ACTIVATION.code("activation", activation)
    opts = (alpha, beta, bias, scale_a, scale_b, code, bool(tf32))
    if out is not None:
        if out_dtype is not None:
            _results.check_out_dtype(out, out_dtype)
        _run_into(out, _native.kops_matmul, framework, a, b, out, opts)
        return out
    if beta:
        raise InvalidError(f"beta: expected 0 when there is no out= to read, got {beta!r}")
    shape = _results.matmul_shape(shape_of("a", a), shape_of("b", b))
    scaled = scale_a is not None or scale_b is not None
    out = framework.empty(a, shape, _results.matmul_dtype(framework, a, out_dtype, scaled))
    run(_native.kops_matmul, framework, a, b, out, opts)
    return out


def add(x: Array, y: Array, *, out: Array | None = None) -> Array:
    """Returns x + y, broadcasting, in one float type. `out` may be `x` or `y`."""
    framework = framework_of("x", x)
    if out is not None:
        _run_into(out, _native.kops_add, framework, x, y, out)
        return out
    out = framework.empty(x, _results.broadcast(shape_of("x", x), shape_of("y", y)), x.dtype)
    run(_native.kops_add, framework, x, y, out)
    return out


def softmax(
    x: Array,
    axis: int = -1,
    *,
    scale: float = 1.0,
    bias: Array | None = None,
    mask: Array | None = None,
    log: bool = False,
    out: Array | None = None,
) -> Array:
    """Returns softmax(scale * x + bias) along an axis. `out` may be `x`.

    Args:
        bias: Broadcasts to `x`; of its type, or float32.
        mask: Broadcasts to `x`; true keeps an entry. A row with nothing kept gives zeros.
        log: Gives log-softmax.
    """
    framework = framework_of("x", x)
    opts = (axis, scale, bias, mask, bool(log))
    if out is not None:
        _run_into(out, _native.kops_softmax, framework, x, out, opts)
        return out
    out = framework.empty(x, shape_of("x", x), x.dtype)
    run(_native.kops_softmax, framework, x, out, opts)
    return out


def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float | None = None,
    causal: bool = False,
    window: tuple[int | None, int | None] = (None, None),
    q_position: int | None = None,
    softcap: float | None = None,
    alibi_slopes: Array | None = None,
    sinks: Array | None = None,
    bias: Array | None = None,
    mask: Array | None = None,
    layout: object | None = None,
    dropout: float = 0.0,
    seed: int | Array | None = None,
    q_starts: Array | None = None,
    q_lens: Array | None = None,
    k_starts: Array | None = None,
    k_lens: Array | None = None,
    max_q_len: int | None = None,
    max_k_len: int | None = None,
    page_table: Array | None = None,
    return_lse: bool = False,
    out: Array | None = None,
) -> Array:
    """Returns softmax(scale * q.k + ...) @ v, without storing the scores.

    Query i of a sequence sits at p = i + q_position, and j counts that sequence's keys. A query
    that sees no key gives zeros.

    Args:
        q: [B, Sq, H, D], or packed [T, H, D].
        k: [B, Sk, Hk, D], packed [T, Hk, D], or paged [pages, page_size, Hk, D]. Hk divides H.
        v: As `k`, with a head size of its own.
        scale: By default 1 / sqrt(D).
        causal: Hides the keys j > p.
        window: (left, right) shows only p - left <= j <= p + right; None is no bound.
        q_position: By default Sk - Sq, which aligns bottom-right; 0 aligns top-left.
        softcap: A score s becomes softcap * tanh(s / softcap).
        alibi_slopes: [H] or [B, H]; slope * |p - j| is taken off the scores.
        sinks: [H]; one more logit for each head, which has no value row.
        bias: Added to the scores; broadcasts to [B, H, Sq, Sk].
        mask: True keeps a key; broadcasts to [B, H, Sq, Sk].
        layout: A block-sparse layout. Any but None raises UnsupportedError.
        dropout: Any but 0 raises UnsupportedError.
        seed: Dropout's seed: an integer, or an int64 array that holds one.
        q_starts: Each sequence's first row. For packed queries without `q_lens`, B + 1 offsets.
        q_lens: Each sequence's number of rows.
        k_starts: The same for keys. Packed keys with neither it nor `k_lens` take the query's.
        k_lens: Each sequence's number of keys.
        max_q_len: A hint; a wrong one changes only the speed.
        max_k_len: The same for keys.
        page_table: [B, max_pages], with `k_lens`.
        return_lse: Returns (out, lse), with the log of each denominator: [B, H, Sq], or [H, T].
        out: Packed rows outside every sequence stay as they are; without `out` they are zero.
    """
    framework = framework_of("q", q)
    if layout is not None:
        raise UnsupportedError("layout: this version of kops has no block-sparse attention")
    try:
        left, right = window
    except (TypeError, ValueError):
        raise InvalidError(f"window: expected a pair (left, right), got {window!r}") from None
    seed_value, seed_tensor = (None, seed) if hasattr(seed, "__dlpack__") else (seed, None)
    opts = (
        scale, softcap, bool(causal), left, right, q_position,
        bias, mask, alibi_slopes, sinks,
        q_starts, q_lens, k_starts, k_lens, page_table, max_q_len, max_k_len,
        dropout, seed_value, seed_tensor,
    )  # fmt: skip

    lse = None
    if out is None or return_lse:
        q_shape = shape_of("q", q)
        # The library does not write the packed rows that lie outside every sequence.
        allocate = framework.zeros if len(q_shape) == 3 else framework.empty
        if return_lse:
            lse = allocate(q, _results.lse_shape(q_shape), _results.lse_dtype(framework, q))
    if out is None:
        out = allocate(q, q_shape[:-1] + shape_of("v", v)[-1:], q.dtype)
        run(_native.kops_attention, framework, q, k, v, out, lse, opts)
    else:
        _run_into(out, _native.kops_attention, framework, q, k, v, out, lse, opts)
    return (out, lse) if return_lse else out
