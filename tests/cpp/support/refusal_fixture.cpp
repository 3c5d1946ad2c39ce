#include "support/refusal_fixture.hpp"

namespace kops_test {

DLTensor* RefusalTest::keep(const Array& array) {
  array.buffer().upload();
  return arrays_.emplace_back(array).tensor();
}

DLTensor* RefusalTest::tensor(const Shape& shape, Type type, const Layout& layout) {
  return keep(Array::input(device(), type, shape, layout, arrays_.size()));
}

DLTensor* RefusalTest::indices(const Shape& values) {
  return keep(Array::indices(device(), Type::i32, values));
}

void RefusalTest::expect_invalid(kops_status status, const std::string& subject, Mentions mentions,
                                 std::source_location where) const {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), subject);
  ASSERT_EQ(status, KOPS_ERR_INVALID) << kops_last_error();
  expect_refusal(subject, mentions);
}

void RefusalTest::expect_unsupported(kops_status status, const std::string& subject,
                                     Mentions mentions, std::source_location where) const {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), subject);
  ASSERT_EQ(status, KOPS_ERR_UNSUPPORTED) << kops_last_error();
  expect_refusal(subject, mentions);
}

void RefusalTest::expect_refusal(const std::string& subject, Mentions mentions) const {
  const std::string message = kops_last_error();
  EXPECT_TRUE(message.starts_with(subject)) << message;
  for (const char* mention : mentions) {
    EXPECT_NE(message.find(mention, subject.size()), std::string::npos)
        << "no \"" << mention << "\" in: " << message;
  }
  for (const Array& array : arrays_) {
    array.buffer().download();
    EXPECT_FALSE(array.buffer().first_change()) << "a refused call wrote to a tensor";
  }
}

}  // namespace kops_test
