#include "cuda/matmul/cublaslt_library.hpp"

#include <dlfcn.h>

#include <map>
#include <mutex>
#include <optional>

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/process_local.hpp"
#include "cuda/runtime.hpp"

namespace kops::cuda {
namespace {

/// The bare name comes first: it also finds a copy that a framework has loaded.
void* open_library() {
  const std::string name = concat("libcublasLt.so.", CUBLAS_VER_MAJOR);
  if (void* library = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL)) return library;
  for (const std::string_view toolkit :
       {environment("CUDA_HOME"), environment("CUDA_PATH"), std::string_view("/usr/local/cuda")}) {
    if (toolkit.empty()) continue;
    const std::string path = concat(toolkit, "/lib64/", name);
    if (void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)) return library;
  }
  log_line("cannot find ", name);
  return nullptr;
}

std::optional<Cublaslt> load() {
  const RelaxedCapture relaxed;
  void* library = open_library();
  if (library == nullptr) return std::nullopt;

  Cublaslt functions;
  bool complete = true;
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) log_line("cuBLASLt lacks ", name);
    complete = complete && function != nullptr;
  };
#define KOPS_FIND(name) find(functions.name, "cublasLt" #name);
  KOPS_CUBLASLT_FUNCTIONS(KOPS_FIND)
#undef KOPS_FIND
  return complete ? std::optional(functions) : std::nullopt;
}

struct Handles {
  std::mutex mutex;
  std::map<int, cublasLtHandle_t> by_device;
};

}  // namespace

const Cublaslt* Cublaslt::get() {
  static const std::optional<Cublaslt> library = load();
  return library ? &*library : nullptr;
}

cublasLtHandle_t Cublaslt::handle(int device) const {
  auto& handles = process_local<Handles>();
  const std::scoped_lock lock(handles.mutex);
  cublasLtHandle_t& handle = handles.by_device[device];
  if (handle == nullptr) {
    const RelaxedCapture relaxed;
    check(Create(&handle), "creating a handle");
  }
  return handle;
}

void Cublaslt::check(cublasStatus_t status, const char* action) const {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? KOPS_ERR_NO_MEMORY : KOPS_ERR_DEVICE,
       "cuBLASLt failed in ", action, ": ", GetStatusString(status));
}

}  // namespace kops::cuda
