#include "cuda/sparse/sdd_configs.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

#include "core/text.hpp"
#include "cuda/sparse/sdd_transpose.hpp"

namespace kops::cuda::sdd {
namespace {

// Nanoseconds, fitted on an H200. Only their ratios matter.

/// For a byte that one SM loads, and for one that it stores.
constexpr double kLoadNs = 6.6 / 1024;
constexpr double kStoreNs = 26.0 / 1024;
/// From the start of a thread block to its first product.
constexpr double kBlockStartNs = 2900;
/// The kernels that add parts and that transpose `b`, and for each byte that they read.
constexpr double kAddNs = 4000, kAddByteNs = 0.11 / 1024;
constexpr double kTransposeNs = 2000, kTransposeByteNs = 0.5 / 1024;
/// A request for part of a cache line, as a share of a request for all of it.
constexpr double kShortRequest = 0.75;

constexpr std::size_t kWorkspaceLimit = std::size_t{256} << 20;
constexpr std::array kPartCounts{2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64};
/// In chunks.
constexpr int kShortestPart = 2;
/// A piece of several tiles gains nothing beyond these, and leaves SMs idle at the end.
constexpr int kMaxPieceTiles = 8, kMaxPieceChunks = 16;

/// How many times longer a panel of `strips` takes to load when its lines cross the sum, so that
/// strips which are no neighbours lie in different cache lines.
double scatter_of(std::span<const std::int32_t> strips, int element_bytes) {
  const int line_strips = kLineBytes / (kStripRows * element_bytes);
  int requests = 0;
  int last = -1;
  for (const int strip : strips) {
    if (strip == kNoStrip || strip / line_strips == last) continue;
    last = strip / line_strips;
    ++requests;
  }
  return std::max(1.0, kShortRequest * requests * line_strips / static_cast<double>(strips.size()));
}

/// The time of a problem on one tiling.
class Estimate {
 public:
  Estimate(const Method& method, const Tiling& tiling, const SddProblem& problem,
           const Device& device)
      : method_(method),
        tiling_(tiling),
        problem_(problem),
        device_(device),
        plan_(*problem.layout->on_host),
        grouping_(plan_.by_row.groups_of(tiling.rows)),
        groups_(grouping_.groups, std::size_t{1} * plan_.planned_heads * grouping_.count),
        tiles_(count_pieces(tiling.steps())) {
    const int size = size_of(problem.a.dtype);
    for (const Group& group : groups_) {
      const double scatter = scatter_of(std::span(group.members).first(grouping_.height), size);
      a_scatter_ += scatter * ceil_div(group.step_count, tiling.steps()) / tiles_;
    }
    for (const Step& step : std::span(grouping_.steps, grouping_.step_count)) {
      b_scatter_ += scatter_of(step.strips, size) / grouping_.step_count;
    }
  }

  /// Whether a sum in `parts` has more thread blocks than could be of any use.
  [[nodiscard]] bool overfills(int parts) const {
    return walks() * tiles_ * parts > 2.0 * tiling_.blocks * device_.info().processors;
  }

  /// An SM's blocks share its throughput, and hide each other's latency as far as they are
  /// resident together. Neither limit is sharp, so they are added as squares.
  [[nodiscard]] double time_ns(const Config& config) const {
    const auto parts = static_cast<int>(config.knobs[kParts]);
    const int piece_steps = 1 << config.knobs[kPieceShift];
    const int chunks = ceil_div(chunks_of(problem_), parts);
    const double pieces = count_pieces(piece_steps);
    const double busy = walk_ns(config, pieces, chunks) / pieces;
    const double tile_latency = chunks * method_.chunk_ns + busy * pieces / tiles_;
    const double latency = kBlockStartNs + tile_latency * tiles_ / pieces;
    const double longest =
        kBlockStartNs +
        tile_latency * ceil_div(std::min(piece_steps, grouping_.longest), tiling_.steps());

    const double resident = resident_blocks(problem_, tiling_, chunks, device_);
    const double mean = walks() * pieces * parts / device_.info().processors;
    const double blocks = mean > 2 * resident ? mean + 0.5 : std::ceil(mean);  // of the busiest SM
    return std::hypot(blocks * busy, std::max(std::ceil(blocks / resident) * latency, longest)) +
           other_kernels_ns(config);
  }

 private:
  [[nodiscard]] double walks() const {
    return static_cast<double>(problem_.batch * problem_.heads) / plan_.planned_heads;
  }

  /// In one walk of the plan, as are the counts below.
  [[nodiscard]] double count_pieces(int steps) const {
    double count = 0;
    for (const Group& group : groups_) {
      count += ceil_div(group.step_count, steps);
    }
    return count;
  }

  [[nodiscard]] double results() const {
    return static_cast<double>(plan_.blocks) * plan_.block_size() * plan_.block_size();
  }

