import numpy as np
import pytest

import kops
import reference
from backends import BACKENDS, on
from reference import assert_close


def in_parts(q, k, v, sinks, count):
    size = k.shape[1] // count
    pieces = [slice(start, start + size) for start in range(0, k.shape[1], size)]
    parts = [
        kops.attention(
            q, k[:, keys], v[:, keys], sinks=None if keys.start else sinks, return_lse=True
        )
        for keys in pieces
    ]
    return kops.merge_attention(*zip(*parts, strict=True))


@on(*BACKENDS)
@pytest.mark.parametrize("count", [1, 2, 32])
def test_parts_merge_into_the_whole(backend, normal, count):
    q, k, v, sinks = normal(2, 5, 4, 8), normal(2, 64, 2, 8), normal(2, 64, 2, 16), normal(4)
    out, lse = backend.call(in_parts, q, k, v, sinks, count)
    expected_out, expected_lse = reference.attention(q, k, v, sinks=sinks)
    assert_close(out, expected_out)
    assert_close(lse, expected_lse)


@on("numpy", "torch-cuda")
def test_packed_result_has_the_type_of_the_first_part(backend, normal):
    running, new, lse = normal(6, 2, 8), normal(6, 2, 8, dtype=np.float16), normal(2, 6)
    outs, lses = [backend.put(running), backend.put(new)], [backend.put(lse)] * 2
    out, merged_lse = map(backend.get, kops.merge_attention(outs, lses))
    assert out.dtype == np.float32
    assert_close(out, (reference.wide(running) + new) / 2)
    assert_close(merged_lse, lse + np.log(2))
    assert kops.explain(kops.merge_attention, outs, lses).kernel
