// The softmax of contiguous rows, from one tensor to another.
//
// A row takes three sweeps: read it and find its maximum, exponentiate and sum, divide and write.
// One loop runs all three, on consecutive rows, so that memory is never idle during the arithmetic.
#pragma once

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "cpu/simd/reductions.hpp"
#include "cpu/simd/transfer.hpp"

HWY_BEFORE_NAMESPACE();
namespace kops::cpu::KOPS_ISA {

template <DType Type, class T>
class SoftmaxPipeline {
 public:
  explicit SoftmaxPipeline(const SoftmaxRows<T>& rows)
      : rows_(rows),
        source_ahead_(distance_ahead(rows.x)),
        target_ahead_(distance_ahead(rows.out)) {}

  HWY_INLINE void run() {
    for (std::int64_t i = 0; i < rows_.count + 2; ++i) {
      source_ = i < rows_.count ? rows_.x.data + i * rows_.x.stride[0] * kSize : nullptr;
      exponentiates_ = i >= 1 && i <= rows_.count;
      target_ = i >= 2 ? rows_.out.data + (i - 2) * rows_.out.stride[0] * kSize : nullptr;
      sweep();
    }
    if (rows_.streams) hwy::FlushStream();
  }

 private:
  static constexpr std::int64_t kSize = size_of(Type);
  static constexpr std::int64_t kVectorBytes = kLanes<T> * kSize;
  /// The entries that move on together.
  static constexpr std::int64_t kStep = kExpBatch * kLanes<T>;

  /// How many bytes ahead to prefetch. The processor's own prefetcher starts afresh on each page.
  [[nodiscard]] std::int64_t distance_ahead(const Strided<2>& matrix) const {
    constexpr std::int64_t kAhead = 8192;
    const std::int64_t row_bytes = rows_.spare.cols * kSize;
    // What follows a short row need not be the next.
    return row_bytes > 4 * kAhead ? kAhead : ceil_div(kAhead, row_bytes) * matrix.stride[0] * kSize;
  }

  /// To the L2 cache, which tracks more misses than L1 does.
  static HWY_INLINE void prefetch_line(const std::byte* line) { __builtin_prefetch(line, 0, 2); }

  HWY_INLINE void sweep() {
    const std::int64_t length = rows_.spare.cols;
    // Streaming stores must be aligned, so they run this far ahead of the other stages.
    const std::int64_t lead = rows_.streams ? entries_to_next_line() : 0;
    write_results(0, lead);

    // Room for any lead, so that the order of the sum does not depend on an address.
    const std::int64_t whole = (length - (rows_.streams ? kLineBytes / kSize : 0)) / kStep * kStep;
    maxima_ = minus_infinity<T>();
    Vector<T> total = splat(T{0});
    for (std::int64_t begin = 0; begin < whole; begin += kSumGroup * kStep) {
      const std::int64_t end = std::min(begin + kSumGroup * kStep, whole);
      Vector<T> sum = splat(T{0});
      for (std::int64_t j = begin; j < end; j += kStep) {
        if (target_ != nullptr) write_step(j + lead);
        if (exponentiates_) sum = hn::Add(sum, weigh<kExpBatch>(j));
        if (source_ != nullptr) read_step(j);
      }
      total = hn::Add(total, sum);
    }

    write_results(whole + lead, length);
    for (std::int64_t j = whole; j < length; j += kLanes<T>) {
      if (exponentiates_) total = hn::Add(total, weigh<1>(j));
      if (source_ != nullptr) read_part(j, std::min(kLanes<T>, length - j));
    }
    conclude(hn::ReduceMax(Tag<T>(), maxima_), hn::ReduceSum(Tag<T>(), total));
  }

  [[nodiscard]] std::int64_t entries_to_next_line() const {
    return static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(target_) % kLineBytes) /
           kSize;
  }

  HWY_INLINE void read_step(std::int64_t j) {
    Vector<T> largest = minus_infinity<T>();
    HWY_UNROLL(4)
    for (std::int64_t n = 0; n < kStep; n += kLanes<T>) {
      const std::byte* from = source_ + (j + n) * kSize;
      if (n * kSize % kLineBytes == 0) prefetch_line(from + source_ahead_);
      const Vector<T> logits = scaled(from);
      write(rows_.spare.row(0) + j + n, logits);
      largest = n == 0 ? logits : hn::Max(largest, logits);
    }
    maxima_ = hn::Max(maxima_, largest);
  }

