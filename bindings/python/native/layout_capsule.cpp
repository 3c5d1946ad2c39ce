#include "layout_capsule.hpp"

namespace kops::python {
namespace {

constexpr const char* kName = "kops_layout";

void destroy(PyObject* capsule) {
  auto* const layout = static_cast<kops_layout*>(PyCapsule_GetPointer(capsule, kName));
  // It may wait for a GPU, whose work may in turn wait for another Python thread.
  PyThreadState* const thread = PyEval_SaveThread();
  kops_layout_destroy(layout);
  PyEval_RestoreThread(thread);
}

}  // namespace

PyObject* wrap_layout(kops_layout* layout) {
  PyObject* const capsule = PyCapsule_New(layout, kName, destroy);
  if (capsule == nullptr) kops_layout_destroy(layout);
  return capsule;
}

const kops_layout* unwrap_layout(PyObject* capsule) {
  return static_cast<const kops_layout*>(PyCapsule_GetPointer(capsule, kName));
}

}  // namespace kops::python
