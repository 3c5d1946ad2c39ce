"""Ring attention: the queries stay, and the keys and values visit each rank in turn.

While a rank works on one shard of keys, the next is on its way. In the backward pass the gradients
of a shard follow it one step behind, and a last pass takes them home. Running sums are in float32.
"""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from kops import _direct
from kops._errors import Error, InvalidError, UnsupportedError
from kops._execution import current_options, explain
from kops.torch import _options, _tensors
from kops.torch._operator import Gradients
from kops.torch._ring_link import Ring
from kops.torch._ring_plan import Plan

_GRADIENT_TAG = 1


def ring_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    group: Any = None,
    zigzag: bool = False,
    lens: Sequence[int] | None = None,
    scale: float | None = None,
    causal: bool = False,
    window: tuple[int | None, int | None] = (None, None),
    softcap: float | None = None,
    alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    **unsupported: Any,
) -> Any:
    """This rank's rows of kops.attention() over a sequence that a group of processes shares.

    Every rank of the group must make the call, and its backward pass, with the same options. Those
    not described here mean what they do in kops.attention(), for the whole sequence.

    Args:
        q: This rank's queries, [B, S, H, D]. S may differ between ranks, and may be 0.
        k: Its keys, [B, Sk, Hk, D].
        v: Its values, [B, Sk, Hk, Dv].
        group: A process group of torch.distributed; by default, all processes.
        zigzag: Each shard's first half lies early in the sequence and its second half late, as
            ring_shard() cuts them, so that causal work is balanced. Otherwise shards are
            consecutive, by rank.
        lens: Each rank's number of tokens, for queries and keys alike. Without it the ranks
            exchange their lengths and compare their arguments, for which the host waits.
        sinks: [H], the same on every rank. Its gradient is that of this rank's rows.
        unsupported: Any other option of kops.attention() raises UnsupportedError.
    """
    options = {
        "scale": scale,
        "causal": bool(causal),
        "window": window,
        "softcap": softcap,
        "alibi_slopes": alibi_slopes,
    }
    # Dynamo cannot follow sends and receives, so the graph breaks here.
    run = torch.compiler.disable(_run) if torch.compiler.is_compiling() else _run
    out, lse = run(q, k, v, sinks, group, bool(zigzag), lens, options, unsupported)
    return (out, lse) if return_lse else out


def _run(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    sinks: Tensor | None,
    group: Any,
    zigzag: bool,
    lens: Sequence[int] | None,
    options: dict[str, Any],
    unsupported: dict[str, Any],
) -> Any:
    _tensors.check_tensor("q", q)
    ring = Ring(group, q.device)
    dtype = _tensors.autocast_dtype(q)
    if dtype is not None:
        q, k, v = _tensors.cast(dtype, q, k, v)
    try:
        _check(q, k, v, sinks, options, unsupported)
    except Error:
        if lens is None:
            ring.gather([-1, -1, 0])  # or the others would wait for this rank forever
        raise
    if lens is None:
        q_lens, k_lens = _exchange_lens(ring, q, k, v, sinks, zigzag, options)
    else:
        q_lens = k_lens = _read_lens(ring, lens, q, k)
    plan = Plan(ring.rank, q_lens, k_lens, zigzag, options)
    return _RingAttention.apply(q, k, v, sinks, ring, plan)


def _check(
    q: Tensor, k: Tensor, v: Tensor, sinks: Any, options: dict[str, Any], others: dict[str, Any]
) -> None:
    """Everything that could fail later, when the other ranks would be left waiting."""
    for name, value in others.items():
        if value is not None and not (name == "dropout" and value == 0):
            raise UnsupportedError(f"{name}: ring attention has no such option")
    for name, tensor in (("q", q), ("k", k), ("v", v)):
        _tensors.check_tensor(name, tensor)
        if tensor.dim() != 4:
            raise InvalidError(f"{name}: expected [B, S, H, D], got shape {tuple(tensor.shape)}")
    if sinks is not None:
        _tensors.check_tensor("sinks", sinks)
    _tensors.check_constants(**options)
    with torch.no_grad():
        explain(_direct.attention, q, k, v, sinks=sinks, **options)


def _exchange_lens(
    ring: Ring, q: Tensor, k: Tensor, v: Tensor, sinks: Any, zigzag: bool, options: dict[str, Any]
) -> tuple[Sequence[int], Sequence[int]]:
    sizes = (q.shape[0], *q.shape[2:], *v.shape[2:])
    shared = (sizes, q.dtype, zigzag, options["causal"], tuple(options["window"]))
    terms = (options["scale"], options["softcap"], options["alibi_slopes"] is None, sinks is None)
    digest = zlib.crc32(repr((shared, terms)).encode())
    q_lens, k_lens, digests = zip(*ring.gather([q.shape[1], k.shape[1], digest]), strict=True)
    if -1 in q_lens:
        raise InvalidError(f"group: rank {q_lens.index(-1)} refused its arguments, and says why")
    if len(set(digests)) > 1:
        raise InvalidError(
            "group: expected the same batch, heads, head sizes, type and options on every rank;"
            f" rank {ring.rank} has q {tuple(q.shape)} and v {tuple(v.shape)} of {q.dtype}"
        )
    return q_lens, k_lens


