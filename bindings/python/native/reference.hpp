// Ownership of a Python object.
#pragma once

#include <Python.h>

#include <memory>

namespace kops::python {

struct DropReference {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};

/// Takes over a new reference, or null.
using Reference = std::unique_ptr<PyObject, DropReference>;

/// Fills `field` with an attribute that is kept for as long as the process lasts.
[[nodiscard]] inline bool keep_attribute(PyObject* object, const char* name, PyObject*& field) {
  field = PyObject_GetAttrString(object, name);
  return field != nullptr;
}

}  // namespace kops::python
