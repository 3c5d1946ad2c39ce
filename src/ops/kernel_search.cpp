#include "ops/kernel_search.hpp"

#include "core/error.hpp"

namespace kops::ops {

using tune::Candidate;

std::string KernelSearch::key(tune::Sizes sizes) const {
  TuningKey key(sizes);
  describe(key);
  key.feature("exact", sizes == tune::Sizes::exact);
  for (std::size_t row = 0; row < rows(); ++row) {
    const Traits kernel = traits(row);
    if (kernel.library_version != nullptr) key.exact(kernel.name, kernel.library_version());
  }
  return concat(operation_, key.text(), " on ", device_.info().model);
}

Candidate KernelSearch::first() const {
  for (std::size_t row = 0; row < rows(); ++row) {
    std::vector<Candidate> offered = candidates_of(row);
    if (!offered.empty()) return std::move(offered.front());
  }
  std::string reasons;
  for (const auto& [kernel, reason] : refusals()) {
    reasons += concat("; ", kernel, ": ", reason);
  }
  unsupported("no kernel takes this call on ", device_.info().model, reasons);
}

std::vector<Candidate> KernelSearch::candidates() const {
  std::vector<Candidate> all;
  for (std::size_t row = 0; row < rows(); ++row) {
    const std::vector<Candidate> offered = candidates_of(row);
    all.insert(all.end(), offered.begin(), offered.end());
  }
  return all;
}

std::optional<Candidate> KernelSearch::find(std::string_view name) const {
  const std::optional<std::size_t> row = row_of(name);
  if (!row || reject(*row) != nullptr) return std::nullopt;

  const std::size_t colon = name.find(':');
  const bool any_config = colon == std::string_view::npos;
  const std::string_view wanted = any_config ? "" : name.substr(colon + 1);
  // Rebuilding one config is far quicker than asking a library for its list.
  if (auto restored = restore(*row, wanted)) return make_candidate(*row, std::move(*restored));
  for (Config& config : configs(*row)) {
    if (any_config || config.name == wanted) return make_candidate(*row, std::move(config));
  }
  return std::nullopt;
}

bool KernelSearch::knows(std::string_view name) const {
  return row_of(name).has_value();
}

Candidate KernelSearch::force(std::string_view name) const {
  if (std::optional<Candidate> found = find(name)) return std::move(*found);

  std::vector<std::string> names;
  const std::optional<std::size_t> row = row_of(name);
  if (!row) {
    for (std::size_t known = 0; known < rows(); ++known) {
      names.emplace_back(traits(known).name);
    }
    invalid("exec.kernel: expected one of this device's kernels (", join(names, ", "), "), got \"",
            name, "\"");
  }
  if (const char* reason = reason_of(*row)) {
    unsupported("exec.kernel: ", name, " declines this call: ", reason);
  }
  for (const Candidate& candidate : candidates_of(*row)) {
    names.push_back(candidate.name);
  }
  unsupported("exec.kernel: \"", name,
              "\" is not among the configs that fit this call: ", join(names, ", "));
}

std::vector<Refusal> KernelSearch::refusals() const {
  std::vector<Refusal> all;
  for (std::size_t row = 0; row < rows(); ++row) {
    if (const char* reason = reason_of(row)) all.push_back({traits(row).name, reason});
  }
  return all;
}

std::optional<std::size_t> KernelSearch::row_of(std::string_view name) const {
  const std::string_view kernel = name.substr(0, name.find(':'));
  for (std::size_t row = 0; row < rows(); ++row) {
    if (kernel == traits(row).name) return row;
  }
  return std::nullopt;
}

Candidate KernelSearch::make_candidate(std::size_t row, Config config) const {
  const Traits kernel = traits(row);
  std::string name = concat(kernel.name, config.name.empty() ? "" : ":", config.name);
  return {std::move(name), row, std::move(config), kernel.fallback};
}

std::vector<Candidate> KernelSearch::candidates_of(std::size_t row) const {
  std::vector<Candidate> offered;
  if (reject(row) != nullptr) return offered;
  for (Config& config : configs(row)) {
    offered.push_back(make_candidate(row, std::move(config)));
  }
  return offered;
}

const char* KernelSearch::reason_of(std::size_t row) const {
  if (const char* reason = reject(row)) return reason;
  return configs(row).empty() ? "it has no config for these sizes and alignments" : nullptr;
}

}  // namespace kops::ops
