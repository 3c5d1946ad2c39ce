// The findings for programs. docs/command.md lists the keys, which are permanent.
#include <kops/kops.h>

#include <utility>

#include "core/text.hpp"
#include "info/findings.hpp"
#include "info/utf8.hpp"

namespace kops::info {
namespace {

using Members = std::vector<std::pair<std::string, std::string>>;

/// What is absent is null.
std::string quoted(std::string_view text) {
  if (text.empty()) return "null";
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string json = "\"";
  for (const char letter : valid_utf8(text)) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < 0x20) {
      json += {'\\', 'u', '0', '0', kDigits[code / 16], kDigits[code % 16]};
      continue;
    }
    if (letter == '"' || letter == '\\') json += '\\';
    json += letter;
  }
  return json + '"';
}

std::string object(const Members& members) {
  std::vector<std::string> pairs;
  for (const auto& [key, value] : members) {
    pairs.push_back(concat(quoted(key), ": ", value));
  }
  return concat("{", join(pairs, ", "), "}");
}

std::string json_of(const std::optional<Gap>& gap) {
  if (!gap) return "null";
  return object({{"reason", quoted(gap->reason)}, {"remedy", quoted(gap->remedy)}});
}

std::string json_of(const Cell& cell) {
  constexpr std::array kVerdicts{"ok", "slow", "unsupported", "failed"};
  return object({{"status", quoted(kVerdicts[static_cast<std::size_t>(cell.verdict)])},
                 {"kernel", quoted(cell.kernel)},
                 {"gap", json_of(cell.gap)}});
}

std::string json_of(const DeviceFindings& device) {
  Members operations;
  for (const Row& row : device.rows) {
    Members cells;
    for (std::size_t i = 0; i < kTypes.size(); ++i) {
      cells.emplace_back(to_string(kTypes[i]), json_of(row.cells[i]));
    }
    operations.emplace_back(row.operation, object(cells));
  }
  return object({{"model", quoted(device.model)},
                 {"memory_bytes", device.memory_bytes != 0 ? concat(device.memory_bytes) : "null"},
                 {"gap", json_of(device.gap)},
                 {"operations", object(operations)}});
}

}  // namespace

std::string to_json(const Findings& findings) {
  const cuda::Survey& cuda = findings.cuda;
  Members devices;
  for (const DeviceFindings& device : findings.devices) {
    devices.emplace_back(device.name, json_of(device));
  }
  return object({{"version", quoted(kops_version())},
                 {"cuda", object({{"toolkit", quoted(cuda.toolkit_version)},
                                  {"driver", quoted(cuda.driver_version)},
                                  {"gap", json_of(cuda.why_no_gpu)}})},
                 {"cublaslt", object({{"version", quoted(cuda.cublaslt_version)},
                                      {"path", quoted(cuda.cublaslt_path)},
                                      {"gap", json_of(cuda.why_no_cublaslt)}})},
                 {"cache", object({{"directory", quoted(findings.cache_directory)},
                                   {"gap", json_of(findings.cache_gap)}})},
                 {"devices", object(devices)},
                 {"self_test", findings.self_tested ? "true" : "false"},
                 {"passes", concat(findings.passes)},
                 {"failures", concat(findings.failures)}});
}

}  // namespace kops::info