  /// How long one part of one walk would keep a single SM busy.
  [[nodiscard]] double walk_ns(const Config& config, double pieces, int chunks) const {
    const bool a_along = problem_.a.stride[3] == 1;
    const bool b_along = problem_.b.stride[2] == 1 || config.knobs[kTransposesB] != 0;
    const double a_panels = (chunks <= tiling_.stages ? pieces : tiles_) * tiling_.row_panels();
    const double panels =
        a_panels * (a_along ? 1 : a_scatter_) + grouping_.step_count * (b_along ? 1 : b_scatter_);

    double computed = tiles_ * tiling_.rows * tiling_.columns;
    if (method_.skips) computed = std::min(computed, results() * tiling_.own_panels());
    const int result_bytes = size_of(config.knobs[kParts] > 1 ? DType::f32 : problem_.a.dtype);
    return chunks * (panels * kPanelBytes * kLoadNs +
                     computed / (kStripRows * kStripRows) * method_.product_ns) +
           results() * result_bytes * kStoreNs;
  }

  [[nodiscard]] double other_kernels_ns(const Config& config) const {
    double time = 0;
    if (const auto parts = static_cast<double>(config.knobs[kParts]); parts > 1) {
      time += kAddNs + walks() * results() * parts * sizeof(float) * kAddByteNs;
    }
    if (config.knobs[kTransposesB] != 0) {
      time += kTransposeNs + static_cast<double>(transposed_b_bytes(problem_)) * kTransposeByteNs;
    }
    return time;
  }

  const Method& method_;
  const Tiling& tiling_;
  const SddProblem& problem_;
  const Device& device_;
  const LayoutPlan& plan_;
  const StripGroups& grouping_;
  std::span<const Group> groups_;
  double tiles_;
  /// The means of scatter_of().
  double a_scatter_ = 0, b_scatter_ = 0;
};

std::string name_of(const Tiling& tiling, const Config& config) {
  const std::string division = config.knobs[kParts] > 1
                                   ? concat("parts", config.knobs[kParts])
                                   : concat("steps", 1 << config.knobs[kPieceShift]);
  return concat(tiling.rows, "x", tiling.columns, "-", division,
                config.knobs[kTransposesB] != 0 ? "-transposed" : "");
}

struct Choice {
  double time_ns;
  Config config;
};

void add_choices(const Method& method, std::int64_t index, const SddProblem& problem,
                 const Device& device, std::vector<Choice>& choices) {
  const Tiling& tiling = method.tilings[index];
  const int chunks = chunks_of(problem);
  if (resident_blocks(problem, tiling, chunks, device) == 0) return;
  const Estimate estimate(method, tiling, problem, device);
  const bool may_transpose = problem.layout->block_size() == kStripRows &&
                             is_half(problem.b.dtype) && problem.b.stride[3] == 1;

  const auto add = [&](int piece_steps, int parts) {
    for (int transposes = 0; transposes <= static_cast<int>(may_transpose); ++transposes) {
      const int shift = std::countr_zero(static_cast<unsigned>(piece_steps));
      Config config{"", {index, shift, parts, transposes}};
      config.name = name_of(tiling, config);
      config.workspace_size = workspace_size(problem, tiling, config);
      if (config.workspace_size > kWorkspaceLimit) continue;
      choices.push_back({estimate.time_ns(config), config});
    }
  };
  const int most_tiles = std::clamp(kMaxPieceChunks / chunks, 1, kMaxPieceTiles);
  for (int tiles = 1; tiles <= most_tiles && tiles * tiling.steps() <= kMaxPieceSteps; tiles *= 2) {
    add(tiles * tiling.steps(), 1);
  }
  for (const int parts : kPartCounts) {
    if (parts * kShortestPart > chunks || estimate.overfills(parts)) break;
    const bool last_is_empty = (parts - 1) * ceil_div(chunks, parts) >= chunks;
    if (!last_is_empty) add(tiling.steps(), parts);
  }
}

std::vector<Choice> all_choices(const Method& method, const SddProblem& problem,
                                const Device& device) {
  std::vector<Choice> choices;
  for (std::int64_t index = 0; index < std::ssize(method.tilings); ++index) {
    add_choices(method, index, problem, device, choices);
  }
  return choices;
}

auto kind_of(const Config& config) {
  return std::tuple(config.knobs[kTilingIndex], config.knobs[kParts] > 1,
                    config.knobs[kTransposesB]);
}

}  // namespace

std::vector<Config> rank_configs(const Method& method, const SddProblem& problem,
                                 const Device& device) {
  std::vector<Choice> choices = all_choices(method, problem, device);
  std::ranges::sort(choices, {}, [](const Choice& choice) {
    return std::tie(choice.time_ns, choice.config.knobs);
  });
  std::vector<Config> ranked;
  for (const Choice& choice : choices) {
    if (std::ranges::find(ranked, kind_of(choice.config), kind_of) == ranked.end()) {
      ranked.push_back(choice.config);
    }
  }
  return ranked;
}

std::optional<Config> find_config(const Method& method, const SddProblem& problem,
                                  std::string_view name, const Device& device) {
  for (const Choice& choice : all_choices(method, problem, device)) {
    if (choice.config.name == name) return choice.config;
  }
  return std::nullopt;
}

}  // namespace kops::cuda::sdd
