// What every call of the library must do, whatever it is given.
#pragma once

#include <kops/kops.h>

#include <cstdio>
#include <cstdlib>
#include <source_location>
#include <string_view>

namespace kops_fuzz {

/// Ends the run, so that libFuzzer saves its input.
inline void require(bool holds, const char* promise,
                    const std::source_location place = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: broken promise: %s\nlast error: %s\n", place.file_name(),
               place.line(), promise, kops_last_error());
  std::abort();
}

/// Makes a call, which must succeed or be refused with a message of its own.
template <class Invoke>
kops_status checked_status(std::string_view function, const Invoke& invoke) {
  if (std::string_view(kops_last_error()).starts_with(function)) {
    kops_num_threads(nullptr);  // leaves another function's message
  }
  const kops_status status = invoke();
  if (status == KOPS_OK) return status;
  require(status != KOPS_ERR_INTERNAL && status != KOPS_ERR_DEVICE,
          "bad input is no fault of kops");
  const std::string_view message = kops_last_error();
  require(message.starts_with(function) && message.size() > function.size() + 2,
          "a failure names the function and a cause");
  return status;
}

}  // namespace kops_fuzz
