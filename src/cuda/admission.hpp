// Keeps calls away from CUDA at the two times when it could hang or crash them: in a forked child,
// and while exit() takes the runtime apart.
#pragma once

namespace kops::cuda {

/// Held for the whole of a call that uses CUDA. Throws DEVICE at those two times.
class Admission {
 public:
  Admission();
  Admission(const Admission&) = delete;
  Admission& operator=(const Admission&) = delete;
  ~Admission();
};

/// Has exit() admit no more calls, and wait for the running ones. Exit handlers run newest first,
/// so call this after starting a library that has handlers of its own. Returns whether it could.
bool drain_calls_at_exit();

}  // namespace kops::cuda
