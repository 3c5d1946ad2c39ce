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

/// Has exit() admit no more calls, and wait for the running ones. Returns whether it could.
///
/// The main thread's exit() does that first of all, if that thread loaded kops. For any other this
/// adds an exit handler. They run newest first, so call it after a library has added its own.
bool drain_calls_at_exit();

}  // namespace kops::cuda
