// NumPy has no exchange API, so its arrays come in capsules, but with no Python frame between.
#include <memory>

#include "framework.hpp"
#include "reference.hpp"

namespace kops::python {
namespace {

class NumPy final : public Framework {
 public:
  using Framework::Framework;

  [[nodiscard]] bool read(PyObject* self) { return keep_attribute(self, "export", export_); }

  bool borrow(PyObject* array, BorrowedTensor& tensor) const override {
    const Reference capsule(PyObject_CallFunctionObjArgs(export_, array, nullptr));
    if (capsule && tensor.borrow(capsule.get())) return true;
    PyErr_Clear();
    return false;
  }

 private:
  PyObject* export_ = nullptr;
};

}  // namespace

PyObject* adopt_numpy(PyObject* self) {
  auto numpy = std::make_unique<NumPy>(self);
  return numpy->read(self) ? Framework::adopt(std::move(numpy)) : nullptr;
}

}  // namespace kops::python
