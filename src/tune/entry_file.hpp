// The cache on disk: one small text file for each key. No locks, since they fail on cluster file
// systems, and no errors: whatever cannot be read is a miss, and whatever cannot be written is
// lost.
#pragma once

#include <optional>
#include <string>

namespace kops::tune {

std::optional<std::string> read_entry(const std::string& directory, const std::string& key);

/// Publishes an entry whole or not at all. A valid entry that is already there stays, unless its
/// choice is `stale`.
void write_entry(const std::string& directory, const std::string& key, const std::string& choice,
                 const std::optional<std::string>& stale);

}  // namespace kops::tune
