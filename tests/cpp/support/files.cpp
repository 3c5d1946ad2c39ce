#include "support/files.hpp"

#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "support/text.hpp"

namespace kops_test {

namespace fs = std::filesystem;

ScratchDirectory::ScratchDirectory() {
  std::string name = fs::temp_directory_path() / "kops-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
  path_ = name;
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::vector<fs::path> entries_in(const fs::path& directory) {
  std::vector<fs::path> entries;
  std::error_code missing;
  for (const fs::directory_entry& file : fs::directory_iterator(directory, missing)) {
    if (file.path().extension() == ".kops") entries.push_back(file.path());
  }
  return entries;
}

std::string read_file(const fs::path& path) {
  return text(std::ifstream(path, std::ios::binary).rdbuf());
}

void write_file(const fs::path& path, const std::string& contents) {
  std::ofstream(path, std::ios::binary) << contents;
}

}  // namespace kops_test
