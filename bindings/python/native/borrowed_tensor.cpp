#include "borrowed_tensor.hpp"

#include <algorithm>

namespace kops::python {
namespace {

bool fail(const char* message) {
  PyErr_SetString(PyExc_BufferError, message);
  return false;
}

/// Renaming the capsule makes the deleter ours to call.
template <typename Managed>
Managed* take(PyObject* capsule, const char* name, const char* used_name) {
  if (PyCapsule_IsValid(capsule, name) == 0) return nullptr;
  auto* const managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, name));
  PyCapsule_SetName(capsule, used_name);
  return managed;
}

template <typename Managed>
void call_deleter(Managed* managed) {
  if (managed != nullptr && managed->deleter != nullptr) managed->deleter(managed);
}

}  // namespace

bool BorrowedTensor::borrow(PyObject* source) {
  if (!(PyCapsule_CheckExact(source) ? consume_capsule(source) : exchange(source))) return false;
  if (versioned_ != nullptr && versioned_->version.major != DLPACK_MAJOR_VERSION) {
    PyErr_Format(PyExc_BufferError, "expected a tensor of DLPack %d.x, got one of DLPack %u.%u",
                 DLPACK_MAJOR_VERSION, versioned_->version.major, versioned_->version.minor);
    return false;
  }
  return true;
}

void BorrowedTensor::describe(const DLTensor& tensor, bool is_read_only) {
  is_read_only_ = is_read_only;
  described_ = tensor;
  described_.shape = shape_.data();
  std::copy_n(tensor.shape, tensor.ndim, shape_.begin());
  if (tensor.strides != nullptr) {
    described_.strides = strides_.data();
    std::copy_n(tensor.strides, tensor.ndim, strides_.begin());
  }
}

bool BorrowedTensor::check_writable() const {
  const std::uint64_t flags = versioned_ != nullptr ? versioned_->flags : 0;
  if (is_read_only_ || (flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0) {
    return fail("expected a writable array, got a read-only one; pass a writable copy");
  }
  if ((flags & DLPACK_FLAG_BITMASK_IS_COPIED) != 0) {
    return fail("expected an array that shares its memory, got one that exports a copy");
  }
  return true;
}

bool BorrowedTensor::consume_capsule(PyObject* capsule) {
  versioned_ =
      take<DLManagedTensorVersioned>(capsule, "dltensor_versioned", "used_dltensor_versioned");
  if (versioned_ != nullptr) return true;
  legacy_ = take<DLManagedTensor>(capsule, "dltensor", "used_dltensor");
  return legacy_ != nullptr || fail("expected an unused DLPack capsule from its __dlpack__");
}

// The owning export, unlike the bare one, carries flags and outlasts a release of the GIL.
bool BorrowedTensor::exchange(PyObject* array) {
  const DLPackExchangeAPI* const api = exchange_api_of(array);
  if (api == nullptr) return false;
  DLManagedTensorVersioned* managed = nullptr;
  if (api->managed_tensor_from_py_object_no_sync(array, &managed) != 0) return false;
  versioned_ = managed;
  return true;
}

void BorrowedTensor::give_back() {
  // A deleter may run Python code, which must not meet the exception of a failed call.
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  call_deleter(versioned_);
  call_deleter(legacy_);
  PyErr_Restore(type, value, traceback);
}

const DLPackExchangeAPI* exchange_api_of(PyObject* array) {
  static PyObject* const attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  PyObject* const capsule =
      PyObject_GetAttr(reinterpret_cast<PyObject*>(Py_TYPE(array)), attribute);
  if (capsule == nullptr) return nullptr;
  // The table lasts for the process, whatever becomes of its capsule.
  const auto* header =
      static_cast<DLPackExchangeAPIHeader*>(PyCapsule_GetPointer(capsule, "dlpack_exchange_api"));
  Py_DECREF(capsule);
  if (header == nullptr) return nullptr;

  while (header != nullptr && header->version.major != DLPACK_MAJOR_VERSION) {
    header = header->prev_api;
  }
  if (header == nullptr) fail("its exchange API has no version that kops can use");
  return reinterpret_cast<const DLPackExchangeAPI*>(header);
}

bool has_exchange_api(PyObject* array) {
  const bool found = exchange_api_of(array) != nullptr;
  PyErr_Clear();
  return found;
}

PyObject* work_stream(PyObject* array, int device_type, int device_id) {
  const DLPackExchangeAPI* const api = exchange_api_of(array);
  if (api == nullptr) return nullptr;
  void* stream = nullptr;
  if (api->current_work_stream(static_cast<DLDeviceType>(device_type), device_id, &stream) != 0) {
    return nullptr;
  }
  return PyLong_FromVoidPtr(stream);
}

}  // namespace kops::python
