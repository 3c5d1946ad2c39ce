// Stored choices: the cache directory, behind a bounded memory of what this process has seen.
// That memory also keeps choices alive when the directory cannot be written.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace kops::tune {

/// Whether to believe a remembered miss, or to see if another process has stored the key since.
enum class Misses : std::uint8_t { trust, recheck };

std::optional<std::string> load_choice(const std::string& key, Misses misses);

/// `stale` is the useless choice that this one may replace.
void store_choice(const std::string& key, const std::string& choice,
                  const std::optional<std::string>& stale);

/// Empty when nothing is kept on disk.
std::string cache_directory();

/// Null restores the default.
void set_cache_directory(const char* path);

}  // namespace kops::tune
