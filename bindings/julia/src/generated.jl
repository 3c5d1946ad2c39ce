# Generated from kops.h by `make bindings`. Do not edit.

const DLDeviceType = Cint

const kDLCPU = 1
const kDLCUDA = 2
const kDLCUDAHost = 3
const kDLCUDAManaged = 13

@kwdef struct DLDevice
    device_type::DLDeviceType = 0
    device_id::Int32 = 0
end

const kDLInt = 0
const kDLUInt = 1
const kDLFloat = 2
const kDLBfloat = 4
const kDLBool = 6
const kDLFloat8_e4m3fn = 10
const kDLFloat8_e5m2 = 12

@kwdef struct DLDataType
    code::UInt8 = 0
    bits::UInt8 = 0
    lanes::UInt16 = 0
end

@kwdef struct DLTensor
    data::Ptr{Cvoid} = C_NULL
    device::DLDevice = DLDevice()
    ndim::Int32 = 0
    dtype::DLDataType = DLDataType()
    shape::Ptr{Int64} = C_NULL
    strides::Ptr{Int64} = C_NULL
    byte_offset::UInt64 = 0
end

const KOPS_VERSION_MAJOR = 1
const KOPS_VERSION_MINOR = 0
const KOPS_VERSION_PATCH = 0
"The most axes that a tensor may have."
const KOPS_MAX_RANK = 16

"The loaded library's version as \"major.minor.patch\". The string is static."
function kops_version()
    return @ccall gc_safe=true $(address(:kops_version))()::Ptr{Cchar}
end

"One of kops_status_code."
const kops_status = Int32

const KOPS_OK = 0
"The caller's mistake. Outputs are untouched."
const KOPS_ERR_INVALID = 1
"A sound request that no kernel of this build serves here. Outputs are untouched."
const KOPS_ERR_UNSUPPORTED = 2
"Host or device memory ran out."
const KOPS_ERR_NO_MEMORY = 3
"The CUDA driver, the runtime or cuBLASLt reported a failure."
const KOPS_ERR_DEVICE = 4
"A fault in kops."
const KOPS_ERR_INTERNAL = 5

"Why this thread's last failed call failed. Never NULL; valid until its next failure."
function kops_last_error()
    return @ccall gc_safe=true $(address(:kops_last_error))()::Ptr{Cchar}
end

@kwdef struct kops_optional_f64
    value::Float64 = 0
    "Zero selects the option's default, and `value` is ignored."
    is_set::Int64 = 0
end

@kwdef struct kops_optional_i64
    value::Int64 = 0
    "Zero selects the option's default, and `value` is ignored."
    is_set::Int64 = 0
end

"The same bits on every run: stored choices are ignored and nothing is tuned."
const KOPS_DETERMINISTIC = 1
"""
Check starts, lengths and page numbers on CUDA too. The operations that can take them then
synchronise, and are refused under capture.
"""
const KOPS_CHECK_INDICES = 2
"Validate, choose a kernel and fill the report, but run nothing. `data` may be NULL."
const KOPS_DRY_RUN = 4
"As the environment variable KOPS_TUNE says (`cached`, `on` or `off`); else cached."
const KOPS_TUNE_DEFAULT = 0
"Use a stored choice, else the first candidate."
const KOPS_TUNE_CACHED = 1
"Measure and store what is missing. Measuring synchronises; it is skipped under capture."
const KOPS_TUNE_ON = 2
"Always use the first candidate."
const KOPS_TUNE_OFF = 3
"The first candidate."
const KOPS_ORIGIN_DEFAULT = 0
"An earlier measurement."
const KOPS_ORIGIN_CACHED = 1
"A measurement made by this call."
const KOPS_ORIGIN_TUNED = 2
"kops_exec.kernel."
const KOPS_ORIGIN_FORCED = 3

"""
What a call chose, and from what. Written on success, and only up to `struct_size`. Its strings and
arrays belong to kops, and last until this thread's next call that asks for a report.
"""
@kwdef struct kops_report
    struct_size::Csize_t = sizeof(kops_report)
    "The chosen candidate, as \"kernel\" or \"kernel:config\". Empty when there is nothing to do."
    kernel::Ptr{Cchar} = C_NULL
    "One of kops_origin."
    origin::Int64 = 0
    "The bytes of workspace that the call needs, at any alignment."
    workspace_size::Csize_t = 0
    "The candidates that can run this call, best guess first."
    candidates::Ptr{Ptr{Cchar}} = C_NULL
    candidate_count::Csize_t = 0
    "The kernels that cannot, and the reason of each."
    declined::Ptr{Ptr{Cchar}} = C_NULL
    declined_reasons::Ptr{Ptr{Cchar}} = C_NULL
    declined_count::Csize_t = 0
