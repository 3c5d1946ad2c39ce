// Walks a kernel table for one call. The parts that depend on the Problem's type are virtual.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ops/tuning_key.hpp"
#include "tune/search.hpp"

namespace kops::ops {

struct Refusal {
  const char* kernel;
  const char* reason;
};

class KernelSearch : public tune::Search {
 public:
  KernelSearch(const char* operation, const Device& device, std::span<const tune::Output> outputs)
      : operation_(operation), device_(device), outputs_(outputs) {}

  [[nodiscard]] const Device& device() const final { return device_; }
  [[nodiscard]] std::span<const tune::Output> outputs() const final { return outputs_; }
  [[nodiscard]] std::string key(tune::Sizes sizes) const final;
  [[nodiscard]] tune::Candidate first() const final;
  [[nodiscard]] std::vector<tune::Candidate> candidates() const final;
  [[nodiscard]] std::optional<tune::Candidate> find(std::string_view name) const final;
  [[nodiscard]] bool knows(std::string_view name) const final;

  /// As find(), but says why not.
  [[nodiscard]] tune::Candidate force(std::string_view name) const;
  [[nodiscard]] std::vector<Refusal> refusals() const;

  /// Runs a candidate into the call's own outputs.
  virtual void launch(const tune::Candidate& candidate, std::byte* workspace) const = 0;

 protected:
  struct Traits {
    const char* name;
    bool fallback;
    std::string (*library_version)();
  };

 private:
  [[nodiscard]] virtual std::size_t rows() const = 0;
  [[nodiscard]] virtual Traits traits(std::size_t row) const = 0;
  [[nodiscard]] virtual const char* reject(std::size_t row) const = 0;
  [[nodiscard]] virtual std::vector<Config> configs(std::size_t row) const = 0;
  [[nodiscard]] virtual std::optional<Config> restore(std::size_t row,
                                                      std::string_view name) const = 0;
  virtual void describe(TuningKey& key) const = 0;

  [[nodiscard]] std::optional<std::size_t> row_of(std::string_view name) const;
  [[nodiscard]] tune::Candidate make_candidate(std::size_t row, Config config) const;
  [[nodiscard]] std::vector<tune::Candidate> candidates_of(std::size_t row) const;
  [[nodiscard]] const char* reason_of(std::size_t row) const;

  const char* operation_;
  const Device& device_;
  std::span<const tune::Output> outputs_;
};

}  // namespace kops::ops
