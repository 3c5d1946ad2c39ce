"""The block-sparse operations, as kops.sparse calls them when PyTorch must see the call."""

from kops.torch._sparse_matmul import dds, dsd, sdd
from kops.torch._sparse_softmax import softmax, softmax_backward

__all__ = ["dds", "dsd", "sdd", "softmax", "softmax_backward"]
