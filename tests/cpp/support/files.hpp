#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace kops_test {

/// A new empty directory, removed with its contents at the end of the scope.
class ScratchDirectory {
 public:
  ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// The finished entries in a cache directory, which need not exist.
std::vector<std::filesystem::path> entries_in(const std::filesystem::path& directory);
std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, const std::string& contents);

}  // namespace kops_test
