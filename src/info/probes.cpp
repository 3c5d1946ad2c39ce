// Every tensor is one square matrix: a single head of a single sequence, or a single block. So the
// dense and the sparse operations share their right results.
#include "info/probes.hpp"

#include <array>
#include <cmath>
#include <memory>

#include "layout/layout.hpp"
#include "ops/operations.hpp"

namespace kops::info {
namespace {

std::shared_ptr<const kops_layout> one_block() {
  std::uint8_t kept = 1;
  std::array<std::int64_t, 2> shape{1, 1};
  const DLTensor grid{&kept, {kDLCPU, 0}, 2, {kDLUInt, 8, 1}, shape.data(), nullptr, 0};
  return std::shared_ptr<const kops_layout>(ops::create_layout(&grid, kSide));
}

DType lse_type(const Trial& trial) {
  return trial.dtype() == DType::f64 ? DType::f64 : DType::f32;
}

/// In attention, a, b and c are q, k and v. A backward pass takes d as dout.
struct Calls {
  const Shape square{kSide, kSide}, block{1, 1, kSide, kSide};
  const Shape head{1, kSide, 1, kSide}, lse_shape{1, 1, kSide};
  const std::shared_ptr<const kops_layout> layout = one_block();

  const Matrix a = random_matrix(1), b = random_matrix(2);
  const Matrix c = random_matrix(3), d = random_matrix(4);
  const Matrix ab = product(a, b), a_softmax = softmax(a);
  const Matrix da = softmax_gradient(d, a_softmax);

  const double scale = 1 / std::sqrt(static_cast<double>(kSide));
  const Matrix scores = product(a, transposed(b), scale);
  const Matrix weights = softmax(scores), lse = log_sum_exp(scores), out = product(weights, c);
  const Matrix dscores = softmax_gradient(product(d, transposed(c)), weights);
  const Matrix dq = product(dscores, b, scale), dk = product(transposed(dscores), a, scale);
  const Matrix dv = product(transposed(weights), d);

  void matmul(Trial& t) const {
    const DType result = is_float(t.dtype()) ? t.dtype() : accumulator_type(t.dtype());
    // Weights are stored transposed, and the fast 8-bit kernels take nothing else.
    std::array<std::int64_t, 2> column_major{1, kSide};
    DLTensor right = *t.input(square, transposed(b));
    right.strides = column_major.data();
    ops::matmul(t.input(square, a), &right, t.output(square, ab, result), {}, t.exec());
  }

  void add(Trial& t) const {
    const DLTensor* sum = t.output(square, weighted_sum(1, a, 1, b));
    ops::add(t.input(square, a), t.input(square, b), sum, t.exec());
  }

  void dense_softmax(Trial& t) const {
    ops::softmax(t.input(square, a), t.output(square, a_softmax), {}, t.exec());
  }

  void dense_softmax_backward(Trial& t) const {
    ops::softmax_backward(t.input(square, d), t.input(square, a_softmax), t.output(square, da), {},
                          t.exec());
  }

  template <bool kSparse>
  [[nodiscard]] kops_attention_opts attention_options() const {
    kops_attention_opts opts{};
    opts.layout = kSparse ? layout.get() : nullptr;
    return opts;
  }

  template <bool kSparse>
  void attention(Trial& t) const {
    ops::attention({t.input(head, a), t.input(head, b), t.input(head, c), t.output(head, out),
                    t.output(lse_shape, lse, lse_type(t))},
                   attention_options<kSparse>(), t.exec());
  }

  template <bool kSparse>
  void attention_backward(Trial& t) const {
    ops::attention_backward({t.input(head, a), t.input(head, b), t.input(head, c),
                             t.input(head, out), t.input(lse_shape, lse, lse_type(t))},
                            {t.input(head, d), nullptr, t.output(head, dq), t.output(head, dk),
                             t.output(head, dv), nullptr, nullptr},
                            attention_options<kSparse>(), t.exec());
  }

  /// The second part has three times the first one's denominator.
  void merge_attention(Trial& t) const {
    const Matrix larger = weighted_sum(1, lse, std::log(3.0), Matrix(kSide, 1));
    const std::array outs{t.input(head, a), t.input(head, b)};
    const std::array lses{t.input(lse_shape, lse, lse_type(t)),
                          t.input(lse_shape, larger, lse_type(t))};
    ops::merge_attention(outs.data(), lses.data(), outs.size(),
                         t.output(head, weighted_sum(0.25, a, 0.75, b)), nullptr, t.exec());
  }

  void append_kv(Trial& t) const {
    ops::append_kv({t.input(head, b), t.input(head, c), t.input({1}, {0}, DType::i32),
                    t.output(head, b), t.output(head, c)},
                   {}, t.exec());
  }

  template <ops::SparseProduct kKind>
  void sparse_product(Trial& t) const {
    ops::sparse_matmul(kKind,
                       {t.input(block, a), t.input(block, b), layout.get(), t.output(block, ab)},
                       {}, t.exec());
  }

  void sparse_softmax(Trial& t) const {
    ops::sparse_softmax(t.input(block, a), layout.get(), t.output(block, a_softmax), {}, t.exec());
  }

  void sparse_softmax_backward(Trial& t) const {
    ops::sparse_softmax_backward(t.input(block, d), t.input(block, a_softmax), layout.get(),
                                 t.output(block, da), {}, t.exec());
  }
};

}  // namespace

std::vector<Probe> make_probes() {
  using enum ops::SparseProduct;
  const auto calls = std::make_shared<const Calls>();
  const auto probe = [&](const char* operation, void (Calls::*call)(Trial&) const) {
    return Probe{operation, std::bind_front(call, calls)};
  };
  return {probe("matmul", &Calls::matmul),
          probe("add", &Calls::add),
          probe("softmax", &Calls::dense_softmax),
          probe("softmax_backward", &Calls::dense_softmax_backward),
          probe("attention", &Calls::attention<false>),
          probe("attention_backward", &Calls::attention_backward<false>),
          probe("merge_attention", &Calls::merge_attention),
          probe("append_kv", &Calls::append_kv),
          probe("sparse_sdd", &Calls::sparse_product<sdd>),
          probe("sparse_dsd", &Calls::sparse_product<dsd>),
          probe("sparse_dds", &Calls::sparse_product<dds>),
          probe("sparse_softmax", &Calls::sparse_softmax),
          probe("sparse_softmax_backward", &Calls::sparse_softmax_backward),
          probe("sparse_attention", &Calls::attention<true>),
          probe("sparse_attention_backward", &Calls::attention_backward<true>)};
}

}  // namespace kops::info
