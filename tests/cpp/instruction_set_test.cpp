// KOPS_CPU_ISA. Each setting gets a child, which prints its refusal or checks every operation.
#include <iostream>

#include "calls/samples.hpp"
#include "support/child_process.hpp"
#include "support/fixture.hpp"

namespace kops_test {
namespace {

class InstructionSets : public testing::Test {
 protected:
  /// In a child, makes the calls and returns true.
  static bool acted_as_child() {
    if (!is_child()) return false;
    const Call first = prepare(Device::cpu, tunable_matmul());
    first.reset_outputs();
    if (const kops_status status = first.invoke(nullptr); status != KOPS_OK) {
      std::cout << "status " << status << ": " << kops_last_error() << "\n";
      EXPECT_TRUE(first.outputs_untouched());
      return true;
    }
    for (const Call& call : one_call_of_each(Device::cpu)) {
      expect_right(call, make_exec(KOPS_TUNE_OFF));
    }
    return true;
  }

  static std::string output_with(const std::string& name) {
    return ChildProcess({"KOPS_CPU_ISA=" + name, "KOPS_LOG=1"}).expect_success();
  }

  /// As the refusal of an unknown name lists them: "widest, ..., narrowest".
  static std::string usable_sets() {
    const std::string output = output_with("avx1024");
    const std::string refusal =
        text("status ", KOPS_ERR_INVALID, ": kops_matmul: KOPS_CPU_ISA: expected one of ");
    const std::size_t begin = output.find(refusal);
    const std::size_t end = output.find(", got \"avx1024\"", begin);
    if (end == std::string::npos) throw std::runtime_error("no refusal in:\n" + output);
    return output.substr(begin + refusal.size(), end - begin - refusal.size());
  }

  /// Whether the logged tuning keys name the set.
  static bool ran(const std::string& output, const std::string& name) {
    return output.find(", " + name + ", ") != std::string::npos &&
           output.find("status ") == std::string::npos;
  }
};

TEST_F(InstructionSets, EachRunsOrIsRefusedByName) {
  if (acted_as_child()) return;
  const std::string usable = usable_sets();
  for (const std::string name :
       {"avx2", "avx512", "avx512_vnni", "avx512_bf16", "neon", "neon_dot", "neon_bf16"}) {
    const std::string output = output_with(name);
    if (text(", ", usable, ",").find(", " + name + ",") != std::string::npos) {
      EXPECT_TRUE(ran(output, name)) << output;
      continue;
    }
    const auto blames = [&](const char* culprit) {
      return output.find(text("status ", KOPS_ERR_UNSUPPORTED, ": kops_matmul: KOPS_CPU_ISA: this ",
                              culprit, " lacks ", name, "; it runs ", usable, "\n")) !=
             std::string::npos;
    };
    EXPECT_TRUE(blames("processor") || blames("build")) << output;
  }
}

TEST_F(InstructionSets, TheDefaultIsTheWidestAndTheBaselineTheNarrowest) {
  if (acted_as_child()) return;
  const std::string usable = usable_sets();
  // scripts/check-cpu-variants reads this line.
  std::cout << "This processor runs: " << usable << "\n";
  EXPECT_TRUE(ran(output_with(""), usable.substr(0, usable.find(','))));
  EXPECT_TRUE(ran(output_with("baseline"), usable.substr(usable.rfind(' ') + 1)));
}

}  // namespace
}  // namespace kops_test
