"""Attention and its gradients."""

import operator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kops import _direct, _native, _results
from kops._direct._attention import AttentionGradients
from kops._errors import InvalidError
from kops._frameworks.torch import draw_seed
from kops.torch import _tensors
from kops.torch._operator import Arguments, Gradients, Operator


class _Terms(NamedTuple):
    """The options of attention, as both operators take them. The differentiable ones lead."""

    bias: Tensor | None
    sinks: Tensor | None
    mask: Tensor | None
    alibi_slopes: Tensor | None
    seed: Tensor | None
    q_starts: Tensor | None
    q_lens: Tensor | None
    k_starts: Tensor | None
    k_lens: Tensor | None
    page_table: Tensor | None
    scale: float | None
    causal: bool
    window_left: int | None
    window_right: int | None
    q_position: int | None
    softcap: float | None
    dropout: float
    max_q_len: int | None
    max_k_len: int | None
    layout: Any


_TERMS_SCHEMA = (
    "Tensor? bias, Tensor? sinks, Tensor? mask, Tensor? alibi_slopes, Tensor? seed,"
    " Tensor? q_starts, Tensor? q_lens, Tensor? k_starts, Tensor? k_lens, Tensor? page_table,"
    " float? scale, bool causal, SymInt? window_left, SymInt? window_right, SymInt? q_position,"
    " float? softcap, float dropout, SymInt? max_q_len, SymInt? max_k_len, str? layout"
)
_TENSOR_TERMS = _Terms._fields.index("scale")


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    return_lse: bool = False,
    out: Tensor | None = None,
    heads_first: bool = False,
    **options: Any,
) -> Any:
    """kops.attention. With `heads_first`, the result lies in memory as [B, H, Sq, Dv]."""
    dtype = _tensors.autocast_dtype(q, out)
    if dtype is not None:
        q, k, v = _tensors.cast(dtype, q, k, v)
        options["bias"] = _tensors.cast_bias(dtype, options.get("bias"))
    if options.get("dropout") and options.get("seed") is None and not _tensors.is_explaining():
        options["seed"] = draw_seed(q)
    terms = _read_terms(q, **options)
    result, lse = _ATTENTION(q, k, v, *terms, heads_first)
    if out is not None and q.dim() == 3:
        _tensors.check_like("out", out, result)
        result = torch.where(_rows_in_sequences(q, terms)[:, None, None], result, out)
    result = _tensors.delivered(result, out)
    return (result, lse) if return_lse else result


def attention_backward(
    dout: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    lse: Tensor,
    *,
    dlse: Tensor | None = None,
    bias_grad: bool = False,
    **options: Any,
) -> AttentionGradients:
    dtype = _tensors.autocast_dtype(dout)
    if dtype is not None:
        dout, q, k, v, out = _tensors.cast(dtype, dout, q, k, v, out)
        options["bias"] = _tensors.cast_bias(dtype, options.get("bias"))
    terms = _read_terms(dout, **options)
    dq, dk, dv, dbias, dsinks = _BACKWARD(dout, q, k, v, out, lse, dlse, *terms, bool(bias_grad))
    has_sinks = terms.sinks is not None
    return AttentionGradients(
        dq, dk, dv, dbias if bias_grad else None, dsinks if has_sinks else None
    )


def operand_gradients(dout: Tensor, *saved: Tensor, **options: Any) -> tuple[Tensor, ...]:
    """(dq, dk, dv) from q, k, v, out and lse, for a backward pass: autocast has no say there."""
    terms = _read_terms(dout, **options)
    return tuple(_BACKWARD(_tensors.as_dout(dout), *saved, None, *terms, False)[:3])


def _read_terms(
    like: Tensor,
    /,
    *,
    scale: float | None = None,
    causal: bool = False,
    window: Any = (None, None),
    q_position: int | None = None,
    softcap: float | None = None,
    alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    layout: Any = None,
    dropout: float = 0.0,
    seed: Any = None,
    q_starts: Tensor | None = None,
    q_lens: Tensor | None = None,
    k_starts: Tensor | None = None,
    k_lens: Tensor | None = None,
    max_q_len: int | None = None,
    max_k_len: int | None = None,
    page_table: Tensor | None = None,
) -> _Terms:
    if window is None:
        window = (None, None)
    elif not isinstance(window, (tuple, list)) or len(window) != 2:
        raise InvalidError(f"window: expected a pair (left, right), got {window!r}")
    _tensors.check_constants(
        scale=scale, softcap=softcap, alibi_slopes=alibi_slopes, dropout=dropout
    )
    seed = _seed_as_array(like, seed) if dropout and seed is not None else None
    return _Terms(
        bias, sinks, mask, alibi_slopes, seed, q_starts, q_lens, k_starts, k_lens, page_table,
        scale, bool(causal), window[0], window[1], q_position, softcap, dropout or 0.0,
        max_q_len, max_k_len, layout,
    )  # fmt: skip


def _seed_as_array(like: Tensor, seed: Any) -> Any:
    if not isinstance(seed, (int, torch.SymInt)):
        if isinstance(seed, Tensor) or hasattr(seed, "__dlpack__"):
            return seed
        if not hasattr(seed, "__index__"):
            raise InvalidError(f"seed: expected an integer or a tensor, got {type(seed).__name__}")
        seed = operator.index(seed)
    if not -(2**63) <= seed <= 2**63 - 1:
        seed = (seed + 2**63) % 2**64 - 2**63
    return torch.full((1,), seed, dtype=torch.int64, device=like.device)


