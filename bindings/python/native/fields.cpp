#include "fields.hpp"

#include <cstring>
#include <initializer_list>

#include "reference.hpp"

namespace kops::python {

void blame(const char* name) {
  PyObject* type = nullptr;
  PyObject* cause = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &cause, &traceback);
  PyErr_NormalizeException(&type, &cause, &traceback);
  if (traceback != nullptr) PyException_SetTraceback(cause, traceback);

  PyObject* const errors = PyImport_ImportModule("kops._errors");
  PyObject* const error =
      errors == nullptr ? nullptr : PyObject_CallMethod(errors, "blame", "sO", name, cause);
  if (error != nullptr) PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(error)), error);
  for (PyObject* const owned : {error, errors, traceback, cause, type}) {
    Py_XDECREF(owned);
  }
}

bool FieldReader::finish() const {
  if (failed_) return false;
  if (size_ == next_) return true;
  PyErr_Format(PyExc_TypeError, "expected %zd fields, got %zd", next_, size_);
  return false;
}

void FieldReader::window(const char* name, kops_optional_i64& left, kops_optional_i64& right) {
  PyObject* const item = next();
  if (item == Py_None) return;
  const Reference pair(PySequence_Tuple(item));
  if (!pair || PyTuple_Size(pair.get()) != 2) {
    PyErr_Clear();
    PyErr_Format(PyExc_ValueError, "expected a pair (left, right), got %R", item);
    check(name);
    return;
  }
  FieldReader bound(call_, pair.get());
  bound(name, left);
  bound(name, right);
  failed_ = !bound.finish();
}

void FieldReader::seed(const char* name, std::uint64_t& value, const DLTensor*& tensor) {
  PyObject* const item = next();
  if (item == Py_None) return;
  if (PyLong_Check(item) == 0 && PyObject_HasAttrString(item, "__dlpack__") != 0) {
    tensor = call_.input(name, item);
    return;
  }
  value = PyLong_AsUnsignedLongLongMask(item);  // 64 bits, signed or not
  check(name);
}

// The item is a kops.sparse.Layout, which keeps its capsule alive.
void FieldReader::convert(PyObject* item, const kops_layout*& field) {
  static PyObject* const attribute = PyUnicode_InternFromString("_plan");
  const Reference capsule(PyObject_GetAttr(item, attribute));
  if (capsule) field = unwrap_layout(capsule.get());
}

void FieldReader::convert(PyObject* item, const char*& field) {
  if (PyUnicode_Check(item) == 0) {
    PyErr_Format(PyExc_TypeError, "expected a string, got %R", item);
    return;
  }
  Py_ssize_t size = 0;
  field = PyUnicode_AsUTF8AndSize(item, &size);
  if (field != nullptr && std::strlen(field) != static_cast<std::size_t>(size)) {
    PyErr_Format(PyExc_ValueError, "expected a string without NUL, got %R", item);
  }
}

void read_fields(FieldReader& field, kops_matmul_opts& opts) {
  field("alpha", opts.alpha);
  field("beta", opts.beta);
  field("bias", opts.bias);
  field("scale_a", opts.scale_a);
  field("scale_b", opts.scale_b);
  field("activation", opts.activation);
  field.flag("tf32", opts.tf32);
}

void read_fields(FieldReader& field, kops_softmax_opts& opts) {
  field("axis", opts.axis);
  field("scale", opts.scale);
  field("bias", opts.bias);
  field("mask", opts.mask);
  field.flag("log", opts.log);
}

void read_fields(FieldReader& field, kops_sparse_matmul_opts& opts) {
  field.flag("transpose_sparse", opts.transpose_sparse);
  field.flag("tf32", opts.tf32);
}

void read_fields(FieldReader& field, kops_sparse_softmax_opts& opts) {
  field("scale", opts.scale);
  field("bias", opts.bias);
  field("key_bias", opts.key_bias);
  field("mask", opts.mask);
  field.flag("causal", opts.causal);
  field("q_position", opts.q_position);
  field.flag("nan_if_hidden", opts.nan_if_hidden);
}

// In the order of kops.attention's keywords.
void read_fields(FieldReader& field, kops_attention_opts& opts) {
  field("scale", opts.scale);
  field.flag("causal", opts.causal);
  field.window("window", opts.window_left, opts.window_right);
  field("q_position", opts.q_position);
  field("softcap", opts.softcap);
  field("alibi_slopes", opts.alibi_slopes);
  field("sinks", opts.sinks);
  field("bias", opts.bias);
  field("mask", opts.mask);
  field("layout", opts.layout);
  field("dropout", opts.dropout);
  field.seed("seed", opts.seed, opts.seed_tensor);
  field("q_starts", opts.q_starts);
  field("q_lens", opts.q_lens);
  field("k_starts", opts.k_starts);
  field("k_lens", opts.k_lens);
  field("max_q_len", opts.max_q_len);
  field("max_k_len", opts.max_k_len);
  field("page_table", opts.page_table);
}

void read_fields(FieldReader& field, kops_append_kv_opts& opts) {
  field("starts", opts.starts);
  field("lens", opts.lens);
  field("page_table", opts.page_table);
}

}  // namespace kops::python
