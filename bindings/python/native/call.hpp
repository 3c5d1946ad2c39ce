// What one call from Python holds while the library runs: its tensors, kops_exec and report.
#pragma once

#include <Python.h>
#include <kops/kops.h>

#include <array>
#include <cstddef>
#include <memory>
#include <span>

#include "borrowed_tensor.hpp"

namespace kops::python {

class FieldReader;

using TensorList = std::array<const DLTensor*, KOPS_MAX_MERGE_PARTS>;

/// Lives on the wrapper's stack, so every way out of the wrapper gives the tensors back. The Python
/// objects are the wrapper's own arguments, or items of them, and need no reference of ours.
class Call {
 public:
  Call() {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { std::destroy_n(arguments_, count_); }

  /// Null for None. The descriptor is filled by begin().
  DLTensor* input(const char* name, PyObject* array) { return add(name, array, false); }
  DLTensor* output(const char* name, PyObject* array) { return add(name, array, true); }

  /// Takes a tuple of arrays. Those that `list` has no room for are left out: the library refuses
  /// such a count before it reads any.
  [[nodiscard]] bool inputs(const char* name, PyObject* tuple, TensorList& list);

  /// Borrows every tensor. `exec` is the tuple (lend, stream, flags, tune, kernel, reports), where
  /// `reports` is a list or None. lend(array, stream) gives what BorrowedTensor::borrow takes, or a
  /// pair of that and the DLPack type code to read it as. Plain arrays need no call of it.
  [[nodiscard]] kops_exec* begin(PyObject* exec);

  /// Appends the report to `reports`, as a tuple of its fields.
  [[nodiscard]] bool deliver_report() const;

 protected:
  struct Argument {
    Argument(const char* name, PyObject* array, bool is_output)
        : name(name), array(array), is_output(is_output) {}

    /// Fills the descriptor from the borrowed tensor. Fails for an output that is not writable.
    [[nodiscard]] bool describe();

    const char* name;
    PyObject* array;
    bool is_output;
    DLTensor descriptor;
    BorrowedTensor tensor;
  };

  std::span<Argument> arguments() { return {arguments_, count_}; }
  kops_exec& exec() { return exec_; }

  /// Reads the last fields of a tuple: flags, tune, kernel and reports.
  [[nodiscard]] bool read_settings(FieldReader& field);

 private:
  DLTensor* add(const char* name, PyObject* array, bool is_output);
  static bool borrow_through(Argument& argument, PyObject* lend, PyObject* stream);

  /// The most that a function of kops.h takes: a merge's parts and its result, two tensors each.
  static constexpr std::size_t kMaxTensors = 2 * (std::tuple_size_v<TensorList> + 1);

  // The union leaves them unconstructed, so that a call pays only for those that it has.
  union {
    Argument arguments_[kMaxTensors];
  };
  std::size_t count_ = 0;
  kops_exec exec_ = KOPS_EXEC_INIT;
  kops_report report_ = KOPS_REPORT_INIT;
  PyObject* reports_ = nullptr;
};

}  // namespace kops::python
