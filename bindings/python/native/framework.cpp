#include "framework.hpp"

#include <vector>

#include "reference.hpp"

namespace kops::python {
namespace {

struct Claim {
  PyObject* type;
  Framework* framework;
};

std::vector<Claim> claims;  // a handful, and guarded by the GIL

PyObject* allocate(PyObject* method, PyObject* like, Extents shape, PyObject* dtype) {
  const Reference extents(to_tuple(shape));
  if (!extents) return nullptr;
  return PyObject_CallFunctionObjArgs(method, like, extents.get(), dtype, nullptr);
}

}  // namespace

Framework* Framework::of(PyObject* array) {
  for (const Claim& claim : claims) {
    if (claim.type == reinterpret_cast<PyObject*>(Py_TYPE(array))) return claim.framework;
  }
  return nullptr;
}

bool Framework::read_common() {
  PyObject* float_types = nullptr;
  auto& [f16, bf16, f32, f64] = float_types_;
  return keep_attribute(self_, "empty", empty_) && keep_attribute(self_, "zeros", zeros_) &&
         keep_attribute(self_, "mark_written", mark_written_) &&
         keep_attribute(self_, "float_types", float_types) &&
         PyArg_ParseTuple(float_types, "OOOO", &f16, &bf16, &f32, &f64) != 0;
}

PyObject* Framework::adopt(std::unique_ptr<Framework> framework) {
  PyObject* types = nullptr;
  if (!framework->read_common() || !keep_attribute(framework->self_, "plain_types", types)) {
    return nullptr;
  }
  const Py_ssize_t count = PyTuple_Size(types);
  if (count < 0) return nullptr;
  Framework* const lasting = framework.release();
  for (Py_ssize_t index = 0; index < count; ++index) {
    claims.push_back({PyTuple_GetItem(types, index), lasting});
  }
  Py_RETURN_NONE;
}

PyObject* Framework::float_type(DLDataType type) const {
  const auto& [f16, bf16, f32, f64] = float_types_;
  if (type.lanes != 1) return nullptr;
  PyObject* found = Py_None;
  if (type.code == kDLFloat && type.bits == 16) found = f16;
  if (type.code == kDLBfloat && type.bits == 16) found = bf16;
  if (type.code == kDLFloat && type.bits == 32) found = f32;
  if (type.code == kDLFloat && type.bits == 64) found = f64;
  return found == Py_None ? nullptr : found;
}

PyObject* Framework::empty(PyObject* like, DLDevice /*device*/, Extents shape,
                           PyObject* dtype) const {
  return allocate(empty_, like, shape, dtype);
}

PyObject* Framework::zeros(PyObject* like, Extents shape, PyObject* dtype) const {
  return allocate(zeros_, like, shape, dtype);
}

bool Framework::mark_written(PyObject* array) const {
  return Reference(PyObject_CallFunctionObjArgs(mark_written_, array, nullptr)) != nullptr;
}

PyObject* to_tuple(Extents extents) {
  PyObject* tuple = PyTuple_New(std::ssize(extents));
  for (Py_ssize_t index = 0; tuple != nullptr && index < std::ssize(extents); ++index) {
    PyObject* const item = PyLong_FromLongLong(extents[index]);
    if (item == nullptr || PyTuple_SetItem(tuple, index, item) != 0) Py_CLEAR(tuple);
  }
  return tuple;
}

}  // namespace kops::python
