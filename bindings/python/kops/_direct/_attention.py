"""Attention, its gradients, the merge of partial results, and the append to a cache."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from kops import _native, _results
from kops._direct._run import run
from kops._errors import InvalidError
from kops._execution import is_dry_run
from kops._frameworks import Array, framework_of
from kops._plan import plan_of
from kops._results import shape_of

if TYPE_CHECKING:
    from kops.sparse import Layout


class AttentionOptions(NamedTuple):
    """The keywords that both passes share. kops.attention describes them."""

    scale: float | None = None
    causal: bool = False
    window: tuple[int | None, int | None] = (None, None)
    q_position: int | None = None
    softcap: float | None = None
    alibi_slopes: Array | None = None
    sinks: Array | None = None
    bias: Array | None = None
    mask: Array | None = None
    layout: "Layout | None" = None
    dropout: float = 0.0
    seed: int | Array | None = None
    q_starts: Array | None = None
    q_lens: Array | None = None
    k_starts: Array | None = None
    k_lens: Array | None = None
    max_q_len: int | None = None
    max_k_len: int | None = None
    page_table: Array | None = None

    def checked(self) -> "AttentionOptions":
        """The C module reads these fields, in this order, but cannot say what a layout is."""
        if self.layout is not None:
            plan_of(self.layout)
        return self


class AttentionGradients(NamedTuple):
    """Each has the shape and type of its tensor."""

    dq: Array
    dk: Array
    dv: Array
    dbias: Array | None
    """None unless `bias_grad` asks for it."""
    dsinks: Array | None
    """None without sinks."""


AttentionGradients.__module__ = "kops"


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
    framework = framework_of("q", q)
    if dropout and seed is None and not is_dry_run():
        seed = framework.draw_seed(q)
    opts = AttentionOptions(
        scale, causal, window, q_position, softcap, alibi_slopes, sinks, bias, mask, layout,
        dropout, seed, q_starts, q_lens, k_starts, k_lens, max_q_len, max_k_len, page_table,
    ).checked()  # fmt: skip

    result, lse = out, None
    if out is None or return_lse:
        q_shape = shape_of("q", q)
        allocate = _results.allocator_of_rows(framework, q_shape)
        if return_lse:
            lse = allocate(q, _results.lse_shape(q_shape), _results.lse_dtype(framework, q))
    if out is None:
        result = allocate(q, _results.attention_shape(q_shape, shape_of("v", v)), q.dtype)
    run(_native.kops_attention, framework, (q, k, v, result, lse, opts), ("out", out))
    return (result, lse) if return_lse else result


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
    framework = framework_of("dout", dout)
    given = AttentionOptions(**options)
    if given.dropout and given.seed is None:
        raise InvalidError(
            "seed: expected that of the forward call, to repeat its dropout, got None;"
            " pass the same seed to both calls"
        )
    if bias_grad and given.bias is None:
        raise InvalidError("bias_grad: expected False when there is no bias, got True")

    def allocate(name: str, array: Array, has_rows: bool = True) -> Array:
        shape = shape_of(name, array)
        new = _results.allocator_of_rows(framework, shape) if has_rows else framework.empty
        return new(dout, shape, _results.float_dtype(framework, dout, array))

    gradients = AttentionGradients(
        dq=allocate("q", q),
        dk=allocate("k", k),
        dv=allocate("v", v),
        dbias=allocate("bias", given.bias, has_rows=False) if bias_grad else None,
        dsinks=None if given.sinks is None else allocate("sinks", given.sinks, has_rows=False),
    )
    arguments = (dout, q, k, v, out, lse, dlse, *gradients, given.checked())
    run(_native.kops_attention_backward, framework, arguments)
    return gradients


def merge_attention(outs: Sequence[Array], lses: Sequence[Array]) -> tuple[Array, Array]:
    first = outs[0]
    framework = framework_of("outs", first)
    out = framework.empty(first, shape_of("outs", first), first.dtype)
    lse_dtype = _results.float_dtype(framework, first, lses[0])
    lse = framework.empty(first, shape_of("lses", lses[0]), lse_dtype)
    run(_native.kops_merge_attention, framework, (tuple(outs), tuple(lses), len(outs), out, lse))
    return out, lse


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
    caches = ("k_cache", k_cache), ("v_cache", v_cache)
    arguments = (k, v, cache_lens, k_cache, v_cache, (starts, lens, page_table))
    run(_native.kops_append_kv, framework_of("k", k), arguments, *caches)
