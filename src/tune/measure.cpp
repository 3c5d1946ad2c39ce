#include "tune/measure.hpp"

#include <algorithm>
#include <chrono>
#include <vector>

#include "core/error.hpp"
#include "core/log.hpp"
#include "tune/rounds.hpp"
#include "tune/stand_ins.hpp"

namespace kops::tune {
namespace {

constexpr std::chrono::milliseconds kBudget{250};
/// Launches in a chain, and the time from which one of them alone shows enough.
constexpr int kChain = 12;
constexpr double kLongSeconds = 100e-6;

class Race {
 public:
  Race(const Search& search, std::span<const Candidate> candidates)
      : search_(search), candidates_(candidates), scratch_(search.device(), search.outputs()) {
    std::size_t size = 0;
    for (const Candidate& candidate : candidates) {
      size = std::max(size, candidate.config.workspace_size);
    }
    workspace_ = make_buffer(search.device(), size);
  }

  /// Runs each candidate once, which also loads its code, and keeps those that are right.
  [[nodiscard]] std::vector<std::size_t> qualify() const {
    const StandIns reference(search_.device(), search_.outputs());
    reference.reset();
    run(0, reference);

    std::vector<std::size_t> entrants{0};
    for (std::size_t index = 1; index < candidates_.size(); ++index) {
      try {
        scratch_.reset();
        run(index, scratch_);
      } catch (const Error& error) {
        // A passing shortage must not decide a choice that is stored for good.
        if (error.status() == KOPS_ERR_NO_MEMORY) throw;
        log_line("dropped ", candidates_[index].name, ": ", error.what());
        continue;
      }
      if (scratch_.agrees_with(reference)) {
        entrants.push_back(index);
      } else {
        log_line("dropped ", candidates_[index].name, ": it disagrees with ", candidates_[0].name);
      }
    }
    return entrants;
  }

  [[nodiscard]] std::size_t winner_among(std::span<const std::size_t> entrants) {
    if (entrants.size() > 1) prepare_chain();
    return fastest_of(entrants, kBudget, [this](std::size_t index) { return time_chain(index); });
  }

 private:
  /// A short kernel's cost depends on how it overlaps its neighbours, which one launch cannot show.
  /// So that each link still finds a cold L2, they take turns on copies of the inputs.
  void prepare_chain() {
    const Device& device = search_.device();
    const bool overlaps = !device.is_cpu() && !search_.inputs().empty();
    if (!overlaps || time_chain(0) > kLongSeconds) return;
    links_ = kChain;

    std::vector<Output> originals;
    std::int64_t bytes = 1;
    for (const Tensor* input : search_.inputs()) {
      originals.push_back({input, true});
      bytes += input->bytes().size();
    }
    const auto copies = std::min<std::int64_t>(kChain - 1, 3 * device.info().l2_bytes / bytes);
    while (std::ssize(input_copies_) < copies) {
      input_copies_.emplace_back(device, originals).reset();
    }
  }

  [[nodiscard]] double time_chain(std::size_t index) const {
    return search_.device().time([&] {
      for (int link = 0; link < links_; ++link) {
        const std::size_t turn = link % (input_copies_.size() + 1);
        const auto sources =
            turn == 0 ? std::span<std::byte* const>() : input_copies_[turn - 1].origins();
        search_.run(candidates_[index], sources, scratch_.origins(), workspace_.get());
      }
    });
  }

  void run(std::size_t index, const StandIns& outputs) const {
    search_.run(candidates_[index], {}, outputs.origins(), workspace_.get());
  }

  const Search& search_;
  std::span<const Candidate> candidates_;
  StandIns scratch_;
  Buffer workspace_;
  int links_ = 1;
  std::vector<StandIns> input_copies_;
};

}  // namespace

std::optional<std::size_t> measure(const Search& search, std::span<const Candidate> candidates) {
  try {
    Race race(search, candidates);
    return race.winner_among(race.qualify());
  } catch (const Error& error) {
    if (error.status() != KOPS_ERR_NO_MEMORY) throw;
    log_line("not tuned: ", error.what());
    return std::nullopt;
  }
}

}  // namespace kops::tune
