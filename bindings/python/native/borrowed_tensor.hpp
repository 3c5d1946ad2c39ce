// The consumer's side of DLPack: capsules and the C exchange API.
//
// Here and in the rest of the module, false or null means that a Python exception is set.
#pragma once

#include <Python.h>
#include <dlpack/dlpack.h>
#include <kops/kops.h>

#include <array>
#include <cstddef>
#include <cstdint>

#if !defined(DLPACK_MAJOR_VERSION) || (DLPACK_MAJOR_VERSION == 1 && DLPACK_MINOR_VERSION < 2)
#error "The Python module needs DLPack 1.2 or later."
#endif

namespace kops::python {

inline constexpr std::size_t kMaxRank = KOPS_MAX_RANK;

/// Keeps a producer's tensor alive, and calls its deleter exactly once. Needs the GIL throughout.
class BorrowedTensor {
 public:
  // Not defaulted, which would let value-initialisation clear the copies below on every call.
  BorrowedTensor() {}
  BorrowedTensor(const BorrowedTensor&) = delete;
  BorrowedTensor& operator=(const BorrowedTensor&) = delete;
  ~BorrowedTensor() {
    if (versioned_ != nullptr || legacy_ != nullptr) give_back();
  }

  /// `source` is a capsule of either kind, or an array whose type has the exchange API.
  [[nodiscard]] bool borrow(PyObject* source);

  /// Cheaper: copies the description of an array that the caller keeps alive, since the producer's
  /// own can change once the GIL is released. It has at most kMaxRank axes.
  void describe(const DLTensor& tensor, bool is_read_only);

  /// Fails when what is written to the tensor must not, or would not, reach the caller's array.
  [[nodiscard]] bool check_writable() const;

  [[nodiscard]] const DLTensor& view() const {
    if (versioned_ != nullptr) return versioned_->dl_tensor;
    return legacy_ != nullptr ? legacy_->dl_tensor : described_;
  }

 private:
  bool consume_capsule(PyObject* capsule);
  bool exchange(PyObject* array);
  void give_back();

  DLManagedTensorVersioned* versioned_ = nullptr;
  DLManagedTensor* legacy_ = nullptr;
  bool is_read_only_ = false;
  DLTensor described_;
  std::array<std::int64_t, kMaxRank> shape_;
  std::array<std::int64_t, kMaxRank> strides_;
};

/// The table of the array's type, in a version that this module can use.
const DLPackExchangeAPI* exchange_api_of(PyObject* array);

/// Whether the array's type offers a version of the exchange API that this module can use.
bool has_exchange_api(PyObject* array);

/// The handle of the stream that the array's framework is now using on a device, as an int.
PyObject* work_stream(PyObject* array, int device_type, int device_id);

}  // namespace kops::python
