// The checks that every other test relies on must be able to fail.
#include <cmath>

#include "calls/attention_backward.hpp"
#include "calls/samples.hpp"
#include "support/fixture.hpp"

namespace kops_test {
namespace {

std::uint16_t encoded(Type type, double value) {
  std::uint16_t code = 0;
  store(type, reinterpret_cast<std::byte*>(&code), value);
  return code;
}

/// Runs the call, lets `damage` change the bytes at its first output element, and checks.
std::string faults_after(const Call& call, const std::function<void(Type, std::byte*)>& damage) {
  call.reset_outputs();
  call.start(make_exec(KOPS_TUNE_OFF));
  const Array& out = call.outputs[0].output();
  damage(out.type(), out.buffer().live() + out.origin());
  return call.faults();
}

TEST(Harness, EncodesKnownValues) {
  EXPECT_EQ(encoded(Type::f16, -2), 0xc000);
  EXPECT_EQ(encoded(Type::f16, 65519), 0x7bff);
  EXPECT_EQ(encoded(Type::f16, 65520), 0x7c00);
  EXPECT_EQ(encoded(Type::f16, 0x1p-24), 0x0001);
  EXPECT_EQ(encoded(Type::f16, 1 + 0x1p-11), 0x3c00);
  EXPECT_EQ(encoded(Type::f16, 1 + 0x3p-11), 0x3c02);
  EXPECT_EQ(encoded(Type::bf16, 3.140625), 0x4049);
  EXPECT_EQ(encoded(Type::e4m3, 448), 0x7e);
  EXPECT_EQ(encoded(Type::e5m2, 57344), 0x7b);
}

TEST(Harness, DecodesEveryPositiveCodeToWhatEncodesAsIt) {
  for (const Type type : {Type::f16, Type::bf16, Type::e4m3, Type::e5m2}) {
    for (int code = 0; code < 1 << (8 * size_of(type) - 1); ++code) {
      const double value = load(type, reinterpret_cast<const std::byte*>(&code));
      if (std::isnan(value)) continue;
      ASSERT_EQ(encoded(type, value), code) << name_of(type);
    }
  }
}

TEST(Harness, CatchesOneWrongElementOrStrayByte) {
  for (const Call& call : one_call_of_each(Device::cpu)) {
    SCOPED_TRACE(call.label);
    const auto nudge = [](Type type, std::byte* first) {
      store(type, first, load(type, first) * (1 + 4 * std::sqrt(epsilon(type))));
    };
    EXPECT_EQ(faults_after(call, [](Type, std::byte*) {}), "");
    EXPECT_NE(faults_after(call, nudge), "");
    EXPECT_NE(faults_after(call, [](Type type, std::byte* first) { store(type, first, kNan); }),
              "");
    EXPECT_NE(faults_after(call, [](Type, std::byte* first) { first[-1] = std::byte{0}; }), "");
    call.reset_outputs();
    EXPECT_NE(call.faults(), "");
  }
}

TEST(Harness, CatchesAWindowThatIsOneKeyTooWide) {
  for (const Type type : kFloatTypes) {
    AttentionSpec spec{
        .type = type, .queries = batched(1, 400), .causal = true, .window_left = 200, .lse = false};
    const Call expected = prepare(Device::cpu, spec);
    spec.window_left = 201;
    Call too_wide = prepare(Device::cpu, spec);
    too_wide.adopt_values(expected);
    EXPECT_NE(faults_after(too_wide, [](Type, std::byte*) {}), "") << name_of(type);
  }
}

TEST(Harness, CatchesGradientsThatAreSlightlyTooLarge) {
  for (const auto& [type, error] :
       {std::pair{Type::f16, 0.02}, {Type::bf16, 0.16}, {Type::f32, 2e-4}}) {
    Array dout;
    const BackwardSpec spec{
        .forward = {.type = type, .queries = batched(1, 200), .bias = Operand{{200, 200}}},
        .edit = [&](const BackwardTensors& tensors) { dout = tensors.dout; }};
    const Call call = prepare(Device::cpu, spec);
    dout.fill([values = dout.values(), factor = 1 + error](std::int64_t i) {
      return factor * values[i];
    });
    call.upload_inputs();
    const std::string faults = faults_after(call, [](Type, std::byte*) {});
    for (const char* gradient : {"dq:", "dk:", "dv:", "dbias:"}) {
      EXPECT_NE(faults.find(gradient), std::string::npos) << gradient << " " << call.label;
    }
  }
}

}  // namespace
}  // namespace kops_test
