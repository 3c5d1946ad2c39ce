// PyTorch: tensors and streams come through DLPack's exchange API, and the state that DLPack drops
// through the functions that kops._frameworks.torch names.
#include <algorithm>
#include <memory>

#include "framework.hpp"
#include "reference.hpp"

namespace kops::python {
namespace {

/// Takes over the result of a question. A failure counts as yes, which is always the safe answer.
bool is_yes(PyObject* result) {
  const Reference answer(result);
  if (result == Py_False) return false;
  if (answer && PyObject_IsTrue(result) == 0) return false;
  PyErr_Clear();
  return true;
}

/// Takes over an int, and gives -1 for anything else.
long to_long(PyObject* result) {
  const Reference answer(result);
  const long value = answer ? PyLong_AsLong(result) : -1;
  if (value == -1) PyErr_Clear();
  return value;
}

PyObject* contiguous_strides(Extents shape) {
  std::array<std::int64_t, kMaxRank> strides;
  std::uint64_t step = 1;  // may wrap, for a shape that torch then refuses
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = static_cast<std::int64_t>(step);
    step *= std::max<std::int64_t>(shape[axis], 1);
  }
  return to_tuple(Extents(strides).first(shape.size()));
}

class Torch final : public Framework {
 public:
  Torch(PyObject* self, const DLPackExchangeAPI* api) : Framework(self), api_(api) {}

  [[nodiscard]] bool read(PyObject* self) {
    return keep_attribute(self, "modes", modes_) &&
           keep_attribute(self, "forward_ad", forward_ad_) &&
           keep_attribute(self, "is_grad_enabled", is_grad_enabled_) &&
           keep_attribute(self, "is_neg", is_neg_) &&
           keep_attribute(self, "empty_on_cpu", empty_on_cpu_) &&
           keep_attribute(self, "empty_on_gpu", empty_on_gpu_) &&
           keep_attribute(self, "current_gpu", current_gpu_) &&
           keep_attribute(self, "count_gpus", count_gpus_);
  }

  bool borrow(PyObject* array, BorrowedTensor& tensor) const override {
    return !is_yes(PyObject_CallFunctionObjArgs(is_neg_, array, nullptr)) &&
           borrow_new(array, tensor);
  }

  bool borrow_new(PyObject* array, BorrowedTensor& tensor) const override {
    DLTensor view;
    if (api_->dltensor_from_py_object_no_sync(array, &view) != 0) {
      PyErr_Clear();
      return false;
    }
    if (view.ndim > KOPS_MAX_RANK) return false;
    tensor.describe(view, /*is_read_only=*/false);
    return true;
  }

  bool is_idle() const override {
    for (Py_ssize_t index = PyTuple_Size(modes_); index-- > 0;) {
      if (is_yes(PyObject_CallNoArgs(PyTuple_GetItem(modes_, index)))) return false;
    }
    return to_long(PyObject_GetAttr(forward_ad_, current_level_)) < 0;
  }

  bool records(PyObject* array) const override {
    return is_yes(PyObject_GetAttr(array, requires_grad_)) &&
           is_yes(PyObject_CallNoArgs(is_grad_enabled_));
  }

  bool current_stream(DLDevice device, void*& stream) const override {
    return device.device_type != kDLCUDA ||
           api_->current_work_stream(device.device_type, device.device_id, &stream) == 0;
  }

  PyObject* empty(PyObject* like, DLDevice device, Extents shape, PyObject* dtype) const override {
    PyObject* const allocator = allocator_for(device);
    if (allocator == Py_None) return Framework::empty(like, device, shape, dtype);
    const Reference sizes(to_tuple(shape));
    const Reference strides(sizes ? contiguous_strides(shape) : nullptr);
    if (!strides) return nullptr;
    return PyObject_CallFunctionObjArgs(allocator, sizes.get(), strides.get(), dtype, nullptr);
  }

 private:
  /// The GPU's allocator serves only the current device.
  PyObject* allocator_for(DLDevice device) const {
    if (device.device_type == kDLCPU) return empty_on_cpu_;
    if (device.device_type != kDLCUDA) return Py_None;
    // Counted only now: until CUDA has started, the visible devices can still change.
    if (gpu_count_ == 0) gpu_count_ = to_long(PyObject_CallNoArgs(count_gpus_));
    const bool is_current =
        gpu_count_ == 1 || to_long(PyObject_CallNoArgs(current_gpu_)) == device.device_id;
    return is_current ? empty_on_gpu_ : Py_None;
  }

  const DLPackExchangeAPI* api_;
  PyObject* modes_ = nullptr;
  PyObject* forward_ad_ = nullptr;
  PyObject* is_grad_enabled_ = nullptr;
  PyObject* is_neg_ = nullptr;
  PyObject* empty_on_cpu_ = nullptr;
  PyObject* empty_on_gpu_ = nullptr;
  PyObject* current_gpu_ = nullptr;
  PyObject* count_gpus_ = nullptr;
  PyObject* requires_grad_ = PyUnicode_InternFromString("requires_grad");
  PyObject* current_level_ = PyUnicode_InternFromString("_current_level");
  mutable long gpu_count_ = 0;
};

}  // namespace

PyObject* adopt_torch(PyObject* self, PyObject* example) {
  const DLPackExchangeAPI* const api = exchange_api_of(example);
  if (api == nullptr) return nullptr;
  if (api->dltensor_from_py_object_no_sync == nullptr) Py_RETURN_NONE;  // it is optional
  auto torch = std::make_unique<Torch>(self, api);
  return torch->read(self) ? Framework::adopt(std::move(torch)) : nullptr;
}

}  // namespace kops::python