end

@kwdef struct kops_exec
    struct_size::Csize_t = sizeof(kops_exec)
    "A cudaStream_t; NULL is the legacy default stream. CPU calls ignore it."
    stream::Ptr{Cvoid} = C_NULL
    """
    Scratch memory on the tensors' device and apart from them, with any contents. NULL lets kops
    provide it.
    """
    workspace::Ptr{Cvoid} = C_NULL
    workspace_size::Csize_t = 0
    "A sum of kops_exec_flag."
    flags::UInt32 = 0
    "One of kops_tune_policy."
    tune::Int32 = 0
    "Run this candidate or fail. A kernel's bare name selects its first config."
    kernel::Ptr{Cchar} = C_NULL
    "Filled when not NULL."
    report::Ptr{kops_report} = C_NULL
end

"""
Keep tuning results in `path` from now on, and forget the choices held in memory. NULL restores the
default: \$KOPS_CACHE_DIR, else \$XDG_CACHE_HOME/kops, else ~/.cache/kops.
"""
function kops_set_cache_dir(path)
    return @ccall gc_safe=true $(address(:kops_set_cache_dir))(path::Cstring)::kops_status
end

"""
Writes where tuning results are kept now, which need not exist yet; empty when the environment names
no place. The string lasts until this thread's next call of this function.
"""
function kops_cache_dir(path)
    return @ccall gc_safe=true $(address(:kops_cache_dir))(path::Ptr{Ptr{Cchar}})::kops_status
end

"""
Let each CPU call of this process use up to `count` threads, its caller's included: 1 to 4096. Zero
restores the default: \$KOPS_NUM_THREADS, else the affinity mask capped by the cgroup's quota. Calls
that have begun keep their count. A call's workspace size depends on the count.
"""
function kops_set_num_threads(count)
    return @ccall gc_safe=true $(address(:kops_set_num_threads))(count::Int64)::kops_status
end

"Writes how many threads a CPU call may use now. Fails if that rests on a bad variable."
function kops_num_threads(count)
    return @ccall gc_safe=true $(address(:kops_num_threads))(count::Ptr{Int64})::kops_status
end

"Also run each operation in each type on each device, and check its result."
const KOPS_SELF_TEST = 1

"""
Written on success, and only up to `struct_size`. Its strings are UTF-8, belong to kops, and last
until this thread's next kops_system_describe().
"""
@kwdef struct kops_system_info
    struct_size::Csize_t = sizeof(kops_system_info)
    "For people. The wording may change."
    text::Ptr{Cchar} = C_NULL
    "The same facts for programs, as one JSON object that only gains keys."
    json::Ptr{Cchar} = C_NULL
    "The trials that should have worked and did not. Without KOPS_SELF_TEST they are dry runs."
    failures::Int64 = 0
end

"""
Describes the devices, the driver, cuBLASLt, the cache, and which kernel serves each operation in
each type, with the reason and the remedy for each gap. A missing GPU is a finding, and no error.
`flags` is a sum of kops_system_flag. It starts CUDA on every visible GPU, must not be called during
a graph capture, and counts as a call that asks for a report.
"""
function kops_system_describe(flags, info)
    return @ccall gc_safe=true $(address(:kops_system_describe))(
        flags::UInt32, info::Ptr{kops_system_info}
    )::kops_status
end

const KOPS_ACTIVATION_NONE = 0
const KOPS_ACTIVATION_RELU = 1
"The exact form, with erf."
const KOPS_ACTIVATION_GELU = 2
const KOPS_ACTIVATION_GELU_TANH = 3
const KOPS_ACTIVATION_SILU = 4

