// An ordinary call from start to end, with no Python frame: checks, allocation, stream and launch.
#pragma once

#include <Python.h>
#include <kops/kops.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "call.hpp"
#include "fields.hpp"
#include "framework.hpp"
#include "reference.hpp"

namespace kops::python {

/// The shape of a result, built axis by axis. It comes from tensors of at most kMaxRank axes.
class Shape {
 public:
  Shape() = default;
  explicit Shape(Extents extents) { append(extents); }

  void append(Extents extents) {
    for (const std::int64_t extent : extents)
      append(extent);
  }
  void append(std::int64_t extent) { extents_[rank_++] = extent; }
  [[nodiscard]] Extents extents() const { return Extents(extents_).first(rank_); }

 private:
  std::array<std::int64_t, kMaxRank> extents_;
  std::size_t rank_ = 0;
};

/// Serves a call whose arrays are all plain ones of one framework, which need not see it. For any
/// other call it declines before anything is written, and Python's general path takes over.
class Shortcut : public Call {
 public:
  explicit Shortcut(PyObject* first) : first_(first), framework_(Framework::of(first)) {}

  /// Reads the options, and borrows the arrays that were added.
  template <typename Opts>
  [[nodiscard]] bool prepare(Items items, Opts& opts) {
    return are_constants(items) && read_options(*this, items, opts) && prepare();
  }
  [[nodiscard]] bool prepare();

  enum class Fill : bool { kNothing, kZeros };

  /// A new array on the device of the first, or null. There may be two of them.
  [[nodiscard]] DLTensor* allocate(const Shape& shape, DLDataType type, Fill fill = Fill::kNothing);

  /// Runs `operation(exec)` without the GIL. Returns the outputs: one, or a tuple of two.
  template <typename Operation>
  PyObject* run(Operation operation) {
    PyThreadState* const thread = PyEval_SaveThread();
    const kops_status status = operation(&exec());
    PyEval_RestoreThread(thread);
    return finish(status);
  }

  /// Returns None, and leaves it to the general path to find again whatever went wrong.
  static PyObject* decline();

 private:
  /// False if the framework would record one: read as a number, it would lose its gradient.
  [[nodiscard]] bool are_constants(Items options) const;
  PyObject* finish(kops_status status);

  PyObject* first_;
  const Framework* framework_;
  std::size_t given_count_ = 0;  // the caller's arrays, which come before the allocated ones
  Reference settings_;
  std::array<Reference, 2> results_;
};

/// Takes the function that returns the settings of kops.options.
PyObject* read_settings_from(PyObject* getter);

/// Adds the functions shortcut_matmul and so on to the module.
[[nodiscard]] bool add_shortcuts(PyObject* module);

}  // namespace kops::python
