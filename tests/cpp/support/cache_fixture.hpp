#pragma once

#include <filesystem>

#include "support/files.hpp"
#include "support/fixture.hpp"

namespace kops_test {

/// Starts each test with an empty tuning cache of its own.
class CacheTest : public DeviceTest {
 protected:
  CacheTest() { use_directory(directory()); }
  ~CacheTest() override { kops_set_cache_dir(nullptr); }

  [[nodiscard]] const std::filesystem::path& directory() const { return directory_.path(); }
  /// Also makes the library forget the choices in its memory, as a new process would.
  static void use_directory(const std::filesystem::path& path);

  /// Tunes a call that is new to the cache, and returns the path of its entry.
  [[nodiscard]] std::filesystem::path tune_new_entry(const Call& call) const;
  /// Edits an entry and has the library read it afresh.
  void store_choice(const std::filesystem::path& entry, const std::string& choice) const;

  /// Checks the call's results and its origin, and returns the candidate that ran.
  static std::string expect_origin(const Call& call, kops_tune_policy policy, kops_origin origin);

 private:
  ScratchDirectory directory_;
};

}  // namespace kops_test