@kwdef struct kops_matmul_opts
    struct_size::Csize_t = sizeof(kops_matmul_opts)
    "Default 1."
    alpha::kops_optional_f64 = kops_optional_f64()
    "Zero never reads `out`."
    beta::Float64 = 0
    "Broadcasts to `out`; of its type, or f32."
    bias::Ptr{DLTensor} = C_NULL
    "For int8 and fp8 inputs. f32: one value, [M] or [M, 1]."
    scale_a::Ptr{DLTensor} = C_NULL
    "For int8 and fp8 inputs. f32: one value, [N] or [1, N]."
    scale_b::Ptr{DLTensor} = C_NULL
    "One of kops_activation."
    activation::Int32 = 0
    "Nonzero lets f32 inputs be rounded to tf32 where that is faster."
    tf32::Int32 = 0
end

"""
out = activation(alpha * scale_a * scale_b * (a @ b) + beta * out + bias), with NumPy's rules for
batch axes and vectors. f16 and bf16 give their own type or f32; f32 and f64 give their own. int8
gives int32, and then takes no other term. int8 and fp8 give f16, bf16 or f32.
"""
function kops_matmul(a, b, out, opts, exec)
    return @ccall gc_safe=true $(address(:kops_matmul))(
        a::Ptr{DLTensor}, b::Ptr{DLTensor}, out::Ptr{DLTensor}, opts::Ptr{kops_matmul_opts},
        exec::Ptr{kops_exec}
    )::kops_status
end

"out = x + y, broadcasting, in one float type. In place is allowed."
function kops_add(x, y, out, exec)
    return @ccall gc_safe=true $(address(:kops_add))(
        x::Ptr{DLTensor}, y::Ptr{DLTensor}, out::Ptr{DLTensor}, exec::Ptr{kops_exec}
    )::kops_status
end

@kwdef struct kops_softmax_opts
    struct_size::Csize_t = sizeof(kops_softmax_opts)
    "Negative counts from the end. Default -1."
    axis::kops_optional_i64 = kops_optional_i64()
    "Default 1."
    scale::kops_optional_f64 = kops_optional_f64()
    "Broadcasts to `x`; of its type, or f32."
    bias::Ptr{DLTensor} = C_NULL
    "Broadcasts to `x`; bool or uint8. True keeps an entry."
    mask::Ptr{DLTensor} = C_NULL
    "Nonzero gives log-softmax."
    log::Int64 = 0
end

"""
out = softmax(scale * x + bias) along one axis. A row with nothing kept, or only -inf, gives zeros
(log: -inf). In place is allowed.
"""
function kops_softmax(x, out, opts, exec)
    return @ccall gc_safe=true $(address(:kops_softmax))(
        x::Ptr{DLTensor}, out::Ptr{DLTensor}, opts::Ptr{kops_softmax_opts}, exec::Ptr{kops_exec}
    )::kops_status
end

"""
The gradient of kops_softmax() for `x`, from its result and options and the result's gradient: dx =
scale * out * (dout - sum(out * dout)), or with `log`, scale * (dout - exp(out) * sum(dout)).
Entries that the mask hides get zero, and enter no sum. `opts->bias` is not read. In place on `dout`
or `out` is allowed.
"""
function kops_softmax_backward(dout, out, dx, opts, exec)
    return @ccall gc_safe=true $(address(:kops_softmax_backward))(
        dout::Ptr{DLTensor}, out::Ptr{DLTensor}, dx::Ptr{DLTensor}, opts::Ptr{kops_softmax_opts},
        exec::Ptr{kops_exec}
    )::kops_status
end

"""
Which square blocks of a matrix exist. Immutable, so threads and devices may share one.

A sparse tensor is [Z, blocks, block_size, block_size], for a batch of Z. It holds the kept blocks
of all heads, in ascending (head, block row, block column) order; a layout that the heads share
counts once for each. The dense tensors that go with it are [Z, H, rows, columns]. Leading axes of
size 1 may be left out of either, and the inputs of a product broadcast over Z, and the dense ones
over H.
"""
abstract type kops_layout end

"""
Plans a layout. `grid` is on the CPU, holds only 0 and 1, as bool or any integer type, and is [rows,
columns], shared by the heads, or [H, rows, columns]. It is not kept. `block_size` is 16, 32, 64 or
128. A grid of over 2^20 blocks a side, 2^32 cells or 2^28 ones is UNSUPPORTED. On failure `*layout`
is untouched.
"""
function kops_layout_create(grid, block_size, layout)
    return @ccall gc_safe=true $(address(:kops_layout_create))(
        grid::Ptr{DLTensor}, block_size::Int64, layout::Ptr{Ptr{kops_layout}}
    )::kops_status
