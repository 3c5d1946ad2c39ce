// From a validated problem to a running kernel: force or choose, find workspace, launch, report.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/kernel.hpp"
#include "ops/call.hpp"
#include "ops/kernel_search.hpp"
#include "ops/tuning_key.hpp"

namespace kops::ops {

void dispatch(Call& call, const KernelSearch& search);

/// For a valid call with nothing to write.
void dispatch_nothing(const Call& call);

/// One operation's kernel table, applied to one problem.
template <class Problem>
class ProblemSearch final : public KernelSearch {
 public:
  using Describe = void (*)(const Problem&, TuningKey&);

  /// `outputs` lists the tensors behind problem.outputs(), absent ones too; `inputs` those behind
  /// problem.inputs(), if it has that.
  ProblemSearch(Call& call, const Problem& problem, std::span<const tune::Output> outputs,
                Describe describe, std::span<const Tensor* const> inputs = {})
      : KernelSearch(call.operation(), call.device(), outputs),
        problem_(problem),
        table_(std::get<KernelTable<Problem>>(call.device().kernels())),
        describe_(describe),
        inputs_(inputs) {}

  [[nodiscard]] std::span<const Tensor* const> inputs() const override { return inputs_; }

  void launch(const tune::Candidate& candidate, std::byte* workspace) const override {
    table_[candidate.row]->launch(problem_, candidate.config, workspace, device());
  }

  void run(const tune::Candidate& candidate, std::span<std::byte* const> sources,
           std::span<std::byte* const> destinations, std::byte* workspace) const override {
    Problem trial = problem_;
    if constexpr (requires { trial.inputs(); }) redirect(trial.inputs(), sources);
    redirect(trial.outputs(), destinations);
    table_[candidate.row]->launch(trial, candidate.config, workspace, device());
  }

 private:
  static void redirect(std::span<std::byte** const> pointers,
                       std::span<std::byte* const> addresses) {
    for (std::size_t i = 0; i < addresses.size(); ++i) {
      *pointers[i] = addresses[i];
    }
  }

  [[nodiscard]] std::size_t rows() const override { return table_.size(); }

  [[nodiscard]] Traits traits(std::size_t row) const override {
    return {table_[row]->name, table_[row]->fallback, table_[row]->library_version};
  }

  [[nodiscard]] const char* reject(std::size_t row) const override {
    return table_[row]->reject != nullptr ? table_[row]->reject(problem_, device()) : nullptr;
  }

  [[nodiscard]] std::vector<Config> configs(std::size_t row) const override {
    if (table_[row]->configs == nullptr) return {Config{}};
    return table_[row]->configs(problem_, device());
  }

  [[nodiscard]] std::optional<Config> restore(std::size_t row,
                                              std::string_view name) const override {
    if (table_[row]->restore == nullptr) return std::nullopt;
    return table_[row]->restore(problem_, name, device());
  }

  void describe(TuningKey& key) const override { describe_(problem_, key); }

  const Problem& problem_;
  const KernelTable<Problem>& table_;
  Describe describe_;
  std::span<const Tensor* const> inputs_;
};

}  // namespace kops::ops
