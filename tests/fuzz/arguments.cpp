#include "arguments.hpp"

#include <array>
#include <numeric>
#include <set>

namespace kops_fuzz {
namespace {

/// The library reads no more of a struct than this.
constexpr std::size_t kLongestStruct = 4096;

template <class Field>
void overwrite(Field& field, std::int64_t value) {
  // An enum too may hold anything.
  std::memcpy(static_cast<void*>(&field), &value, sizeof(field));
}

}  // namespace

bool Arguments::flaw() {
  const bool now = choices.one_in(64) && mood_ != Mood::sound;
  flawed_ = flawed_ || now;
  return now;
}

std::int64_t Arguments::count() {
  return maybe_huge(choices.pick({1, 2, 1, 2, 3, 1, 2, 3, 4, 1, 2, 3, 4, 5, 9, 0}));
}

std::int64_t Arguments::length() {
  const std::int64_t longest = choices.pick({8, 8, 8, 40, 40, 40, 140, 2200});
  return maybe_huge((choices.up_to(longest) + 3) % (longest + 1));
}

DLTensor* Arguments::input(const Shape& shape, DLDataType type) {
  return tensor(shape, type, Repeats::allowed);
}

DLTensor* Arguments::output(const Shape& shape, DLDataType type) {
  DLTensor* made = tensor(shape, type, Repeats::never);
  if (made != nullptr) outputs_.push_back(made);
  return made;
}

DLTensor* Arguments::output_like(DLTensor* twin, const Shape& shape, DLDataType type) {
  if (twin == nullptr || !choices.one_in(4)) return output(shape, type);
  const std::vector<Byte*> elements = backed_ ? elements_of(*twin) : std::vector<Byte*>();
  const bool repeats = std::set(elements.begin(), elements.end()).size() < elements.size();
  if (repeats && !flaw()) return output(shape, type);
  outputs_.push_back(twin);
  return twin;
}

DLTensor* Arguments::integers(const Shape& shape, DLDataType type, const Shape& values) {
  DLTensor* made = tensor(shape, type, Repeats::never);
  if (made == nullptr || !backed_) return made;
  const std::vector<Byte*> elements = elements_of(*made);
  const auto store = [&](std::size_t index, std::int64_t value) {
    std::memcpy(elements[index], &value, std::min<int>(made->dtype.bits / 8, sizeof(value)));
  };
  for (std::size_t i = 0; i < std::min(elements.size(), values.size()); ++i) {
    store(i, values[i]);
  }
  // Indices are the one input whose values could steer the library outside its memory.
  if (!elements.empty() && (flaw() || flaw() || flaw())) {
    const std::int64_t index = choices.up_to(std::ssize(elements) - 1);
    store(index, choices.any_integer());
  }
  return made;
}

const kops_layout* Arguments::adopt(kops_layout* layout) {
  layout_.reset(layout);
  return flaw() ? nullptr : layout;
}

/// Reads one byte in any mood, so that an input describes much the same call in each.
std::int64_t Arguments::maybe_huge(std::int64_t usual) {
  // Alone or in a product, these reach the limits of 32 and 64 bits, and kops's own 2^58.
  constexpr std::array kExponents{10, 14, 15, 16, 19, 20, 24, 26, 28, 29, 30, 31,
                                  32, 33, 40, 48, 52, 54, 55, 56, 57, 58, 62};
  const std::size_t choice = 255 - choices.byte();
  if (mood_ != Mood::wild || choice >= 3 * kExponents.size()) return usual;
  return (std::int64_t{1} << kExponents[choice / 3]) + static_cast<int>(choice % 3) - 1;
}

DLTensor* Arguments::tensor(Shape shape, DLDataType type, Repeats repeats) {
  DLTensor made{.device = {kDLCPU, 0}, .dtype = type};
  Shape strides = draw_strides(shape, repeats);
  if (flaw()) {
    if (choices.one_in(16)) return nullptr;
    spoil(made, shape, strides);
  }
  if (made.ndim == 0) made.ndim = static_cast<int>(shape.size());
  made.shape = memory.copy_of<std::int64_t>(shape);
  made.strides = memory.copy_of<std::int64_t>(strides);
  place(made);
  return memory.keep(made);
}

/// Empty for none. Otherwise the axes nest in any order, with gaps, reversals and repeats.
Shape Arguments::draw_strides(const Shape& shape, Repeats repeats) {
  if (!choices.coin()) return {};
  Shape order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  Shape strides(shape.size());
  std::int64_t step = 1;
  for (std::size_t place = 0; place < order.size(); ++place) {
    const std::int64_t twist = choices.up_to(15);
    if (twist >= 12) std::swap(order[place], order[std::min(place + 1, order.size() - 1)]);
    const std::int64_t axis = order[place];
    if (twist == 8) step = times(step, maybe_huge(2));
    if (twist == 9) step = (step | 7) + (step < (1LL << 60) ? choices.pick({1, 0}) : 0);
    const bool repeated = (twist == 10 || twist == 7) && repeats == Repeats::allowed;
    strides[axis] = repeated ? 0 : times(step, twist == 11 ? -1 : 1);
    if (shape[axis] == 1 && twist == 6) strides[axis] = choices.any_integer();
    if (!repeated) step = times(step, std::max<std::int64_t>(shape[axis], 1));
  }
  return strides;
}

void Arguments::spoil(DLTensor& tensor, Shape& shape, Shape& strides) {
  const auto any_of = [&](Shape& values) -> std::int64_t& {
    if (values.empty()) values.push_back(1);
    return values[choices.up_to(std::ssize(values) - 1)];
  };
  switch (choices.up_to(9)) {
    case 0: any_of(shape) ^= 1; break;
    case 1: any_of(shape) = choices.any_integer(); break;
    case 2: shape.insert(shape.begin(), choices.up_to(KOPS_MAX_RANK + 1), 1); break;
    case 3: shape.resize(choices.up_to(std::ssize(shape))); break;
    case 4:
      strides.resize(shape.size(), 1);
      any_of(strides) = choices.any_integer();
      break;
    case 5:
      tensor.dtype = choices.pick({kF16, kBf16, kF32, kF64, kI8, kI32, kI64, kU8, kBool, kE4m3});
      break;
    case 6: tensor.dtype = {choices.byte(), choices.byte(), choices.byte()}; break;
    case 7:
      overwrite(tensor.device.device_type, choices.any_integer());
      overwrite(tensor.device.device_id, choices.any_integer());
      break;
    case 8: tensor.ndim = choices.pick({-1, std::numeric_limits<int>::min()}); break;
    default: tensor.ndim = static_cast<int>(shape.size()); shape.clear();  // so it is NULL
  }
  if (!strides.empty()) strides.resize(shape.size(), 1);
}

/// Gives a tensor memory of its own, or when flawed none or a part of another's.
void Arguments::place(DLTensor& tensor) {
  const std::optional<Footprint> footprint = footprint_of(tensor);
  backed_ = backed_ && footprint;
  if (!footprint) {
    constexpr std::int64_t kAddressSpace = std::int64_t{1} << 57;
    overwrite(tensor.data, choices.coin() ? choices.up_to(kAddressSpace - 1) : 0);
    tensor.byte_offset = choices.one_in(4) ? choices.any_integer() : 0;
    return;
  }

  const auto [before, size] = *footprint;
  if (flaw()) {
    const std::span<Byte> other = buffers_.empty() ? std::span<Byte>() : choices.pick(buffers_);
    if (size > 0 && size <= std::ssize(other)) {
      tensor.data = &other[before + choices.up_to(std::ssize(other) - size)];
    }
    return;
  }
  const std::int64_t skipped = choices.one_in(4) ? choices.up_to(17) : 0;
  const std::span<Byte> buffer = buffers_.emplace_back(memory.allocate(skipped + size));
  fill(buffer, buffers_.size(), choices.one_in(8));
  tensor.byte_offset = choices.one_in(4) ? skipped + before : 0;
  tensor.data = buffer.data() + (skipped + before - tensor.byte_offset);
}

Byte* Arguments::resize(std::span<const Byte> fields) {
  std::size_t claimed = fields.size() + (choices.one_in(8) ? choices.up_to(64) : 0);
  if (flaw()) claimed = choices.coin() ? choices.any_integer() : choices.up_to(std::ssize(fields));
  // A size that no struct has is an uninitialised field, and says nothing of the memory.
  const std::size_t size = claimed > kLongestStruct ? fields.size() : claimed;
  const std::span<Byte> copy = memory.allocate(std::max(size, sizeof(claimed)));
  std::memcpy(copy.data(), fields.data(), std::min(copy.size(), fields.size()));
  std::memcpy(copy.data(), &claimed, sizeof(claimed));
  if (copy.size() > fields.size() && choices.one_in(4) && mood_ != Mood::sound) {
    flawed_ = true;
    copy[fields.size() + choices.up_to(std::ssize(copy) - std::ssize(fields) - 1)] = Byte{1};
  }
  return copy.data();
}

}  // namespace kops_fuzz
