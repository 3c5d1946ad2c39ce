// The operations that a model calls at every step, as shortcuts. Each takes its arrays, then the
// fields of its options as fields.cpp reads them, and returns its outputs or None.
//
// The shapes of results are those of kops._results. As there, inputs that do not fit together get
// some shape, so that the library can say what is wrong.
#include <algorithm>

#include "shortcut.hpp"

namespace kops::python {
namespace {

Extents shape_of(const DLTensor* tensor) {
  return {tensor->shape, static_cast<std::size_t>(tensor->ndim)};
}

Extents without_last(Extents shape, std::size_t count) {
  return shape.first(shape.size() - std::min(count, shape.size()));
}

Shape broadcast(Extents x, Extents y) {
  Shape shape;
  for (std::size_t left = std::max(x.size(), y.size()); left > 0; --left) {
    const std::int64_t m = left <= x.size() ? x[x.size() - left] : 1;
    const std::int64_t n = left <= y.size() ? y[y.size() - left] : 1;
    shape.append(m == 1 ? n : m);
  }
  return shape;
}

Shape matmul_shape(Extents a, Extents b) {
  Shape shape = broadcast(without_last(a, 2), without_last(b, 2));
  if (a.size() > 1) shape.append(a[a.size() - 2]);
  if (b.size() > 1) shape.append(b.back());
  return shape;
}

Shape attention_shape(Extents q, Extents v) {
  Shape shape(without_last(q, 1));
  shape.append(v.back());
  return shape;
}

Shape lse_shape(Extents q) {
  Shape shape(without_last(q, 3));
  shape.append(q[q.size() - 2]);
  shape.append(q[q.size() - 3]);
  return shape;
}

PyObject* matmul(Items items) {
  Shortcut call(items[0]);
  const DLTensor* const a = call.input("a", items[0]);
  const DLTensor* const b = call.input("b", items[1]);
  DLTensor* out = call.output("out", items[2]);
  kops_matmul_opts opts;
  if (b == nullptr || !call.prepare(items.subspan(3), opts)) return Shortcut::decline();
  if (out == nullptr && opts.beta == 0) {
    out = call.allocate(matmul_shape(shape_of(a), shape_of(b)), a->dtype);
  }
  if (out == nullptr) return Shortcut::decline();
  return call.run([&](const kops_exec* exec) { return kops_matmul(a, b, out, &opts, exec); });
}

PyObject* add(Items items) {
  Shortcut call(items[0]);
  const DLTensor* const x = call.input("x", items[0]);
  const DLTensor* const y = call.input("y", items[1]);
  DLTensor* out = call.output("out", items[2]);
  if (y == nullptr || !call.prepare()) return Shortcut::decline();
  if (out == nullptr) out = call.allocate(broadcast(shape_of(x), shape_of(y)), x->dtype);
  if (out == nullptr) return Shortcut::decline();
  return call.run([&](const kops_exec* exec) { return kops_add(x, y, out, exec); });
}

PyObject* softmax(Items items) {
  Shortcut call(items[0]);
  const DLTensor* const x = call.input("x", items[0]);
  DLTensor* out = call.output("out", items[1]);
  kops_softmax_opts opts;
  if (!call.prepare(items.subspan(2), opts)) return Shortcut::decline();
  if (out == nullptr) out = call.allocate(Shape(shape_of(x)), x->dtype);
  if (out == nullptr) return Shortcut::decline();
  return call.run([&](const kops_exec* exec) { return kops_softmax(x, out, &opts, exec); });
}

PyObject* attention(Items items) {
  Shortcut call(items[0]);
  const DLTensor* const q = call.input("q", items[0]);
  const DLTensor* const k = call.input("k", items[1]);
  const DLTensor* const v = call.input("v", items[2]);
  DLTensor* out = call.output("out", items[3]);
  const int wants_lse = PyObject_IsTrue(items[4]);
  kops_attention_opts opts;
  if (wants_lse < 0 || k == nullptr || v == nullptr) return Shortcut::decline();
  if (!call.prepare(items.subspan(5), opts)) return Shortcut::decline();
  if (q->ndim < 3 || v->ndim < 3) return Shortcut::decline();

  // The library skips the packed rows that lie outside every sequence.
  const auto fill = q->ndim == 3 ? Shortcut::Fill::kZeros : Shortcut::Fill::kNothing;
  if (out == nullptr) {
    out = call.allocate(attention_shape(shape_of(q), shape_of(v)), q->dtype, fill);
    if (out == nullptr) return Shortcut::decline();
  }
  DLTensor* lse = nullptr;
  if (wants_lse != 0) {
    const DLDataType type = q->dtype.bits == 64 ? q->dtype : DLDataType{kDLFloat, 32, 1};
    lse = call.allocate(lse_shape(shape_of(q)), type, fill);
    if (lse == nullptr) return Shortcut::decline();
  }
  return call.run(
      [&](const kops_exec* exec) { return kops_attention(q, k, v, out, lse, &opts, exec); });
}

PyObject* append_kv(Items items) {
  Shortcut call(items[0]);
  const DLTensor* const k = call.input("k", items[0]);
  const DLTensor* const v = call.input("v", items[1]);
  const DLTensor* const cache_lens = call.input("cache_lens", items[2]);
  DLTensor* const k_cache = call.output("k_cache", items[3]);
  DLTensor* const v_cache = call.output("v_cache", items[4]);
  kops_append_kv_opts opts;
  const bool is_complete = std::ranges::count(items.first(5), Py_None) == 0;
  if (!is_complete || !call.prepare(items.subspan(5), opts)) return Shortcut::decline();
  return call.run([&](const kops_exec* exec) {
    return kops_append_kv(k, v, cache_lens, k_cache, v_cache, &opts, exec);
  });
}

/// METH_FASTCALL takes the arguments where the interpreter has them, so no tuple is built.
template <PyObject* (*operation)(Items), Py_ssize_t kLeast>
PyMethodDef method(const char* name) {
  const auto entry = [](PyObject*, PyObject* const* items, Py_ssize_t count) -> PyObject* {
    if (count >= kLeast) return operation(Items(items, count));
    return PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", kLeast, count);
  };
  const auto untyped = reinterpret_cast<void (*)()>(+entry);
  return {name, reinterpret_cast<PyCFunction>(untyped), METH_FASTCALL, nullptr};
}

}  // namespace

bool add_shortcuts(PyObject* module) {
  static std::array methods = {
      method<matmul, 3>("shortcut_matmul"),       method<add, 3>("shortcut_add"),
      method<softmax, 2>("shortcut_softmax"),     method<attention, 5>("shortcut_attention"),
      method<append_kv, 5>("shortcut_append_kv"), PyMethodDef{},
  };
  return PyModule_AddFunctions(module, methods.data()) == 0;
}

}  // namespace kops::python
