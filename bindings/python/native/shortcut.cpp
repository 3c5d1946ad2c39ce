#include "shortcut.hpp"

#include <algorithm>

namespace kops::python {
namespace {

PyObject* get_settings = nullptr;

void raise_from_status(kops_status status) {
  const Reference errors(PyImport_ImportModule("kops._errors"));
  if (!errors) return;
  const Reference error(PyObject_CallMethod(errors.get(), "from_status", "i", status));
  if (error) PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(error.get())), error.get());
}

}  // namespace

PyObject* read_settings_from(PyObject* getter) {
  get_settings = Py_NewRef(getter);
  Py_RETURN_NONE;
}

bool Shortcut::are_constants(Items options) const {
  const auto is_recorded = [&](PyObject* item) {
    return item != Py_None && Framework::of(item) == framework_ && framework_->records(item);
  };
  return framework_ != nullptr && std::ranges::none_of(options, is_recorded);
}

bool Shortcut::prepare() {
  if (framework_ == nullptr || !framework_->is_idle()) return false;
  for (Argument& argument : arguments()) {
    const bool is_plain =
        Framework::of(argument.array) == framework_ && !framework_->records(argument.array);
    if (!is_plain || !framework_->borrow(argument.array, argument.tensor)) return false;
    if (!argument.describe()) return false;
  }
  given_count_ = arguments().size();

  settings_.reset(PyObject_CallNoArgs(get_settings));
  if (!settings_) return false;
  FieldReader field(*this, settings_.get());
  return read_settings(field) &&
         framework_->current_stream(arguments().front().descriptor.device, exec().stream);
}

DLTensor* Shortcut::allocate(const Shape& shape, DLDataType type, Fill fill) {
  PyObject* const dtype = framework_->float_type(type);
  const Extents extents = shape.extents();
  // A result with no axes is left to Python, where NumPy's becomes a scalar.
  if (dtype == nullptr || extents.empty()) return nullptr;

  const DLDevice device = arguments().front().descriptor.device;
  Reference& result = results_[arguments().size() - given_count_];
  result.reset(fill == Fill::kZeros ? framework_->zeros(first_, extents, dtype)
                                    : framework_->empty(first_, device, extents, dtype));
  if (!result) return nullptr;
  DLTensor* const descriptor = output("out", result.get());
  Argument& argument = arguments().back();
  const bool borrowed = framework_->borrow_new(result.get(), argument.tensor);
  return borrowed && argument.describe() ? descriptor : nullptr;
}

PyObject* Shortcut::decline() {
  const bool is_interrupted =
      PyErr_Occurred() != nullptr && PyErr_ExceptionMatches(PyExc_Exception) == 0;
  if (is_interrupted) return nullptr;
  PyErr_Clear();
  Py_RETURN_NONE;
}

PyObject* Shortcut::finish(kops_status status) {
  if (status != KOPS_OK) {
    raise_from_status(status);
    return nullptr;
  }
  if (!deliver_report()) return nullptr;
  const bool has_run = (exec().flags & KOPS_DRY_RUN) == 0;
  for (const Argument& argument : arguments().first(given_count_)) {
    if (has_run && argument.is_output && !framework_->mark_written(argument.array)) return nullptr;
  }

  std::array<PyObject*, 2> outputs{};
  std::size_t count = 0;
  for (const Argument& argument : arguments()) {
    if (argument.is_output) outputs[count++] = argument.array;
  }
  return count == 1 ? Py_NewRef(outputs[0]) : PyTuple_Pack(2, outputs[0], outputs[1]);
}

}  // namespace kops::python
