#pragma once

#include <source_location>

#include "support/fixture.hpp"

namespace kops_test {

/// Makes throwaway tensors for calls that must be refused.
class RefusalTest : public DeviceTest {
 protected:
  using Mentions = std::initializer_list<const char*>;

  /// Uploads the array, and keeps it to the end of the test. The result may be edited.
  DLTensor* keep(const Array& array);
  DLTensor* tensor(const Shape& shape, Type type = Type::f32, const Layout& layout = {});
  DLTensor* indices(const Shape& values);

  /// The message must begin with `subject`, which names the function and the argument, and hold
  /// each of `mentions`. No tensor of this test may have changed.
  void expect_invalid(kops_status status, const std::string& subject, Mentions mentions,
                      std::source_location where = std::source_location::current()) const;
  void expect_unsupported(kops_status status, const std::string& subject, Mentions mentions,
                          std::source_location where = std::source_location::current()) const;

 private:
  void expect_refusal(const std::string& subject, Mentions mentions) const;

  std::vector<Array> arrays_;
};

}  // namespace kops_test
