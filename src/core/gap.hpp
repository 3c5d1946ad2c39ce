#pragma once

#include <string>

namespace kops {

/// Something that this machine lacks, in words for its user.
struct Gap {
  std::string reason;
  std::string remedy;

  bool operator==(const Gap&) const = default;
};

}  // namespace kops
