// Cache entries, from their bytes to their use. It tunes a call, and then edits the entry that this
// stored. The call must take the entry just when it is whole and names a candidate, must give that
// candidate's results, and must repair the entry when it is asked to tune.
#include "oracle.hpp"
#include "support/files.hpp"
#include "trial.hpp"

namespace kops_fuzz {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxEdits = 16;
constexpr std::size_t kMaxEntryBytes = 4096;

class Entry {
 public:
  Entry(const fs::path& path, std::vector<std::string> candidates)
      : path_(path), text_(kops_test::read_file(path)), candidates_(std::move(candidates)) {
    constexpr std::string_view kLabel = "\nchoice: ";
    head_ = text_.substr(0, text_.find(kLabel) + kLabel.size());
  }

  void edit(Choices& choices) {
    const std::size_t at = choices.up_to(std::ssize(text_));
    // Counted from the end as often, since most of an entry only has to match.
    const std::size_t place = choices.coin() ? text_.size() - std::min(at % 32, text_.size()) : at;
    switch (choices.up_to(7)) {
      case 0: text_ = head_ + choices.pick(candidates_) + "\n"; break;
      case 1: text_ = head_ + choices.text(40) + "\n"; break;
      case 2: text_.insert(place, choices.text(8)); break;
      case 3: text_.erase(place, choices.byte()); break;
      case 4: text_.insert(place, 1, choices.pick({'\r', '\n', ' ', ':', '\0'})); break;
      case 5: text_.insert(place, choices.up_to(kMaxEntryBytes), '\r'); break;
      case 6: text_ = text_.substr(0, text_.rfind(':')) + "\n"; break;
      default: text_ = choices.text(255);
    }
    kops_test::write_file(path_, text_);
    forget();
  }

  /// Has the library read the entry afresh, as a new process would.
  void forget() const { kops_set_cache_dir(path_.parent_path().c_str()); }

  /// The candidate that the entry names, as docs/tuning.md has it.
  [[nodiscard]] std::optional<std::string> choice() const {
    if (text_.size() > kMaxEntryBytes) return std::nullopt;
    std::string text = text_;
    std::erase(text, '\r');
    for (const std::string& candidate : candidates_) {
      const std::string kernel = candidate.substr(0, candidate.find(':'));
      for (const std::string& name : {candidate, kernel}) {
        if (text == head_ + name + "\n") return candidate;
      }
    }
    return std::nullopt;
  }

 private:
  fs::path path_;
  std::string text_, head_;
  std::vector<std::string> candidates_;
};

void fuzz(Choices choices) {
  const fs::path& directory = use_empty_cache();
  kops_set_num_threads(1);
  Arguments args(choices, Mood::sound);
  const Call call = draw_call(args);
  if (!args.backed()) return;
  const auto run = [&](kops_tune_policy policy, const char* kernel = nullptr) {
    Outcome outcome = try_with_report(args, call, {.tune = policy, .kernel = kernel});
    require(outcome.status == KOPS_OK, "the cache causes no error");
    return outcome;
  };

  const Outcome tuned = run(KOPS_TUNE_ON);
  const std::vector<fs::path> stored = kops_test::entries_in(directory);
  require(stored.size() == (tuned.origin == KOPS_ORIGIN_TUNED ? 1 : 0), "tuning stores one entry");
  if (stored.empty()) return;
  Entry entry(stored.front(), tuned.candidates);
  require(entry.choice() == tuned.kernel, "the entry names the winner");

  for (int edits = 0; edits < kMaxEdits && !choices.exhausted(); ++edits) {
    entry.edit(choices);
    const std::optional<std::string> choice = entry.choice();
    const Outcome outcome = run(KOPS_TUNE_CACHED);
    require(outcome.origin == (choice ? KOPS_ORIGIN_CACHED : KOPS_ORIGIN_DEFAULT),
            "an entry is a hit just when it is sound");
    require(outcome.kernel == choice.value_or(tuned.candidates.front()), "the choice is followed");
    require(outcome.results == run(KOPS_TUNE_OFF, outcome.kernel.c_str()).results,
            "the results are those of the reported kernel");
  }

  const std::string repaired = run(KOPS_TUNE_ON).kernel;
  entry.forget();
  const Outcome later = run(KOPS_TUNE_CACHED);
  require(later.origin == KOPS_ORIGIN_CACHED && later.kernel == repaired, "tuning repairs a miss");
}

}  // namespace
}  // namespace kops_fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  kops_fuzz::fuzz(kops_fuzz::Choices({data, size}));
  return 0;
}
