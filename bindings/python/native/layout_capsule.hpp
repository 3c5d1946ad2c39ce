// A kops_layout as a Python object: a capsule that destroys it with its last reference.
#pragma once

#include <Python.h>
#include <kops/kops.h>

namespace kops::python {

/// Takes the layout over, even when it fails.
PyObject* wrap_layout(kops_layout* layout);

/// Valid as long as the capsule is.
const kops_layout* unwrap_layout(PyObject* capsule);

}  // namespace kops::python
