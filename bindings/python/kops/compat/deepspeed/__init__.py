"""`deepspeed.ops.sparse_attention`, with its names, signatures and meanings, on CUDA and the CPU.

Import from here, or call install() and leave the imports as they are.
"""

from kops.compat._aliases import install_as
from kops.compat.deepspeed.bert_sparse_self_attention import BertSparseSelfAttention
from kops.compat.deepspeed.matmul import MatMul
from kops.compat.deepspeed.softmax import Softmax
from kops.compat.deepspeed.sparse_attention_utils import SparseAttentionUtils
from kops.compat.deepspeed.sparse_self_attention import SparseSelfAttention
from kops.compat.deepspeed.sparsity_config import (
    BigBirdSparsityConfig,
    BSLongformerSparsityConfig,
    DenseSparsityConfig,
    FixedSparsityConfig,
    LocalSlidingWindowSparsityConfig,
    SparsityConfig,
    VariableSparsityConfig,
)

__all__ = [
    "BSLongformerSparsityConfig",
    "BertSparseSelfAttention",
    "BigBirdSparsityConfig",
    "DenseSparsityConfig",
    "FixedSparsityConfig",
    "LocalSlidingWindowSparsityConfig",
    "MatMul",
    "Softmax",
    "SparseAttentionUtils",
    "SparseSelfAttention",
    "SparsityConfig",
    "VariableSparsityConfig",
    "install",
]


def install() -> None:
    """Makes `deepspeed.ops.sparse_attention` and its submodules resolve to this package.

    An installed DeepSpeed is imported, and the rest of it stays as it is. Names that were imported
    from its sparse attention before this call keep their old meaning.
    """
    install_as(__name__, "deepspeed.ops.sparse_attention")
