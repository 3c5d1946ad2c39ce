"""The append to a cache, as a function from the old caches to the new."""

import math
from collections.abc import Sequence

import jax.numpy as jnp

from kops import _direct
from kops._arguments import read_arrays
from kops._frameworks import Array
from kops.jax._arguments import submit
from kops.jax._axes import Batch
from kops.jax._buffers import Buffer
from kops.jax._primitive import Operation

_RADIX = 2**16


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
) -> tuple[Array, Array]:
    """Returns (k_cache, v_cache) as kops.append_kv would leave them, from the same arguments.

    Under jax.jit, caches that are donated or carried through a loop are updated without a copy.
    """
    operands = {"k": k, "v": v, "cache_lens": cache_lens, "k_cache": k_cache, "v_cache": v_cache}
    rows = {"starts": starts, "lens": lens, "page_table": page_table}
    read_arrays(operands, rows)
    k_cache, v_cache = submit(Append, operands | rows)
    return k_cache, v_cache


class Append(Operation):
    def run(self, **operands: Buffer) -> list[Buffer]:
        _direct.append_kv(**operands)
        return [operands["k_cache"], operands["v_cache"]]

    def formula(self, **operands: Array) -> list[Array]:
        sources = self._sources(operands)
        is_new = (sources >= 0)[..., None, None]
        caches = []
        for name in "kv":
            new, cache = operands[name], operands[f"{name}_cache"]
            rows = new.reshape(math.prod(new.shape[:-2]), *new.shape[-2:])
            caches.append(jnp.where(is_new, rows[sources], cache) if rows.size else cache)
        return caches

    def _sources(self, operands: dict[str, Array]) -> Array:
        """The new row that each slot of a cache receives, or -1.

        The kernel itself tells, by appending the rows' numbers: as two digits, which fit float32.
        """
        shape = operands["k"].shape[:-2]
        numbers = jnp.arange(math.prod(shape)).reshape(*shape, 1, 1)
        k, v = (digits.astype(jnp.float32) for digits in jnp.divmod(numbers, _RADIX))
        unused = jnp.full((*operands["k_cache"].shape[:2], 1, 1), -1, jnp.float32)
        stand_ins = {"k": k, "v": v, "k_cache": unused, "v_cache": unused}
        high, low = (x[..., 0, 0].astype(int) for x in self.derived(Append)(**operands | stand_ins))
        return jnp.maximum(high * _RADIX + low, -1)

    def fold(self, batch: Batch) -> Sequence[Array] | None:
        if "page_table" in batch.operands or len(batch.shape("k")) == 3:
            return None
        entries = batch.shape("k")[0]
        return self(**{x: batch.folded(x, len(batch.shape(x)), entries) for x in batch.operands})
