/* Makes the module kops._native from kops.h: its functions and its constants.
 *
 * No struct becomes a proxy class, because filling one costs more than a small operation. Instead
 * a tensor is any array, an options struct or a kops_exec is a tuple of its fields, and a layout is
 * a capsule. The commonest operations also have shortcuts (shortcut.hpp), which share all that. */
%module _native

%{
#include "call.hpp"
#include "fields.hpp"
#include "framework.hpp"
#include "layout_capsule.hpp"
#include "shortcut.hpp"
%}

%init %{
  if (!kops::python::add_shortcuts(m)) return -1;
%}

/* The prefix _global_ makes all arguments of a function share one variable. */
%typemap(in) const DLTensor* (kops::python::Call _global_call) {
  $1 = _global_call.input("$1_name", $input);
}
%typemap(in) DLTensor* (kops::python::Call _global_call) {
  $1 = _global_call.output("$1_name", $input);
}
%typemap(in) const DLTensor* const* (kops::python::Call _global_call,
                                     kops::python::TensorList list) {
  if (!_global_call.inputs("$1_name", $input, list)) SWIG_fail;
  $1 = const_cast<$1_ltype>(list.data());
}

/* kops_layout_create takes the grid's DLPack capsule, and returns (status, layout or None). */
%typemap(in) const DLTensor* grid (kops::python::BorrowedTensor tensor) {
  if (!tensor.borrow($input)) SWIG_fail;
  $1 = const_cast<$1_ltype>(&tensor.view());
}
%typemap(in, numinputs=0) kops_layout** (kops_layout* created = nullptr) "$1 = &created;";
%typemap(argout) kops_layout** {
  $result = Py_BuildValue("(NN)", $result,
                          *$1 == nullptr ? Py_NewRef(Py_None) : kops::python::wrap_layout(*$1));
}
%typemap(in) const kops_layout* {
  $1 = const_cast<$1_ltype>(kops::python::unwrap_layout($input));
  if ($1 == nullptr) SWIG_fail;
}
/* The capsule destroys its layout, and Python knows the grid that it gave. */
%ignore kops_layout_destroy;
%ignore kops_layout_describe;

/* The pair that __dlpack_device__ returns. */
%typemap(in) const DLDevice* (DLDevice place) {
  if (!PyArg_ParseTuple($input, "ii", &place.device_type, &place.device_id)) SWIG_fail;
  $1 = &place;
}

/* Any other pointer to a constant struct is an operation's options. */
%typemap(in) const SWIGTYPE* (kops::python::Call _global_call, $*1_ltype opts) {
  if (!kops::python::read_options(_global_call, $input, opts)) SWIG_fail;
  $1 = &opts;
}

/* The last argument of every operation. Only now is the stream known, and tensors can be taken. */
%typemap(in) const kops_exec* (kops::python::Call _global_call) {
  $1 = _global_call.begin($input);
  if ($1 == nullptr) SWIG_fail;
}
%typemap(argout) const kops_exec* {
  if (result == KOPS_OK && !_global_call.deliver_report()) {
    Py_DECREF($result);
    SWIG_fail;
  }
}

/* Bytes or None: a file name need not be UTF-8. */
%typemap(in) const char* path {
  $1 = $input == Py_None ? nullptr : PyBytes_AsString($input);
  if (PyErr_Occurred() != nullptr) SWIG_fail;
}
%typemap(freearg) const char* path "";

/* kops_num_threads returns (status, count). */
%typemap(in, numinputs=0) int64_t* count (int64_t written = 0) "$1 = &written;";
%typemap(argout) int64_t* count {
  $result = Py_BuildValue("(NL)", $result, static_cast<long long>(*$1));
}

/* kops_cache_dir returns (status, bytes). */
%typemap(in, numinputs=0) const char** path (const char* written = "") {
  $1 = const_cast<$1_ltype>(&written);
}
%typemap(argout) const char** path {
  $result = Py_BuildValue("(Ny)", $result, *$1);
}

/* kops_system_describe returns (status, text, json, failures). */
%typemap(in, numinputs=0) kops_system_info* (kops_system_info written = {}) {
  written.struct_size = sizeof(written);
  $1 = &written;
}
%typemap(argout) kops_system_info* {
  $result = Py_BuildValue("(NzzL)", $result, $1->text, $1->json,
                          static_cast<long long>($1->failures));
}

%apply int { kops_status };
%apply unsigned int { uint32_t };
%apply long long { int64_t };

/* These need the GIL, so they come before its release below. */
namespace kops::python {
bool has_exchange_api(PyObject* array);
PyObject* work_stream(PyObject* array, int device_type, int device_id);
PyObject* adopt_numpy(PyObject* framework);
PyObject* adopt_torch(PyObject* framework, PyObject* example);
PyObject* read_settings_from(PyObject* getter);
}

%exception {
  PyThreadState* const thread = PyEval_SaveThread();
  $action
  PyEval_RestoreThread(thread);
}

#define KOPS_API
%rename("$ignore", %$isclass) "";
%include <kops/kops.h>
