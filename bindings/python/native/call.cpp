#include "call.hpp"

#include <algorithm>
#include <span>

#include "fields.hpp"

namespace kops::python {
namespace {

PyObject* to_tuple(const char* const* strings, std::size_t count) {
  const auto size = static_cast<Py_ssize_t>(count);
  PyObject* tuple = PyTuple_New(size);
  for (Py_ssize_t index = 0; tuple != nullptr && index < size; ++index) {
    PyObject* const item = PyUnicode_FromString(strings[index]);
    if (item == nullptr || PyTuple_SetItem(tuple, index, item) != 0) Py_CLEAR(tuple);
  }
  return tuple;
}

}  // namespace

DLTensor* Call::add(const char* name, PyObject* array, bool is_output) {
  if (array == Py_None) return nullptr;
  Argument& argument = arguments_[count_++];
  argument.name = name;
  argument.array = array;
  argument.is_output = is_output;
  return &argument.descriptor;
}

bool Call::inputs(const char* name, PyObject* tuple, TensorList& list) {
  const Py_ssize_t size = PyTuple_Size(tuple);
  if (size < 0) return false;
  list.fill(nullptr);
  for (Py_ssize_t index = 0; index < std::min(size, std::ssize(list)); ++index) {
    list[index] = input(name, PyTuple_GetItem(tuple, index));
  }
  return true;
}

bool Call::borrow(Argument& argument, PyObject* lend, PyObject* stream) {
  PyObject* const source = PyObject_CallFunctionObjArgs(lend, argument.array, stream, nullptr);
  if (source == nullptr) return false;
  const bool borrowed = argument.tensor.borrow(source);
  Py_DECREF(source);
  if (!borrowed || (argument.is_output && !argument.tensor.check_writable())) return false;
  argument.descriptor = argument.tensor.view();
  return true;
}

kops_exec* Call::begin(PyObject* exec) {
  PyObject* lend = Py_None;
  PyObject* stream = Py_None;
  FieldReader field(*this, exec);
  field("lend", lend);
  field("stream", stream);
  field("flags", exec_.flags);
  field("tune", exec_.tune);
  field("kernel", exec_.kernel);
  field("reports", reports_);
  if (!field.finish()) return nullptr;

  if (stream != Py_None) {
    exec_.stream = PyLong_AsVoidPtr(stream);
    if (PyErr_Occurred() != nullptr) return nullptr;
  }
  if (reports_ != nullptr) exec_.report = &report_;

  for (Argument& argument : std::span(arguments_).first(count_)) {
    if (!borrow(argument, lend, stream)) {
      blame(argument.name);
      return nullptr;
    }
  }
  return &exec_;
}

bool Call::deliver_report() const {
  if (reports_ == nullptr) return true;
  PyObject* const report =
      Py_BuildValue("(sLnNNN)", report_.kernel, static_cast<long long>(report_.origin),
                    static_cast<Py_ssize_t>(report_.workspace_size),
                    to_tuple(report_.candidates, report_.candidate_count),
                    to_tuple(report_.declined, report_.declined_count),
                    to_tuple(report_.declined_reasons, report_.declined_count));
  if (report == nullptr) return false;
  const bool appended = PyList_Append(reports_, report) == 0;
  Py_DECREF(report);
  return appended;
}

}  // namespace kops::python
