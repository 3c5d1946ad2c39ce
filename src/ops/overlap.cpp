#include "ops/overlap.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/error.hpp"

namespace kops::ops {
namespace {

/// Asks whether sum(step[i] * x[i]) can equal a target, for whole numbers 0 <= x[i] <= limit[i].
class StepSum {
 public:
  void add(std::int64_t step, std::int64_t limit) {
    if (step == 0 || limit == 0) return;
    step = std::abs(step);
    reach_ += step * limit;
    int position = 0;
    while (position < count_ && terms_[position].step > step) {
      ++position;
    }
    if (position < count_ && terms_[position].step == step) {
      terms_[position].limit += limit;
      return;
    }
    std::copy_backward(&terms_[position], &terms_[count_], &terms_[count_ + 1]);
    terms_[position] = {step, limit};
    ++count_;
  }

  [[nodiscard]] std::int64_t reach() const { return reach_; }

  bool plainly_reaches(std::int64_t target) { return search(0, target, reach_); }

 private:
  struct Term {
    std::int64_t step;
    std::int64_t limit;
  };

  /// Largest step first. With nested strides at most two values of each x are worth trying.
  bool search(int first, std::int64_t target, std::int64_t reach) {
    if (target < 0 || target > reach) return false;
    if (first == count_) return true;
    const auto [step, limit] = terms_[first];
    const std::int64_t rest = reach - step * limit;
    for (std::int64_t x = std::min(limit, target / step); x >= 0 && target - x * step <= rest;
         --x) {
      if (--budget_ < 0) return false;
      if (search(first + 1, target - x * step, rest)) return true;
    }
    return false;
  }

  std::array<Term, 2 * kMaxRank + 2> terms_;
  int count_ = 0;
  std::int64_t reach_ = 0;
  int budget_ = 10000;
};

/// True of every view made by slicing and permuting a compact tensor.
bool has_nested_strides(const Tensor& tensor) {
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const std::int64_t step = std::abs(tensor.strides[axis]);
    std::int64_t inner_reach = 0;
    for (int other = 0; other < tensor.rank(); ++other) {
      const std::int64_t other_step = std::abs(tensor.strides[other]);
      if (other != axis && other_step <= step)
        inner_reach += other_step * (tensor.shape[other] - 1);
    }
    if (tensor.shape[axis] > 1 && step <= inner_reach) return false;
  }
  return true;
}

/// Two elements collide when some steps along one axis are undone by steps along later ones.
bool overlaps_itself(const Tensor& tensor) {
  if (has_nested_strides(tensor) || tensor.empty()) return false;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape[axis] == 1) continue;
    StepSum sum;
    for (int later = axis + 1; later < tensor.rank(); ++later) {
      sum.add(tensor.strides[later], 2 * (tensor.shape[later] - 1));  // back or forth
    }
    const std::int64_t centre = sum.reach() / 2;
    sum.add(tensor.strides[axis], tensor.shape[axis] - 2);  // beyond the first step
    if (sum.plainly_reaches(centre - std::abs(tensor.strides[axis]))) return true;
  }
  return false;
}

std::intptr_t address_of(const Tensor& tensor) {
  return reinterpret_cast<std::intptr_t>(tensor.data);
}

/// Walks up from one tensor's lowest byte and down from the other's highest, to see if they meet.
bool overlap(const Tensor& left, const Tensor& right) {
  if (left.data == nullptr || right.data == nullptr) return false;
  const ByteRange left_bytes = left.bytes();
  const ByteRange right_bytes = right.bytes();
  if (left_bytes.size() == 0 || right_bytes.size() == 0) return false;
  const std::int64_t distance =
      (address_of(right) + right_bytes.end - 1) - (address_of(left) + left_bytes.begin);
  if (distance < 0 || distance > left_bytes.size() + right_bytes.size() - 2) return false;

  StepSum sum;
  for (const Tensor* tensor : {&left, &right}) {
    sum.add(1, size_of(tensor->dtype) - 1);
    for (int axis = 0; axis < tensor->rank(); ++axis) {
      sum.add(tensor->strides[axis] * size_of(tensor->dtype), tensor->shape[axis] - 1);
    }
  }
  return sum.plainly_reaches(distance);
}

void expect_apart(const Tensor& output, const Tensor& other, const char* alternative) {
  if (!overlap(output, other)) return;
  invalid(output.name, ": expected memory apart from ", other.name, alternative,
          ", got an overlap: ", output.name, " ", output.shape, " with strides ", output.strides,
          " starts ", address_of(output) - address_of(other), " bytes from ", other.name, " ",
          other.shape, " with strides ", other.strides);
}

bool is_same_view(const Tensor& output, const Tensor& input) {
  // Leading axes of size 1 do not make another view, and their strides are zero.
  bool same =
      output.data == input.data && output.dtype == input.dtype && output.count() == input.count();
  for (int axis = -std::min(output.rank(), input.rank()); axis < 0 && same; ++axis) {
    same = output.strides[axis] == input.strides[axis];
  }
  return same;
}

}  // namespace

void expect_no_overlap(const Tensor& output, std::initializer_list<const Tensor*> others,
                       std::initializer_list<const Tensor*> in_place) {
  if (overlaps_itself(output)) {
    invalid(output.name, ": expected elements that do not overlap, got shape ", output.shape,
            " with strides ", output.strides);
  }
  for (const Tensor* other : others) {
    expect_apart(output, *other, "");
  }
  for (const Tensor* input : in_place) {
    if (!is_same_view(output, *input)) expect_apart(output, *input, " or the very same view");
  }
}

void expect_outside_workspace(const Tensor& tensor, const kops_exec& exec) {
  const auto [begin, end] = tensor.bytes();
  const auto start = reinterpret_cast<std::intptr_t>(exec.workspace) - address_of(tensor);
  const auto size = static_cast<std::int64_t>(exec.workspace_size);
  if (start >= end || start + size <= begin) return;
  expect_apart({"exec.workspace", static_cast<std::byte*>(exec.workspace), DType::u8, {size}, {1}},
               tensor, "");
}

}  // namespace kops::ops
