"""kops.attention, called as upstream calls its kernels."""

from typing import Any

from torch import Tensor

import kops
from kops.torch._tensors import autocast_dtype, with_dense_rows, without_autocast


def attend(q: Tensor, k: Tensor, v: Tensor, deterministic: bool = False, **options: Any) -> Any:
    if deterministic:
        with kops.options(deterministic=True):
            return attend(q, k, v, **options)
    # Upstream ignores autocast. Only what it would refuse, float32 or a mixture, is left to it.
    is_narrow = q.dtype == k.dtype == v.dtype and q.element_size() == 2
    if is_narrow and autocast_dtype(q) not in (None, q.dtype):
        return without_autocast(attend, q, k, v, **options)
    return kops.attention(with_dense_rows(q), with_dense_rows(k), with_dense_rows(v), **options)
