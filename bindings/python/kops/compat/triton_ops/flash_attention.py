"""Triton's fused attention."""

from torch import Tensor

from kops._errors import InvalidError
from kops.torch import scaled_dot_product_attention
from kops.torch._tensors import without_autocast

__all__ = ["attention"]


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool | float,
    sm_scale: float | None = None,
    sequence_parallel: bool = False,
) -> Tensor:
    """Returns softmax(sm_scale * q.k) @ v, differentiably. All four are [B, H, S, D].

    The older call attention(q, k, v, sm_scale) is causal. `sequence_parallel` changes nothing.
    """
    if sm_scale is None:
        if isinstance(causal, bool):
            raise InvalidError("sm_scale: expected a number after causal, got None")
        causal, sm_scale = True, causal
    if q.dim() != 4 or not q.shape == k.shape == v.shape:
        shapes = ", ".join(str(tuple(x.shape)) for x in (q, k, v))
        raise InvalidError(f"q, k and v: expected one shape [B, H, S, D], got {shapes}")
    options = {"is_causal": bool(causal), "scale": float(sm_scale)}
    return without_autocast(scaled_dot_product_attention, q, k, v, **options)
