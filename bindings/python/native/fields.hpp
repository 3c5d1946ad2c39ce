// Fills the structs of kops.h from Python tuples that hold their fields in order.
#pragma once

#include <Python.h>
#include <kops/kops.h>

#include <concepts>
#include <cstdint>

#include "call.hpp"
#include "layout_capsule.hpp"

namespace kops::python {

/// Replaces the pending exception with a kops.Error that names the argument at fault.
void blame(const char* name);

/// Reads a tuple item by item. None leaves a field as it is. Does nothing after a failure.
class FieldReader {
 public:
  FieldReader(Call& call, PyObject* tuple) : call_(call), tuple_(tuple) {}

  template <typename Field>
  void operator()(const char* name, Field& field) {
    if (failed_) return;
    PyObject* const item = PyTuple_GetItem(tuple_, next_++);
    if (item == Py_None) return;
    if (item != nullptr) {
      if constexpr (std::same_as<Field, const DLTensor*>) {
        field = call_.input(name, item);
      } else {
        convert(item, field);
      }
    }
    failed_ = PyErr_Occurred() != nullptr;
    if (failed_) blame(name);
  }

  /// Whether every field was read, with no item left over.
  [[nodiscard]] bool finish() const;

 private:
  static void convert(PyObject* item, PyObject*& field) { field = item; }
  static void convert(PyObject* item, double& field) { field = PyFloat_AsDouble(item); }
  static void convert(PyObject* item, std::uint64_t& field);
  static void convert(PyObject* item, const char*& field);
  static void convert(PyObject* item, const kops_layout*& field) { field = unwrap_layout(item); }

  template <std::integral Integer>
  static void convert(PyObject* item, Integer& field) {
    const long long value = PyLong_AsLongLong(item);
    field = static_cast<Integer>(value);
    if (field != value && PyErr_Occurred() == nullptr) {
      PyErr_Format(PyExc_OverflowError, "%lld is out of range", value);
    }
  }

  template <typename Optional>
    requires requires(Optional field) { field.is_set; }
  static void convert(PyObject* item, Optional& field) {
    convert(item, field.value);
    field.is_set = 1;
  }

  Call& call_;
  PyObject* tuple_;
  Py_ssize_t next_ = 0;
  bool failed_ = false;
};

void read_fields(FieldReader& field, kops_matmul_opts& opts);
void read_fields(FieldReader& field, kops_softmax_opts& opts);
void read_fields(FieldReader& field, kops_sparse_matmul_opts& opts);
void read_fields(FieldReader& field, kops_sparse_softmax_opts& opts);
void read_fields(FieldReader& field, kops_attention_opts& opts);
void read_fields(FieldReader& field, kops_append_kv_opts& opts);

template <typename Opts>
[[nodiscard]] bool read_options(Call& call, PyObject* tuple, Opts& opts) {
  opts = KOPS_STRUCT_INIT(Opts);
  FieldReader field(call, tuple);
  read_fields(field, opts);
  return field.finish();
}

}  // namespace kops::python
