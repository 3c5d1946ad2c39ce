"""The dense functions of kops, for JAX arrays.

A call that writes to an array of the caller's goes to kops._direct, which refuses JAX arrays there.
"""

from collections.abc import Sequence
from typing import Any

from kops import _direct
from kops._direct._attention import AttentionGradients, AttentionOptions
from kops._frameworks import Array, DType
from kops._results import type_name
from kops.jax._arguments import seed_words, static, submit
from kops.jax._attention import Attention, AttentionBackward, Merge, named_gradients
from kops.jax._products import Add, Matmul
from kops.jax._softmax import Softmax, SoftmaxBackward

_ATTENTION_ARRAYS = (
    "alibi_slopes", "sinks", "bias", "mask", "q_starts", "q_lens", "k_starts", "k_lens",
    "page_table",
)  # fmt: skip

append_kv = _direct.append_kv


def taken(keywords: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: keywords.pop(name, None) for name in names}


def matmul(
    a: Array, b: Array, *, out_dtype: DType | None = None, out: Array | None = None, **keywords: Any
) -> Array:
    if out is not None:
        return _direct.matmul(a, b, out_dtype=out_dtype, out=out, **keywords)
    operands = {"a": a, "b": b, **taken(keywords, "bias", "scale_a", "scale_b")}
    name = None if out_dtype is None else type_name(out_dtype)
    return submit(Matmul, operands, out_dtype=name, **keywords)[0]


def add(x: Array, y: Array, *, out: Array | None = None) -> Array:
    if out is not None:
        return _direct.add(x, y, out=out)
    return submit(Add, {"x": x, "y": y})[0]


def softmax(x: Array, axis: int = -1, *, out: Array | None = None, **keywords: Any) -> Array:
    if out is not None:
        return _direct.softmax(x, axis, out=out, **keywords)
    operands = {"x": x, **taken(keywords, "bias", "mask")}
    return submit(Softmax, operands, axis=axis, **keywords)[0]


def softmax_backward(
    dout: Array, out: Array, axis: int = -1, *, dx: Array | None = None, **keywords: Any
) -> Array:
    if dx is not None:
        return _direct.softmax_backward(dout, out, axis, dx=dx, **keywords)
    operands = {"dout": dout, "out": out, **taken(keywords, "mask")}
    return submit(SoftmaxBackward, operands, axis=axis, **keywords)[0]


def attention(q: Array, k: Array, v: Array, *, out: Array | None = None, **keywords: Any) -> Array:
    if out is not None:
        return _direct.attention(q, k, v, out=out, **keywords)
    operands = {"q": q, "k": k, "v": v, **_attention_arrays(keywords)}
    results = submit(Attention, operands, **keywords)
    return tuple(results) if len(results) > 1 else results[0]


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
    keywords = AttentionOptions(**options)._asdict()
    operands = {"dout": dout, "q": q, "k": k, "v": v, "out": out, "lse": lse, "dlse": dlse}
    operands |= _attention_arrays(keywords)
    results = submit(AttentionBackward, operands, bias_grad=bias_grad, **keywords)
    named = named_gradients(results, bias_grad, operands["sinks"] is not None)
    return AttentionGradients._make(map(named.get, AttentionGradients._fields))


def merge_attention(outs: Sequence[Array], lses: Sequence[Array]) -> tuple[Array, Array]:
    operands = {f"outs[{index}]": out for index, out in enumerate(outs)}
    operands |= {f"lses[{index}]": lse for index, lse in enumerate(lses)}
    out, lse = submit(Merge, operands)
    return out, lse


def _attention_arrays(keywords: dict[str, Any]) -> dict[str, Any]:
    """Takes them out of `keywords`."""
    arrays = taken(keywords, *_ATTENTION_ARRAYS)
    seed = keywords.pop("seed", None)
    if static("dropout", keywords.get("dropout")):
        arrays["seed"] = seed_words(seed)
    return arrays
