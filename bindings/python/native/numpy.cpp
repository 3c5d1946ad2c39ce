// NumPy has no exchange API, and its __dlpack__ is slow to call. So its arrays come through the C
// side of its array interface protocol, __array_struct__.
#include <memory>
#include <optional>

#include "framework.hpp"
#include "reference.hpp"

namespace kops::python {
namespace {

/// The start of the protocol's PyArrayInterface.
struct ArrayInterface {
  static constexpr int kNativeByteOrder = 0x200;
  static constexpr int kWritable = 0x400;

  int two;
  int rank;
  char kind;
  int item_size;
  int flags;
  std::int64_t* shape;
  std::int64_t* byte_strides;
  void* data;
};
static_assert(sizeof(Py_intptr_t) == sizeof(std::int64_t));

std::optional<DLDataType> type_of(const ArrayInterface& array) {
  if ((array.flags & ArrayInterface::kNativeByteOrder) == 0 || array.item_size > 8) return {};
  const auto bits = static_cast<std::uint8_t>(8 * array.item_size);
  if (array.kind == 'f' && bits >= 16) return DLDataType{kDLFloat, bits, 1};
  if (array.kind == 'i') return DLDataType{kDLInt, bits, 1};
  if (array.kind == 'u') return DLDataType{kDLUInt, bits, 1};
  if (array.kind == 'b') return DLDataType{kDLBool, bits, 1};
  return {};
}

class NumPy final : public Framework {
 public:
  using Framework::Framework;

  [[nodiscard]] bool read(PyObject* self) { return keep_attribute(self, "allocate", allocate_); }

  bool borrow(PyObject* array, BorrowedTensor& tensor) const override {
    const Reference capsule(PyObject_GetAttr(array, array_struct_));
    const void* const pointer = capsule ? PyCapsule_GetPointer(capsule.get(), nullptr) : nullptr;
    if (pointer == nullptr) {
      PyErr_Clear();
      return false;
    }
    const auto& given = *static_cast<const ArrayInterface*>(pointer);
    const std::optional<DLDataType> type = type_of(given);
    if (!type || given.rank > KOPS_MAX_RANK) return false;

    std::array<std::int64_t, kMaxRank> strides;
    for (int axis = 0; axis < given.rank; ++axis) {
      if (given.byte_strides[axis] % given.item_size != 0) return false;
      strides[axis] = given.byte_strides[axis] / given.item_size;
    }
    const DLTensor view{given.data, {kDLCPU, 0}, given.rank, *type, given.shape, strides.data(), 0};
    tensor.describe(view, (given.flags & ArrayInterface::kWritable) == 0);
    return true;
  }

  PyObject* empty(PyObject* /*like*/, DLDevice /*device*/, Extents shape,
                  PyObject* dtype) const override {
    const Reference extents(to_tuple(shape));
    if (!extents) return nullptr;
    return PyObject_CallFunctionObjArgs(allocate_, extents.get(), dtype, nullptr);
  }

 private:
  PyObject* allocate_ = nullptr;
  PyObject* array_struct_ = PyUnicode_InternFromString("__array_struct__");
};

}  // namespace

PyObject* adopt_numpy(PyObject* self) {
  auto numpy = std::make_unique<NumPy>(self);
  return numpy->read(self) ? Framework::adopt(std::move(numpy)) : nullptr;
}

}  // namespace kops::python
