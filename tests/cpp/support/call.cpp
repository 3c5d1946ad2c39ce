#include "support/call.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "support/gpu.hpp"

namespace kops_test {

void Call::add_input(const char* name, const Array& input) {
  if (!input) return;
  label += text(" ", name, "=", input.description());
  inputs.push_back(input);
}

void Call::add_output(const char* name, const Array& output, std::vector<Element> elements,
                      double sum_epsilon) {
  if (!output) return;
  label += text(" ", name, "=", output.description());
  outputs.emplace_back(name, output, std::move(elements), sum_epsilon);
}

void Call::mention(const char* option, std::optional<double> value) {
  if (value) label += text(" ", option, "=", *value);
}

void Call::upload_inputs() const {
  for (const Array& input : inputs) {
    input.buffer().upload();
  }
}

void Call::reset_outputs() const {
  for (const Expectation& expectation : outputs) {
    expectation.output().buffer().upload();
  }
}

void Call::adopt_values(const Call& other) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::vector<double> values = other.inputs[i].values();
    inputs[i].fill([&](std::int64_t position) { return values[position]; });
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].adopt(other.outputs[i]);
  }
  upload_inputs();
}

Report Call::start(kops_exec exec) const {
  kops_report report = KOPS_REPORT_INIT;
  exec.report = &report;
  const kops_status status = invoke(&exec);
  if (status != KOPS_OK) throw std::runtime_error(text("status ", status, ": ", kops_last_error()));
  return {
      .kernel = report.kernel,
      .origin = report.origin,
      .workspace_size = report.workspace_size,
      .candidates = {report.candidates, report.candidates + report.candidate_count},
      .declined = {report.declined, report.declined + report.declined_count},
      .declined_reasons = {report.declined_reasons,
                           report.declined_reasons + report.declined_count},
  };
}

Report Call::dry_run(kops_exec exec) const {
  exec.flags |= KOPS_DRY_RUN;
  return start(exec);
}

std::string Call::faults(void* stream) const {
  if (device == Device::cuda) gpu::wait(stream);
  std::string faults;
  for (const Expectation& expectation : outputs) {
    faults += expectation.faults();
  }
  return faults;
}

bool Call::outputs_untouched() const {
  return std::none_of(outputs.begin(), outputs.end(), [](const Expectation& expectation) {
    expectation.output().buffer().download();
    return expectation.output().buffer().first_change().has_value();
  });
}

std::vector<std::byte> Call::output_bits(const kops_exec& exec) const {
  reset_outputs();
  start(exec);
  if (device == Device::cuda) gpu::wait(exec.stream);

  std::vector<std::byte> bits;
  for (const Expectation& expectation : outputs) {
    const Array& output = expectation.output();
    const std::int64_t size = size_of(output.type());
    const std::size_t first = bits.size();
    bits.resize(first + output.count() * size);
    output.buffer().download();
    output.for_each([&](std::int64_t position, std::int64_t offset) {
      std::memcpy(&bits[first + position * size], output.buffer().after() + offset, size);
    });
  }
  return bits;
}

kops_exec make_exec(kops_tune_policy tune, const char* kernel, std::uint32_t flags) {
  kops_exec exec = KOPS_EXEC_INIT;
  exec.tune = tune;
  exec.kernel = kernel;
  exec.flags = flags;
  return exec;
}

Array make_operand(Device device, const std::optional<Operand>& operand, Type usual_type,
                   std::uint64_t seed) {
  if (!operand) return {};
  return Array::input(device, operand->type.value_or(usual_type), operand->shape, operand->layout,
                      seed);
}

std::vector<double> values_over(const Array& operand, const Shape& shape) {
  return operand ? operand.broadcast_to(shape).values() : std::vector<double>{};
}

kops_optional_f64 to_option(std::optional<double> value) {
  // An unset option's value must be ignored.
  return {value.value_or(-77), value.has_value()};
}

kops_optional_i64 to_option(std::optional<std::int64_t> value) {
  return {value.value_or(-77), value.has_value()};
}

}  // namespace kops_test