def _rows_in_sequences(q: Tensor, terms: _Terms) -> Tensor:
    """[T]: whether each packed row belongs to a sequence."""
    starts = _tensors.as_tensor("q_starts", terms.q_starts)
    rows = torch.arange(q.shape[0], device=q.device)[:, None]
    if terms.q_lens is None:
        return ((starts[:-1] <= rows) & (rows < starts[1:])).any(-1)
    ends = starts + _tensors.as_tensor("q_lens", terms.q_lens)
    return ((starts <= rows) & (rows < ends)).any(-1)


def _keywords(terms: Arguments) -> dict[str, Any]:
    keywords = dict(zip(_Terms._fields, terms, strict=True))
    keywords["window"] = keywords.pop("window_left"), keywords.pop("window_right")
    return keywords


def _new_out(q: Tensor, v: Tensor, heads_first: bool) -> Tensor:
    shape = _results.attention_shape(tuple(q.shape), tuple(v.shape))
    if heads_first:
        return torch.empty_permuted(shape, (0, 2, 1, 3), dtype=q.dtype, device=q.device)
    return q.new_empty(shape)


def _forward(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> Any:
    out = _new_out(q, v, heads_first=True) if rest[-1] else None
    given = _Terms._make(rest[:-1])
    result = _native.shortcut_attention(
        q, k, v, out, True,
        given.scale, given.causal, (given.window_left, given.window_right), given.q_position,
        given.softcap, given.alibi_slopes, given.sinks, given.bias, given.mask, given.layout,
        given.dropout, given.seed, given.q_starts, given.q_lens, given.k_starts, given.k_lens,
        given.max_q_len, given.max_k_len, given.page_table,
    )  # fmt: skip
    return result or _direct.attention(q, k, v, return_lse=True, out=out, **_keywords(given))


def _fake_forward(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    lse_dtype = getattr(torch, _results.lse_type_name(q.dtype))
    lse = q.new_empty(_results.lse_shape(tuple(q.shape)), dtype=lse_dtype)
    return _new_out(q, v, heads_first=rest[-1]), lse


def _save(ctx: Any, inputs: Arguments, output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*output, *inputs[: 3 + _TENSOR_TERMS])
    ctx.constants = inputs[3 + _TENSOR_TERMS : -1]
    ctx.set_materialize_grads(False)


def _gradients(ctx: Any, dout: Tensor | None, dlse: Tensor | None) -> Gradients:
    out, lse, q, k, v, *tensors = ctx.saved_tensors
    terms = _Terms(*tensors, *ctx.constants)
    dout = torch.zeros_like(out) if dout is None else _tensors.as_dout(dout)
    bias_grad, sinks_grad = ctx.needs_input_grad[3:5]

    def run(k: Tensor, v: Tensor, terms: _Terms) -> Any:
        return _BACKWARD(dout, q, k, v, out, lse, dlse, *terms, bias_grad)

    if terms.page_table is None:
        dq, dk, dv, dbias, dsinks = run(k, v, terms)
    else:
        # The backward kernels take no pages. Unused entries of the table may hold any number.
        pages = terms.page_table.long().clamp(0, k.shape[0] - 1)
        keys, values = (cache[pages].flatten(1, 2) for cache in (k, v))
        dq, dk, dv, dbias, dsinks = run(keys, values, terms._replace(page_table=None))
        dk, dv = _summed_into_pages(dk, k, pages), _summed_into_pages(dv, v, pages)
    return dq, dk, dv, dbias if bias_grad else None, dsinks if sinks_grad else None


def _summed_into_pages(gradient: Tensor, cache: Tensor, pages: Tensor) -> Tensor:
    """Sequences may share a page."""
    by_page = gradient.reshape(pages.numel(), *cache.shape[1:])
    return torch.zeros_like(cache).index_add(0, pages.flatten(), by_page)


def _backward(*args: Any) -> tuple[Tensor, ...]:
    dlse, terms, bias_grad = args[6], args[7:-1], args[-1]
    gradients = _direct.attention_backward(
        *args[:6], dlse=dlse, bias_grad=bias_grad, **_keywords(terms)
    )
    # An operator cannot return None.
    return tuple(args[0].new_empty(0) if x is None else x for x in gradients)


def _fake_backward(dout: Tensor, q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    terms, bias_grad = _Terms(*rest[3:-1]), rest[-1]
    sources = (q, k, v, terms.bias if bias_grad else None, terms.sinks)
    return tuple(dout.new_empty(0) if x is None else x.new_empty(x.shape) for x in sources)


_ATTENTION = Operator(
    f"attention(Tensor q, Tensor k, Tensor v, {_TERMS_SCHEMA}, bool heads_first)"
    " -> (Tensor, Tensor)",
    _forward,
    _fake_forward,
    _save,
    _gradients,
)
_BACKWARD = Operator(
    "attention_backward(Tensor dout, Tensor q, Tensor k, Tensor v, Tensor out, Tensor lse,"
    f" Tensor? dlse, {_TERMS_SCHEMA}, bool bias_grad) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    _backward,
    _fake_backward,
)
