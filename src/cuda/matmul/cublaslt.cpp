// Matmul through cuBLASLt, whose suggested algorithms are this kernel's configs.
//
// A config's name lists the algorithm's settings, so a stored one can be rebuilt for other sizes.
// Limits: see cublaslt_objection().
#include <algorithm>
#include <charconv>
#include <cstring>

#include "core/text.hpp"
#include "cuda/matmul/cublaslt_objection.hpp"
#include "cuda/matmul/cublaslt_product.hpp"

namespace kops::cuda {
namespace {

/// The tuner runs each at least four times, and the later ones do not win on long products.
int suggestions_for(const MatmulProblem& problem) {
  constexpr double kLongProduct = 0x1p36;
  const double terms = static_cast<double>(problem.m) * problem.n * problem.k;
  return terms * problem.batches.count < kLongProduct ? 8 : 4;
}

struct Setting {
  std::string_view label;
  cublasLtMatmulAlgoConfigAttributes_t attribute;
  std::size_t bytes;
};

constexpr auto kSettings = std::to_array<Setting>({
    {"a", CUBLASLT_ALGO_CONFIG_ID, 4},
    {"t", CUBLASLT_ALGO_CONFIG_TILE_ID, 4},
    {"s", CUBLASLT_ALGO_CONFIG_STAGES_ID, 4},
    {"k", CUBLASLT_ALGO_CONFIG_SPLITK_NUM, 4},
    {"r", CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, 4},
    {"w", CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, 4},
    {"o", CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, 4},
    {"i", CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, 2},
    {"c", CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, 2},
});
enum SettingIndex : std::uint8_t { kId = 0, kSplits = 3, kReduction = 4 };

/// CUDA hosts are little-endian, so a 2-byte setting is the low half of its value.
using Values = std::array<std::int32_t, kSettings.size()>;

Values read_settings(const Cublaslt& library, const cublasLtMatmulAlgo_t& algorithm) {
  Values values{};
  for (std::size_t i = 0; i < kSettings.size(); ++i) {
    std::size_t written = 0;
    library.check(library.MatmulAlgoConfigGetAttribute(&algorithm, kSettings[i].attribute,
                                                       &values[i], kSettings[i].bytes, &written),
                  "reading an algorithm");
  }
  return values;
}

std::string spell(const Values& values) {
  std::string name;
  for (std::size_t i = 0; i < kSettings.size(); ++i) {
    name += concat(kSettings[i].label, values[i]);
  }
  return name;
}

std::optional<Values> parse(std::string_view name) {
  Values values{};
  const char* position = name.data();
  const char* end = position + name.size();
  for (std::int32_t& value : values) {
    if (position == end) return std::nullopt;
    position = std::from_chars(position + 1, end, value).ptr;
  }
  return spell(values) == name ? std::optional(values) : std::nullopt;
}

bool is_trustworthy(const Values& values, std::int64_t depth) {
  const std::int64_t splits = values[kSplits];
  if (splits <= 1) return true;
  // The other schemes round partial sums to the result's type.
  constexpr int kRounding =
      CUBLASLT_REDUCTION_SCHEME_INPLACE | CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE;
  if ((values[kReduction] & kRounding) != 0) return false;
  // NVIDIA's known issue 6580689: this family loses the remainder of an uneven split when the
  // quotient is whole stages. Every stage depth is a multiple of 8.
  constexpr int kFaultyFamily = 66;
  return values[kId] != kFaultyFamily || depth % splits == 0 || depth / splits % 8 != 0;
}

Config make_config(const Values& values, const cublasLtMatmulAlgo_t& algorithm,
                   std::size_t workspace_size) {
  Config config{spell(values), {}, workspace_size};
  static_assert(sizeof(algorithm) == sizeof(config.knobs));
  std::memcpy(config.knobs.data(), &algorithm, sizeof(algorithm));
  return config;
}

const char* reject(const MatmulProblem& problem, const Device& /*device*/) {
  return cublaslt_objection(problem);
}

std::vector<Config> configs(const MatmulProblem& problem, const Device& device) {
  const CublasltProduct product(problem, device);
  std::vector<Config> found;
  for (const auto& suggestion : product.suggest(suggestions_for(problem))) {
    const Values values = read_settings(product.library(), suggestion.algo);
    if (!is_trustworthy(values, problem.k)) continue;
    Config config = make_config(values, suggestion.algo, suggestion.workspaceSize);
    const auto same = [&](const Config& other) { return other.name == config.name; };
    if (std::none_of(found.begin(), found.end(), same)) found.push_back(std::move(config));
  }
  return found;
}

std::optional<Config> restore(const MatmulProblem& problem, std::string_view name,
                              const Device& device) {
  const std::optional<Values> values = parse(name);
  if (!values || !is_trustworthy(*values, problem.k)) return std::nullopt;

  const CublasltProduct product(problem, device);
  std::optional<cublasLtMatmulAlgo_t> algorithm = product.algorithm((*values)[kId]);
  if (!algorithm) return std::nullopt;
  for (std::size_t i = kId + 1; i < kSettings.size(); ++i) {
    const cublasStatus_t status = product.library().MatmulAlgoConfigSetAttribute(
        &*algorithm, kSettings[i].attribute, &(*values)[i], kSettings[i].bytes);
    if (status != CUBLAS_STATUS_SUCCESS) return std::nullopt;
  }
  const std::optional<std::size_t> workspace_size = product.fit(*algorithm);
  if (!workspace_size) return std::nullopt;
  return make_config(*values, *algorithm, *workspace_size);
}

void run(const MatmulProblem& problem, const Config& config, std::byte* workspace,
         const Device& device) {
  cublasLtMatmulAlgo_t algorithm{};
  std::memcpy(&algorithm, config.knobs.data(), sizeof(algorithm));
  CublasltProduct(problem, device).run(algorithm, workspace, config.workspace_size);
}

std::string library_version() {
  const Cublaslt* library = Cublaslt::get();
  return library != nullptr ? concat(library->GetVersion()) : "none";
}

}  // namespace

extern const Kernel<MatmulProblem> kMatmulCublaslt{.name = "cublaslt",
                                                   .reject = reject,
                                                   .configs = configs,
                                                   .launch = run,
                                                   .restore = restore,
                                                   .library_version = library_version};

}  // namespace kops::cuda
