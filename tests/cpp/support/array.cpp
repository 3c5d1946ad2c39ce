#include "support/array.hpp"

#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "support/parallel.hpp"

namespace kops_test {
namespace {

constexpr std::int64_t kGuardBytes = 2048;
/// Repeated, this is NaN in every float type.
constexpr std::byte kNanByte{0xff};
constexpr std::byte kHugeByte{0x7b};

double random_value(Type type, Random random) {
  if (is_float(type)) return random.with_outliers();
  if (type == Type::i8) return static_cast<double>(random.between(-128, 127));
  if (random.one_in(4)) return 0;
  return type == Type::u8 ? random.pick({1, 2, 128, 255}) : 1;
}

}  // namespace

Array::Array(View view, std::int64_t byte_offset) : view_(std::make_shared<View>(std::move(view))) {
  view_->tensor = {
      .data = count() == 0 ? nullptr : buffer().live() + origin() - byte_offset,
      .device = {buffer().device() == Device::cuda ? kDLCUDA : kDLCPU, 0},
      .ndim = static_cast<int>(shape().size()),
      .dtype = dlpack_type(type()),
      .shape = view_->shape.data(),
      .strides = view_->strides.data(),
      .byte_offset = static_cast<std::uint64_t>(byte_offset),
  };
}

Array Array::create(Device device, Type type, const Shape& shape, const Layout& layout,
                    std::byte filler) {
  const Shape strides = strides_of(shape, layout);
  const std::int64_t size = size_of(type);
  const int rank = static_cast<int>(shape.size());

  // The bytes that one index of the far axis reaches, below and above its first element.
  std::int64_t below = 0;
  std::int64_t above = size;
  std::int64_t far_count = 1;
  std::int64_t far_stride = 0;
  for (int axis = 0; axis < rank; ++axis) {
    if (axis - rank == layout.far_axis) {
      far_count = shape[axis];
      far_stride = strides[axis] * size;
    } else if (shape[axis] > 0) {
      (strides[axis] < 0 ? below : above) += (shape[axis] - 1) * std::abs(strides[axis]) * size;
    }
  }

  const std::int64_t origin = kGuardBytes + below + layout.offset * size + layout.misalignment;
  std::vector<Buffer::Span> spans(far_count);
  for (std::int64_t i = 0; i < far_count; ++i) {
    spans[i] = {i * far_stride, origin + above + kGuardBytes};
  }
  Array array({std::make_shared<Buffer>(device, spans, filler), type, shape, strides, origin},
              layout.offset * size);
  if (layout.null_strides) array.tensor()->strides = nullptr;
  return array;
}

Array Array::input(Device device, Type type, const Shape& shape, const Layout& layout,
                   std::uint64_t seed) {
  Array array = create(device, type, shape, layout, kNanByte);
  array.randomize(seed);
  return array;
}

Array Array::output(Device device, Type type, const Shape& shape, const Layout& layout) {
  Array array = create(device, type, shape, layout, kHugeByte);
  std::byte* image = array.buffer().before();
  array.for_each([image, size = size_of(type)](std::int64_t, std::int64_t offset) {
    std::fill_n(image + offset, size, kNanByte);
  });
  return array;
}

Array Array::indices(Device device, Type type, const Shape& values, const Layout& layout) {
  Array array = create(device, type, {std::ssize(values)}, layout, kHugeByte);
  array.fill([&](std::int64_t i) { return static_cast<double>(values[i]); });
  return array;
}

std::string Array::description() const {
  std::string result = name_of(type()) + listed(shape());
  if (view_->strides != strides_of(shape(), {})) result += "/strides" + listed(view_->strides);
  if (tensor()->strides == nullptr && !shape().empty()) result += "/null-strides";
  if (origin() % 256 != 0) result += text("/+", origin() % 256, "B");
  return result;
}

Array Array::slice(int axis, std::int64_t begin, std::int64_t length) const {
  View view = *view_;
  if (axis < 0) axis += static_cast<int>(view.shape.size());
  view.shape[axis] = length;
  view.origin += begin * view.strides[axis] * size_of(type());
  return Array(std::move(view));
}

Array Array::broadcast_to(const Shape& shape) const {
  View view = *view_;
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] == 1) view.strides[axis] = 0;
  }
  view.strides.insert(view.strides.begin(), shape.size() - view.shape.size(), 0);
  view.shape = shape;
  return Array(std::move(view));
}

void Array::fill(const std::function<double(std::int64_t)>& value_at) const {
  // Write each address once, or threads would race for it.
  Array distinct = *this;
  for (int axis = 0; axis < std::ssize(shape()); ++axis) {
    if (view_->strides[axis] == 0 && shape()[axis] > 1) distinct = distinct.slice(axis, 0, 1);
  }
  distinct.for_each([&](std::int64_t position, std::int64_t offset) {
    store(type(), buffer().before() + offset, value_at(position));
  });
}

void Array::fill(double value) const {
  fill([value](std::int64_t) { return value; });
}

void Array::randomize(std::uint64_t seed) const {
  fill([&](std::int64_t position) { return random_value(type(), Random(seed, position)); });
}

void Array::set(const Shape& index, double value) const {
  const std::int64_t elements =
      std::inner_product(index.begin(), index.end(), view_->strides.begin(), std::int64_t{0});
  store(type(), buffer().before() + origin() + elements * size_of(type()), value);
}

std::vector<double> Array::values() const {
  return read(buffer().before());
}

std::vector<double> Array::results() const {
  return read(buffer().after());
}

std::vector<double> Array::read(const std::byte* image) const {
  std::vector<double> values(count());
  for_each([&](std::int64_t position, std::int64_t offset) {
    values[position] = load(type(), image + offset);
  });
  return values;
}

void Array::for_each(const std::function<void(std::int64_t, std::int64_t)>& visit) const {
  const Shape& strides = view_->strides;
  const std::int64_t size = size_of(type());
  parallel_for(count(), 30, [&](std::int64_t begin, std::int64_t end) {
    Shape index = unravel(begin, shape());
    auto element = std::inner_product(index.begin(), index.end(), strides.begin(), std::int64_t{0});
    for (std::int64_t position = begin; position < end; ++position) {
      visit(position, origin() + element * size);
      for (std::size_t axis = index.size(); axis-- > 0;) {
        element += strides[axis];
        if (++index[axis] < shape()[axis]) break;
        element -= strides[axis] * index[axis];
        index[axis] = 0;
      }
    }
  });
}

}  // namespace kops_test
