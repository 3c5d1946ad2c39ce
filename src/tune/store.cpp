#include "tune/store.hpp"

#include <atomic>
#include <filesystem>
#include <mutex>
#include <unordered_map>

#include "core/environment.hpp"
#include "core/error.hpp"
#include "core/process_local.hpp"
#include "tune/entry_file.hpp"
#include "tune/plans.hpp"

namespace kops::tune {
namespace {

constexpr std::size_t kMaxRemembered = 16384;

struct Memory {
  std::mutex mutex;
  std::unordered_map<std::string, std::optional<std::string>> choices;

  void remember(const std::string& key, const std::optional<std::string>& choice) {
    if (choices.size() >= kMaxRemembered) choices.clear();
    choices.insert_or_assign(key, choice);
  }
};

/// Guarded by Memory's mutex, but kept apart from it so that a forked child inherits the setting.
std::atomic<const std::string*> directory_setting{nullptr};

/// Absolute, so that a later chdir() does not move the cache.
std::string anchored(std::string_view path) {
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  return error ? std::string(path) : absolute.string();
}

/// Empty when the environment names no place, and then nothing is kept on disk.
std::string default_directory() {
  if (const auto own = environment("KOPS_CACHE_DIR"); !own.empty()) return anchored(own);
  if (const auto xdg = environment("XDG_CACHE_HOME"); xdg.starts_with('/')) {
    return concat(xdg, "/kops");
  }
  const auto home = environment("HOME");
  return home.empty() ? std::string() : concat(home, "/.cache/kops");
}

const std::string& directory() {
  if (directory_setting == nullptr) directory_setting = new std::string(default_directory());
  return *directory_setting;
}

}  // namespace

std::optional<std::string> load_choice(const std::string& key, Misses misses) {
  auto& memory = process_local<Memory>();
  const std::scoped_lock lock(memory.mutex);
  const auto known = memory.choices.find(key);
  const bool seen = known != memory.choices.end();
  if (seen && (known->second || misses == Misses::trust)) return known->second;

  auto choice = directory().empty() ? std::nullopt : read_entry(directory(), key);
  if (seen && choice) forget_plans();  // some were made on the strength of the miss
  memory.remember(key, choice);
  return choice;
}

void store_choice(const std::string& key, const std::string& choice,
                  const std::optional<std::string>& stale) {
  auto& memory = process_local<Memory>();
  const std::scoped_lock lock(memory.mutex);
  if (!directory().empty()) write_entry(directory(), key, choice, stale);
  memory.remember(key, choice);
  forget_plans();
}

std::string cache_directory() {
  const std::scoped_lock lock(process_local<Memory>().mutex);
  return directory();
}

void set_cache_directory(const char* path) {
  if (path != nullptr && *path == '\0') invalid("path: expected a directory or NULL, got \"\"");
  auto& memory = process_local<Memory>();
  const std::scoped_lock lock(memory.mutex);
  delete directory_setting.exchange(path == nullptr ? nullptr : new std::string(anchored(path)));
  memory.choices.clear();
  forget_plans();
}

}  // namespace kops::tune
