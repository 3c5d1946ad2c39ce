#include "support/cache_fixture.hpp"

namespace kops_test {

namespace fs = std::filesystem;

void CacheTest::use_directory(const fs::path& path) {
  EXPECT_EQ(kops_set_cache_dir(path.c_str()), KOPS_OK) << kops_last_error();
}

fs::path CacheTest::tune_new_entry(const Call& call) const {
  const std::vector<fs::path> old = entries_in(directory());
  expect_origin(call, KOPS_TUNE_ON, KOPS_ORIGIN_TUNED);
  for (const fs::path& entry : entries_in(directory())) {
    if (std::find(old.begin(), old.end(), entry) == old.end()) return entry;
  }
  throw std::runtime_error("tuning stored no entry for " + call.label);
}

void CacheTest::store_choice(const fs::path& entry, const std::string& choice) const {
  const std::string old = read_file(entry);
  write_file(entry, old.substr(0, old.find("choice: ")) + "choice: " + choice + "\n");
  use_directory(directory());
}

std::string CacheTest::expect_origin(const Call& call, kops_tune_policy policy,
                                     kops_origin origin) {
  const Report report = expect_right(call, make_exec(policy));
  EXPECT_EQ(report.origin, origin) << "under policy " << policy << ": " << call.label;
  return report.kernel;
}

}  // namespace kops_test
