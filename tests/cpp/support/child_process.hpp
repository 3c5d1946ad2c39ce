// For tests that need a fresh process: the binary runs the current test again, as a child.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "support/files.hpp"

namespace kops_test {

bool is_child();

/// False under a tool that cannot follow a new process, such as compute-sanitizer. Starting one
/// then ends the test as skipped.
bool children_can_run();

class ChildProcess {
 public:
  struct Result {
    /// The exit status, or minus the signal that ended the process.
    int status = 0;
    /// Both stdout and stderr.
    std::string output;
  };

  /// Each setting is "NAME=value". The child inherits none of the library's variables, and its
  /// HOME is a scratch directory.
  explicit ChildProcess(std::vector<std::string> settings = {});

  [[nodiscard]] const std::filesystem::path& home() const { return home_.path(); }
  [[nodiscard]] Result finish() const;
  /// Fails the test unless the child's passes. Returns its output.
  std::string expect_success() const;

 private:
  ScratchDirectory home_;
  pid_t pid_ = 0;
  int output_ = -1;
};

/// Starts `body` after a bare fork(). The result waits for it, and gives a status as above: 0
/// unless it failed the test or hung.
std::function<int()> start_fork(const std::function<void()>& body);

/// Runs `body` after a bare fork(), and fails the test if it fails or hangs there.
void expect_success_in_fork(const std::function<void()>& body);

}  // namespace kops_test
