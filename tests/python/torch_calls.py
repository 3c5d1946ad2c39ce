"""A table of small calls that covers every operation and option that PyTorch can follow."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch

import kops
import kops.sparse

SHARED = kops.sparse.Layout([[1, 0, 1], [0, 1, 0]], 16)
PER_HEAD = kops.sparse.Layout([[[1, 0, 1], [0, 0, 0]], [[0, 1, 0], [1, 1, 0]]], 16)


class Call(NamedTuple):
    function: Callable
    shapes: list
    """Of its leading arguments, which are floats that get gradients."""
    constants: dict = {}  # noqa: RUF012
    """Its keywords. A list or a tensor among them becomes a tensor on the device."""

    def bind(self, device, dtype=torch.float32):
        """(function, inputs), the same on every call."""
        generator = torch.Generator().manual_seed(0)
        draws = (torch.randn(shape, generator=generator) for shape in self.shapes)
        keywords = {
            name: torch.as_tensor(value, device=device)
            if isinstance(value, (list, torch.Tensor))
            else value
            for name, value in self.constants.items()
        }

        def function(*inputs):
            result = self.function(*inputs, **keywords)
            return result if isinstance(result, tuple) else (result,)

        return function, [x.to(device, dtype).requires_grad_() for x in draws]


def stripes(*shape):
    """A mask that hides every third entry."""
    return (torch.arange(torch.Size(shape).numel()) % 3 != 0).view(shape)


def linear(a, weight, bias, **options):
    return kops.matmul(a, weight.T, bias=bias, alpha=0.5, **options)


def accumulate(a, b, c):
    return kops.matmul(a, b, beta=-2.0, activation="silu", out=c.clone())


def softmax(x, bias, **options):
    return kops.softmax(x, 1, bias=bias, scale=0.5, **options).clamp(min=-99)


def attention(q, k, v, bias=None, sinks=None, **options):
    out, lse = kops.attention(q, k, v, bias=bias, sinks=sinks, return_lse=True, **options)
    return out, lse.clamp(min=-99)


def packed_into(q, k, v, out, **options):
    return kops.attention(q, k, v, out=out.clone(), **options)


def merge(*parts):
    return kops.merge_attention(parts[:3], parts[3:])


def append(k, v, k_cache, v_cache, cache_lens, **options):
    caches = k_cache.clone(), v_cache.clone()
    kops.append_kv(k, v, cache_lens, *caches, **options)
    return caches


def sparse_softmax(x, bias, key_bias, **options):
    return kops.sparse.softmax(x, bias=bias, key_bias=key_bias, scale=0.5, **options)


def column_major_dsd(a, b):
    return kops.sparse.dsd(a, b.mT, SHARED, transpose_sparse=True)


QKV = [(2, 5, 4, 8), (2, 7, 2, 8), (2, 7, 2, 16)]
PACKED = [(9, 2, 8)] * 3
CALLS = {
    "linear": Call(linear, [(2, 3, 4), (5, 4), (5,)]),
    **{
        name: Call(linear, [(3, 4), (5, 4), (3, 1)], {"activation": name})
        for name in ("relu", "gelu", "gelu_tanh", "silu")
    },
    "matmul-broadcast": Call(kops.matmul, [(2, 1, 3, 4), (3, 4, 5)]),
    "matmul-shared-left": Call(kops.matmul, [(3, 4), (2, 4, 5)]),
    "vector-batch": Call(kops.matmul, [(4,), (2, 4, 5)]),
    "batch-vector": Call(kops.matmul, [(2, 3, 4), (4,)]),
    "dot": Call(kops.matmul, [(4,), (4,)]),
    "accumulate": Call(accumulate, [(3, 4), (4, 5), (3, 5)]),
    "add": Call(kops.add, [(3, 1, 4), (2, 1)]),
    "softmax": Call(softmax, [(2, 5, 3), (5, 1)], {"mask": stripes(5, 3)}),
    "log-softmax": Call(softmax, [(2, 5, 3), (3,)], {"mask": stripes(2, 5, 1), "log": True}),
    "attention": Call(attention, QKV, {"causal": True}),
    "attention-scored": Call(
        attention,
        [*QKV, (4, 1, 7), (4,)],
        {
            "scale": 0.3,
            "softcap": 2.0,
            "window": (3, 1),
            "q_position": 1,
            "alibi_slopes": [0.5, 0.25, 0.1, 0.0],
            "mask": stripes(5, 7),
            "dropout": 0.3,
            "seed": 2**64 - 5,
        },
    ),
    "attention-padded": Call(
        attention, QKV, {"q_lens": [5, 2], "k_starts": [2, 0], "k_lens": [4, 0], "max_k_len": 4}
    ),
    "attention-packed": Call(attention, PACKED, {"q_starts": [0, 3, 8], "causal": True}),
    "attention-into": Call(
        packed_into, [*PACKED, (9, 2, 8)], {"q_starts": [5, 1], "q_lens": [3, 2]}
    ),
    "attention-paged": Call(
        attention,
        [(2, 3, 2, 8), (5, 2, 1, 8), (5, 2, 1, 8)],
        {"page_table": [[4, 1, 0], [4, 2, -1]], "k_lens": [5, 3]},
    ),
    "attention-layout": Call(
        attention, [(1, 30, 2, 8), (1, 40, 2, 8), (1, 40, 2, 8)], {"layout": PER_HEAD}
    ),
    "merge": Call(merge, [(2, 3, 4, 8)] * 3 + [(2, 4, 3)] * 3),
    "append": Call(
        append,
        [(6, 2, 8), (6, 2, 4), (4, 2, 2, 8), (4, 2, 2, 4)],
        {"cache_lens": [1, 0], "starts": [0, 3, 5], "page_table": [[3, 0], [1, 2]]},
    ),
    "sdd": Call(kops.sparse.sdd, [(2, 2, 32, 5), (5, 48)], {"layout": PER_HEAD}),
    "sdd-transposed": Call(
        partial(kops.sparse.sdd, transpose_sparse=True), [(1, 48, 5), (5, 32)], {"layout": SHARED}
    ),
    "dsd": Call(kops.sparse.dsd, [(5, 16, 16), (2, 1, 48, 3)], {"layout": PER_HEAD}),
    "dsd-transposed": Call(column_major_dsd, [(2, 6, 16, 16), (2, 3, 32)]),
    "dds": Call(kops.sparse.dds, [(3, 32), (2, 5, 16, 16)], {"layout": PER_HEAD}),
    "sparse-softmax": Call(
        sparse_softmax,
        [(2, 5, 16, 16), (32, 48), (2, 48)],
        {"layout": PER_HEAD, "causal": True, "mask": stripes(48)},
    ),
    "sparse-softmax-shared": Call(
        sparse_softmax, [(6, 16, 16), (2, 1, 48), (48,)], {"layout": SHARED}
    ),
}

ONE_OF_EACH = [
    "linear",
    "add",
    "softmax",
    "attention-scored",
    "merge",
    "append",
    "sdd",
    "sparse-softmax",
]


def with_gradients(function, inputs):
    """The results, then the inputs' gradients for a loss that weighs every entry differently."""
    results = function(*inputs)
    loss = sum(
        (x * torch.arange(x.numel(), device=x.device).cos().view_as(x)).sum() for x in results
    )
    return *(x.detach() for x in results), *torch.autograd.grad(loss, inputs)
