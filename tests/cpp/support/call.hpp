// A call of the library that is ready to run, with the results that it must give.
#pragma once

#include <kops/kops.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support/accuracy.hpp"

namespace kops_test {

/// A kops_report that owns its strings.
struct Report {
  std::string kernel;
  std::int64_t origin = -1;
  std::size_t workspace_size = 0;
  std::vector<std::string> candidates, declined, declined_reasons;
};

/// An optional tensor of a call.
struct Operand {
  Shape shape;
  /// By default the usual one: the result's type, bool for a mask, f32 for scales and slopes.
  std::optional<Type> type;
  Layout layout;
};

struct Call {
  Device device = Device::cpu;
  /// Names the operation, its tensors and its options.
  std::string label;
  std::function<kops_status(const kops_exec*)> invoke;
  std::vector<Array> inputs;
  std::vector<Expectation> outputs;
  /// When set, the kernel that must be the first candidate on a Hopper GPU, unless one of the
  /// others is.
  std::string fast_kernel;
  std::vector<std::string> other_fast_kernels;
  /// When set, a kernel that must be a candidate on any GPU, where `generic` must not be the first.
  std::string tensor_core_kernel;
  /// When set, `generic` must not be the first candidate on any GPU.
  bool beats_generic = false;
  /// When set, a kernel that must be a candidate on a Hopper GPU.
  std::string hopper_kernel;

  /// Each of these extends the label, and does nothing for what is left out.
  void add_input(const char* name, const Array& input);
  void add_output(const char* name, const Array& output, std::vector<Element> elements,
                  double sum_epsilon = epsilon(Type::f32));
  void mention(const char* option, std::optional<double> value);

  void upload_inputs() const;
  /// Puts back what the outputs held before the call.
  void reset_outputs() const;
  /// Takes the input values and expected results of a call with the same shapes, and uploads them.
  void adopt_values(const Call& other);

  /// Enqueues the call. Throws, with the library's message, unless it succeeds.
  Report start(kops_exec exec) const;
  [[nodiscard]] Report dry_run(kops_exec exec) const;
  /// Waits for the call, and describes what is wrong with its outputs. Empty when all is well.
  [[nodiscard]] std::string faults(void* stream = nullptr) const;
  /// Whether the outputs still hold what reset_outputs() put there.
  [[nodiscard]] bool outputs_untouched() const;
  /// Runs from fresh outputs and returns the bytes of their elements.
  [[nodiscard]] std::vector<std::byte> output_bits(const kops_exec& exec) const;
};

/// The exec of a call with the given policy, forced onto `kernel` when that is not null.
kops_exec make_exec(kops_tune_policy tune, const char* kernel = nullptr, std::uint32_t flags = 0);

Array make_operand(Device device, const std::optional<Operand>& operand, Type usual_type,
                   std::uint64_t seed);
/// The operand's values broadcast to `shape`; empty when it is left out.
std::vector<double> values_over(const Array& operand, const Shape& shape);

kops_optional_f64 to_option(std::optional<double> value);
kops_optional_i64 to_option(std::optional<std::int64_t> value);

}  // namespace kops_test
