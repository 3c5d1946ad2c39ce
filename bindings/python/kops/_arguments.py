"""Finds the arrays among a call's arguments."""

from typing import Any

from kops._frameworks import Array

_ARRAYS = frozenset(
    "a b x y q k v dout out dx lse dlse k_cache v_cache bias key_bias mask alibi_slopes sinks scale_a scale_b q_starts q_lens k_starts k_lens page_table cache_lens starts lens seed".split()
)


def arrays_among(operands: dict[str, Any], keywords: dict[str, Any]) -> list[Array]:
    if "outs" in operands:
        return [*operands["outs"], *operands["lses"]]
    given = [value for name, value in keywords.items() if value is not None and name in _ARRAYS]
    return [*operands.values(), *given]
