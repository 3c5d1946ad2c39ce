/* kops: tuned matmul, softmax and attention, dense and block-sparse, over DLPack tensors, on the
 * CPU and on CUDA.
 *
 * Every operation has the form op(inputs, outputs, opts, exec). `opts` is the maths, `exec` is how
 * to run it, and either may be NULL for the defaults. The caller owns all memory. A CUDA call only
 * enqueues work on exec->stream; a CPU call returns when it is done. Every function may be called
 * from any thread.
 *
 * Tensors may have any strides, alignment and byte_offset, and may be empty. All tensors of a call
 * live on one device. An output must not overlap itself or another tensor, unless the operation
 * allows "in place", which means the very same view.
 *
 * Compatibility: within libkops.so.1, functions and constants are only added, and a struct that
 * begins with `struct_size` only gains fields at its end, where zero means the default. Initialise
 * such a struct with its KOPS_*_INIT macro. */
#ifndef KOPS_KOPS_H
#define KOPS_KOPS_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifndef KOPS_API
#define KOPS_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
#define KOPS_STRUCT_INIT(type)        \
  [] {                                \
    type value{};                     \
    value.struct_size = sizeof(type); \
    return value;                     \
  }()
extern "C" {
#else
#define KOPS_STRUCT_INIT(type) {.struct_size = sizeof(type)}
#endif

/* ---- Version and errors ---------------------------------------------------------------------- */

#define KOPS_VERSION_MAJOR 1
#define KOPS_VERSION_MINOR 0
#define KOPS_VERSION_PATCH 0

/** The most axes that a tensor may have. */
#define KOPS_MAX_RANK 16

/** The loaded library's version as "major.minor.patch". The string is static. */
KOPS_API const char* kops_version(void);

/** One of kops_status_code. */
typedef int32_t kops_status;

enum kops_status_code {
  KOPS_OK = 0,
  /** The caller's mistake. Outputs are untouched. */
  KOPS_ERR_INVALID = 1,
  /** A sound request that no kernel of this build serves here. Outputs are untouched. */
  KOPS_ERR_UNSUPPORTED = 2,
  /** Host or device memory ran out. */
  KOPS_ERR_NO_MEMORY = 3,
  /** The CUDA driver, the runtime or cuBLASLt reported a failure. */
  KOPS_ERR_DEVICE = 4,
  /** A fault in kops. */
  KOPS_ERR_INTERNAL = 5
};

/** Why this thread's last failed call failed. Never NULL; valid until its next failure. */
KOPS_API const char* kops_last_error(void);

/* ---- Optional values, for options where zero is a real value --------------------------------- */

typedef struct kops_optional_f64 {
  double value;
  /** Zero selects the option's default, and `value` is ignored. */
  int64_t is_set;
} kops_optional_f64;

typedef struct kops_optional_i64 {
  int64_t value;
  /** Zero selects the option's default, and `value` is ignored. */
  int64_t is_set;
} kops_optional_i64;

/* ---- How a call runs ------------------------------------------------------------------------- */

enum kops_exec_flag {
  /** The same bits on every run: stored choices are ignored and nothing is tuned. */
  KOPS_DETERMINISTIC = 1,
  /** Check starts, lengths and page numbers on CUDA too. The operations that can take them then
   * synchronise, and are refused under capture. */
  KOPS_CHECK_INDICES = 2,
  /** Validate, choose a kernel and fill the report, but run nothing. `data` may be NULL. */
  KOPS_DRY_RUN = 4
};

enum kops_tune_policy {
  /** As the environment variable KOPS_TUNE says (`cached`, `on` or `off`); else cached. */
  KOPS_TUNE_DEFAULT = 0,
  /** Use a stored choice, else the first candidate. */
  KOPS_TUNE_CACHED = 1,
  /** Measure and store what is missing. Measuring synchronises; it is skipped under capture. */
  KOPS_TUNE_ON = 2,
  /** Always use the first candidate. */
  KOPS_TUNE_OFF = 3
};

/** Where a call's kernel came from. */
enum kops_origin {
  /** The first candidate. */
  KOPS_ORIGIN_DEFAULT = 0,
  /** An earlier measurement. */
  KOPS_ORIGIN_CACHED = 1,
  /** A measurement made by this call. */
  KOPS_ORIGIN_TUNED = 2,
  /** kops_exec.kernel. */
  KOPS_ORIGIN_FORCED = 3
};

/** What a call chose, and from what. Written on success, and only up to `struct_size`. Its strings
 * and arrays belong to kops, and last until this thread's next call that asks for a report. */
typedef struct kops_report {
  size_t struct_size;
  /** The chosen candidate, as "kernel" or "kernel:config". Empty when there is nothing to do. */
  const char* kernel;
  /** One of kops_origin. */
  int64_t origin;
  /** The bytes of workspace that the call needs, at any alignment. */
  size_t workspace_size;
  /** The candidates that can run this call, best guess first. */
  const char* const* candidates;
  size_t candidate_count;
  /** The kernels that cannot, and the reason of each. */
  const char* const* declined;
  const char* const* declined_reasons;
  size_t declined_count;
} kops_report;
#define KOPS_REPORT_INIT KOPS_STRUCT_INIT(kops_report)

typedef struct kops_exec {
  size_t struct_size;
  /** A cudaStream_t; NULL is the legacy default stream. CPU calls ignore it. */
  void* stream;
  /** Scratch memory on the tensors' device and apart from them, with any contents. NULL lets kops
   * provide it. */
  void* workspace;
  size_t workspace_size;
  /** A sum of kops_exec_flag. */
  uint32_t flags;
  /** One of kops_tune_policy. */
  int32_t tune;
  /** Run this candidate or fail. A kernel's bare name selects its first config. */
  const char* kernel;
  /** Filled when not NULL. */
  kops_report* report;
} kops_exec;
#define KOPS_EXEC_INIT KOPS_STRUCT_INIT(kops_exec)

/** Keep tuning results in `path` from now on, and forget the choices held in memory. NULL restores
 * the default: $KOPS_CACHE_DIR, else $XDG_CACHE_HOME/kops, else ~/.cache/kops. */
KOPS_API kops_status kops_set_cache_dir(const char* path);

/** Writes where tuning results are kept now, which need not exist yet; empty when the environment
 * names no place. The string lasts until this thread's next call of this function. */
KOPS_API kops_status kops_cache_dir(const char** path);

/** Let each CPU call of this process use up to `count` threads, its caller's included: 1 to 4096.
 * Zero restores the default: $KOPS_NUM_THREADS, else the affinity mask capped by the cgroup's
 * quota. Calls that have begun keep their count. A call's workspace size depends on the count. */
KOPS_API kops_status kops_set_num_threads(int64_t count);

/** Writes how many threads a CPU call may use now. Fails if that rests on a bad variable. */
KOPS_API kops_status kops_num_threads(int64_t* count);

/* ---- What works on this machine -------------------------------------------------------------- */

enum kops_system_flag {
  /** Also run each operation in each type on each device, and check its result. */
  KOPS_SELF_TEST = 1
};

/** Written on success, and only up to `struct_size`. Its strings are UTF-8, belong to kops, and
 * last until this thread's next kops_system_describe(). */
typedef struct kops_system_info {
  size_t struct_size;
  /** For people. The wording may change. */
  const char* text;
  /** The same facts for programs, as one JSON object that only gains keys. */
  const char* json;
  /** The trials that should have worked and did not. Without KOPS_SELF_TEST they are dry runs. */
  int64_t failures;
} kops_system_info;
#define KOPS_SYSTEM_INFO_INIT KOPS_STRUCT_INIT(kops_system_info)

/** Describes the devices, the driver, cuBLASLt, the cache, and which kernel serves each operation
 * in each type, with the reason and the remedy for each gap. A missing GPU is a finding, and no
 * error. `flags` is a sum of kops_system_flag. It starts CUDA on every visible GPU, must not be
 * called during a graph capture, and counts as a call that asks for a report. */
KOPS_API kops_status kops_system_describe(uint32_t flags, kops_system_info* info);

/* ---- Matmul ---------------------------------------------------------------------------------- */

enum kops_activation {
  KOPS_ACTIVATION_NONE = 0,
  KOPS_ACTIVATION_RELU = 1,
  /** The exact form, with erf. */
  KOPS_ACTIVATION_GELU = 2,
  KOPS_ACTIVATION_GELU_TANH = 3,
  KOPS_ACTIVATION_SILU = 4
};

typedef struct kops_matmul_opts {
  size_t struct_size;
  /** Default 1. */
  kops_optional_f64 alpha;
  /** Zero never reads `out`. */
  double beta;
  /** Broadcasts to `out`; of its type, or f32. */
  const DLTensor* bias;
  /** For int8 and fp8 inputs. f32: one value, [M] or [M, 1]. */
  const DLTensor* scale_a;
  /** For int8 and fp8 inputs. f32: one value, [N] or [1, N]. */
  const DLTensor* scale_b;
  /** One of kops_activation. */
  int32_t activation;
  /** Nonzero lets f32 inputs be rounded to tf32 where that is faster. */
  int32_t tf32;
} kops_matmul_opts;
#define KOPS_MATMUL_OPTS_INIT KOPS_STRUCT_INIT(kops_matmul_opts)

/** out = activation(alpha * scale_a * scale_b * (a @ b) + beta * out + bias), with NumPy's rules
 * for batch axes and vectors. f16 and bf16 give their own type or f32; f32 and f64 give their own.
 * int8 gives int32, and then takes no other term. int8 and fp8 give f16, bf16 or f32. */
KOPS_API kops_status kops_matmul(const DLTensor* a, const DLTensor* b, DLTensor* out,
                                 const kops_matmul_opts* opts, const kops_exec* exec);

/* ---- Add ------------------------------------------------------------------------------------- */

/** out = x + y, broadcasting, in one float type. In place is allowed. */
KOPS_API kops_status kops_add(const DLTensor* x, const DLTensor* y, DLTensor* out,
                              const kops_exec* exec);

/* ---- Softmax --------------------------------------------------------------------------------- */

typedef struct kops_softmax_opts {
  size_t struct_size;
  /** Negative counts from the end. Default -1. */
  kops_optional_i64 axis;
  /** Default 1. */
  kops_optional_f64 scale;
  /** Broadcasts to `x`; of its type, or f32. */
  const DLTensor* bias;
  /** Broadcasts to `x`; bool or uint8. True keeps an entry. */
  const DLTensor* mask;
  /** Nonzero gives log-softmax. */
  int64_t log;
} kops_softmax_opts;
#define KOPS_SOFTMAX_OPTS_INIT KOPS_STRUCT_INIT(kops_softmax_opts)

/** out = softmax(scale * x + bias) along one axis. A row with nothing kept, or only -inf, gives
 * zeros (log: -inf). In place is allowed. */
KOPS_API kops_status kops_softmax(const DLTensor* x, DLTensor* out, const kops_softmax_opts* opts,
                                  const kops_exec* exec);

/** The gradient of kops_softmax() for `x`, from its result and options and the result's gradient:
 * dx = scale * out * (dout - sum(out * dout)), or with `log`, scale * (dout - exp(out) *
 * sum(dout)). Entries that the mask hides get zero, and enter no sum. `opts->bias` is not read. In
 * place on `dout` or `out` is allowed. */
KOPS_API kops_status kops_softmax_backward(const DLTensor* dout, const DLTensor* out, DLTensor* dx,
                                           const kops_softmax_opts* opts, const kops_exec* exec);

/* ---- Block-sparse layouts -------------------------------------------------------------------- */

/** Which square blocks of a matrix exist. Immutable, so threads and devices may share one.
 *
 * A sparse tensor is [Z, blocks, block_size, block_size], for a batch of Z. It holds the kept
 * blocks of all heads, in ascending (head, block row, block column) order; a layout that the heads
 * share counts once for each. The dense tensors that go with it are [Z, H, rows, columns]. Leading
 * axes of size 1 may be left out of either, and the inputs of a product broadcast over Z, and the
 * dense ones over H. */
typedef struct kops_layout kops_layout;

/** Plans a layout. `grid` is on the CPU, holds only 0 and 1, as bool or any integer type, and is
 * [rows, columns], shared by the heads, or [H, rows, columns]. It is not kept. `block_size` is 16,
 * 32, 64 or 128. A grid of over 2^20 blocks a side, 2^32 cells or 2^28 ones is UNSUPPORTED. On
 * failure `*layout` is untouched. */
KOPS_API kops_status kops_layout_create(const DLTensor* grid, int64_t block_size,
                                        kops_layout** layout);

/** NULL is allowed. No call that was given the layout may still be running on another thread.
 * Enqueued CUDA work and captured graphs stay valid; the call may wait for the work. */
KOPS_API void kops_layout_destroy(kops_layout* layout);

/** Copies the plan to a device now. Otherwise the first call there does, and waits for the copy. A
 * GPU's copy belongs to the CUDA context that made it, which must outlive the layout. */
KOPS_API kops_status kops_layout_prepare(const kops_layout* layout, const DLDevice* device);

/** Written only up to `struct_size`. */
typedef struct kops_layout_info {
  size_t struct_size;
  int64_t block_size;
  /** Nonzero when the grid has no head axis. `heads` is then 1. */
  int64_t shared;
  /** The grid's shape. */
  int64_t heads;
  int64_t rows;
  int64_t columns;
  /** The ones in the grid. With a shared layout, a sparse tensor holds H times as many blocks. */
  int64_t blocks;
} kops_layout_info;
#define KOPS_LAYOUT_INFO_INIT KOPS_STRUCT_INIT(kops_layout_info)

KOPS_API kops_status kops_layout_describe(const kops_layout* layout, kops_layout_info* info);

/* ---- Block-sparse matmul --------------------------------------------------------------------- */

typedef struct kops_sparse_matmul_opts {
  size_t struct_size;
  /** Nonzero lets the sparse tensor stand for its transpose; the layout still describes it as it
   * is stored. A dense tensor is transposed by its strides. */
  int32_t transpose_sparse;
  /** Nonzero lets f32 inputs be rounded to tf32 where that is faster. */
  int32_t tf32;
} kops_sparse_matmul_opts;
#define KOPS_SPARSE_MATMUL_OPTS_INIT KOPS_STRUCT_INIT(kops_sparse_matmul_opts)

/* out = a @ b, in one float type. The letters say whether out, a and b are sparse or dense. An
 * absent block of an input counts as zeros. A NaN or an infinity in a dense input may reach results
 * that only such zeros connect it to. */

KOPS_API kops_status kops_sparse_sdd(const DLTensor* a, const DLTensor* b,
                                     const kops_layout* layout, DLTensor* out,
                                     const kops_sparse_matmul_opts* opts, const kops_exec* exec);

KOPS_API kops_status kops_sparse_dsd(const DLTensor* a, const DLTensor* b,
                                     const kops_layout* layout, DLTensor* out,
                                     const kops_sparse_matmul_opts* opts, const kops_exec* exec);

KOPS_API kops_status kops_sparse_dds(const DLTensor* a, const DLTensor* b,
                                     const kops_layout* layout, DLTensor* out,
                                     const kops_sparse_matmul_opts* opts, const kops_exec* exec);

/* ---- Block-sparse softmax -------------------------------------------------------------------- */

/** The terms are dense: they go with the [Z, H, M, N] matrix that `x` stands for, and are read only
 * where it has blocks. */
typedef struct kops_sparse_softmax_opts {
  size_t struct_size;
  /** Default 1. */
  kops_optional_f64 scale;
  /** Broadcasts to [Z, H, M, N]; of x's type, or f32. */
  const DLTensor* bias;
  /** A second bias, for key padding. Broadcasts to [Z, N]; of x's type, or f32. */
  const DLTensor* key_bias;
  /** Broadcasts to [Z, H, M, N]; bool or uint8. True keeps an entry. */
  const DLTensor* mask;
  /** Nonzero hides the columns j > i + q_position of row i. */
  int64_t causal;
  /** Default N - M, which aligns bottom-right; 0 aligns top-left. */
  kops_optional_i64 q_position;
  /** Nonzero gives NaN, as an unfused softmax does, in the rows that would otherwise be zeros. */
  int64_t nan_if_hidden;
} kops_sparse_softmax_opts;
#define KOPS_SPARSE_SOFTMAX_OPTS_INIT KOPS_STRUCT_INIT(kops_sparse_softmax_opts)

/** out = softmax(scale * x + bias + key_bias) over the stored entries of each row. A row with
 * nothing kept, or only -inf, gives zeros. In place is allowed. */
KOPS_API kops_status kops_sparse_softmax(const DLTensor* x, const kops_layout* layout,
                                         DLTensor* out, const kops_sparse_softmax_opts* opts,
                                         const kops_exec* exec);

/** dx = scale * out * (dout - sum(out * dout)), summing over each row. Of `opts` it reads only the
 * scale. In place on `dout` or `out` is allowed. */
KOPS_API kops_status kops_sparse_softmax_backward(const DLTensor* dout, const DLTensor* out,
                                                  const kops_layout* layout, DLTensor* dx,
                                                  const kops_sparse_softmax_opts* opts,
                                                  const kops_exec* exec);

/* ---- Attention ------------------------------------------------------------------------------- */

/** Query i of a sequence sits at p = i + q_position; i and the key's index j count within their
 * sequences. Index tensors are int32 or int64, on the same device as the rest. */
typedef struct kops_attention_opts {
  size_t struct_size;
  /** Multiplies q.k. Default 1 / sqrt(D). */
  kops_optional_f64 scale;
  /** When positive, a score s becomes softcap * tanh(s / softcap). */
  double softcap;
  /** Nonzero hides the keys j > p. */
  int64_t causal;
  /** Key j is visible when p - window_left <= j <= p + window_right. Default: no bound. */
  kops_optional_i64 window_left;
  kops_optional_i64 window_right;
  /** Default Sk - Sq of each sequence, which aligns bottom-right; 0 aligns top-left. */
  kops_optional_i64 q_position;
  /** Added to the scores. Broadcasts to [B, H, Sq, Sk]; of q's type, or f32. */
  const DLTensor* bias;
  /** True keeps a key. Broadcasts to [B, H, Sq, Sk]; bool or uint8. */
  const DLTensor* mask;
  /** slope * |p - j| is taken off the scores. [H] or [B, H]; any float type. */
  const DLTensor* alibi_slopes;
  /** One more logit for each head, which has no value row. [H]; any float type. */
  const DLTensor* sinks;
  /** Sequence b is rows starts[b] to starts[b] + lens[b]. In a batched tensor they default to 0 and
   * to the entry's end. A packed tensor needs `starts`: [B] with `lens`, else B + 1 running
   * offsets. Packed keys with neither take the query's. */
  const DLTensor* q_starts;
  const DLTensor* q_lens;
  const DLTensor* k_starts;
  const DLTensor* k_lens;
  /** [B, max_pages], with k_lens. Then k and v are [pages, page_size, Hk, D]. */
  const DLTensor* page_table;
  /** Hints of the longest sequences. A wrong one changes only the speed. */
  int64_t max_q_len;
  int64_t max_k_len;
  /** The chance that a probability is dropped. Which ones are depends only on the seed and on
   * (b, h, i, j), never on the kernel or the device. */
  double dropout;
  /** Dropout's seed; or a one-element int64 tensor that holds it, so that replays can differ. */
  uint64_t seed;
  const DLTensor* seed_tensor;
  /** Key j is visible only if the layout keeps block (i / block_size, j / block_size), whatever
   * q_position is. It has just enough blocks to cover a batched side, so the last may be ragged;
   * packed and paged sequences must be no longer than it. */
  const kops_layout* layout;
} kops_attention_opts;
#define KOPS_ATTENTION_OPTS_INIT KOPS_STRUCT_INIT(kops_attention_opts)

/** out = softmax(scale * q.k + ...) @ v, without storing the scores.
 *
 * Batched: q [B, Sq, H, D], k [B, Sk, Hk, D], v [B, Sk, Hk, Dv], out [B, Sq, H, Dv]. Packed: the
 * same without B. Query head h uses key head h / (H / Hk). `lse`, which may be NULL, receives the
 * log of each denominator: [B, H, Sq], or [H, T] for packed queries; f32, or f64 for f64.
 *
 * A query that sees nothing, and a padded row, give zeros and an lse of -inf. Packed rows outside
 * every sequence are untouched. */
KOPS_API kops_status kops_attention(const DLTensor* q, const DLTensor* k, const DLTensor* v,
                                    DLTensor* out, DLTensor* lse, const kops_attention_opts* opts,
                                    const kops_exec* exec);

/** The gradients of kops_attention(), from its inputs, results and options, and from the gradients
 * of its results: `dout`, and `dlse` or NULL. Each gradient has the shape and type of its tensor.
 * `dbias` and `dsinks` may be NULL; `dbias` may be f32 for any bias.
 *
 * Padded rows get zeros, and packed rows outside every sequence are untouched. Keys cannot be
 * paged, and their ranges must not overlap. Only KOPS_DETERMINISTIC makes the bits of dq repeat. */
KOPS_API kops_status kops_attention_backward(const DLTensor* dout, const DLTensor* q,
                                             const DLTensor* k, const DLTensor* v,
                                             const DLTensor* out, const DLTensor* lse,
                                             const DLTensor* dlse, DLTensor* dq, DLTensor* dk,
                                             DLTensor* dv, DLTensor* dbias, DLTensor* dsinks,
                                             const kops_attention_opts* opts,
                                             const kops_exec* exec);

/** The most partial results that one call merges. */
#define KOPS_MAX_MERGE_PARTS 32

/** Combines `count` results of kops_attention() over disjoint keys into the result over all of
 * them. Sinks must have been given to exactly one. The parts and `out` may differ in float type, so
 * that a running result can stay in f32. `lse` may be NULL. In place on one part is allowed. */
KOPS_API kops_status kops_merge_attention(const DLTensor* const* outs, const DLTensor* const* lses,
                                          size_t count, DLTensor* out, DLTensor* lse,
                                          const kops_exec* exec);

typedef struct kops_append_kv_opts {
  size_t struct_size;
  /** Where each sequence's new rows lie in k and v, as q_starts and q_lens say of q. */
  const DLTensor* starts;
  const DLTensor* lens;
  /** [B, max_pages]. Then the caches are [pages, page_size, Hk, D]. */
  const DLTensor* page_table;
} kops_append_kv_opts;
#define KOPS_APPEND_KV_OPTS_INIT KOPS_STRUCT_INIT(kops_append_kv_opts)

/** Copies new keys and values, batched or packed, into caches [B, S, Hk, D]: those of sequence b go
 * to positions cache_lens[b] onwards. `cache_lens` is [B], and is not advanced. On CUDA without
 * KOPS_CHECK_INDICES, a row whose position or page is out of range is left out. */
KOPS_API kops_status kops_append_kv(const DLTensor* k, const DLTensor* v,
                                    const DLTensor* cache_lens, DLTensor* k_cache,
                                    DLTensor* v_cache, const kops_append_kv_opts* opts,
                                    const kops_exec* exec);

#ifdef __cplusplus
}
#endif

#endif /* KOPS_KOPS_H */
