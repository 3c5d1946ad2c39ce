#include "tune/policy.hpp"

#include <algorithm>
#include <mutex>

#include "core/environment.hpp"
#include "core/error.hpp"
#include "core/log.hpp"
#include "core/once.hpp"
#include "core/process_local.hpp"
#include "tune/measure.hpp"
#include "tune/store.hpp"

namespace kops::tune {
namespace {

/// Measurements take turns, so that they do not disturb or repeat each other.
struct MeasuringTurn {
  std::mutex mutex;
};

kops_tune_policy policy_from_environment() {
  const std::string_view value = environment("KOPS_TUNE");
  if (value.empty() || value == "cached") return KOPS_TUNE_CACHED;
  if (value == "on") return KOPS_TUNE_ON;
  if (value == "off") return KOPS_TUNE_OFF;
  invalid("KOPS_TUNE: expected cached, on or off, got \"", value, "\"");
}

kops_tune_policy requested_policy(const kops_exec& exec) {
  if ((exec.flags & KOPS_DETERMINISTIC) != 0) return KOPS_TUNE_OFF;
  if (exec.tune != KOPS_TUNE_DEFAULT) return static_cast<kops_tune_policy>(exec.tune);
  return once([] { return policy_from_environment(); });
}

struct Lookup {
  std::optional<Candidate> hit;
  /// After a miss: where a new choice belongs, and the useless choice that is there now.
  std::string key;
  std::optional<std::string> stale;
};

/// A bucket's choice may not fit every size in the bucket. Such a size gets an entry of its own,
/// and the bucket's stays for the sizes that it does fit.
Lookup look_up(const Search& search, Misses misses) {
  Lookup lookup;
  for (const Sizes sizes : {Sizes::bucketed, Sizes::exact}) {
    lookup.key = search.key(sizes);
    lookup.stale = load_choice(lookup.key, misses);
    if (!lookup.stale || !search.knows(*lookup.stale)) break;
    lookup.hit = search.find(*lookup.stale);
    if (lookup.hit) break;
  }
  return lookup;
}

std::vector<Candidate> contenders(const Search& search) {
  std::vector<Candidate> candidates = search.candidates();
  if (!candidates.empty() && !candidates.front().fallback) {
    std::erase_if(candidates, [](const Candidate& candidate) { return candidate.fallback; });
  }
  return candidates;
}

Plan tune(const Search& search) {
  const std::scoped_lock turn(process_local<MeasuringTurn>().mutex);
  Lookup lookup = look_up(search, Misses::recheck);
  if (lookup.hit) return {std::move(*lookup.hit), KOPS_ORIGIN_CACHED};

  // A lone candidate is not stored: that would hide a better kernel of a later version.
  std::vector<Candidate> candidates = contenders(search);
  const auto winner = candidates.size() > 1 ? measure(search, candidates) : std::nullopt;
  if (!winner) return {search.first(), KOPS_ORIGIN_DEFAULT};

  Candidate& choice = candidates[*winner];
  log_line("tuned ", lookup.key, " -> ", choice.name);
  store_choice(lookup.key, choice.name, lookup.stale);
  return {std::move(choice), KOPS_ORIGIN_TUNED};
}

}  // namespace

bool wants_tuning(const kops_exec& exec) {
  return requested_policy(exec) == KOPS_TUNE_ON;
}

kops_tune_policy effective_policy(const kops_exec& exec, const Device& device) {
  const kops_tune_policy policy = requested_policy(exec);
  if (policy != KOPS_TUNE_ON) return policy;
  const bool may_measure = (exec.flags & KOPS_DRY_RUN) == 0 && !device.capturing();
  return may_measure ? KOPS_TUNE_ON : KOPS_TUNE_CACHED;
}

Plan choose(const Search& search, kops_tune_policy policy) {
  if (policy != KOPS_TUNE_OFF) {
    Lookup lookup = look_up(search, Misses::trust);
    if (lookup.hit) return {std::move(*lookup.hit), KOPS_ORIGIN_CACHED};
  }
  return policy == KOPS_TUNE_ON ? tune(search) : Plan{search.first(), KOPS_ORIGIN_DEFAULT};
}

}  // namespace kops::tune
