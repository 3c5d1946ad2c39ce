// Fills the structs of kops.h from Python objects that are their fields in order.
#pragma once

#include <Python.h>
#include <kops/kops.h>

#include <concepts>
#include <cstdint>
#include <span>

#include "call.hpp"
#include "layout_capsule.hpp"

namespace kops::python {

/// Replaces the pending exception with a kops.Error that names the argument at fault.
void blame(const char* name);

using Items = std::span<PyObject* const>;

/// Reads item by item. None leaves a field as it is. Does nothing after a failure.
class FieldReader {
 public:
  FieldReader(Call& call, Items items) : call_(call), items_(items), size_(std::ssize(items)) {}
  FieldReader(Call& call, PyObject* tuple)
      : call_(call), tuple_(tuple), size_(PyTuple_Size(tuple)), failed_(size_ < 0) {}

  template <typename Field>
  void operator()(const char* name, Field& field) {
    PyObject* const item = next();
    if (item == Py_None) return;
    if constexpr (std::same_as<Field, const DLTensor*>) {
      field = call_.input(name, item);
    } else {
      convert(item, field);
      check(name);
    }
  }

  /// Any object, by its truth.
  template <std::integral Integer>
  void flag(const char* name, Integer& field) {
    field = PyObject_IsTrue(next());
    if (field < 0) check(name);
  }

  /// One item for two fields: a pair (left, right).
  void window(const char* name, kops_optional_i64& left, kops_optional_i64& right);

  /// One item for two fields: an integer, or an array that holds one.
  void seed(const char* name, std::uint64_t& value, const DLTensor*& tensor);

  /// Whether every field was read, with no item left over.
  [[nodiscard]] bool finish() const;

 private:
  /// None after a failure, and past the end.
  PyObject* next() {
    const Py_ssize_t index = next_++;
    if (failed_ || index >= size_) return Py_None;
    return tuple_ == nullptr ? items_[index] : PyTuple_GetItem(tuple_, index);
  }

  void check(const char* name) {
    failed_ = PyErr_Occurred() != nullptr;
    if (failed_) blame(name);
  }

  static void convert(PyObject* item, PyObject*& field) { field = item; }
  static void convert(PyObject* item, double& field) { field = PyFloat_AsDouble(item); }
  static void convert(PyObject* item, const char*& field);
  static void convert(PyObject* item, const kops_layout*& field);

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
  Items items_;
  PyObject* tuple_ = nullptr;
  Py_ssize_t size_;
  Py_ssize_t next_ = 0;
  bool failed_ = false;
};

void read_fields(FieldReader& field, kops_matmul_opts& opts);
void read_fields(FieldReader& field, kops_softmax_opts& opts);
void read_fields(FieldReader& field, kops_sparse_matmul_opts& opts);
void read_fields(FieldReader& field, kops_sparse_softmax_opts& opts);
void read_fields(FieldReader& field, kops_attention_opts& opts);
void read_fields(FieldReader& field, kops_append_kv_opts& opts);

/// `fields` is a tuple, or Items.
template <typename Fields, typename Opts>
[[nodiscard]] bool read_options(Call& call, Fields fields, Opts& opts) {
  opts = KOPS_STRUCT_INIT(Opts);
  FieldReader field(call, fields);
  read_fields(field, opts);
  return field.finish();
}

}  // namespace kops::python
