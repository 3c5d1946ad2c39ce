// What the tuner sees of a call. It knows no operation.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/device.hpp"
#include "core/kernel.hpp"
#include "core/tensor.hpp"

namespace kops::tune {

struct Candidate {
  /// "kernel" or "kernel:config".
  std::string name;
  /// The kernel's row in its table.
  std::size_t row = 0;
  Config config;
  bool fallback = false;
};

/// A tensor that the call writes.
struct Output {
  const Tensor* tensor = nullptr;
  /// Whether its old contents enter the result.
  bool accumulates = false;
};

enum class Sizes : std::uint8_t { bucketed, exact };

class Search {
 public:
  virtual ~Search() = default;

  [[nodiscard]] virtual const Device& device() const = 0;
  [[nodiscard]] virtual std::span<const Output> outputs() const = 0;
  /// Those that run() can move. An operation names them if its candidates differ in how well one
  /// launch overlaps the next, so that it is timed in a chain of launches.
  [[nodiscard]] virtual std::span<const Tensor* const> inputs() const = 0;
  /// Starts with the operation's name.
  [[nodiscard]] virtual std::string key(Sizes sizes) const = 0;

  /// The first candidate. Throws UNSUPPORTED when there is none.
  [[nodiscard]] virtual Candidate first() const = 0;
  /// Best guess first.
  [[nodiscard]] virtual std::vector<Candidate> candidates() const = 0;
  /// The named candidate, if it can run this very call.
  [[nodiscard]] virtual std::optional<Candidate> find(std::string_view name) const = 0;
  /// Whether this build has the named candidate's kernel at all.
  [[nodiscard]] virtual bool knows(std::string_view name) const = 0;

  /// Runs a candidate with the first element of each of outputs() moved to `destinations`, and of
  /// inputs() to `sources` unless that is empty.
  virtual void run(const Candidate& candidate, std::span<std::byte* const> sources,
                   std::span<std::byte* const> destinations, std::byte* workspace) const = 0;
};

}  // namespace kops::tune
