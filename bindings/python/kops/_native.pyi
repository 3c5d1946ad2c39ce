# The parts of the SWIG module that the package uses. An options struct or a kops_exec is a tuple.

from typing import TypeAlias

_Fields: TypeAlias = tuple[object, ...]

KOPS_ERR_INVALID: int
KOPS_ERR_UNSUPPORTED: int
KOPS_ERR_NO_MEMORY: int
KOPS_ERR_DEVICE: int
KOPS_DETERMINISTIC: int
KOPS_CHECK_INDICES: int
KOPS_DRY_RUN: int
KOPS_TUNE_DEFAULT: int

def kops_version() -> str: ...
def kops_last_error() -> str: ...
def kops_set_cache_dir(path: bytes | None, /) -> int: ...
def kops_set_num_threads(count: int, /) -> int: ...
def kops_num_threads() -> tuple[int, int]: ...
def kops_matmul(a: object, b: object, out: object, opts: _Fields, exec: _Fields, /) -> int: ...
def kops_add(x: object, y: object, out: object, exec: _Fields, /) -> int: ...
def kops_softmax(x: object, out: object, opts: _Fields, exec: _Fields, /) -> int: ...
def kops_softmax_backward(
    dout: object, out: object, dx: object, opts: _Fields, exec: _Fields, /
) -> int: ...
def kops_layout_create(grid: object, block_size: int, /) -> tuple[int, object]: ...
def kops_layout_prepare(layout: object, device: tuple[int, int], /) -> int: ...
def kops_sparse_sdd(
    a: object, b: object, layout: object, out: object, opts: _Fields, exec: _Fields, /
) -> int: ...
def kops_sparse_dsd(
    a: object, b: object, layout: object, out: object, opts: _Fields, exec: _Fields, /
) -> int: ...
def kops_sparse_dds(
    a: object, b: object, layout: object, out: object, opts: _Fields, exec: _Fields, /
) -> int: ...
def kops_sparse_softmax(
    x: object, layout: object, out: object, opts: _Fields, exec: _Fields, /
) -> int: ...
def kops_sparse_softmax_backward(
    dout: object, out: object, layout: object, dx: object, opts: _Fields, exec: _Fields, /
) -> int: ...
def kops_attention(
    q: object, k: object, v: object, out: object, lse: object, opts: _Fields, exec: _Fields, /
) -> int: ...
def kops_attention_backward(
    dout: object,
    q: object,
    k: object,
    v: object,
    out: object,
    lse: object,
    dlse: object,
    dq: object,
    dk: object,
    dv: object,
    dbias: object,
    dsinks: object,
    opts: _Fields,
    exec: _Fields,
    /,
) -> int: ...
def kops_merge_attention(
    outs: _Fields, lses: _Fields, count: int, out: object, lse: object, exec: _Fields, /
) -> int: ...
def kops_append_kv(
    k: object,
    v: object,
    cache_lens: object,
    k_cache: object,
    v_cache: object,
    opts: _Fields,
    exec: _Fields,
    /,
) -> int: ...
def has_exchange_api(array: object, /) -> bool: ...
def work_stream(array: object, device_type: int, device_id: int, /) -> int: ...
