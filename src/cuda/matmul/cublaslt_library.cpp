#include "cuda/matmul/cublaslt_library.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/process_local.hpp"
#include "cuda/runtime.hpp"

namespace kops::cuda {
namespace {

using Strings = std::vector<std::string>;

constexpr std::size_t kMajor = CUBLAS_VER_MAJOR;

/// The entries of a variable such as PATH, but for the empty ones.
Strings directories_in(const char* variable) {
  Strings directories;
  for (std::string_view rest = environment(variable); !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find(':'));
    if (!entry.empty()) directories.emplace_back(entry);
    rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
  }
  return directories;
}

Strings loaded_libraries() {
  Strings paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* found) {
        static_cast<Strings*>(found)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

/// Where pip may have put packages, that of kops first. Asking Python would need the GIL, so
/// they are read from the paths of its loaded modules.
Strings python_sites() {
  Strings sites = directories_in("PYTHONPATH");
  for (const std::string& path : loaded_libraries()) {
    if (const std::size_t end = path.rfind("/kops/_native."); end != std::string::npos) {
      sites.insert(sites.begin(), path.substr(0, end));
    }
    for (const std::string_view site : {"/site-packages/", "/dist-packages/"}) {
      const std::size_t start = path.rfind(site);
      if (start != std::string::npos) sites.push_back(path.substr(0, start + site.size() - 1));
    }
  }
  return sites;
}

/// What to give dlopen(), best first. pip's copy precedes the toolkit's since a framework that is
/// imported later gets whichever was loaded, and it was tested with pip's.
Strings places_to_try(const std::string& name) {
  Strings places;
  const auto offer = [&](const auto&... directory) {
    const std::string path = concat(directory..., "/", name);
    if (std::ranges::find(places, path) != places.end()) return;
    if (access(path.c_str(), F_OK) == 0) places.push_back(path);
  };
  const auto offer_toolkit = [&](std::string_view root) {
    if (root.empty()) return;
    offer(root, "/lib64");
    offer(root, "/lib");
  };

  for (const std::string& site : python_sites()) {
    offer(site, "/nvidia/cu", kMajor, "/lib");
    offer(site, "/nvidia/cublas/lib");  // before CUDA 13
  }
  // The loader would search these too, but stop at the first copy, good or bad.
  for (const std::string& directory : directories_in("LD_LIBRARY_PATH"))
    offer(directory);
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    offer_toolkit(environment(variable));
  }
  places.push_back(name);
  offer_toolkit(concat("/usr/local/cuda-", kMajor));
  offer_toolkit("/usr/local/cuda");
  return places;
}

/// Fills `functions`, or says why this copy cannot serve.
std::optional<std::string> bind(void* library, Cublaslt& functions) {
  const char* missing = nullptr;
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr && missing == nullptr) missing = name;
  };
#define KOPS_FIND(name) find(functions.name, "cublasLt" #name);
  KOPS_CUBLASLT_FUNCTIONS(KOPS_FIND)
#undef KOPS_FIND
  if (missing != nullptr) return concat("lacks ", missing);

  const std::size_t major = functions.GetVersion() / 10000;
  if (major != kMajor) return concat("is version ", major, ", not ", kMajor);
  return std::nullopt;
}

/// Runs the search when it is constructed.
class Search {
 public:
  Search() {
    const RelaxedCapture relaxed;
    const std::string chosen(environment("KOPS_CUBLASLT"));
    if (chosen.empty()) {
      look_everywhere();
    } else if (chosen == "none" || !adopt(chosen)) {
      gap_ = {concat("KOPS_CUBLASLT is \"", chosen, "\"", consequence()),
              concat("unset it, or set it to the path of a ", name_)};
    }
    if (!functions_) log_line(gap_.reason);
  }

  [[nodiscard]] const Cublaslt* functions() const { return functions_ ? &*functions_ : nullptr; }
  [[nodiscard]] const Gap& gap() const { return gap_; }

 private:
  void look_everywhere() {
    if (adopt(name_, RTLD_NOLOAD)) return;
    for (const std::string& place : places_to_try(name_)) {
      if (adopt(place)) return;
    }
    gap_ = {concat("no usable ", name_, " was found", consequence()),
            concat("run pip install 'kops[cu", kMajor,
                   "]', add its directory to LD_LIBRARY_PATH, or set CUDA_HOME to the toolkit")};
  }

  bool adopt(const std::string& place, int flags = 0) {
    void* library = dlopen(place.c_str(), RTLD_LAZY | RTLD_LOCAL | flags);
    if (library == nullptr) {
      const char* error = dlerror();
      if (flags != RTLD_NOLOAD && error != nullptr) refuse(error);
      return false;
    }
    Cublaslt functions;
    if (const std::optional<std::string> fault = bind(library, functions)) {
      refuse(concat(place, " ", *fault));
      dlclose(library);  // or it would answer whoever asks for this name next
      return false;
    }
    functions_ = functions;
    return true;
  }

  void refuse(const std::string& why) {
    log_line("passing over a cuBLASLt: ", why);
    refusals_.push_back(why);
  }

  [[nodiscard]] std::string consequence() const {
    const std::string details = refusals_.empty() ? "" : concat(" (", join(refusals_, "; "), ")");
    return concat(details, ", so kops's own matmuls serve");
  }

  std::string name_ = concat("libcublasLt.so.", kMajor);
  Strings refusals_;
  std::optional<Cublaslt> functions_;
  Gap gap_;
};

/// Never destroyed, since other threads may still multiply while the process exits.
const Search& search() {
  static const Search* const finished = new Search;
  return *finished;
}

struct Handles {
  std::mutex mutex;
  std::map<int, cublasLtHandle_t> by_device;
};

}  // namespace

const Cublaslt* Cublaslt::get() {
  return search().functions();
}

const Gap& Cublaslt::why_absent() {
  return search().gap();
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
