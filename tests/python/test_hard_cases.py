"""The hard cases whose right result is the binding's doing. The C++ tests have the rest."""

import numpy as np

import kops
import reference
from backends import on
from reference import assert_close
from test_attention import indices
from test_attention_backward import gradients


@on("numpy", "torch-cuda")
def test_rows_outside_sequences_are_zero_in_what_is_allocated(backend, normal):
    dout, q, k, v = (normal(946, 2, 8) for _ in range(4))
    offsets = indices(0, 144, 432, 944)

    def call_over_nan(function, *inputs, **options):
        # Leaves NaN in the memory that the allocator will hand out next.
        [backend.put(np.full(shape, np.nan, np.float32)) for shape in [q.shape, (2, 946)] * 12]
        return backend.call(function, *inputs, q_starts=offsets, **options)

    out, lse = call_over_nan(kops.attention, q, k, v, return_lse=True)
    assert_close(out, reference.packed_attention(q, k, v, offsets[:-1], np.diff(offsets))[0])
    for result in (out, lse.T, *call_over_nan(gradients, dout, q, k, v)[:3]):
        assert np.isfinite(result).all()
        assert result[943].any()
        assert not result[944:].any()
