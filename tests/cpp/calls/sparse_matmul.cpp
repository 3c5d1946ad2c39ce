#include "calls/sparse_matmul.hpp"

#include <cmath>
#include <utility>

#include "calls/dot.hpp"
#include "support/parallel.hpp"

namespace kops_test {
namespace {

/// The dense product: [batch, heads, m, k] times [batch, heads, k, n].
struct Extents {
  explicit Extents(const SparseMatmulSpec& spec) {
    const Shape dense = spec.pattern.dense_shape(spec.batch, spec.heads);
    batch = dense[0];
    heads = dense[1];
    const std::int64_t rows = dense[spec.transpose_sparse ? 3 : 2];
    const std::int64_t columns = dense[spec.transpose_sparse ? 2 : 3];
    m = spec.product == Product::dds ? spec.extent : rows;
    n = spec.product == Product::dsd ? spec.extent : columns;
    k = spec.product == Product::sdd ? spec.extent : spec.product == Product::dsd ? columns : rows;
  }

  std::int64_t batch = 0, heads = 0, m = 0, n = 0, k = 0;
};

/// Where an element of a stack of [rows, columns] matrices lies once each is transposed.
std::int64_t transposed(std::int64_t position, std::int64_t rows, std::int64_t columns) {
  const std::int64_t within = position % (rows * columns);
  return position - within + within % columns * rows + within / columns;
}

/// Multiplies dense matrices, with zeros for the absent blocks.
class Reference {
 public:
  Reference(const SparseMatmulSpec& spec, const Array& a, const Array& b)
      : spec_(spec),
        size_(spec),
        positions_(sparse_positions()),
        a_rows_(matrices(a, spec.product == Product::dsd, size_.m, size_.k)) {
    const std::vector<double> b_rows = matrices(b, spec.product == Product::dds, size_.k, size_.n);
    b_columns_.resize(b_rows.size());
    for (std::int64_t i = 0; i < std::ssize(b_rows); ++i) {
      b_columns_[transposed(i, size_.k, size_.n)] = b_rows[i];
    }
  }

  [[nodiscard]] std::vector<Element> elements(const Array& out) const {
    std::vector<Element> elements(out.count());
    parallel_for(out.count(), size_.k + 50, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        elements[i] = element(spec_.product == Product::sdd ? positions_[i] : i);
      }
    });
    return elements;
  }

 private:
  /// Of the sparse tensor's elements, in the operand or the result that it stands for.
  [[nodiscard]] Shape sparse_positions() const {
    Shape positions = spec_.pattern.dense_positions(spec_.batch, spec_.heads);
    if (!spec_.transpose_sparse) return positions;
    const Shape stored = spec_.pattern.dense_shape(spec_.batch, spec_.heads);
    for (std::int64_t& position : positions) {
      position = transposed(position, stored[2], stored[3]);
    }
    return positions;
  }

  [[nodiscard]] std::vector<double> matrices(const Array& input, bool sparse, std::int64_t rows,
                                             std::int64_t columns) const {
    const Shape shape{size_.batch, size_.heads, rows, columns};
    if (!sparse) return values_over(input, shape);
    const std::vector<double> stored =
        values_over(input, spec_.pattern.sparse_shape(spec_.batch, spec_.heads));
    std::vector<double> dense(count_of(shape));
    for (std::size_t i = 0; i < stored.size(); ++i) {
      dense[positions_[i]] = stored[i];
    }
    return dense;
  }

  [[nodiscard]] Element element(std::int64_t position) const {
    const std::int64_t row = position / size_.n;
    const std::int64_t column = row / size_.m * size_.n + position % size_.n;
    const DotProduct sum =
        dot(a_rows_.data() + row * size_.k, b_columns_.data() + column * size_.k, size_.k);
    return {sum.exact, round_to(spec_.type, sum.plain), sum.magnitude, std::abs(sum.exact)};
  }

  const SparseMatmulSpec& spec_;
  Extents size_;
  Shape positions_;
  std::vector<double> a_rows_, b_columns_;
};

/// Of the tensor that is sparse in the product `sparse_in`, and else [rows, columns].
Shape tensor_shape(const SparseMatmulSpec& spec, Product sparse_in, std::int64_t rows,
                   std::int64_t columns, SparseMatmulSpec::Broadcast broadcast = {}) {
  const std::int64_t batch = broadcast.batch ? 1 : spec.batch;
  const std::int64_t heads = spec.pattern.heads_or(spec.heads);
  Shape shape = spec.product == sparse_in
                    ? spec.pattern.sparse_shape(batch, heads)
                    : Shape{batch, broadcast.heads ? 1 : heads, rows, columns};
  while (spec.fewest_axes && shape.size() > 2 && shape.front() == 1) {
    shape.erase(shape.begin());
  }
  return shape;
}

}  // namespace

decltype(&kops_sparse_sdd) function_of(Product product) {
  return std::array{kops_sparse_sdd, kops_sparse_dsd, kops_sparse_dds}[static_cast<int>(product)];
}

const char* name_of(Product product) {
  return std::array{"sdd", "dsd", "dds"}[static_cast<int>(product)];
}

Call prepare(Device device, const SparseMatmulSpec& spec) {
  const Extents size(spec);
  const Shape a_shape = tensor_shape(spec, Product::dsd, size.m, size.k, spec.a_broadcast);
  const Shape b_shape = tensor_shape(spec, Product::dds, size.k, size.n, spec.b_broadcast);
  const Shape out_shape = tensor_shape(spec, Product::sdd, size.m, size.n);
  Random seeds(spec.seed);
  const Array a = Array::input(device, spec.type, a_shape, spec.a_layout, seeds.bits());
  const Array b = Array::input(device, spec.type, b_shape, spec.b_layout, seeds.bits());
  const Array out = Array::output(device, spec.type, out_shape, spec.out_layout);

  // Cutting both factors to tf32 costs a product up to 2^-9, which is 8 of these epsilons.
  constexpr double kTf32Epsilon = 0x1p-12;
  const bool tf32 = spec.tf32 && spec.type == Type::f32;
  Call call{.device = device, .label = name_of(spec.product) + spec.pattern.description()};
  // SDD's tensor-core kernels write only row-major blocks.
  const bool writable = spec.product != Product::sdd || out.strides().back() == 1;
  if (spec.fast && writable && (tf32 || size_of(spec.type) == 2)) {
    call.tensor_core_kernel = "sm80_mma";
  }
  call.add_input("a", a);
  call.add_input("b", b);
  call.add_output("out", out, Reference(spec, a, b).elements(out),
                  tf32 ? kTf32Epsilon : epsilon(Type::f32));
  if (spec.transpose_sparse) call.label += " transpose_sparse";
  if (spec.tf32) call.label += " tf32";

  kops_sparse_matmul_opts opts = KOPS_SPARSE_MATMUL_OPTS_INIT;
  opts.transpose_sparse = spec.transpose_sparse;
  opts.tf32 = spec.tf32;
  call.invoke = [=, multiply = function_of(spec.product),
                 layout = create_layout(spec.pattern)](const kops_exec* exec) {
    return multiply(a.tensor(), b.tensor(), layout.get(), out.tensor(), &opts, exec);
  };
  call.upload_inputs();
  return call;
}

}  // namespace kops_test
