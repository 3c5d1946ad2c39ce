"""`triton.ops.blocksparse`. As there, each class hides the submodule of its name."""

from kops.compat.triton_ops.blocksparse.matmul import matmul
from kops.compat.triton_ops.blocksparse.softmax import softmax

__all__ = ["matmul", "softmax"]
