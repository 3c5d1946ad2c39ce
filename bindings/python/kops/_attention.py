"""Attention, its gradients, the merge of partial results, and the append to a cache."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from kops import _native
from kops._direct._attention import AttentionGradients as AttentionGradients
from kops._dispatch import dispatch, is_compiling
from kops._errors import InvalidError
from kops._frameworks import Array

if TYPE_CHECKING:
    from kops.sparse import Layout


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
    layout: "Layout | None" = None,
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
        layout: A kops.sparse.Layout, whose absent blocks hide their keys and cost no time. It has
            just enough blocks to cover a batched side, and covers any packed or paged sequence.
        dropout: The chance that a probability is dropped; the others are scaled up.
        seed: Dropout's seed: an integer, or an int64 array on the device that holds one. None
            draws from the framework's global generator.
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
    if not dropout and not is_compiling():
        result = _native.shortcut_attention(
            q, k, v, out, return_lse,
            scale, causal, window, q_position, softcap, alibi_slopes, sinks, bias, mask, layout,
            dropout, seed, q_starts, q_lens, k_starts, k_lens, max_q_len, max_k_len, page_table,
        )  # fmt: skip
        if result is not None:
            return result
    keywords = {
        "scale": scale, "causal": causal, "window": window, "q_position": q_position,
        "softcap": softcap, "alibi_slopes": alibi_slopes, "sinks": sinks, "bias": bias,
        "mask": mask, "layout": layout, "dropout": dropout, "seed": seed,
        "q_starts": q_starts, "q_lens": q_lens, "k_starts": k_starts, "k_lens": k_lens,
        "max_q_len": max_q_len, "max_k_len": max_k_len, "page_table": page_table,
        "return_lse": return_lse, "out": out,
    }  # fmt: skip
    return dispatch("attention", {"q": q, "k": k, "v": v}, keywords)


def attention_backward(
    dout: Array,
    q: Array,
    k: Array,
    v: Array,
    out: Array,
    lse: Array,
    *,
    dlse: Array | None = None,
    bias_grad: bool = False,
    **options: Any,
) -> AttentionGradients:
    """Returns the gradients of `out, lse = attention(q, k, v, return_lse=True, **options)`.

    Rows outside every sequence get zeros. Keys cannot be paged, and their ranges must not overlap.

    Args:
        dout: The gradient that arrives through `out`.
        dlse: The gradient that arrives through `lse`, if any.
        bias_grad: Also computes `dbias`, summed over the axes along which `bias` broadcasts.
        options: Those of the forward call. Dropout needs the same `seed`.
    """
    operands = {"dout": dout, "q": q, "k": k, "v": v, "out": out, "lse": lse}
    keywords = {"dlse": dlse, "bias_grad": bias_grad, **options}
    gradients: AttentionGradients = dispatch("attention_backward", operands, keywords)
    return gradients


def merge_attention(outs: Iterable[Array], lses: Iterable[Array]) -> tuple[Array, Array]:
    """Combines results of attention() over disjoint keys into (out, lse) over all of them.

    The parts may differ in float type; the result has the first one's. Sinks must have been given
    to exactly one part.
    """
    outs, lses = _parts("outs", outs), _parts("lses", lses)
    if len(lses) != len(outs):
        raise InvalidError(f"lses: expected one for each of the {len(outs)} outs, got {len(lses)}")
    out, lse = dispatch("merge_attention", {"outs": outs, "lses": lses}, {})
    return out, lse


def _parts(name: str, arrays: Iterable[Array]) -> tuple[Array, ...]:
    # One batched array would pass for a list of packed ones, and its entries would be merged.
    if hasattr(arrays, "__dlpack__") or not isinstance(arrays, Iterable):
        raise InvalidError(f"{name}: expected a list of arrays, got {type(arrays).__name__}")
    if parts := tuple(arrays):
        return parts
    raise InvalidError(f"{name}: expected at least 1 part, got 0")


def append_kv(
    k: Array,
    v: Array,
    cache_lens: Array,
    k_cache: Array,
    v_cache: Array,
    *,
    starts: Array | None = None,
    lens: Array | None = None,
    page_table: Array | None = None,
) -> None:
    """Copies each sequence's new keys and values to the end of what its cache holds.

    Args:
        k: [B, S, Hk, D], or packed [T, Hk, D].
        v: As `k`, with a head size of its own.
        cache_lens: [B]; sequence b is written from position cache_lens[b]. It is not advanced.
        k_cache: [B, capacity, Hk, D], or paged [pages, page_size, Hk, D].
        v_cache: As `k_cache`, with the head size of `v`.
        starts: Where each sequence's new rows lie in `k`, as `q_starts` of attention().
        lens: Each sequence's number of new rows.
        page_table: [B, max_pages].
    """
    if not is_compiling() and _native.shortcut_append_kv(
        k, v, cache_lens, k_cache, v_cache, starts, lens, page_table
    ):
        return
    operands = {"k": k, "v": v, "cache_lens": cache_lens, "k_cache": k_cache, "v_cache": v_cache}
    dispatch("append_kv", operands, {"starts": starts, "lens": lens, "page_table": page_table})
