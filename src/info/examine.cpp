// The table comes from real calls, so it cannot disagree with what a job will meet.
#include <unistd.h>

#include <filesystem>
#include <string_view>
#include <system_error>

#include "core/error.hpp"
#include "cpu/device.hpp"
#include "cuda/device.hpp"
#include "info/findings.hpp"
#include "info/probes.hpp"
#include "tune/store.hpp"

namespace kops::info {
namespace {

std::optional<Gap> cache_gap(const std::string& directory) {
  const char* remedy = "to store new choices, set KOPS_CACHE_DIR to a directory that you can write";
  if (directory.empty()) return Gap{"neither KOPS_CACHE_DIR nor HOME is set", remedy};

  // What is missing of the path is made by the first writer.
  std::error_code ignored;
  std::filesystem::path nearest = directory;
  while (!exists(nearest, ignored) && nearest.has_relative_path()) {
    nearest = nearest.parent_path();
  }
  if (!is_directory(nearest, ignored)) return Gap{nearest.string() + " is no directory", remedy};
  if (access(nearest.c_str(), W_OK) != 0) return Gap{nearest.string() + " is read-only", remedy};
  return std::nullopt;
}

std::string remedy_for(const Error& error, DLDevice place) {
  if (error.status() == KOPS_ERR_NO_MEMORY) return "free some of the device's memory";
  if (error.status() == KOPS_ERR_DEVICE) {
    return "see with nvidia-smi whether the GPU is healthy, and not reserved by another process";
  }
  if (error.status() == KOPS_ERR_INTERNAL) return "report this output as a fault in kops";
  return place.device_type == kDLCPU ? "correct or unset that variable"
                                     : "build kops with this GPU in KOPS_CUDA_ARCHITECTURES; "
                                       "a V100 needs CUDA 12";
}

/// Without the name of the argument, so that all operations give one reason.
std::string without_argument(std::string_view message) {
  const std::size_t start = message.find("expected ");
  return std::string(start == std::string_view::npos ? message : message.substr(start));
}

Gap why_slow(const kops_report& report, DType dtype, const std::optional<Gap>& why_no_cublaslt) {
  std::vector<std::string> reasons;
  bool wants_cublaslt = false;
  for (std::size_t i = 0; i < report.declined_count; ++i) {
    reasons.push_back(concat(report.declined[i], ": ", report.declined_reasons[i]));
    wants_cublaslt = wants_cublaslt || std::string_view(report.declined[i]) == "cublaslt";
  }
  if (reasons.empty()) {
    return {"only the generic kernel serves (the others need code for Ampere or later)",
            "use such a GPU, with a build that has it in KOPS_CUDA_ARCHITECTURES"};
  }
  const std::string reason = concat("only the generic kernel serves (", join(reasons, "; "), ")");
  if (wants_cublaslt && why_no_cublaslt) return {reason, why_no_cublaslt->remedy};
  return {reason, is_half(dtype) ? "use a newer GPU" : "where speed matters, use f16 or bf16"};
}

Cell try_call(const Probe& probe, Trial& trial, DLDevice place, const cuda::Survey& survey) {
  try {
    probe.call(trial);
    trial.verify();
  } catch (const Error& error) {
    const bool refused =
        error.status() == KOPS_ERR_UNSUPPORTED || error.status() == KOPS_ERR_INVALID;
    if (refused && !is_float(trial.dtype())) {
      return {Verdict::unsupported, "",
              Gap{without_argument(error.what()), "convert the tensors to f16 or bf16"}};
    }
    return {Verdict::failed, "", Gap{error.what(), remedy_for(error, place)}};
  }
  const std::string_view candidate = trial.report().kernel;
  const std::string kernel(candidate.substr(0, candidate.find(':')));
  if (kernel != "generic") return {Verdict::ok, kernel, std::nullopt};
  return {Verdict::slow, kernel, why_slow(trial.report(), trial.dtype(), survey.why_no_cublaslt)};
}

void examine_device(DeviceFindings found, DLDevice place, Findings& findings) {
  try {
    const bool on_cpu = place.device_type == kDLCPU;
    const auto device =
        on_cpu ? cpu::open_device() : cuda::open_device(place.device_id, nullptr, "describe");
    if (on_cpu) found.model = device->info().model;

    for (const Probe& probe : make_probes()) {
      Row& row = found.rows.emplace_back();
      row.operation = probe.operation;
      for (std::size_t i = 0; i < kTypes.size(); ++i) {
        Trial trial(*device, place, kTypes[i], findings.self_tested);
        row.cells[i] = try_call(probe, trial, place, findings.cuda);
        const Verdict verdict = row.cells[i].verdict;
        if (verdict == Verdict::unsupported) continue;
        ++(verdict == Verdict::failed ? findings.failures : findings.passes);
      }
    }
  } catch (const Error& error) {
    found.gap = {error.what(), remedy_for(error, place)};
    // A GPU that is too old is not expected to work.
    if (place.device_type == kDLCPU || error.status() != KOPS_ERR_UNSUPPORTED) ++findings.failures;
  }
  findings.devices.push_back(std::move(found));
}

}  // namespace

Findings examine(bool self_test) {
  Findings findings;
  findings.self_tested = self_test;
  findings.cuda = cuda::survey();
  findings.cache_directory = tune::cache_directory();
  findings.cache_gap = cache_gap(findings.cache_directory);

  examine_device({"cpu", "", 0, {}, {}}, {kDLCPU, 0}, findings);
  for (int index = 0; index < std::ssize(findings.cuda.gpus); ++index) {
    const auto& [model, memory_bytes] = findings.cuda.gpus[index];
    examine_device({concat("cuda:", index), model, memory_bytes, {}, {}}, {kDLCUDA, index},
                   findings);
  }
  return findings;
}

}  // namespace kops::info
