// The findings for people.
#include "core/text.hpp"

#include <kops/kops.h>

#include <algorithm>

#include "info/findings.hpp"
#include "info/utf8.hpp"

namespace kops::info {
namespace {

constexpr std::size_t kLabelWidth = 10;

using Line = std::array<std::string, kTypes.size() + 1>;

std::string padded(std::string text, std::size_t width) {
  text.resize(std::max(width, text.size()), ' ');
  return text;
}

std::string fact(const std::string& label, const std::string& value,
                 const std::optional<Gap>& gap = std::nullopt) {
  std::string text = concat(padded(label, kLabelWidth), value, "\n");
  const std::string indent(kLabelWidth, ' ');
  if (gap) text += concat(indent, "Why: ", gap->reason, "\n", indent, "Fix: ", gap->remedy, "\n");
  return text;
}

std::string aligned(const std::vector<Line>& lines) {
  std::array<std::size_t, kTypes.size() + 1> widths{};
  for (const Line& line : lines) {
    for (std::size_t i = 0; i < line.size(); ++i) {
      widths[i] = std::max(widths[i], line[i].size() + 2);
    }
  }
  std::string text;
  for (const Line& line : lines) {
    for (std::size_t i = 0; i + 1 < line.size(); ++i) {
      text += padded(line[i], widths[i]);
    }
    text += line.back() + '\n';
  }
  return text;
}

/// Equal gaps share a note.
std::string entry(const Cell& cell, std::vector<Gap>& notes) {
  if (!cell.gap) return cell.kernel;
  const auto index = std::ranges::find(notes, *cell.gap) - notes.begin();
  if (index == std::ssize(notes)) notes.push_back(*cell.gap);
  std::string word = cell.verdict == Verdict::failed ? "FAILED" : "no";
  if (cell.verdict == Verdict::slow) word = "slow";
  return concat(word, " [", index + 1, "]");
}

std::string table(const DeviceFindings& device, std::vector<Gap>& notes) {
  std::vector<Line> lines(1);
  for (std::size_t i = 0; i < kTypes.size(); ++i) {
    lines.front()[i + 1] = to_string(kTypes[i]);
  }
  for (const Row& row : device.rows) {
    Line& line = lines.emplace_back();
    line[0] = row.operation;
    for (std::size_t i = 0; i < kTypes.size(); ++i) {
      line[i + 1] = entry(row.cells[i], notes);
    }
  }
  return aligned(lines);
}

/// Devices with equal tables share one, as the GPUs of a node do.
std::string tables(const std::vector<DeviceFindings>& devices) {
  struct Shared {
    std::vector<std::string> names;
    std::string table;
  };
  std::vector<Shared> all;
  std::vector<Gap> notes;
  for (const DeviceFindings& device : devices) {
    if (device.gap) continue;
    const std::string own = table(device, notes);
    if (all.empty() || all.back().table != own) all.push_back({{}, own});
    all.back().names.push_back(device.name);
  }

  std::string text;
  for (const Shared& shared : all) {
    text += concat("\nKernels for a small call on ", join(shared.names, ", "), "\n", shared.table);
  }
  if (!notes.empty()) text += '\n';
  for (std::size_t i = 0; i < notes.size(); ++i) {
    text += concat(padded(concat("[", i + 1, "]"), 5), "Why: ", notes[i].reason,
                   "\n     Fix: ", notes[i].remedy, "\n");
  }
  return text;
}

std::string or_none(const std::string& text) {
  return text.empty() ? "none" : text;
}

std::string cuda_facts(const cuda::Survey& cuda) {
  if (cuda.toolkit_version.empty()) return "";
  const std::string& driver = cuda.driver_version;
  const std::string place = cuda.cublaslt_path.empty() ? "" : " at " + cuda.cublaslt_path;
  return fact("toolkit", "built with CUDA " + cuda.toolkit_version) +
         fact("driver", driver.empty() ? "none" : "serves CUDA up to " + driver) +
         fact("cuBLASLt", or_none(cuda.cublaslt_version) + place, cuda.why_no_cublaslt);
}

}  // namespace

std::string to_text(const Findings& findings) {
  std::string text = fact("kops", kops_version());
  for (const DeviceFindings& device : findings.devices) {
    const std::int64_t mebibytes = device.memory_bytes >> 20;
    std::string model = device.model + (mebibytes != 0 ? concat(", ", mebibytes, " MiB") : "");
    if (device.gap) model += model.empty() ? "not usable" : ", not usable";
    text += fact(device.name, model, device.gap);
  }
  if (findings.cuda.why_no_gpu) text += fact("cuda", "no GPU", findings.cuda.why_no_gpu);
  text += cuda_facts(findings.cuda);
  text += fact("cache", or_none(findings.cache_directory), findings.cache_gap);
  text += tables(findings.devices);
  if (findings.self_tested) {
    text += concat("\nSelf-test: ", findings.passes, " passed, ", findings.failures, " failed\n");
  }
  return valid_utf8(text);
}

}  // namespace kops::info
