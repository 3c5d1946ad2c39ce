// The library reads its variables once, so each setting gets a child process. The child makes one
// call and prints its origin.
#include <iostream>

#include "calls/samples.hpp"
#include "support/child_process.hpp"
#include "support/fixture.hpp"

namespace kops_test {
namespace {

class Environment : public testing::Test {
 protected:
  /// In a child, makes the call and returns true.
  static bool acted_as_child(kops_tune_policy policy = KOPS_TUNE_DEFAULT) {
    if (!is_child()) return false;
    const Call call = prepare(Device::cpu, tunable_matmul());
    std::cout << origin_line(expect_right(call, make_exec(policy)).origin);
    return true;
  }

  static std::string origin_line(std::int64_t origin) { return text("origin ", origin, "\n"); }

  [[nodiscard]] std::string cache_setting() const {
    return "KOPS_CACHE_DIR=" + cache_.path().string();
  }

  void expect_origin(const std::string& setting, kops_origin origin) const {
    const std::string output = ChildProcess({cache_setting(), setting}).expect_success();
    EXPECT_NE(output.find(origin_line(origin)), std::string::npos) << setting << ":\n" << output;
  }

  ScratchDirectory cache_;
};

TEST_F(Environment, KopsTuneSetsTheDefaultPolicy) {
  if (acted_as_child()) return;
  expect_origin("KOPS_TUNE=cached", KOPS_ORIGIN_DEFAULT);
  expect_origin("KOPS_TUNE=on", KOPS_ORIGIN_TUNED);
  expect_origin("KOPS_TUNE=on", KOPS_ORIGIN_CACHED);
  expect_origin("KOPS_TUNE=cached", KOPS_ORIGIN_CACHED);
  expect_origin("KOPS_TUNE=", KOPS_ORIGIN_CACHED);
  expect_origin("KOPS_TUNE=off", KOPS_ORIGIN_DEFAULT);
}

TEST_F(Environment, ACallsPolicyOverridesKopsTune) {
  if (acted_as_child(KOPS_TUNE_ON)) return;
  expect_origin("KOPS_TUNE=off", KOPS_ORIGIN_TUNED);
}

TEST_F(Environment, AMisspeltKopsTuneIsAnError) {
  if (acted_as_child()) return;
  const std::string output = ChildProcess({"KOPS_TUNE=yes"}).finish().output;
  const std::string refusal = text("status ", KOPS_ERR_INVALID, ": kops_matmul: KOPS_TUNE");
  EXPECT_NE(output.find(refusal), std::string::npos) << output;
  EXPECT_NE(output.find("\"yes\""), std::string::npos) << output;
}

TEST_F(Environment, TheCacheFollowsItsOwnVariableThenXdgThenHome) {
  if (acted_as_child(KOPS_TUNE_ON)) return;
  const ScratchDirectory xdg;
  const std::string xdg_setting = "XDG_CACHE_HOME=" + xdg.path().string();

  ChildProcess({cache_setting(), xdg_setting}).expect_success();
  EXPECT_EQ(entries_in(cache_.path()).size(), 1U);
  EXPECT_TRUE(std::filesystem::is_empty(xdg.path()));

  ChildProcess({xdg_setting}).expect_success();
  EXPECT_EQ(entries_in(xdg.path() / "kops").size(), 1U);

  const ChildProcess with_neither;
  with_neither.expect_success();
  EXPECT_EQ(entries_in(with_neither.home() / ".cache/kops").size(), 1U);
}

TEST_F(Environment, NothingPrintsWithoutKopsLog) {
  if (acted_as_child(KOPS_TUNE_ON)) {
    EXPECT_EQ(kops_add(nullptr, nullptr, nullptr, nullptr), KOPS_ERR_INVALID);
    return;
  }
  const std::string quiet = ChildProcess().expect_success();
  EXPECT_EQ(quiet.find("kops"), std::string::npos) << quiet;
  const std::string logged = ChildProcess({"KOPS_LOG=1"}).expect_success();
  EXPECT_NE(logged.find("kops: tuned matmul"), std::string::npos) << logged;
  EXPECT_NE(logged.find("kops_add: x"), std::string::npos) << logged;
}

}  // namespace
}  // namespace kops_test
