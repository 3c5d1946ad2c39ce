"""Attention, its gradients, and the merge of partial results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from kops import _direct
from kops._direct._attention import AttentionGradients
from kops._errors import UnsupportedError
from kops._frameworks import Array
from kops.jax._axes import Batch, padded
from kops.jax._buffers import Buffer
from kops.jax._launch import Result, Signature
from kops.jax._primitive import Arrays, Dual, Operation

if TYPE_CHECKING:
    from kops.sparse import Layout

_FIRST_REVERSE_ONLY = (
    "attention has first derivatives in reverse mode only, as for jax.grad and jax.vjp;"
    " for {}, write it with kops.matmul and kops.softmax"
)


@dataclass(frozen=True)
class _Pass(Operation):
    """The static keywords that both passes share."""

    scale: float | None = None
    causal: bool = False
    window: tuple[int | None, int | None] = (None, None)
    q_position: int | None = None
    softcap: float | None = None
    layout: "Layout | None" = None
    dropout: float = 0.0
    max_q_len: int | None = None
    max_k_len: int | None = None

    def arguments(self, operands: dict[str, Buffer]) -> dict[str, Any]:
        if "seed" in operands:
            operands["seed"] = operands["seed"].as_int64()
        return super().arguments(operands)

    def jvp(self, operands: Arrays, tangents: Arrays) -> Dual:
        raise UnsupportedError(_FIRST_REVERSE_ONLY.format("higher ones"))

    def folded(self, batch: Batch) -> Arrays | None:
        """The operands of one call for all examples, if there is such a call."""
        unfolded = {"sinks", "k", "v"} if "page_table" in batch.operands else {"sinks"}
        is_packed = len(batch.shape("q")) == 3 or len(batch.shape("k")) == 3
        # What dropout drops depends on the place in the batch, which folding would change.
        if is_packed or self.dropout or not unfolded.isdisjoint(batch.mapped):
            return None
        slopes = batch.operands.get("alibi_slopes")
        if slopes is not None and slopes.ndim == 1:  # neither mapped nor one for each entry
            unfolded.add("alibi_slopes")

        entries = batch.shape("q")[0]
        operands = dict(batch.operands)
        for name in sorted(operands.keys() - unfolded):
            rank = {"bias": 4, "mask": 4, "alibi_slopes": 2}.get(name, len(batch.shape(name)))
            operands[name] = batch.folded(name, rank, entries, may_share=name in ("bias", "mask"))
        return operands


@dataclass(frozen=True)
class Attention(_Pass):
    return_lse: bool = False

    def run(self, **operands: Buffer) -> Sequence[Buffer]:
        results = _direct.attention(**self.arguments(operands))
        return list(results) if self.return_lse else [results]

    def jvp(self, operands: Arrays, tangents: Arrays) -> Dual:
        if "alibi_slopes" in tangents:
            raise UnsupportedError(
                "alibi_slopes: kops has no gradient for it; wrap it in jax.lax.stop_gradient, or"
                " pass learned slopes as a bias"
            )
        out, lse = self.derived(Attention, return_lse=True, execution=self.execution)(**operands)
        changes = {f"d{name}": tangent for name, tangent in tangents.items()}
        dout, dlse = self.derived(_AttentionTangent)(**operands, out=out, lse=lse, **changes)
        return ([out, lse], [dout, dlse]) if self.return_lse else ([out], [dout])

    def fold(self, batch: Batch) -> Sequence[Array] | None:
        operands = self.folded(batch)
        return None if operands is None else self(**operands)


class _AttentionTangent(_Pass):
    """The tangents of (out, lse), linear in dq, dk and so on. Only its transpose can run."""

    def results(self, signature: Signature) -> list[Result]:
        types = {name: Result(shape, dtype) for name, shape, dtype in signature}
        return [types["out"], types["lse"]]

    def lower(self, names: tuple[str, ...], *arrays: Array) -> Sequence[Array]:
        raise UnsupportedError(_FIRST_REVERSE_ONLY.format("forward mode"))

    def transpose(
        self, cotangents: Sequence[Array | None], known: Arrays, linear: Arrays
    ) -> Arrays:
        dout, dlse = cotangents
        if dout is None:
            dout = jnp.zeros_like(known["out"])
        operands = {name: x for name, x in known.items() if name not in AttentionGradients._fields}
        backward = self.derived(AttentionBackward, bias_grad="dbias" in linear)
        gradients = backward(dout=dout, dlse=dlse, **operands)
        return named_gradients(gradients, backward.bias_grad, "sinks" in known)


@dataclass(frozen=True)
class AttentionBackward(_Pass):
    bias_grad: bool = False

    def run(self, **operands: Buffer) -> list[Buffer]:
        gradients = _direct.attention_backward(**self.arguments(operands))
        return [gradient for gradient in gradients if gradient is not None]

    def fold(self, batch: Batch) -> Sequence[Array] | None:
        # Each example has its own gradient of a term, but the kernel sums over the whole batch.
        entries = batch.shape("q")[0]
        sums_bias = self.bias_grad and padded(batch.shape("bias"), 4)[0] != entries
        operands = None if sums_bias or "sinks" in batch.operands else self.folded(batch)
        if operands is None:
            return None
        if self.bias_grad:
            operands["bias"] = batch.folded("bias", 4, entries)
        return self(**operands)


def named_gradients(results: Sequence[Array], has_dbias: bool, has_dsinks: bool) -> Arrays:
    present = {"dbias": has_dbias, "dsinks": has_dsinks}
    names = (name for name in AttentionGradients._fields if present.get(name, True))
    return dict(zip(names, results, strict=True))


class Merge(Operation):
    """Its operands are outs[0], outs[1], ..., and then as many lses."""

    def run(self, **operands: Buffer) -> Sequence[Buffer]:
        return _direct.merge_attention(*_parts(operands))

    def formula(self, **operands: Array) -> list[Array]:
        outs, lses = _parts(operands)
        logs = jnp.stack(lses)
        seen = ~jnp.isneginf(logs)
        # Rows that no part sees, and parts that see nothing, must not make a gradient NaN.
        any_seen = seen.any(axis=0)
        shift = jax.lax.stop_gradient(jnp.where(any_seen, logs.max(axis=0), 0))
        weights = jnp.exp(logs - shift)
        total = jnp.where(any_seen, weights.sum(axis=0), 1)
        shares = zip((weights / total).mT[..., None], seen.mT[..., None], outs, strict=True)
        out = sum(
            share * jnp.where(kept, part.astype(share.dtype), 0) for share, kept, part in shares
        )
        return [out, jnp.where(any_seen, shift + jnp.log(total), -jnp.inf)]

    def fold(self, batch: Batch) -> Sequence[Array]:
        entries = padded(batch.shape("outs[0]"), 4)[0]
        ranks = {name: 4 if name.startswith("outs") else 3 for name in batch.operands}
        return self(**{name: batch.folded(name, rank, entries) for name, rank in ranks.items()})


def _parts(operands: Arrays) -> tuple[list[Array], list[Array]]:
    indices = range(len(operands) // 2)
    return [operands[f"outs[{i}]"] for i in indices], [operands[f"lses[{i}]"] for i in indices]
