import numpy as np
import pytest

import kops
import reference
from backends import on
from reference import assert_close
from test_attention import indices


def appended(k, v, cache_lens, k_cache, v_cache, **options):
    assert kops.append_kv(k, v, cache_lens, k_cache, v_cache, **options) is None
    return k_cache, v_cache


@on("numpy", "torch-cpu", "torch-cuda", "cupy-cuda")
def test_batched_rows_into_a_contiguous_cache(backend, normal):
    new, caches = [normal(2, 3, 2, 8), normal(2, 3, 2, 4)], [normal(2, 9, 2, 8), normal(2, 9, 2, 4)]
    actual = backend.call(appended, *new, indices(6, 1), *(cache.copy() for cache in caches))
    for rows, cache, result in zip(new, caches, actual, strict=True):
        cache[0, 6:9], cache[1, 1:4] = rows
        np.testing.assert_array_equal(result, cache)


@on("numpy", "torch-cuda")
def test_packed_rows_into_pages(backend, normal):
    new, caches = normal(2, 7, 2, 8), normal(2, 4, 4, 2, 8)
    options = {
        "starts": indices(4, 0),
        "lens": indices(3, 2),
        "page_table": indices([3, 0], [1, 2]),
    }
    actual = backend.call(appended, *new, indices(3, 0), *caches.copy(), **options)
    caches[:, [3, 0, 0, 1, 1], [3, 0, 1, 0, 1]] = new[:, [4, 5, 6, 0, 1]]
    np.testing.assert_array_equal(actual, caches)


def test_explain_and_refusals_leave_the_caches_alone(normal):
    new, caches = normal(2, 1, 2, 2, 8), np.zeros((2, 1, 4, 2, 8), np.float32)
    assert kops.explain(kops.append_kv, *new, indices(0), *caches).kernel
    with pytest.raises(kops.InvalidError, match="cache_lens"):
        kops.append_kv(*new, indices(3), *caches)
    with pytest.raises(kops.InvalidError, match=r"^v_cache: .*read-only"):
        kops.append_kv(*new, indices(0), caches[0], np.broadcast_to(caches[1], caches[1].shape))
    assert not caches.any()


@on("jax-cpu")
def test_immutable_cache_is_refused(backend, normal):
    new, caches = normal(2, 1, 2, 2, 8), normal(2, 1, 4, 2, 8)
    with pytest.raises(kops.InvalidError, match=r"^k_cache: .*immutable"):
        backend.call(appended, *new, indices(0), *caches)


@on("torch-cuda")
def test_one_graph_decodes_as_the_sequences_grow(backend, torch, normal):
    steps = 40
    queries, keys, values = (normal(2, steps, heads, 64, dtype=np.float16) for heads in (8, 2, 2))
    q, k, v = inputs = [backend.put(x[:, :1]) for x in (queries, keys, values)]
    caches = backend.put(np.full((2, 6, 16, 2, 64), np.nan, np.float16)).unbind()
    table, lens = backend.put(indices([4, 0, 3], [1, 5, 2])), backend.put(indices(0, 0))

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kops.append_kv(k, v, lens, *caches, page_table=table)
        lens += 1
        out = kops.attention(q, *caches, page_table=table, k_lens=lens)

    results = []
    for step in range(steps):
        for tensor, source in zip(inputs, (queries, keys, values), strict=True):
            tensor.copy_(backend.put(source[:, step : step + 1]))
        graph.replay()
        results.append(backend.get(out))
    expected, _ = reference.attention(queries, keys, values, causal=True)
    assert_close(np.concatenate(results, axis=1), expected)
