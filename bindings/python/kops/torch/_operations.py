"""The dense operations, as kops calls them when PyTorch must see the call."""

from kops.torch._add import add
from kops.torch._attention import attention, attention_backward
from kops.torch._cache import append_kv
from kops.torch._matmul import matmul
from kops.torch._merge import merge_attention
from kops.torch._softmax import softmax, softmax_backward

__all__ = [
    "add",
    "append_kv",
    "attention",
    "attention_backward",
    "matmul",
    "merge_attention",
    "softmax",
    "softmax_backward",
]
