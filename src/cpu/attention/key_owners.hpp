// Divides the keys among the tasks that sum dk and dv, and finds the queries that see them.
#pragma once

#include <cstdint>

#include "cpu/attention/key_tile.hpp"

namespace kops::cpu {

/// Some keys of one key head of a sequence.
struct OwnedKeys {
  std::int64_t sequence = 0, kv_head = 0;
  KeyTile keys;
};

/// Numbers the tiles of at most `capacity` keys. Under a layout they are the plan's groups of
/// similar columns, so that a block of queries, once it is loaded, serves many of a task's keys.
class KeyOwners {
 public:
  /// Reads no tensor until index() is called.
  KeyOwners(const AttentionProblem& problem, std::int64_t capacity);
  KeyOwners(const KeyOwners&) = delete;
  KeyOwners& operator=(const KeyOwners&) = delete;

  /// As QueryBlocks::index().
  std::int64_t index(std::int64_t* ends);

  /// A group that lies past the end of its sequence has no keys.
  OwnedKeys operator[](std::int64_t number) const;

 private:
  const AttentionProblem& problem_;
  /// Null without a layout.
  const StripGroups* groups_;
  /// A problem whose blocks of queries are this one's blocks of consecutive keys.
  AttentionProblem swapped_;
  QueryBlocks blocks_;
};

/// The first run of `head`'s queries, from query `from` on, that may see some of the keys. It is
/// empty when there is none. Under a layout it lies in one block row.
RowRange next_queries(const AttentionProblem& problem, const OwnedKeys& owned, std::int64_t head,
                      std::int64_t from);

}  // namespace kops::cpu
