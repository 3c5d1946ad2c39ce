// The part of a framework that is worth having in C++: what every call asks about every array.
//
// kops._frameworks hands over the Python objects that do the work, so nothing here links against a
// framework. All of it is only a faster route: where a function gives up, Python takes over, and
// it is Python that reports errors.
#pragma once

#include <Python.h>
#include <dlpack/dlpack.h>

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "borrowed_tensor.hpp"

namespace kops::python {

using Extents = std::span<const std::int64_t>;

/// Wraps an object of Python's class Framework. Instances last as long as the process.
class Framework {
 public:
  explicit Framework(PyObject* self) : self_(Py_NewRef(self)) {}
  Framework(const Framework&) = delete;
  Framework& operator=(const Framework&) = delete;
  virtual ~Framework() = default;

  /// Null unless a framework has claimed the array's exact type: a subclass may mean anything.
  static Framework* of(PyObject* array);

  /// Claims the types in `self.plain_types`, and reads `self.float_types`. Returns None.
  static PyObject* adopt(std::unique_ptr<Framework> framework);

  /// Takes an array of at most kMaxRank axes whose memory holds its values. For any other,
  /// returns false with no exception set.
  [[nodiscard]] virtual bool borrow(PyObject* array, BorrowedTensor& tensor) const = 0;

  /// The same for an array that was just allocated, and so needs no checks.
  [[nodiscard]] virtual bool borrow_new(PyObject* array, BorrowedTensor& tensor) const {
    return borrow(array, tensor);
  }

  /// Whether no mode is active that would have to see a call.
  [[nodiscard]] virtual bool is_idle() const { return true; }

  /// Whether the framework would have to record a call that takes this array.
  [[nodiscard]] virtual bool records(PyObject* /*array*/) const { return false; }

  [[nodiscard]] virtual bool current_stream(DLDevice /*device*/, void*& /*stream*/) const {
    return true;
  }

  /// The framework's object for a float type of 16 bits or more, or null with no exception set.
  [[nodiscard]] PyObject* float_type(DLDataType type) const;

  /// New contiguous arrays on `device`, which is that of `like`.
  virtual PyObject* empty(PyObject* like, DLDevice device, Extents shape, PyObject* dtype) const;
  PyObject* zeros(PyObject* like, Extents shape, PyObject* dtype) const;

  [[nodiscard]] bool mark_written(PyObject* array) const;

 private:
  [[nodiscard]] bool read_common();

  PyObject* self_;
  std::array<PyObject*, 4> float_types_{};  // float16, bfloat16, float32, float64
  PyObject* empty_ = nullptr;
  PyObject* zeros_ = nullptr;
  PyObject* mark_written_ = nullptr;
};

PyObject* to_tuple(Extents extents);

/// Each is called once, with the framework's object, when its first array arrives.
PyObject* adopt_numpy(PyObject* self);
PyObject* adopt_torch(PyObject* self, PyObject* example);

}  // namespace kops::python
