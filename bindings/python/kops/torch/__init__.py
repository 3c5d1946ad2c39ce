"""What only PyTorch has: a stand-in for its own attention, and attention across processes.

The functions of kops and kops.sparse work with autograd, autocast and torch.compile by themselves.
Importing this package registers their operators, which a saved export needs before it is loaded.
"""

from kops.torch import _operations, _sparse  # noqa: F401
from kops.torch._ring import ring_attention
from kops.torch._ring_plan import ring_shard
from kops.torch._sdpa import scaled_dot_product_attention

__all__ = ["ring_attention", "ring_shard", "scaled_dot_product_attention"]
