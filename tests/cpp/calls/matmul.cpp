#include "calls/matmul.hpp"

#include <array>
#include <cmath>
#include <numbers>

#include "support/parallel.hpp"

namespace kops_test {
namespace {

/// NumPy's rules: a vector is a matrix whose extra axis the result lacks.
struct Extents {
  explicit Extents(const MatmulSpec& spec)
      : has_rows(spec.a.size() > 1),
        has_columns(spec.b.size() > 1),
        m(has_rows ? spec.a.end()[-2] : 1),
        n(has_columns ? spec.b.back() : 1),
        k(spec.a.back()),
        batch(broadcast({spec.a.begin(), spec.a.end() - (has_rows ? 2 : 1)},
                        {spec.b.begin(), spec.b.end() - (has_columns ? 2 : 1)})) {}

  [[nodiscard]] Shape batched(std::initializer_list<std::int64_t> matrix) const {
    Shape shape = batch;
    shape.insert(shape.end(), matrix);
    return shape;
  }

  [[nodiscard]] Shape out() const {
    Shape shape = batch;
    if (has_rows) shape.push_back(m);
    if (has_columns) shape.push_back(n);
    return shape;
  }

  bool has_rows, has_columns;
  std::int64_t m, n, k;
  Shape batch;
};

double activate(kops_activation activation, double x) {
  switch (activation) {
    case KOPS_ACTIVATION_RELU: return x < 0 ? 0 : x;
    case KOPS_ACTIVATION_GELU: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case KOPS_ACTIVATION_GELU_TANH:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case KOPS_ACTIVATION_SILU: return x / (1 + std::exp(-x));
    case KOPS_ACTIVATION_NONE: break;
  }
  return x;
}

class Reference {
 public:
  Reference(const MatmulSpec& spec, const MatmulTensors& tensors)
      : spec_(spec),
        size_(spec),
        out_type_(tensors.out.type()),
        a_(values_over(tensors.a, size_.batched({size_.m, size_.k}))),
        b_(values_over(tensors.b, size_.has_columns ? size_.batched({size_.k, size_.n})
                                                    : size_.batched({size_.k}))),
        bias_(values_over(tensors.bias, size_.out())),
        old_out_(spec.beta != 0 ? tensors.out.values() : std::vector<double>{}),
        scale_a_(tensors.scale_a ? tensors.scale_a.values() : std::vector{1.0}),
        scale_b_(tensors.scale_b ? tensors.scale_b.values() : std::vector{1.0}) {}

  [[nodiscard]] std::vector<Element> elements() const {
    const std::int64_t rows = count_of(size_.batch) * size_.m;
    const std::int64_t strips = (size_.n + kStrip - 1) / kStrip;
    std::vector<Element> elements(rows * size_.n, {.check = Element::kAnyFinite});
    const std::int64_t cost = std::min(kStrip, size_.n) * (size_.k + 50);
    // Rows vary fastest, so that a strip of `b` stays in the cache.
    parallel_for(strips * rows, cost, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t task = begin; task < end; ++task) {
        const std::int64_t row = task % rows;
        if (row % spec_.row_sampling == 0 || row == rows - 1) {
          compute_strip(row, task / rows * kStrip, elements);
        }
      }
    });
    return elements;
  }

 private:
  static constexpr std::int64_t kStrip = 128;

  /// `row` counts through all the batches.
  void compute_strip(std::int64_t row, std::int64_t column, std::vector<Element>& elements) const {
    const std::int64_t width = std::min(kStrip, size_.n - column);
    std::array<double, kStrip> exact{};
    std::array<double, kStrip> magnitude{};
    std::array<float, kStrip> plain{};
    for (std::int64_t k = 0; k < size_.k; ++k) {
      const double a = a_[row * size_.k + k];
      const double* b = &b_[(row / size_.m * size_.k + k) * size_.n + column];
      for (std::int64_t j = 0; j < width; ++j) {
        const double product = a * b[j];
        exact[j] += product;
        magnitude[j] += std::abs(product);
        plain[j] += static_cast<float>(product);
      }
    }
    for (std::int64_t j = 0; j < width; ++j) {
      elements[row * size_.n + column + j] =
          finish(row, column + j, {exact[j], plain[j], magnitude[j]});
    }
  }

