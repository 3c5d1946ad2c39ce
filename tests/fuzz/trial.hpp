// Runs a drawn call and holds it to the promises of kops.h.
#pragma once

#include <filesystem>
#include <string>

#include "calls.hpp"

namespace kops_fuzz {

struct Outcome {
  kops_status status = KOPS_OK;
  /// From the report.
  std::string kernel;
  std::int64_t origin = KOPS_ORIGIN_DEFAULT;
  std::size_t workspace_size = 0;
  std::vector<std::string> candidates;
  /// The elements of each output.
  std::vector<Bytes> results;
};

/// Only a real run that succeeds may write, and only its outputs' elements. It leaves the memory
/// as it found it. `exec` is the caller's own, and may be NULL or of any size.
Outcome try_as_given(Arguments& args, const Call& call, const kops_exec* exec, bool dry);

/// The same for a well-formed `exec`, to which it adds a report.
Outcome try_with_report(Arguments& args, const Call& call, kops_exec exec);

/// Makes the library forget its plans and stored choices, and gives it an empty directory for more.
const std::filesystem::path& use_empty_cache();

}  // namespace kops_fuzz
