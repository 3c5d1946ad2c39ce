"""Tuned matmul, softmax and attention for NumPy, PyTorch, JAX, CuPy and any DLPack producer.

No array is copied. A result is of the first argument's kind, and work on a GPU is queued on that
framework's current stream. A list or a number can stand for any input array. The block-sparse
operations are in kops.sparse, and what is peculiar to a framework in kops.torch and kops.jax.
"""

import importlib as _importlib
import typing as _typing

from kops._attention import (
    AttentionGradients,
    append_kv,
    attention,
    attention_backward,
    merge_attention,
)
from kops._errors import (
    DeviceError,
    Error,
    InternalError,
    InvalidError,
    NoMemoryError,
    UnsupportedError,
)
from kops._execution import Report, explain, options
from kops._native import kops_version as _kops_version
from kops._operations import add, matmul, softmax, softmax_backward
from kops._process import cache_dir, num_threads, set_cache_dir, set_num_threads
from kops._system import SystemInfo, describe_system

__version__ = _kops_version()

__all__ = [
    "AttentionGradients",
    "DeviceError",
    "Error",
    "InternalError",
    "InvalidError",
    "NoMemoryError",
    "Report",
    "SystemInfo",
    "UnsupportedError",
    "__version__",
    "add",
    "append_kv",
    "attention",
    "attention_backward",
    "cache_dir",
    "describe_system",
    "explain",
    "matmul",
    "merge_attention",
    "num_threads",
    "options",
    "set_cache_dir",
    "set_num_threads",
    "softmax",
    "softmax_backward",
]

if _typing.TYPE_CHECKING:
    from kops import jax as jax
    from kops import sparse as sparse
    from kops import torch as torch
else:

    def __getattr__(name: str) -> object:
        # Each needs a framework, so it is imported on first use.
        if name in ("jax", "sparse", "torch"):
            return _importlib.import_module(f"kops.{name}")
        raise AttributeError(f"module 'kops' has no attribute {name!r}")
