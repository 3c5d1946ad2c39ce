#include "fields.hpp"

#include <cstring>
#include <initializer_list>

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
  if (PyTuple_Size(tuple_) == next_) return true;
  PyErr_Format(PyExc_TypeError, "expected a tuple of %zd fields, got %R", next_, tuple_);
  return false;
}

// A seed is 64 bits, signed or not.
void FieldReader::convert(PyObject* item, std::uint64_t& field) {
  field = PyLong_AsUnsignedLongLongMask(item);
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
  field("tf32", opts.tf32);
}

void read_fields(FieldReader& field, kops_softmax_opts& opts) {
  field("axis", opts.axis);
  field("scale", opts.scale);
  field("bias", opts.bias);
  field("mask", opts.mask);
  field("log", opts.log);
}

void read_fields(FieldReader& field, kops_sparse_matmul_opts& opts) {
  field("transpose_sparse", opts.transpose_sparse);
  field("tf32", opts.tf32);
}

void read_fields(FieldReader& field, kops_sparse_softmax_opts& opts) {
  field("scale", opts.scale);
  field("bias", opts.bias);
  field("key_bias", opts.key_bias);
  field("mask", opts.mask);
  field("causal", opts.causal);
  field("q_position", opts.q_position);
  field("nan_if_hidden", opts.nan_if_hidden);
}

void read_fields(FieldReader& field, kops_attention_opts& opts) {
  field("scale", opts.scale);
  field("softcap", opts.softcap);
  field("causal", opts.causal);
  field("window", opts.window_left);
  field("window", opts.window_right);
  field("q_position", opts.q_position);
  field("bias", opts.bias);
  field("mask", opts.mask);
  field("alibi_slopes", opts.alibi_slopes);
  field("sinks", opts.sinks);
  field("q_starts", opts.q_starts);
  field("q_lens", opts.q_lens);
  field("k_starts", opts.k_starts);
  field("k_lens", opts.k_lens);
  field("page_table", opts.page_table);
  field("max_q_len", opts.max_q_len);
  field("max_k_len", opts.max_k_len);
  field("dropout", opts.dropout);
  field("seed", opts.seed);
  field("seed", opts.seed_tensor);
  field("layout", opts.layout);
}

void read_fields(FieldReader& field, kops_append_kv_opts& opts) {
  field("starts", opts.starts);
  field("lens", opts.lens);
  field("page_table", opts.page_table);
}

}  // namespace kops::python
