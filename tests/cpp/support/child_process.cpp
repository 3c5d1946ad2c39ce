#include "support/child_process.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

namespace kops_test {
namespace {

constexpr unsigned kHangSeconds = 120;

bool is_inherited(std::string_view setting) {
  constexpr std::array kDropped{"KOPS_", "GTEST_", "HOME=", "XDG_CACHE_HOME="};
  return std::none_of(kDropped.begin(), kDropped.end(),
                      [&](const char* prefix) { return setting.starts_with(prefix); });
}

void skip_unless_children_run() {
  if (children_can_run()) return;
  [] { GTEST_SKIP() << "it starts a process"; }();
  throw testing::AssertionException({testing::TestPartResult::kSkip, __FILE__, __LINE__, ""});
}

int wait_for(pid_t pid) {
  int status = 0;
  if (waitpid(pid, &status, 0) != pid) throw std::runtime_error("cannot wait for a child");
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

}  // namespace

bool is_child() {
  return std::getenv("KOPS_TEST_CHILD") != nullptr;
}

bool children_can_run() {
  return std::getenv("KOPS_TEST_NO_CHILDREN") == nullptr;
}

ChildProcess::ChildProcess(std::vector<std::string> settings) {
  skip_unless_children_run();
  settings.emplace_back("KOPS_TEST_CHILD=1");
  settings.push_back("HOME=" + home().string());
  std::vector<char*> environment;
  environment.reserve(settings.size());
  for (std::string& setting : settings) {
    environment.push_back(setting.data());
  }
  for (char** setting = environ; *setting != nullptr; ++setting) {
    if (is_inherited(*setting)) environment.push_back(*setting);
  }
  environment.push_back(nullptr);

  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  std::string program = std::filesystem::read_symlink("/proc/self/exe");
  std::string filter = std::string("--gtest_filter=") + test.test_suite_name() + "." + test.name();
  std::vector<char*> arguments{program.data(), filter.data(), nullptr};
  // An emulated program's children are not emulated unless it says so.
  if (char* emulator = std::getenv("KOPS_TEST_EMULATOR")) {
    arguments.insert(arguments.begin(), emulator);
  }

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  const int error =
      posix_spawnp(&pid_, arguments[0], &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  output_ = ends[0];
  if (error != 0) throw std::runtime_error("cannot start " + program);
}

ChildProcess::Result ChildProcess::finish() const {
  std::string output;
  std::array<char, 4096> piece{};
  for (ssize_t size = 0; (size = read(output_, piece.data(), piece.size())) > 0;) {
    output.append(piece.data(), size);
  }
  close(output_);
  return {wait_for(pid_), output};
}

std::string ChildProcess::expect_success() const {
  const Result result = finish();
  const bool passed =
      result.status == 0 && result.output.find("PASSED  ] 1 test") != std::string::npos;
  EXPECT_TRUE(passed) << "the child ended with status " << result.status << ":\n" << result.output;
  return result.output;
}

std::function<int()> start_fork(const std::function<void()>& body) {
  skip_unless_children_run();
  std::fflush(nullptr);
  const pid_t pid = fork();
  if (pid < 0) throw std::runtime_error("cannot fork");
  if (pid == 0) {
    alarm(kHangSeconds);
    EXPECT_NO_THROW(body());
    std::fflush(nullptr);
    std::_Exit(testing::Test::HasFailure() ? EXIT_FAILURE : EXIT_SUCCESS);
  }
  return [pid] { return wait_for(pid); };
}

void expect_success_in_fork(const std::function<void()>& body) {
  EXPECT_EQ(start_fork(body)(), 0) << "the forked child failed";
}

}  // namespace kops_test
