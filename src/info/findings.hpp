// What works on this machine, and why the rest does not.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/dtype.hpp"
#include "core/gap.hpp"
#include "cuda/survey.hpp"

namespace kops::info {

constexpr std::array kTypes{DType::f16, DType::bf16, DType::f32, DType::f64,
                            DType::i8,  DType::e4m3, DType::e5m2};

enum class Verdict : std::uint8_t { ok, slow, unsupported, failed };

/// One operation in one type.
struct Cell {
  Verdict verdict = Verdict::ok;
  /// Empty unless the verdict is ok or slow.
  std::string kernel;
  /// Absent when the verdict is ok.
  std::optional<Gap> gap;
};

struct Row {
  std::string operation;
  /// In the order of kTypes.
  std::array<Cell, kTypes.size()> cells;
};

struct DeviceFindings {
  /// "cpu" or "cuda:N".
  std::string name;
  std::string model;
  /// Zero for the CPU.
  std::int64_t memory_bytes = 0;
  /// When there is one, there are no rows.
  std::optional<Gap> gap;
  std::vector<Row> rows;
};

struct Findings {
  cuda::Survey cuda;
  std::string cache_directory;
  std::optional<Gap> cache_gap;
  std::vector<DeviceFindings> devices;
  bool self_tested = false;
  std::int64_t passes = 0;
  std::int64_t failures = 0;
};

Findings examine(bool self_test);

std::string to_text(const Findings& findings);
std::string to_json(const Findings& findings);

}  // namespace kops::info
