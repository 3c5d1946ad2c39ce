// The one exception type. api/ turns it into a status and a message.
#pragma once

#include <kops/kops.h>

#include <stdexcept>
#include <string>

#include "core/text.hpp"

namespace kops {

class Error : public std::runtime_error {
 public:
  Error(kops_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  [[nodiscard]] kops_status status() const { return status_; }

 private:
  kops_status status_;
};

template <class... Parts>
[[noreturn, gnu::cold]] void fail(kops_status status, const Parts&... parts) {
  throw Error(status, concat(parts...));
}

template <class... Parts>
[[noreturn]] void invalid(const Parts&... parts) {
  fail(KOPS_ERR_INVALID, parts...);
}

template <class... Parts>
[[noreturn]] void unsupported(const Parts&... parts) {
  fail(KOPS_ERR_UNSUPPORTED, parts...);
}

}  // namespace kops