def _read_lens(ring: Ring, lens: Sequence[int], q: Tensor, k: Tensor) -> list[int]:
    lens = [int(length) for length in lens]
    if len(lens) != ring.size or min(lens) < 0 or not lens[ring.rank] == q.shape[1] == k.shape[1]:
        raise InvalidError(
            f"lens: expected {ring.size} lengths, that of rank {ring.rank} matching its"
            f" {q.shape[1]} queries and {k.shape[1]} keys, got {lens}"
        )
    return lens


def _visitors(ring: Ring, plan: Plan, k: Tensor, v: Tensor) -> Iterator[tuple[int, Tensor, Tensor]]:
    """(step, k, v) for each rank's shard. The next one travels while the caller works."""
    for step in range(ring.size - 1):
        wait = ring.pass_on((k, v), plan.k_lens[ring.owner(step + 1)])
        yield step, k, v
        k, v = wait()
    yield ring.size - 1, k, v


class _RingAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, q: Tensor, k: Tensor, v: Tensor, sinks: Tensor | None, ring: Ring, plan: Plan
    ) -> tuple[Tensor, Tensor]:
        batch, rows, heads, _ = q.shape
        wide = torch.promote_types(q.dtype, torch.float32)
        out = q.new_empty(batch, rows, heads, v.shape[-1])
        # A sink is a part with its logit for an lse, and zeros for values.
        lse = q.new_full((batch, heads, rows), -torch.inf, dtype=wide)
        if sinks is not None:
            lse.copy_(sinks[:, None])
        sums = [
            (torch.zeros_like(out[:, run.rows], dtype=wide), lse[..., run.rows])
            for run in plan.query_runs
        ]
        for step, keys, values in _visitors(ring, plan, k, v):
            for run, mine, theirs, position in plan.meetings(ring.owner(step)):
                operands = (q[:, mine], keys[:, theirs], values[:, theirs])
                part = _direct.attention(
                    *operands, q_position=position, return_lse=True, **plan.options
                )
                sums[run] = _direct.merge_attention(*zip(sums[run], part, strict=True))
        for query_run, (run_out, run_lse) in zip(plan.query_runs, sums, strict=True):
            out[:, query_run.rows], lse[..., query_run.rows] = run_out, run_lse

        ctx.save_for_backward(q, k, v, sinks, out, lse)
        ctx.set_materialize_grads(False)
        ctx.ring, ctx.plan, ctx.options = ring, plan, _options.for_backward(current_options())
        return out, lse

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dout: Tensor | None, dlse: Tensor | None) -> Gradients:
        return *_options.run_under(ctx.options, _gradients, ctx, dout, dlse), None, None


def _gradients(ctx: Any, dout: Tensor | None, dlse: Tensor | None) -> Gradients:
    """Given the whole sequence's out and lse, each meeting's gradients are terms of a plain sum."""
    q, k, v, sinks, out, lse = ctx.saved_tensors
    ring, plan = ctx.ring, ctx.plan
    dout = torch.zeros_like(out) if dout is None else _tensors.as_dout(dout)
    dq, dk, dv = (x.new_zeros(x.shape, dtype=lse.dtype) for x in (q, k, v))
    wait = None
    for step, keys, values in _visitors(ring, plan, k, v):
        terms = []
        for _, mine, theirs, position in plan.meetings(ring.owner(step)):
            operands = (dout[:, mine], q[:, mine], keys[:, theirs], values[:, theirs])
            part = _direct.attention_backward(
                *operands,
                out[:, mine],
                lse[..., mine],
                dlse=None if dlse is None else dlse[..., mine],
                q_position=position,
                **plan.options,
            )
            dq[:, mine].add_(part.dq)
            terms.append((theirs, part.dk, part.dv))
        if wait is not None:
            dk, dv = wait()
        for theirs, dk_term, dv_term in terms:
            dk[:, theirs].add_(dk_term)
            dv[:, theirs].add_(dv_term)
        wait = ring.pass_on((dk, dv), plan.k_lens[ring.owner(step + 1)], _GRADIENT_TAG)
    dsinks = _sinks_gradient(sinks, out, lse, dout, dlse) if ctx.needs_input_grad[3] else None
    if wait is not None:
        dk, dv = wait()
    return dq.to(q.dtype), dk.to(k.dtype), dv.to(v.dtype), dsinks


def _sinks_gradient(
    sinks: Tensor, out: Tensor, lse: Tensor, dout: Tensor, dlse: Tensor | None
) -> Tensor:
    probability = (sinks[:, None] - lse.masked_fill(lse == -torch.inf, 0)).exp()
    pull = (dout.to(lse.dtype) * out).sum(-1).mT
    return (probability * (-pull if dlse is None else dlse - pull)).sum((0, 2))
