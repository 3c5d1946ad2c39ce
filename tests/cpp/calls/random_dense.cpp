#include "calls/random_specs.hpp"

namespace kops_test {
namespace {

/// Up to five axes, one of which may be long.
Shape random_shape(Draw& draw, std::int64_t lowest_rank, std::int64_t element_nanoseconds) {
  Shape largest(draw.between(lowest_rank, draw.pick({2, 3, 5})), draw.pick({3, 12, 100}));
  if (!largest.empty()) largest.back() = draw.pick({40, 1200, 10'000, 200'000});
  Shape shape = draw.sizes(
      largest, [=](const Shape& sizes) { return element_nanoseconds * count_of(sizes); });
  for (std::int64_t& size : shape) {
    size = draw.extent(size);
  }
  if (!shape.empty() && draw.one_in(2)) shape.back() = draw.extent(shape.back(), 8);
  return shape;
}

void draw_types(Draw& draw, MatmulSpec& spec) {
  using enum Type;
  spec.type = draw.pick({f16, f16, bf16, bf16, f32, f32, f64, i8, e4m3, e5m2});
  if (is_fp8(spec.type)) spec.b_type = draw.pick({e4m3, e4m3, e5m2});
  if (size_of(spec.type) == 1) spec.out_type = draw.pick({f16, bf16, f32});
  if (size_of(spec.type) == 2 && draw.one_in(4)) spec.out_type = f32;
  if (spec.type == i8 && draw.one_in(2)) spec.out_type = i32;
  spec.tf32 = draw.one_in(3);
}

Layout matrix_layout(Draw& draw, Layout layout, int odds_of_transposing) {
  if (draw.one_in(odds_of_transposing) && !layout.null_strides) layout.swapped_axis = -1;
  return layout;
}

void draw_epilogue(Draw& draw, const Shape& out, std::int64_t m, std::int64_t n, MatmulSpec& spec) {
  // Small enough that many results lie where the activations bend.
  if (draw.one_in(2)) spec.alpha = draw.uniform(-0.3, 0.3);
  if (draw.one_in(4)) spec.beta = draw.pick({1.0, draw.uniform(-1, 1)});
  if (draw.one_in(2)) spec.activation = draw.pick(kActivations);
  spec.bias = draw.bias(out, spec.out_type.value_or(spec.type));
  // As a linear layer has it.
  if (!out.empty() && draw.one_in(4)) spec.bias = Operand{{out.back()}};
  if (size_of(spec.type) != 1) return;

  const auto scale = [&](const Shape& matrix) {
    const Shape shape = draw.pick({Shape{}, Shape{1}, Shape{count_of(matrix)}, matrix});
    return Operand{.shape = shape, .layout = draw.input_layout()};
  };
  if (!draw.one_in(4)) spec.scale_a = scale({m, 1});
  if (!draw.one_in(4)) spec.scale_b = scale({1, n});
}

}  // namespace

AddSpec random_add(Draw& draw) {
  const Shape shape = random_shape(draw, 0, 200);
  AddSpec spec{.type = draw.pick(kFloatTypes),
               .x = draw.odd() ? draw.broadcasting(shape) : shape,
               .y = draw.one_in(3) ? draw.broadcasting(shape) : shape,
               .seed = draw.bits()};
  if (draw.one_in(2)) {
    spec.x_layout = draw.input_layout();
    spec.y_layout = draw.input_layout();
    spec.out_layout = draw.output_layout();
  }
  if (spec.x == shape && draw.one_in(4)) {
    spec.in_place =
        spec.y == shape ? draw.pick({AddSpec::kOverY, AddSpec::kOverBoth}) : AddSpec::kOverX;
  }
  return spec;
}

MatmulSpec random_matmul(Draw& draw) {
  MatmulSpec spec{.seed = draw.bits()};
  draw_types(draw, spec);

  Shape largest{draw.pick({8, 64, 600, 600}), draw.pick({64, 600, 600}), draw.pick({300, 5000})};
  largest.resize(3 + draw.pick({0, 0, 0, 1, 1, 2}), 4);
  const Shape sizes = draw.sizes(largest, [](const Shape& s) {
    const std::int64_t batches = count_of({s.begin() + 3, s.end()});
    return batches * (s[0] * s[1] * (s[2] / 2 + 250) + 50 * (s[0] + s[1]) * s[2]);
  });
  const std::int64_t unit = size_of(spec.type) == 1 ? 16 : 8;
  const std::int64_t m = draw.one_in(2) ? draw.extent(sizes[0]) : draw.extent(sizes[0], unit);
  const std::int64_t n = draw.extent(sizes[1], unit);
  const std::int64_t k = draw.extent(sizes[2], unit);

  const Shape batch(sizes.begin() + 3, sizes.end());
  const bool a_is_vector = draw.one_in(20);
  const bool b_is_vector = draw.one_in(20);
  if (!a_is_vector) spec.a = draw.broadcasting(batch);
  if (!b_is_vector) spec.b = draw.broadcasting(batch);
  Shape out = broadcast(spec.a, spec.b);
  if (!a_is_vector) {
    spec.a.push_back(m);
    out.push_back(m);
  }
  spec.a.push_back(k);
  spec.b.push_back(k);
  if (!b_is_vector) {
    spec.b.push_back(n);
    out.push_back(n);
  }

  spec.a_layout = matrix_layout(draw, draw.input_layout(), 4);
  spec.b_layout = matrix_layout(draw, draw.input_layout(), 2);
  spec.out_layout = matrix_layout(draw, draw.output_layout(), 8);
  if (spec.out_type != Type::i32 && !draw.one_in(4)) {
    draw_epilogue(draw, out, a_is_vector ? 1 : m, b_is_vector ? 1 : n, spec);
  }
  return spec;
}

SoftmaxSpec random_softmax(Draw& draw) {
  SoftmaxSpec spec{.type = draw.pick(kFloatTypes),
                   .shape = random_shape(draw, 1, 300),
                   .log = draw.one_in(3),
                   .x_layout = draw.input_layout(),
                   .out_layout = draw.output_layout(),
                   .in_place = draw.one_in(4),
                   .seed = draw.bits()};
  if (draw.one_in(3)) {
    const std::int64_t rank = std::ssize(spec.shape);
    spec.axis = draw.between(-rank, rank - 1);
    if (draw.one_in(2)) std::swap(spec.shape.back(), spec.shape[(*spec.axis + rank) % rank]);
  }
  if (draw.one_in(2)) spec.scale = draw.uniform(-2, 2);
  spec.bias = draw.bias(spec.shape, spec.type);
  spec.mask = draw.mask(spec.shape);
  if (draw.one_in(3)) {
    spec.edit = [seed = draw.bits()](const SoftmaxTensors& given) { hide_some(given.bias, seed); };
  }
  return spec;
}

SoftmaxBackwardSpec random_softmax_backward(Draw& draw) {
  using Spec = SoftmaxBackwardSpec;
  return {.forward = random_softmax(draw),
          .dout_layout = draw.input_layout(),
          .dx_layout = draw.output_layout(),
          .in_place = draw.pick({Spec::kApart, Spec::kApart, Spec::kOverDout, Spec::kOverOut})};
}

}  // namespace kops_test