  [[nodiscard]] Element finish(std::int64_t row, std::int64_t column, const Element& sum) const {
    if (out_type_ == Type::i32) return {.exact = sum.exact};

    const std::int64_t at = row * size_.n + column;
    const double alpha = spec_.alpha.value_or(1);
    const double scale =
        scale_a_[row % size_.m % scale_a_.size()] * scale_b_[column % scale_b_.size()];
    const double old = old_out_.empty() ? 0 : spec_.beta * old_out_[at];
    const double bias = bias_.empty() ? 0 : bias_[at];
    const auto rounded = [&](double value) { return round_to(out_type_, value); };

    const double exact = activate(spec_.activation, alpha * scale * sum.exact + old + bias);
    const double plain_product = rounded(alpha * rounded(scale * sum.plain));
    const double plain_sum = rounded(rounded(plain_product + rounded(old)) + bias);
    return {
        .exact = exact,
        .plain = rounded(activate(spec_.activation, plain_sum)),
        .magnitude = std::abs(alpha * scale) * sum.magnitude + std::abs(old) + std::abs(bias),
        .rounded = std::abs(exact),
    };
  }

  const MatmulSpec& spec_;
  Extents size_;
  Type out_type_;
  std::vector<double> a_, b_, bias_, old_out_, scale_a_, scale_b_;
};

/// Tensor cores keep 10 fraction bits of a tf32 input, and 13 of a short sum of fp8 products.
double sum_epsilon(Device device, const MatmulSpec& spec) {
  if (spec.tf32 && spec.type == Type::f32) return 0x1p-10;
  if (is_fp8(spec.type) && device == Device::cuda) return 0x1p-13;
  return epsilon(Type::f32);
}

Array make_scale(Device device, const std::optional<Operand>& operand, Type input_type,
                 std::uint64_t seed) {
  Array scale = make_operand(device, operand, Type::f32, seed);
  const double unit = input_type == Type::i8 ? 1.0 / 64 : 1;
  if (scale) scale.fill([&](std::int64_t i) { return unit * Random(seed, i).uniform(0.25, 2); });
  return scale;
}

}  // namespace

Call prepare(Device device, const MatmulSpec& spec) {
  Random seeds(spec.seed);
  const Type out_type = spec.out_type.value_or(spec.type);
  const MatmulTensors tensors{
      .a = Array::input(device, spec.type, spec.a, spec.a_layout, seeds.bits()),
      .b = Array::input(device, spec.b_type.value_or(spec.type), spec.b, spec.b_layout,
                        seeds.bits()),
      .bias = make_operand(device, spec.bias, out_type, seeds.bits()),
      .scale_a = make_scale(device, spec.scale_a, spec.type, seeds.bits()),
      .scale_b = make_scale(device, spec.scale_b, spec.type, seeds.bits()),
      .out = Array::output(device, out_type, Extents(spec).out(), spec.out_layout),
  };
  if (spec.beta != 0) tensors.out.randomize(seeds.bits());
  if (spec.edit) spec.edit(tensors);

  Call call{.device = device,
            .label = "matmul",
            .tensor_core_kernel = spec.tensor_core_kernel,
            .beats_generic = spec.fast,
            .hopper_kernel = spec.hopper_kernel};
  call.add_input("a", tensors.a);
  call.add_input("b", tensors.b);
  call.add_input("bias", tensors.bias);
  call.add_input("scale_a", tensors.scale_a);
  call.add_input("scale_b", tensors.scale_b);
  call.add_output("out", tensors.out, Reference(spec, tensors).elements(),
                  sum_epsilon(device, spec));
  call.mention("alpha", spec.alpha);
  if (spec.beta != 0) call.mention("beta", spec.beta);
  if (spec.activation != KOPS_ACTIVATION_NONE) call.mention("activation", spec.activation);
  if (spec.tf32) call.label += " tf32";

  kops_matmul_opts opts = KOPS_MATMUL_OPTS_INIT;
  opts.alpha = to_option(spec.alpha);
  opts.beta = spec.beta;
  opts.bias = tensors.bias.tensor();
  opts.scale_a = tensors.scale_a.tensor();
  opts.scale_b = tensors.scale_b.tensor();
  opts.activation = spec.activation;
  opts.tf32 = spec.tf32;
  call.invoke = [=](const kops_exec* exec) {
    return kops_matmul(tensors.a.tensor(), tensors.b.tensor(), tensors.out.tensor(), &opts, exec);
  };
  call.upload_inputs();
  return call;
}

}  // namespace kops_test
