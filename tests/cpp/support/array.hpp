#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "support/buffer.hpp"
#include "support/layout.hpp"
#include "support/random.hpp"
#include "support/types.hpp"

namespace kops_test {

/// A handle to a strided view of a Buffer, between guard bands. Tests write its values on the host
/// and upload the buffer. A default-constructed Array stands for a tensor that is left out.
class Array {
 public:
  Array() = default;

  /// Holds values with outliers; masks are mostly true. Guard bands and gaps read as NaN.
  static Array input(Device device, Type type, const Shape& shape, const Layout& layout = {},
                     std::uint64_t seed = 0);
  /// Holds NaN. Guard bands and gaps hold a huge number, which a stray NaN cannot pass for.
  static Array output(Device device, Type type, const Shape& shape, const Layout& layout = {});
  static Array indices(Device device, Type type, const Shape& values, const Layout& layout = {});

  explicit operator bool() const { return view_ != nullptr; }
  /// Null for a tensor that is left out.
  [[nodiscard]] DLTensor* tensor() const { return view_ ? &view_->tensor : nullptr; }
  [[nodiscard]] const Buffer& buffer() const { return *view_->buffer; }
  [[nodiscard]] Type type() const { return view_->type; }
  [[nodiscard]] const Shape& shape() const { return view_->shape; }
  [[nodiscard]] const Shape& strides() const { return view_->strides; }
  [[nodiscard]] std::int64_t count() const { return count_of(shape()); }
  /// Type and shape, and whatever is unusual about the layout.
  [[nodiscard]] std::string description() const;

  [[nodiscard]] Array slice(int axis, std::int64_t begin, std::int64_t length) const;
  [[nodiscard]] Array broadcast_to(const Shape& shape) const;

  /// Sets each element to value_at(its row-major position).
  void fill(const std::function<double(std::int64_t)>& value_at) const;
  void fill(double value) const;
  void randomize(std::uint64_t seed) const;
  void set(const Shape& index, double value) const;

  /// What the test wrote, in row-major order.
  [[nodiscard]] std::vector<double> values() const;
  /// What the last download found, in row-major order.
  [[nodiscard]] std::vector<double> results() const;

  /// Calls visit(row-major position, byte offset in the buffer), perhaps on several threads.
  void for_each(const std::function<void(std::int64_t, std::int64_t)>& visit) const;
  /// The first element's byte offset in the buffer.
  [[nodiscard]] std::int64_t origin() const { return view_->origin; }

 private:
  struct View {
    std::shared_ptr<const Buffer> buffer;
    Type type = Type::f32;
    Shape shape, strides;
    std::int64_t origin = 0;
    DLTensor tensor{.device = {kDLCPU, 0}};
  };

  explicit Array(View view, std::int64_t byte_offset = 0);
  static Array create(Device device, Type type, const Shape& shape, const Layout& layout,
                      std::byte filler);
  [[nodiscard]] std::vector<double> read(const std::byte* image) const;

  std::shared_ptr<View> view_;
};

}  // namespace kops_test
