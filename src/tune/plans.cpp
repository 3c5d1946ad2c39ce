#include "tune/plans.hpp"

#include <atomic>
#include <unordered_map>

#include "core/hash.hpp"
#include "core/per_thread.hpp"

namespace kops::tune {
namespace {

/// A full map is emptied: planning again costs microseconds, and an LRU list would tax every hit.
constexpr std::size_t kMaxPlans = 2048;

std::atomic<std::uint64_t> current_generation{0};

struct HashSignature {
  std::size_t operator()(const Signature& words) const { return hash_words(words); }
};

struct Plans {
  std::unordered_map<Signature, Plan, HashSignature> by_signature;
  std::uint64_t generation = 0;
};

}  // namespace

const Plan* find_plan(const Signature& signature) {
  auto& plans = per_thread<Plans>();
  const std::uint64_t generation = current_generation.load(std::memory_order_acquire);
  if (plans.generation != generation) plans = {{}, generation};
  const auto found = plans.by_signature.find(signature);
  return found == plans.by_signature.end() ? nullptr : &found->second;
}

const Plan& remember_plan(const Signature& signature, Plan plan) {
  auto& plans = per_thread<Plans>().by_signature;
  if (plans.size() >= kMaxPlans) plans.clear();
  return plans.insert_or_assign(signature, std::move(plan)).first->second;
}

void forget_plans() {
  current_generation.fetch_add(1, std::memory_order_release);
}

}  // namespace kops::tune