  /// For at most a vector.
  HWY_INLINE void read_part(std::int64_t j, std::int64_t count) {
    const auto gathered = gather<kSize, kLanes<T>>(source_ + j * kSize, kSize, count);
    const Vector<T> logits =
        hn::IfThenElse(hn::FirstN(Tag<T>(), count), scaled(gathered.data()), minus_infinity<T>());
    write(rows_.spare.row(0) + j, logits);
    maxima_ = hn::Max(maxima_, logits);
  }

  HWY_INLINE Vector<T> scaled(const std::byte* from) const {
    return hn::Mul(decode<Type>(Tag<T>(), from), splat(rows_.scale));
  }

  /// Returns the sum of the weights of `Count` vectors.
  template <int Count>
  HWY_INLINE Vector<T> weigh(std::int64_t j) const {
    const T* logits = rows_.spare.row(0) + j;
    T* results = rows_.spare.row(1) + j;
    const Vector<T> sum = exponentiate_batch<Count>(splat(shift_), logits, results, kLanes<T>);
    for (int n = 0; rows_.log && n < Count; ++n) {
      write(results + n * kLanes<T>, hn::Sub(read(logits + n * kLanes<T>), splat(shift_)));
    }
    return sum;
  }

  HWY_INLINE void write_step(std::int64_t j) const {
    HWY_UNROLL(4)
    for (std::int64_t n = 0; n < kStep; n += kLanes<T>) {
      std::byte* to = target_ + (j + n) * kSize;
      if (rows_.streams) {
        stream(to, results(read(rows_.spare.row(1) + j + n)));
      } else {
        if (n * kSize % kLineBytes == 0) prefetch_line(to + target_ahead_);
        encode<Type>(to, results(read(rows_.spare.row(1) + j + n)));
      }
    }
  }

  /// Writes past the caches, so the lines need not be read first.
  static HWY_INLINE void stream(std::byte* to, Vector<T> values) {
    if constexpr (kVectorBytes < 16) {
      encode<Type>(to, values);
    } else {
      const hn::CappedTag<std::uint8_t, kVectorBytes> bytes;
      std::array<std::byte, kVectorBytes> encoded;
      encode<Type>(encoded.data(), values);
      hn::Stream(read_bytes(bytes, encoded.data()), bytes, reinterpret_cast<std::uint8_t*>(to));
    }
  }

  /// For the entries that fill no step.
  HWY_INLINE void write_results(std::int64_t begin, std::int64_t end) const {
    for (std::int64_t j = begin; target_ != nullptr && j < end; j += kLanes<T>) {
      const std::int64_t count = std::min(kLanes<T>, end - j);
      std::array<std::byte, kVectorBytes> encoded;
      encode<Type>(encoded.data(), results(hn::LoadN(Tag<T>(), rows_.spare.row(1) + j, count)));
      scatter<kSize, kLanes<T>>(target_ + j * kSize, kSize, count, encoded.data());
    }
  }

  HWY_INLINE Vector<T> results(Vector<T> weighed) const {
    return hn::MulAdd(weighed, splat(factor_), splat(term_));
  }

  /// Hands each row's statistics to its next stage.
  HWY_INLINE void conclude(T maximum, T sum) {
    // Shifting -inf by -inf would give NaN.
    shift_ = maximum == -std::numeric_limits<T>::infinity() ? 0 : maximum;
    // With nothing kept, the zeros and -inf are the result already.
    const T denominator = sum == 0 ? 1 : sum;
    factor_ = rows_.log ? 1 : 1 / denominator;
    term_ = rows_.log ? -std::log(denominator) : 0;
  }

  /// A copy, since the compiler must assume that vector stores change the original.
  SoftmaxRows<T> rows_;
  std::int64_t source_ahead_, target_ahead_;
  /// The rows being read and written. A stage is idle while the pipeline fills or drains.
  const std::byte* source_ = nullptr;
  std::byte* target_ = nullptr;
  bool exponentiates_ = false;
  Vector<T> maxima_{};
  T shift_ = 0, factor_ = 1, term_ = 0;
};

template <class T>
void softmax_rows(const SoftmaxRows<T>& rows) {
  if constexpr (std::is_same_v<T, float>) {
    if (rows.x.dtype == DType::f16) return SoftmaxPipeline<DType::f16, T>(rows).run();
    if (rows.x.dtype == DType::bf16) return SoftmaxPipeline<DType::bf16, T>(rows).run();
  }
  SoftmaxPipeline<kDTypeOf<T>, T>(rows).run();
}

}  // namespace kops::cpu::KOPS_ISA
HWY_AFTER_NAMESPACE();