end

"""
NULL is allowed. No call that was given the layout may still be running on another thread. Enqueued
CUDA work and captured graphs stay valid; the call may wait for the work.
"""
function kops_layout_destroy(layout)
    return @ccall gc_safe=true $(address(:kops_layout_destroy))(layout::Ptr{kops_layout})::Cvoid
end

"""
Copies the plan to a device now. Otherwise the first call there does, and waits for the copy. A
GPU's copy belongs to the CUDA context that made it, which must outlive the layout.
"""
function kops_layout_prepare(layout, device)
    return @ccall gc_safe=true $(address(:kops_layout_prepare))(
        layout::Ptr{kops_layout}, device::Ptr{DLDevice}
    )::kops_status
end

"Written only up to `struct_size`."
@kwdef struct kops_layout_info
    struct_size::Csize_t = sizeof(kops_layout_info)
    block_size::Int64 = 0
    "Nonzero when the grid has no head axis. `heads` is then 1."
    shared::Int64 = 0
    "The grid's shape."
    heads::Int64 = 0
    rows::Int64 = 0
    columns::Int64 = 0
    "The ones in the grid. With a shared layout, a sparse tensor holds H times as many blocks."
    blocks::Int64 = 0
end

function kops_layout_describe(layout, info)
    return @ccall gc_safe=true $(address(:kops_layout_describe))(
        layout::Ptr{kops_layout}, info::Ptr{kops_layout_info}
    )::kops_status
end

@kwdef struct kops_sparse_matmul_opts
    struct_size::Csize_t = sizeof(kops_sparse_matmul_opts)
    """
    Nonzero lets the sparse tensor stand for its transpose; the layout still describes it as it is
    stored. A dense tensor is transposed by its strides.
    """
    transpose_sparse::Int32 = 0
    "Nonzero lets f32 inputs be rounded to tf32 where that is faster."
    tf32::Int32 = 0
end

function kops_sparse_sdd(a, b, layout, out, opts, exec)
    return @ccall gc_safe=true $(address(:kops_sparse_sdd))(
        a::Ptr{DLTensor}, b::Ptr{DLTensor}, layout::Ptr{kops_layout}, out::Ptr{DLTensor},
        opts::Ptr{kops_sparse_matmul_opts}, exec::Ptr{kops_exec}
    )::kops_status
end

function kops_sparse_dsd(a, b, layout, out, opts, exec)
    return @ccall gc_safe=true $(address(:kops_sparse_dsd))(
        a::Ptr{DLTensor}, b::Ptr{DLTensor}, layout::Ptr{kops_layout}, out::Ptr{DLTensor},
        opts::Ptr{kops_sparse_matmul_opts}, exec::Ptr{kops_exec}
    )::kops_status
end

function kops_sparse_dds(a, b, layout, out, opts, exec)
    return @ccall gc_safe=true $(address(:kops_sparse_dds))(
        a::Ptr{DLTensor}, b::Ptr{DLTensor}, layout::Ptr{kops_layout}, out::Ptr{DLTensor},
        opts::Ptr{kops_sparse_matmul_opts}, exec::Ptr{kops_exec}
    )::kops_status
end

"""
The terms are dense: they go with the [Z, H, M, N] matrix that `x` stands for, and are read only
where it has blocks.
"""
@kwdef struct kops_sparse_softmax_opts
    struct_size::Csize_t = sizeof(kops_sparse_softmax_opts)
    "Default 1."
    scale::kops_optional_f64 = kops_optional_f64()
    "Broadcasts to [Z, H, M, N]; of x's type, or f32."
    bias::Ptr{DLTensor} = C_NULL
    "A second bias, for key padding. Broadcasts to [Z, N]; of x's type, or f32."
    key_bias::Ptr{DLTensor} = C_NULL
    "Broadcasts to [Z, H, M, N]; bool or uint8. True keeps an entry."
    mask::Ptr{DLTensor} = C_NULL
    "Nonzero hides the columns j > i + q_position of row i."
    causal::Int64 = 0
    "Default N - M, which aligns bottom-right; 0 aligns top-left."
    q_position::kops_optional_i64 = kops_optional_i64()
    "Nonzero gives NaN, as an unfused softmax does, in the rows that would otherwise be zeros."
    nan_if_hidden::Int64 = 0
