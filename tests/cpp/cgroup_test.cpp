// The processor quota, read from mock /proc and /sys trees.
#include "cpu/cgroup.hpp"

#include <gtest/gtest.h>

#include <locale>

#include "support/files.hpp"

namespace kops_test {
namespace {

class Cgroups : public testing::Test {
 protected:
  void join(const std::string& lines) const { write("proc/self/cgroup", lines); }

  void limit_version2(const std::string& directory, const std::string& limit) const {
    write("sys/fs/cgroup/" + directory + "/cpu.max", limit + "\n");
  }

  void limit_version1(const std::string& directory, const std::string& quota) const {
    write("sys/fs/cgroup/" + directory + "/cpu.cfs_quota_us", quota + "\n");
    write("sys/fs/cgroup/" + directory + "/cpu.cfs_period_us", "100000\n");
  }

  [[nodiscard]] std::optional<std::int64_t> processors() const {
    return kops::cpu::processors_in_cgroups(root_.path());
  }

 private:
  void write(const std::string& name, const std::string& contents) const {
    std::filesystem::create_directories((root_.path() / name).parent_path());
    write_file(root_.path() / name, contents);
  }

  ScratchDirectory root_;
};

TEST_F(Cgroups, MissingFilesSetNoLimit) {
  EXPECT_EQ(processors(), std::nullopt);
  join("0::/job\n");
  EXPECT_EQ(processors(), std::nullopt);
}

TEST_F(Cgroups, AVersion2QuotaIsRoundedUp) {
  join("0::/job\n");
  for (const auto& [limit, count] : {std::pair{"400000 100000", 4},
                                     {"250000 100000", 3},
                                     {"1000 100000", 1},
                                     {"100000 50000", 2}}) {
    limit_version2("job", limit);
    EXPECT_EQ(processors(), count) << limit;
  }
}

TEST_F(Cgroups, MaxAndGarbageSetNoLimit) {
  join("garbage\n\n0::/job\n");
  for (const char* limit : {"max 100000", "", "100000", "100000 0", "-5 100000", "a b"}) {
    limit_version2("job", limit);
    EXPECT_EQ(processors(), std::nullopt) << limit;
  }
}

TEST_F(Cgroups, TheProgramsLocaleDoesNotMatter) {
  struct SpacedThousands : std::numpunct<char> {
    char do_thousands_sep() const override { return ' '; }
    std::string do_grouping() const override { return "\3"; }
  };
  join("0::/job\n");
  limit_version2("job", "400000 100000");
  const std::locale previous = std::locale::global({std::locale::classic(), new SpacedThousands});
  EXPECT_EQ(processors(), 4);
  std::locale::global(previous);
}

TEST_F(Cgroups, TheTightestAncestorCounts) {
  join("0::/users/alice/job:1\n");
  limit_version2("users", "800000 100000");
  limit_version2("users/alice", "300000 100000");
  limit_version2("users/alice/job:1", "max 100000");
  limit_version2("users/bob", "100000 100000");
  EXPECT_EQ(processors(), 3);
  limit_version2("users/alice/job:1", "200000 100000");
  EXPECT_EQ(processors(), 2);
}

TEST_F(Cgroups, AContainerSeesItsOwnCgroupAtTheTop) {
  join("0::/\n");
  limit_version2(".", "500000 100000");
  EXPECT_EQ(processors(), 5);
}

TEST_F(Cgroups, Version1FollowsOnlyTheCpuController) {
  join("5:cpuset:/other\n4:cpuacct:/other\n3:cpu:/job\n1:name=systemd:/other\n0::/other\n");
  limit_version1("cpu/other", "100000");
  limit_version1("cpu/job", "-1");
  EXPECT_EQ(processors(), std::nullopt);
  limit_version1("cpu/job", "350000");
  EXPECT_EQ(processors(), 4);
}

TEST_F(Cgroups, Version1InAContainerWithJointControllers) {
  join("4:cpu,cpuacct:/docker/0123abcd\n");
  limit_version1("cpu,cpuacct", "600000");
  EXPECT_EQ(processors(), 6);
}

}  // namespace
}  // namespace kops_test
