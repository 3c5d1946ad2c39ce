// The tuning cache when disks and processes fail.
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <set>

#include "calls/samples.hpp"
#include "support/cache_fixture.hpp"
#include "support/child_process.hpp"

namespace kops_test {
namespace {

namespace fs = std::filesystem;

/// Part of an entry's key.
constexpr rlim_t kHalfAnEntry = 40;

/// Writes stop short at this size of a file, and the next one raises SIGXFSZ. Returns the old size.
rlim_t limit_files(rlim_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  std::swap(limit.rlim_cur, bytes);
  EXPECT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
  return bytes;
}

class CacheFaults : public CacheTest {
 protected:
  static Call product(std::int64_t rows) { return prepare(device(), tunable_matmul(rows)); }

  [[nodiscard]] std::ptrdiff_t file_count() const {
    return std::distance(fs::directory_iterator(directory()), {});
  }

  /// In a directory that takes no more, and holds only `entry`, that of `stored`.
  void expect_nothing_lost(const Call& stored, const fs::path& entry, const Call& fresh) const {
    const std::string contents = read_file(entry);
    use_directory(directory());
    expect_origin(stored, KOPS_TUNE_ON, KOPS_ORIGIN_CACHED);
    const std::string choice = expect_origin(fresh, KOPS_TUNE_ON, KOPS_ORIGIN_TUNED);
    EXPECT_EQ(expect_origin(fresh, KOPS_TUNE_ON, KOPS_ORIGIN_CACHED), choice);
    EXPECT_EQ(read_file(entry), contents);
    EXPECT_EQ(file_count(), 1);
  }
};
KOPS_RUN_ON_EACH_DEVICE(CacheFaults);

TEST_P(CacheFaults, ProcessesShareADirectoryThoughOneIsKilled) {
  constexpr std::array kSharedRows{24, 96, 500};
  constexpr int kRowsOnlyTheVictimTunes = 200;
  constexpr int kRowsTheVictimDiesOn = 1100;
  if (is_child()) {
    kops_set_cache_dir(nullptr);
    for (const int rows : kSharedRows) {
      EXPECT_NE(expect_right(product(rows), make_exec(KOPS_TUNE_ON)).origin, KOPS_ORIGIN_DEFAULT);
    }
    if (std::getenv("KOPS_TEST_VICTIM") == nullptr) return;
    expect_origin(product(kRowsOnlyTheVictimTunes), KOPS_TUNE_ON, KOPS_ORIGIN_TUNED);
    const Call fatal = product(kRowsTheVictimDiesOn);
    fs::remove(directory());  // No destructor will.
    std::signal(SIGXFSZ, [](int) { std::raise(SIGKILL); });
    limit_files(kHalfAnEntry);
    fatal.start(make_exec(KOPS_TUNE_ON));
    return;
  }

  const std::string shared = "KOPS_CACHE_DIR=" + directory().string();
  const ChildProcess victim({shared, "KOPS_TEST_VICTIM=1"});
  const std::array<ChildProcess, 3> others{ChildProcess({shared}), ChildProcess({shared}),
                                           ChildProcess({shared})};
  const ChildProcess::Result death = victim.finish();
  EXPECT_EQ(death.status, -SIGKILL) << death.output;
  for (const ChildProcess& other : others) {
    other.expect_success();
  }

  for (const int rows : kSharedRows) {
    expect_origin(product(rows), KOPS_TUNE_CACHED, KOPS_ORIGIN_CACHED);
  }
  expect_origin(product(kRowsOnlyTheVictimTunes), KOPS_TUNE_CACHED, KOPS_ORIGIN_CACHED);
  EXPECT_EQ(entries_in(directory()).size(), kSharedRows.size() + 1);
  expect_origin(product(kRowsTheVictimDiesOn), KOPS_TUNE_ON, KOPS_ORIGIN_TUNED);
}

/// The files are the same for every device.
class HostCacheFaults : public CacheFaults {};
KOPS_RUN_ON(HostCacheFaults, Device::cpu);

TEST_P(HostCacheFaults, AFullDisk) {
  if (!is_child()) return static_cast<void>(ChildProcess().expect_success());
  const Call stored = product(24);
  const fs::path entry = tune_new_entry(stored);
  // To a writer, this looks like a disk that fills before or during its write.
  std::signal(SIGXFSZ, SIG_IGN);
  for (const rlim_t room : {rlim_t{0}, kHalfAnEntry}) {
    const rlim_t unlimited = limit_files(room);
    expect_nothing_lost(stored, entry, product(96));
    limit_files(unlimited);
  }
  use_directory(directory());
  EXPECT_NE(tune_new_entry(product(96)), entry);
}

TEST_P(HostCacheFaults, AReadOnlyDirectory) {
  if (!is_child()) return static_cast<void>(ChildProcess().expect_success());
  constexpr uid_t kNobody = 65534;
  const Call stored = product(24);
  const fs::path entry = tune_new_entry(stored);
  fs::permissions(entry, fs::perms{0444});
  fs::permissions(directory(), fs::perms{0555});
  // Permissions do not stop root.
  const uid_t user = geteuid();
  ASSERT_TRUE(user != 0 || seteuid(kNobody) == 0);
  ASSERT_FALSE(std::ofstream(directory() / "probe"));

  expect_nothing_lost(stored, entry, product(96));
  ASSERT_EQ(seteuid(user), 0);
  fs::permissions(directory(), fs::perms::owner_all);
}

TEST_P(HostCacheFaults, ThirtyTwoProcessesAgreeOnEachEntry) {
  if (!is_child()) return static_cast<void>(ChildProcess().expect_success());
  constexpr int kProcesses = 32;
  const std::array calls{product(12), product(24), product(48)};
  // What a new process would choose, and the files that say so: a replaced one has a new inode.
  const auto published = [&] {
    use_directory(directory());
    std::string choices;
    for (const Call& call : calls) {
      choices += expect_origin(call, KOPS_TUNE_CACHED, KOPS_ORIGIN_CACHED) + " ";
    }
    std::set<ino_t> inodes;
    for (const fs::path& entry : entries_in(directory())) {
      struct stat status{};
      EXPECT_EQ(stat(entry.c_str(), &status), 0);
      inodes.insert(status.st_ino);
    }
    return choices + testing::PrintToString(inodes);
  };

  const ScratchDirectory seen;
  std::array<int, 2> gate{};
  ASSERT_EQ(pipe(gate.data()), 0);
  std::array<std::function<int()>, kProcesses> processes;
  for (int process = 0; process < kProcesses; ++process) {
    processes[process] = start_fork([&] {
      close(gate[1]);
      char nothing = 0;
      EXPECT_EQ(read(gate[0], &nothing, 1), 0);  // returns once all have been started
      for (const Call& call : calls) {
        EXPECT_NE(expect_right(call, make_exec(KOPS_TUNE_ON)).origin, KOPS_ORIGIN_DEFAULT);
      }
      write_file(seen.path() / text(process), published());
    });
  }
  close(gate[1]);
  for (const auto& wait : processes) {
    EXPECT_EQ(wait(), 0);
  }

  EXPECT_EQ(file_count(), std::ssize(calls));
  for (int process = 0; process < kProcesses; ++process) {
    EXPECT_EQ(read_file(seen.path() / text(process)), published());
  }
}

}  // namespace
}  // namespace kops_test