end

"""
out = softmax(scale * x + bias + key_bias) over the stored entries of each row. A row with nothing
kept, or only -inf, gives zeros. In place is allowed.
"""
function kops_sparse_softmax(x, layout, out, opts, exec)
    return @ccall gc_safe=true $(address(:kops_sparse_softmax))(
        x::Ptr{DLTensor}, layout::Ptr{kops_layout}, out::Ptr{DLTensor},
        opts::Ptr{kops_sparse_softmax_opts}, exec::Ptr{kops_exec}
    )::kops_status
end

"""
dx = scale * out * (dout - sum(out * dout)), summing over each row. Of `opts` it reads only the
scale. In place on `dout` or `out` is allowed.
"""
function kops_sparse_softmax_backward(dout, out, layout, dx, opts, exec)
    return @ccall gc_safe=true $(address(:kops_sparse_softmax_backward))(
        dout::Ptr{DLTensor}, out::Ptr{DLTensor}, layout::Ptr{kops_layout}, dx::Ptr{DLTensor},
        opts::Ptr{kops_sparse_softmax_opts}, exec::Ptr{kops_exec}
    )::kops_status
end

"""
Query i of a sequence sits at p = i + q_position; i and the key's index j count within their
sequences. Index tensors are int32 or int64, on the same device as the rest.
"""
@kwdef struct kops_attention_opts
    struct_size::Csize_t = sizeof(kops_attention_opts)
    "Multiplies q.k. Default 1 / sqrt(D)."
    scale::kops_optional_f64 = kops_optional_f64()
    "When positive, a score s becomes softcap * tanh(s / softcap)."
    softcap::Float64 = 0
    "Nonzero hides the keys j > p."
    causal::Int64 = 0
    "Key j is visible when p - window_left <= j <= p + window_right. Default: no bound."
    window_left::kops_optional_i64 = kops_optional_i64()
    window_right::kops_optional_i64 = kops_optional_i64()
    "Default Sk - Sq of each sequence, which aligns bottom-right; 0 aligns top-left."
    q_position::kops_optional_i64 = kops_optional_i64()
    "Added to the scores. Broadcasts to [B, H, Sq, Sk]; of q's type, or f32."
    bias::Ptr{DLTensor} = C_NULL
    "True keeps a key. Broadcasts to [B, H, Sq, Sk]; bool or uint8."
    mask::Ptr{DLTensor} = C_NULL
    "slope * |p - j| is taken off the scores. [H] or [B, H]; any float type."
    alibi_slopes::Ptr{DLTensor} = C_NULL
    "One more logit for each head, which has no value row. [H]; any float type."
    sinks::Ptr{DLTensor} = C_NULL
    """
    Sequence b is rows starts[b] to starts[b] + lens[b]. In a batched tensor they default to 0 and
    to the entry's end. A packed tensor needs `starts`: [B] with `lens`, else B + 1 running offsets.
    Packed keys with neither take the query's.
    """
    q_starts::Ptr{DLTensor} = C_NULL
    q_lens::Ptr{DLTensor} = C_NULL
    k_starts::Ptr{DLTensor} = C_NULL
    k_lens::Ptr{DLTensor} = C_NULL
    "[B, max_pages], with k_lens. Then k and v are [pages, page_size, Hk, D]."
    page_table::Ptr{DLTensor} = C_NULL
    "Hints of the longest sequences. A wrong one changes only the speed."
    max_q_len::Int64 = 0
    max_k_len::Int64 = 0
    """
    The chance that a probability is dropped. Which ones are depends only on the seed and on (b, h,
    i, j), never on the kernel or the device.
    """
    dropout::Float64 = 0
    "Dropout's seed; or a one-element int64 tensor that holds it, so that replays can differ."
    seed::UInt64 = 0
    seed_tensor::Ptr{DLTensor} = C_NULL
    """
    Key j is visible only if the layout keeps block (i / block_size, j / block_size), whatever
    q_position is. It has just enough blocks to cover a batched side, so the last may be ragged;
    packed and paged sequences must be no longer than it.
    """
    layout::Ptr{kops_layout} = C_NULL
