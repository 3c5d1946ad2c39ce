#include "call.hpp"

#include <algorithm>

#include "fields.hpp"
#include "framework.hpp"
#include "reference.hpp"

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
  return &std::construct_at(&arguments_[count_++], name, array, is_output)->descriptor;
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

bool Call::Argument::describe() {
  descriptor = tensor.view();
  return !is_output || tensor.check_writable();
}

bool Call::borrow_through(Argument& argument, PyObject* lend, PyObject* stream) {
  const Reference lent(PyObject_CallFunctionObjArgs(lend, argument.array, stream, nullptr));
  if (!lent) return false;
  PyObject* source = lent.get();
  unsigned char code = 0;
  const bool is_pair = PyTuple_CheckExact(source);
  if (is_pair && PyArg_ParseTuple(lent.get(), "Ob", &source, &code) == 0) return false;
  if (!argument.tensor.borrow(source) || !argument.describe()) return false;
  if (is_pair) argument.descriptor.dtype.code = code;
  return true;
}

bool Call::read_settings(FieldReader& field) {
  field("flags", exec_.flags);
  field("tune", exec_.tune);
  field("kernel", exec_.kernel);
  field("reports", reports_);
  if (reports_ != nullptr) exec_.report = &report_;
  return field.finish();
}

kops_exec* Call::begin(PyObject* exec) {
  PyObject* lend = Py_None;
  PyObject* stream = Py_None;
  FieldReader field(*this, exec);
  field("lend", lend);
  field("stream", stream);
  if (!read_settings(field)) return nullptr;

  if (stream != Py_None) {
    exec_.stream = PyLong_AsVoidPtr(stream);
    if (PyErr_Occurred() != nullptr) return nullptr;
  }

  // The call runs on the stream of the first array's framework, whose arrays need no ordering.
  const Framework* const leader = count_ == 0 ? nullptr : Framework::of(arguments_[0].array);
  for (Argument& argument : arguments()) {
    const bool is_plain = leader != nullptr && Framework::of(argument.array) == leader &&
                          leader->borrow(argument.array, argument.tensor);
    if (!(is_plain ? argument.describe() : borrow_through(argument, lend, stream))) {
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
