"""The operations, straight to the C module, with the arguments of the public ones.

No framework sees these calls: autograd, autocast and tracers are not asked, and a list is no array.
The kernels of kops.torch and kops.jax call them. The block-sparse ones are in kops.sparse._direct.
"""

from kops._direct._attention import append_kv, attention, attention_backward, merge_attention
from kops._direct._operations import add, matmul, softmax, softmax_backward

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