end

"""
out = softmax(scale * q.k + ...) @ v, without storing the scores.

Batched: q [B, Sq, H, D], k [B, Sk, Hk, D], v [B, Sk, Hk, Dv], out [B, Sq, H, Dv]. Packed: the same
without B. Query head h uses key head h / (H / Hk). `lse`, which may be NULL, receives the log of
each denominator: [B, H, Sq], or [H, T] for packed queries; f32, or f64 for f64.

A query that sees nothing, and a padded row, give zeros and an lse of -inf. Packed rows outside
every sequence are untouched.
"""
function kops_attention(q, k, v, out, lse, opts, exec)
    return @ccall gc_safe=true $(address(:kops_attention))(
        q::Ptr{DLTensor}, k::Ptr{DLTensor}, v::Ptr{DLTensor}, out::Ptr{DLTensor},
        lse::Ptr{DLTensor}, opts::Ptr{kops_attention_opts}, exec::Ptr{kops_exec}
    )::kops_status
end

"""
The gradients of kops_attention(), from its inputs, results and options, and from the gradients of
its results: `dout`, and `dlse` or NULL. Each gradient has the shape and type of its tensor. `dbias`
and `dsinks` may be NULL; `dbias` may be f32 for any bias.

Padded rows get zeros, and packed rows outside every sequence are untouched. Keys cannot be paged,
and their ranges must not overlap. Only KOPS_DETERMINISTIC makes the bits of dq repeat.
"""
function kops_attention_backward(
    dout, q, k, v, out, lse, dlse, dq, dk, dv, dbias, dsinks, opts, exec
)
    return @ccall gc_safe=true $(address(:kops_attention_backward))(
        dout::Ptr{DLTensor}, q::Ptr{DLTensor}, k::Ptr{DLTensor}, v::Ptr{DLTensor},
        out::Ptr{DLTensor}, lse::Ptr{DLTensor}, dlse::Ptr{DLTensor}, dq::Ptr{DLTensor},
        dk::Ptr{DLTensor}, dv::Ptr{DLTensor}, dbias::Ptr{DLTensor}, dsinks::Ptr{DLTensor},
        opts::Ptr{kops_attention_opts}, exec::Ptr{kops_exec}
    )::kops_status
end

"The most partial results that one call merges."
const KOPS_MAX_MERGE_PARTS = 32

"""
Combines `count` results of kops_attention() over disjoint keys into the result over all of them.
Sinks must have been given to exactly one. The parts and `out` may differ in float type, so that a
running result can stay in f32. `lse` may be NULL. In place on one part is allowed.
"""
function kops_merge_attention(outs, lses, count, out, lse, exec)
    return @ccall gc_safe=true $(address(:kops_merge_attention))(
        outs::Ptr{Ptr{DLTensor}}, lses::Ptr{Ptr{DLTensor}}, count::Csize_t, out::Ptr{DLTensor},
        lse::Ptr{DLTensor}, exec::Ptr{kops_exec}
    )::kops_status
end

@kwdef struct kops_append_kv_opts
    struct_size::Csize_t = sizeof(kops_append_kv_opts)
    "Where each sequence's new rows lie in k and v, as q_starts and q_lens say of q."
    starts::Ptr{DLTensor} = C_NULL
    lens::Ptr{DLTensor} = C_NULL
    "[B, max_pages]. Then the caches are [pages, page_size, Hk, D]."
    page_table::Ptr{DLTensor} = C_NULL
end

"""
Copies new keys and values, batched or packed, into caches [B, S, Hk, D]: those of sequence b go to
positions cache_lens[b] onwards. `cache_lens` is [B], and is not advanced. On CUDA without
KOPS_CHECK_INDICES, a row whose position or page is out of range is left out.
"""
function kops_append_kv(k, v, cache_lens, k_cache, v_cache, opts, exec)
    return @ccall gc_safe=true $(address(:kops_append_kv))(
        k::Ptr{DLTensor}, v::Ptr{DLTensor}, cache_lens::Ptr{DLTensor}, k_cache::Ptr{DLTensor},
        v_cache::Ptr{DLTensor}, opts::Ptr{kops_append_kv_opts}, exec::Ptr{kops_exec}
    )::kops_status
end
