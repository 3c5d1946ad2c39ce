// Generated from kops.h by bindgen 0.60.1. Do not edit: run `make bindings`.
pub const KOPS_VERSION_MAJOR: u32 = 1;
pub const KOPS_VERSION_MINOR: u32 = 0;
pub const KOPS_VERSION_PATCH: u32 = 0;
pub const KOPS_MAX_RANK: u32 = 16;
pub const KOPS_MAX_MERGE_PARTS: u32 = 32;
extern "C" {
    #[doc = " The loaded library's version as \"major.minor.patch\". The string is static."]
    pub fn kops_version() -> *const ::core::ffi::c_char;
}
#[doc = " One of kops_status_code."]
pub type kops_status = i32;
pub const KOPS_OK: kops_status_code = 0;
#[doc = " The caller's mistake. Outputs are untouched."]
pub const KOPS_ERR_INVALID: kops_status_code = 1;
#[doc = " A sound request that no kernel of this build serves here. Outputs are untouched."]
pub const KOPS_ERR_UNSUPPORTED: kops_status_code = 2;
#[doc = " Host or device memory ran out."]
pub const KOPS_ERR_NO_MEMORY: kops_status_code = 3;
#[doc = " The CUDA driver, the runtime or cuBLASLt reported a failure."]
pub const KOPS_ERR_DEVICE: kops_status_code = 4;
#[doc = " A fault in kops."]
pub const KOPS_ERR_INTERNAL: kops_status_code = 5;
pub type kops_status_code = ::core::ffi::c_uint;
extern "C" {
    #[doc = " Why this thread's last failed call failed. Never NULL; valid until its next failure."]
    pub fn kops_last_error() -> *const ::core::ffi::c_char;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct kops_optional_f64 {
    pub value: f64,
    #[doc = " Zero selects the option's default, and `value` is ignored."]
    pub is_set: i64,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct kops_optional_i64 {
    pub value: i64,
    #[doc = " Zero selects the option's default, and `value` is ignored."]
    pub is_set: i64,
}
#[doc = " The same bits on every run: stored choices are ignored and nothing is tuned."]
pub const KOPS_DETERMINISTIC: kops_exec_flag = 1;
#[doc = " Check starts, lengths and page numbers on CUDA too. The operations that can take them then"]
#[doc = " synchronise, and are refused under capture."]
pub const KOPS_CHECK_INDICES: kops_exec_flag = 2;
#[doc = " Validate, choose a kernel and fill the report, but run nothing. `data` may be NULL."]
pub const KOPS_DRY_RUN: kops_exec_flag = 4;
pub type kops_exec_flag = ::core::ffi::c_uint;
#[doc = " As the environment variable KOPS_TUNE says (`cached`, `on` or `off`); else cached."]
pub const KOPS_TUNE_DEFAULT: kops_tune_policy = 0;
#[doc = " Use a stored choice, else the first candidate."]
pub const KOPS_TUNE_CACHED: kops_tune_policy = 1;
#[doc = " Measure and store what is missing. Measuring synchronises; it is skipped under capture."]
pub const KOPS_TUNE_ON: kops_tune_policy = 2;
#[doc = " Always use the first candidate."]
pub const KOPS_TUNE_OFF: kops_tune_policy = 3;
pub type kops_tune_policy = ::core::ffi::c_uint;
#[doc = " The first candidate."]
pub const KOPS_ORIGIN_DEFAULT: kops_origin = 0;
#[doc = " An earlier measurement."]
pub const KOPS_ORIGIN_CACHED: kops_origin = 1;
#[doc = " A measurement made by this call."]
pub const KOPS_ORIGIN_TUNED: kops_origin = 2;
#[doc = " kops_exec.kernel."]
pub const KOPS_ORIGIN_FORCED: kops_origin = 3;
#[doc = " Where a call's kernel came from."]
pub type kops_origin = ::core::ffi::c_uint;
#[doc = " What a call chose, and from what. Written on success, and only up to `struct_size`. Its strings"]
#[doc = " and arrays belong to kops, and last until this thread's next call that asks for a report."]
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct kops_report {
    pub struct_size: usize,
    #[doc = " The chosen candidate, as \"kernel\" or \"kernel:config\". Empty when there is nothing to do."]
    pub kernel: *const ::core::ffi::c_char,
    #[doc = " One of kops_origin."]
    pub origin: i64,
    #[doc = " The bytes of workspace that the call needs, at any alignment."]
    pub workspace_size: usize,
    #[doc = " The candidates that can run this call, best guess first."]
    pub candidates: *const *const ::core::ffi::c_char,
    pub candidate_count: usize,
    #[doc = " The kernels that cannot, and the reason of each."]
    pub declined: *const *const ::core::ffi::c_char,
    pub declined_reasons: *const *const ::core::ffi::c_char,
    pub declined_count: usize,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct kops_exec {
    pub struct_size: usize,
    #[doc = " A cudaStream_t; NULL is the legacy default stream. CPU calls ignore it."]
    pub stream: *mut ::core::ffi::c_void,
    #[doc = " Scratch memory on the tensors' device and apart from them, with any contents. NULL lets kops"]
    #[doc = " provide it."]
    pub workspace: *mut ::core::ffi::c_void,
    pub workspace_size: usize,
    #[doc = " A sum of kops_exec_flag."]
    pub flags: u32,
    #[doc = " One of kops_tune_policy."]
    pub tune: i32,
    #[doc = " Run this candidate or fail. A kernel's bare name selects its first config."]
    pub kernel: *const ::core::ffi::c_char,
    #[doc = " Filled when not NULL."]
    pub report: *mut kops_report,
}
extern "C" {
    #[doc = " Keep tuning results in `path` from now on, and forget the choices held in memory. NULL restores"]
    #[doc = " the default: $KOPS_CACHE_DIR, else $XDG_CACHE_HOME/kops, else ~/.cache/kops."]
    pub fn kops_set_cache_dir(path: *const ::core::ffi::c_char) -> kops_status;
}
extern "C" {
    #[doc = " Writes where tuning results are kept now, which need not exist yet; empty when the environment"]
    #[doc = " names no place. The string lasts until this thread's next call of this function."]
    pub fn kops_cache_dir(path: *mut *const ::core::ffi::c_char) -> kops_status;
}
extern "C" {
    #[doc = " Let each CPU call of this process use up to `count` threads, its caller's included: 1 to 4096."]
    #[doc = " Zero restores the default: $KOPS_NUM_THREADS, else the affinity mask capped by the cgroup's"]
    #[doc = " quota. Calls that have begun keep their count. A call's workspace size depends on the count."]
    pub fn kops_set_num_threads(count: i64) -> kops_status;
}
extern "C" {
    #[doc = " Writes how many threads a CPU call may use now. Fails if that rests on a bad variable."]
    pub fn kops_num_threads(count: *mut i64) -> kops_status;
}
#[doc = " Also run each operation in each type on each device, and check its result."]
pub const KOPS_SELF_TEST: kops_system_flag = 1;
pub type kops_system_flag = ::core::ffi::c_uint;
#[doc = " Written on success, and only up to `struct_size`. Its strings are UTF-8, belong to kops, and"]
#[doc = " last until this thread's next kops_system_describe()."]
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct kops_system_info {
    pub struct_size: usize,
    #[doc = " For people. The wording may change."]
    pub text: *const ::core::ffi::c_char,
    #[doc = " The same facts for programs, as one JSON object that only gains keys."]
    pub json: *const ::core::ffi::c_char,
    #[doc = " The trials that should have worked and did not. Without KOPS_SELF_TEST they are dry runs."]
    pub failures: i64,
}
extern "C" {
    #[doc = " Describes the devices, the driver, cuBLASLt, the cache, and which kernel serves each operation"]
    #[doc = " in each type, with the reason and the remedy for each gap. A missing GPU is a finding, and no"]
    #[doc = " error. `flags` is a sum of kops_system_flag. It starts CUDA on every visible GPU, must not be"]
    #[doc = " called during a graph capture, and counts as a call that asks for a report."]
    pub fn kops_system_describe(flags: u32, info: *mut kops_system_info) -> kops_status;
}
pub const KOPS_ACTIVATION_NONE: kops_activation = 0;
pub const KOPS_ACTIVATION_RELU: kops_activation = 1;
#[doc = " The exact form, with erf."]
pub const KOPS_ACTIVATION_GELU: kops_activation = 2;
#[doc = " The exact form, with erf."]
pub const KOPS_ACTIVATION_GELU_TANH: kops_activation = 3;
#[doc = " The exact form, with erf."]
pub const KOPS_ACTIVATION_SILU: kops_activation = 4;
pub type kops_activation = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct kops_matmul_opts {
    pub struct_size: usize,
    #[doc = " Default 1."]
    pub alpha: kops_optional_f64,
    #[doc = " Zero never reads `out`."]
    pub beta: f64,
    #[doc = " Broadcasts to `out`; of its type, or f32."]
    pub bias: *const DLTensor,
    #[doc = " For int8 and fp8 inputs. f32: one value, [M] or [M, 1]."]
    pub scale_a: *const DLTensor,
    #[doc = " For int8 and fp8 inputs. f32: one value, [N] or [1, N]."]
    pub scale_b: *const DLTensor,
    #[doc = " One of kops_activation."]
    pub activation: i32,
    #[doc = " Nonzero lets f32 inputs be rounded to tf32 where that is faster."]
    pub tf32: i32,
}
extern "C" {
    #[doc = " out = activation(alpha * scale_a * scale_b * (a @ b) + beta * out + bias), with NumPy's rules"]
    #[doc = " for batch axes and vectors. f16 and bf16 give their own type or f32; f32 and f64 give their own."]
    #[doc = " int8 gives int32, and then takes no other term. int8 and fp8 give f16, bf16 or f32."]
    pub fn kops_matmul(
        a: *const DLTensor,
        b: *const DLTensor,
        out: *mut DLTensor,
        opts: *const kops_matmul_opts,
        exec: *const kops_exec,
    ) -> kops_status;
}
extern "C" {
    #[doc = " out = x + y, broadcasting, in one float type. In place is allowed."]
    pub fn kops_add(
        x: *const DLTensor,
        y: *const DLTensor,
        out: *mut DLTensor,
        exec: *const kops_exec,
    ) -> kops_status;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct kops_softmax_opts {
    pub struct_size: usize,
    #[doc = " Negative counts from the end. Default -1."]
    pub axis: kops_optional_i64,
    #[doc = " Default 1."]
    pub scale: kops_optional_f64,
    #[doc = " Broadcasts to `x`; of its type, or f32."]
    pub bias: *const DLTensor,
    #[doc = " Broadcasts to `x`; bool or uint8. True keeps an entry."]
    pub mask: *const DLTensor,
    #[doc = " Nonzero gives log-softmax."]
    pub log: i64,
}
extern "C" {
    #[doc = " out = softmax(scale * x + bias) along one axis. A row with nothing kept, or only -inf, gives"]
    #[doc = " zeros (log: -inf). In place is allowed."]
    pub fn kops_softmax(
        x: *const DLTensor,
        out: *mut DLTensor,
        opts: *const kops_softmax_opts,
        exec: *const kops_exec,
    ) -> kops_status;
}
extern "C" {
    #[doc = " The gradient of kops_softmax() for `x`, from its result and options and the result's gradient:"]
    #[doc = " dx = scale * out * (dout - sum(out * dout)), or with `log`, scale * (dout - exp(out) *"]
    #[doc = " sum(dout)). Entries that the mask hides get zero, and enter no sum. `opts->bias` is not read. In"]
    #[doc = " place on `dout` or `out` is allowed."]
    pub fn kops_softmax_backward(
        dout: *const DLTensor,
        out: *const DLTensor,
        dx: *mut DLTensor,
        opts: *const kops_softmax_opts,
        exec: *const kops_exec,
    ) -> kops_status;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct kops_layout {
    _unused: [u8; 0],
}
extern "C" {
    #[doc = " Plans a layout. `grid` is on the CPU, holds only 0 and 1, as bool or any integer type, and is"]
    #[doc = " [rows, columns], shared by the heads, or [H, rows, columns]. It is not kept. `block_size` is 16,"]
    #[doc = " 32, 64 or 128. A grid of over 2^20 blocks a side, 2^32 cells or 2^28 ones is UNSUPPORTED. On"]
    #[doc = " failure `*layout` is untouched."]
    pub fn kops_layout_create(
        grid: *const DLTensor,
        block_size: i64,
        layout: *mut *mut kops_layout,
    ) -> kops_status;
}
extern "C" {
    #[doc = " NULL is allowed. No call that was given the layout may still be running on another thread."]
    #[doc = " Enqueued CUDA work and captured graphs stay valid; the call may wait for the work."]
    pub fn kops_layout_destroy(layout: *mut kops_layout);
}
extern "C" {
    #[doc = " Copies the plan to a device now. Otherwise the first call there does, and waits for the copy. A"]
    #[doc = " GPU's copy belongs to the CUDA context that made it, which must outlive the layout."]
    pub fn kops_layout_prepare(layout: *const kops_layout, device: *const DLDevice) -> kops_status;
}
#[doc = " Written only up to `struct_size`."]
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct kops_layout_info {
    pub struct_size: usize,
    pub block_size: i64,
    #[doc = " Nonzero when the grid has no head axis. `heads` is then 1."]
    pub shared: i64,
    #[doc = " The grid's shape."]
    pub heads: i64,
    pub rows: i64,
    pub columns: i64,
    #[doc = " The ones in the grid. With a shared layout, a sparse tensor holds H times as many blocks."]
    pub blocks: i64,
}
extern "C" {
    pub fn kops_layout_describe(
        layout: *const kops_layout,
        info: *mut kops_layout_info,
    ) -> kops_status;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct kops_sparse_matmul_opts {
    pub struct_size: usize,
    #[doc = " Nonzero lets the sparse tensor stand for its transpose; the layout still describes it as it"]
    #[doc = " is stored. A dense tensor is transposed by its strides."]
    pub transpose_sparse: i32,
    #[doc = " Nonzero lets f32 inputs be rounded to tf32 where that is faster."]
    pub tf32: i32,
}
extern "C" {
    pub fn kops_sparse_sdd(
        a: *const DLTensor,
        b: *const DLTensor,
        layout: *const kops_layout,
        out: *mut DLTensor,
        opts: *const kops_sparse_matmul_opts,
        exec: *const kops_exec,
    ) -> kops_status;
}
extern "C" {
    pub fn kops_sparse_dsd(
        a: *const DLTensor,
        b: *const DLTensor,
        layout: *const kops_layout,
        out: *mut DLTensor,
        opts: *const kops_sparse_matmul_opts,
        exec: *const kops_exec,
    ) -> kops_status;
}
extern "C" {
    pub fn kops_sparse_dds(
        a: *const DLTensor,
        b: *const DLTensor,
        layout: *const kops_layout,
        out: *mut DLTensor,
        opts: *const kops_sparse_matmul_opts,
        exec: *const kops_exec,
    ) -> kops_status;
}
#[doc = " The terms are dense: they go with the [Z, H, M, N] matrix that `x` stands for, and are read only"]
#[doc = " where it has blocks."]
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct kops_sparse_softmax_opts {
    pub struct_size: usize,
    #[doc = " Default 1."]
    pub scale: kops_optional_f64,
    #[doc = " Broadcasts to [Z, H, M, N]; of x's type, or f32."]
    pub bias: *const DLTensor,
    #[doc = " A second bias, for key padding. Broadcasts to [Z, N]; of x's type, or f32."]
    pub key_bias: *const DLTensor,
    #[doc = " Broadcasts to [Z, H, M, N]; bool or uint8. True keeps an entry."]
    pub mask: *const DLTensor,
    #[doc = " Nonzero hides the columns j > i + q_position of row i."]
    pub causal: i64,
    #[doc = " Default N - M, which aligns bottom-right; 0 aligns top-left."]
    pub q_position: kops_optional_i64,
    #[doc = " Nonzero gives NaN, as an unfused softmax does, in the rows that would otherwise be zeros."]
    pub nan_if_hidden: i64,
}
extern "C" {
    #[doc = " out = softmax(scale * x + bias + key_bias) over the stored entries of each row. A row with"]
    #[doc = " nothing kept, or only -inf, gives zeros. In place is allowed."]
    pub fn kops_sparse_softmax(
        x: *const DLTensor,
        layout: *const kops_layout,
        out: *mut DLTensor,
        opts: *const kops_sparse_softmax_opts,
        exec: *const kops_exec,
    ) -> kops_status;
}
extern "C" {
    #[doc = " dx = scale * out * (dout - sum(out * dout)), summing over each row. Of `opts` it reads only the"]
    #[doc = " scale. In place on `dout` or `out` is allowed."]
    pub fn kops_sparse_softmax_backward(
        dout: *const DLTensor,
        out: *const DLTensor,
        layout: *const kops_layout,
        dx: *mut DLTensor,
        opts: *const kops_sparse_softmax_opts,
        exec: *const kops_exec,
    ) -> kops_status;
}
#[doc = " Query i of a sequence sits at p = i + q_position; i and the key's index j count within their"]
#[doc = " sequences. Index tensors are int32 or int64, on the same device as the rest."]
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct kops_attention_opts {
    pub struct_size: usize,
    #[doc = " Multiplies q.k. Default 1 / sqrt(D)."]
    pub scale: kops_optional_f64,
    #[doc = " When positive, a score s becomes softcap * tanh(s / softcap)."]
    pub softcap: f64,
    #[doc = " Nonzero hides the keys j > p."]
    pub causal: i64,
    #[doc = " Key j is visible when p - window_left <= j <= p + window_right. Default: no bound."]
    pub window_left: kops_optional_i64,
    pub window_right: kops_optional_i64,
    #[doc = " Default Sk - Sq of each sequence, which aligns bottom-right; 0 aligns top-left."]
    pub q_position: kops_optional_i64,
    #[doc = " Added to the scores. Broadcasts to [B, H, Sq, Sk]; of q's type, or f32."]
    pub bias: *const DLTensor,
    #[doc = " True keeps a key. Broadcasts to [B, H, Sq, Sk]; bool or uint8."]
    pub mask: *const DLTensor,
    #[doc = " slope * |p - j| is taken off the scores. [H] or [B, H]; any float type."]
    pub alibi_slopes: *const DLTensor,
    #[doc = " One more logit for each head, which has no value row. [H]; any float type."]
    pub sinks: *const DLTensor,
    #[doc = " Sequence b is rows starts[b] to starts[b] + lens[b]. In a batched tensor they default to 0 and"]
    #[doc = " to the entry's end. A packed tensor needs `starts`: [B] with `lens`, else B + 1 running"]
    #[doc = " offsets. Packed keys with neither take the query's."]
    pub q_starts: *const DLTensor,
    pub q_lens: *const DLTensor,
    pub k_starts: *const DLTensor,
    pub k_lens: *const DLTensor,
    #[doc = " [B, max_pages], with k_lens. Then k and v are [pages, page_size, Hk, D]."]
    pub page_table: *const DLTensor,
    #[doc = " Hints of the longest sequences. A wrong one changes only the speed."]
    pub max_q_len: i64,
    pub max_k_len: i64,
    #[doc = " The chance that a probability is dropped. Which ones are depends only on the seed and on"]
    #[doc = " (b, h, i, j), never on the kernel or the device."]
    pub dropout: f64,
    #[doc = " Dropout's seed; or a one-element int64 tensor that holds it, so that replays can differ."]
    pub seed: u64,
    pub seed_tensor: *const DLTensor,
    #[doc = " Key j is visible only if the layout keeps block (i / block_size, j / block_size), whatever"]
    #[doc = " q_position is. It has just enough blocks to cover a batched side, so the last may be ragged;"]
    #[doc = " packed and paged sequences must be no longer than it."]
    pub layout: *const kops_layout,
}
extern "C" {
    #[doc = " out = softmax(scale * q.k + ...) @ v, without storing the scores."]
    #[doc = ""]
    #[doc = " Batched: q [B, Sq, H, D], k [B, Sk, Hk, D], v [B, Sk, Hk, Dv], out [B, Sq, H, Dv]. Packed: the"]
    #[doc = " same without B. Query head h uses key head h / (H / Hk). `lse`, which may be NULL, receives the"]
    #[doc = " log of each denominator: [B, H, Sq], or [H, T] for packed queries; f32, or f64 for f64."]
    #[doc = ""]
    #[doc = " A query that sees nothing, and a padded row, give zeros and an lse of -inf. Packed rows outside"]
    #[doc = " every sequence are untouched."]
    pub fn kops_attention(
        q: *const DLTensor,
        k: *const DLTensor,
        v: *const DLTensor,
        out: *mut DLTensor,
        lse: *mut DLTensor,
        opts: *const kops_attention_opts,
        exec: *const kops_exec,
    ) -> kops_status;
}
extern "C" {
    #[doc = " The gradients of kops_attention(), from its inputs, results and options, and from the gradients"]
    #[doc = " of its results: `dout`, and `dlse` or NULL. Each gradient has the shape and type of its tensor."]
    #[doc = " `dbias` and `dsinks` may be NULL; `dbias` may be f32 for any bias."]
    #[doc = ""]
    #[doc = " Padded rows get zeros, and packed rows outside every sequence are untouched. Keys cannot be"]
    #[doc = " paged, and their ranges must not overlap. Only KOPS_DETERMINISTIC makes the bits of dq repeat."]
    pub fn kops_attention_backward(
        dout: *const DLTensor,
        q: *const DLTensor,
        k: *const DLTensor,
        v: *const DLTensor,
        out: *const DLTensor,
        lse: *const DLTensor,
        dlse: *const DLTensor,
        dq: *mut DLTensor,
        dk: *mut DLTensor,
        dv: *mut DLTensor,
        dbias: *mut DLTensor,
        dsinks: *mut DLTensor,
        opts: *const kops_attention_opts,
        exec: *const kops_exec,
    ) -> kops_status;
}
extern "C" {
    #[doc = " Combines `count` results of kops_attention() over disjoint keys into the result over all of"]
    #[doc = " them. Sinks must have been given to exactly one. The parts and `out` may differ in float type, so"]
    #[doc = " that a running result can stay in f32. `lse` may be NULL. In place on one part is allowed."]
    pub fn kops_merge_attention(
        outs: *const *const DLTensor,
        lses: *const *const DLTensor,
        count: usize,
        out: *mut DLTensor,
        lse: *mut DLTensor,
        exec: *const kops_exec,
    ) -> kops_status;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct kops_append_kv_opts {
    pub struct_size: usize,
    #[doc = " Where each sequence's new rows lie in k and v, as q_starts and q_lens say of q."]
    pub starts: *const DLTensor,
    pub lens: *const DLTensor,
    #[doc = " [B, max_pages]. Then the caches are [pages, page_size, Hk, D]."]
    pub page_table: *const DLTensor,
}
extern "C" {
    #[doc = " Copies new keys and values, batched or packed, into caches [B, S, Hk, D]: those of sequence b go"]
    #[doc = " to positions cache_lens[b] onwards. `cache_lens` is [B], and is not advanced. On CUDA without"]
    #[doc = " KOPS_CHECK_INDICES, a row whose position or page is out of range is left out."]
    pub fn kops_append_kv(
        k: *const DLTensor,
        v: *const DLTensor,
        cache_lens: *const DLTensor,
        k_cache: *mut DLTensor,
        v_cache: *mut DLTensor,
        opts: *const kops_append_kv_opts,
        exec: *const kops_exec,
    ) -> kops_status;
}

impl_init!(kops_report);
impl_init!(kops_exec);
impl_init!(kops_system_info);
impl_init!(kops_matmul_opts);
impl_init!(kops_softmax_opts);
impl_init!(kops_layout_info);
impl_init!(kops_sparse_matmul_opts);
impl_init!(kops_sparse_softmax_opts);
impl_init!(kops_attention_opts);
impl_init!(kops_append_kv_opts);
