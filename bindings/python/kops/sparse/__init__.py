"""Block-sparse layouts, matmul and softmax. Fused attention is kops.attention(..., layout=layout).

A sparse tensor is [Z, blocks, block_size, block_size], for a batch of Z. It holds the kept blocks
of all heads, in ascending (head, block row, block column) order; a layout that the heads share
counts once for each. The dense tensors that go with it are [Z, H, rows, columns]. Leading axes of
size 1 may be left out of either.
"""

from kops.sparse._builders import bigbird, fixed, from_mask, longformer, sliding_window
from kops.sparse._conversions import from_dense, to_dense
from kops.sparse._layout import Layout
from kops.sparse._operations import dds, dsd, sdd, softmax, softmax_backward

__all__ = [
    "Layout",
    "bigbird",
    "dds",
    "dsd",
    "fixed",
    "from_dense",
    "from_mask",
    "longformer",
    "sdd",
    "sliding_window",
    "softmax",
    "softmax_backward",
    "to_dense",
]
