// The exported functions. No exception passes this file.
#include <kops/kops.h>

#include <array>
#include <cstdio>
#include <exception>
#include <new>
#include <string>

#include "api/struct_reader.hpp"
#include "core/error.hpp"
#include "core/log.hpp"
#include "core/per_thread.hpp"
#include "core/sized_struct.hpp"
#include "cpu/thread_count.hpp"
#include "info/findings.hpp"
#include "layout/layout.hpp"
#include "ops/operations.hpp"
#include "tune/store.hpp"

#define KOPS_QUOTE(major, minor, patch) #major "." #minor "." #patch
#define KOPS_VERSION_TEXT(major, minor, patch) KOPS_QUOTE(major, minor, patch)

namespace kops::api {
namespace {

// A fixed buffer, so that reporting a failed allocation needs none.
thread_local std::array<char, 1024> last_error{};

kops_status record_failure(const char* function, kops_status status, const char* cause) noexcept {
  std::snprintf(last_error.data(), last_error.size(), "%s: %s", function, cause);
  if (logging()) std::fprintf(stderr, "%s\n", last_error.data());
  return status;
}

template <class Body>
kops_status guarded(const char* function, const Body& body) noexcept {
  try {
    body();
    return KOPS_OK;
  } catch (const Error& error) {
    return record_failure(function, error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return record_failure(function, KOPS_ERR_NO_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    return record_failure(function, KOPS_ERR_INTERNAL, error.what());
  } catch (...) {
    return record_failure(function, KOPS_ERR_INTERNAL, "unknown exception");
  }
}

/// The strings that the caller borrows.
struct Lent {
  std::string cache_directory, system_text, system_json;
};

kops_exec read_exec(const kops_exec* given) {
  const kops_exec exec = read_struct("exec", given);
  if (exec.report != nullptr) check_struct_size("exec.report", *exec.report);
  return exec;
}

template <class Value>
Value& required(const char* name, Value* given) {
  if (given == nullptr) invalid(name, ": expected a pointer, got NULL");
  return *given;
}

kops_status sparse_product(const char* function, ops::SparseProduct kind,
                           const ops::SparseProductTensors& given,
                           const kops_sparse_matmul_opts* opts, const kops_exec* exec) noexcept {
  return guarded(function, [&] {
    ops::sparse_matmul(kind, given, read_struct("opts", opts), read_exec(exec));
  });
}

}  // namespace
}  // namespace kops::api

using kops::api::guarded;
using kops::api::Lent;
using kops::api::read_exec;
using kops::api::read_struct;
using kops::api::required;
using kops::api::sparse_product;
using kops::ops::SparseProduct;

const char* kops_version(void) {
  return KOPS_VERSION_TEXT(KOPS_VERSION_MAJOR, KOPS_VERSION_MINOR, KOPS_VERSION_PATCH);
}

const char* kops_last_error(void) {
  return kops::api::last_error.data();
}

kops_status kops_set_cache_dir(const char* path) {
  return guarded(__func__, [&] { kops::tune::set_cache_directory(path); });
}

kops_status kops_cache_dir(const char** path) {
  return guarded(__func__, [&] {
    const char*& result = required("path", path);
    std::string& directory = kops::per_thread<Lent>().cache_directory;
    directory = kops::tune::cache_directory();
    result = directory.c_str();
  });
}

kops_status kops_set_num_threads(int64_t count) {
  return guarded(__func__, [&] { kops::cpu::set_thread_count(count); });
}

kops_status kops_num_threads(int64_t* count) {
  return guarded(__func__, [&] { required("count", count) = kops::cpu::thread_count(); });
}

kops_status kops_system_describe(uint32_t flags, kops_system_info* info) {
  return guarded(__func__, [&] {
    kops::api::check_struct_size("info", required("info", info));
    if (flags > KOPS_SELF_TEST) {
      kops::invalid("flags: expected a sum of kops_system_flag (at most 1), got ", flags);
    }
    const kops::info::Findings findings = kops::info::examine(flags == KOPS_SELF_TEST);
    auto& lent = kops::per_thread<Lent>();
    lent.system_text = to_text(findings);
    lent.system_json = to_json(findings);
    kops::write_struct(*info, {.struct_size = 0,
                               .text = lent.system_text.c_str(),
                               .json = lent.system_json.c_str(),
                               .failures = findings.failures});
  });
}

kops_status kops_matmul(const DLTensor* a, const DLTensor* b, DLTensor* out,
                        const kops_matmul_opts* opts, const kops_exec* exec) {
  return guarded(__func__,
                 [&] { kops::ops::matmul(a, b, out, read_struct("opts", opts), read_exec(exec)); });
}

kops_status kops_add(const DLTensor* x, const DLTensor* y, DLTensor* out, const kops_exec* exec) {
  return guarded(__func__, [&] { kops::ops::add(x, y, out, read_exec(exec)); });
}

kops_status kops_softmax(const DLTensor* x, DLTensor* out, const kops_softmax_opts* opts,
                         const kops_exec* exec) {
  return guarded(__func__,
                 [&] { kops::ops::softmax(x, out, read_struct("opts", opts), read_exec(exec)); });
}

kops_status kops_softmax_backward(const DLTensor* dout, const DLTensor* out, DLTensor* dx,
                                  const kops_softmax_opts* opts, const kops_exec* exec) {
  return guarded(__func__, [&] {
    kops::ops::softmax_backward(dout, out, dx, read_struct("opts", opts), read_exec(exec));
  });
}

kops_status kops_layout_create(const DLTensor* grid, int64_t block_size, kops_layout** layout) {
  return guarded(__func__, [&] {
    kops_layout*& result = required("layout", layout);
    result = kops::ops::create_layout(grid, block_size);
  });
}

void kops_layout_destroy(kops_layout* layout) {
  delete layout;
}

kops_status kops_layout_prepare(const kops_layout* layout, const DLDevice* device) {
  return guarded(__func__, [&] {
    kops::ops::prepare_layout(required("layout", layout), required("device", device));
  });
}

kops_status kops_layout_describe(const kops_layout* layout, kops_layout_info* info) {
  return guarded(__func__, [&] {
    kops::api::check_struct_size("info", required("info", info));
    kops::write_struct(*info, required("layout", layout).info());
  });
}

kops_status kops_sparse_sdd(const DLTensor* a, const DLTensor* b, const kops_layout* layout,
                            DLTensor* out, const kops_sparse_matmul_opts* opts,
                            const kops_exec* exec) {
  return sparse_product(__func__, SparseProduct::sdd, {a, b, layout, out}, opts, exec);
}

kops_status kops_sparse_dsd(const DLTensor* a, const DLTensor* b, const kops_layout* layout,
                            DLTensor* out, const kops_sparse_matmul_opts* opts,
                            const kops_exec* exec) {
  return sparse_product(__func__, SparseProduct::dsd, {a, b, layout, out}, opts, exec);
}

kops_status kops_sparse_dds(const DLTensor* a, const DLTensor* b, const kops_layout* layout,
                            DLTensor* out, const kops_sparse_matmul_opts* opts,
                            const kops_exec* exec) {
  return sparse_product(__func__, SparseProduct::dds, {a, b, layout, out}, opts, exec);
}

kops_status kops_sparse_softmax(const DLTensor* x, const kops_layout* layout, DLTensor* out,
                                const kops_sparse_softmax_opts* opts, const kops_exec* exec) {
  return guarded(__func__, [&] {
    kops::ops::sparse_softmax(x, layout, out, read_struct("opts", opts), read_exec(exec));
  });
}

kops_status kops_sparse_softmax_backward(const DLTensor* dout, const DLTensor* out,
                                         const kops_layout* layout, DLTensor* dx,
                                         const kops_sparse_softmax_opts* opts,
                                         const kops_exec* exec) {
  return guarded(__func__, [&] {
    kops::ops::sparse_softmax_backward(dout, out, layout, dx, read_struct("opts", opts),
                                       read_exec(exec));
  });
}

kops_status kops_attention(const DLTensor* q, const DLTensor* k, const DLTensor* v, DLTensor* out,
                           DLTensor* lse, const kops_attention_opts* opts, const kops_exec* exec) {
  return guarded(__func__, [&] {
    kops::ops::attention({q, k, v, out, lse}, read_struct("opts", opts), read_exec(exec));
  });
}

kops_status kops_attention_backward(const DLTensor* dout, const DLTensor* q, const DLTensor* k,
                                    const DLTensor* v, const DLTensor* out, const DLTensor* lse,
                                    const DLTensor* dlse, DLTensor* dq, DLTensor* dk, DLTensor* dv,
                                    DLTensor* dbias, DLTensor* dsinks,
                                    const kops_attention_opts* opts, const kops_exec* exec) {
  return guarded(__func__, [&] {
    kops::ops::attention_backward({q, k, v, out, lse}, {dout, dlse, dq, dk, dv, dbias, dsinks},
                                  read_struct("opts", opts), read_exec(exec));
  });
}

kops_status kops_merge_attention(const DLTensor* const* outs, const DLTensor* const* lses,
                                 size_t count, DLTensor* out, DLTensor* lse,
                                 const kops_exec* exec) {
  return guarded(__func__,
                 [&] { kops::ops::merge_attention(outs, lses, count, out, lse, read_exec(exec)); });
}

kops_status kops_append_kv(const DLTensor* k, const DLTensor* v, const DLTensor* cache_lens,
                           DLTensor* k_cache, DLTensor* v_cache, const kops_append_kv_opts* opts,
                           const kops_exec* exec) {
  return guarded(__func__, [&] {
    kops::ops::append_kv({k, v, cache_lens, k_cache, v_cache}, read_struct("opts", opts),
                         read_exec(exec));
  });
}
