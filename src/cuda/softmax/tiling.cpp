#include "cuda/softmax/tiling.hpp"

#include "cuda/shared_memory.hpp"

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>

#include "core/softmax_problem.hpp"
#include "core/text.hpp"

namespace kops::cuda::softmax {
namespace {

constexpr int kWarp = 32;
constexpr int kSectorBytes = 32;
constexpr int kLineBytes = 128;
constexpr int kLinePacks = kLineBytes / kPackBytes;
constexpr int kKiB = 1024;
/// The threads of a block that holds several teams.
constexpr int kSmallBlock = 128;
constexpr int kLoneBlockBytes = 104 * kKiB;
constexpr int kMaxCluster = 16;
/// Of tiles, blocks and neighbours. It leaves room to round up within an int.
constexpr std::int64_t kMaxCount = INT_MAX - 4096;

/// Other sizes leave more of a processing cluster's SMs unused.
constexpr std::array kClusters{2, 3, 4, 6, 8, kMaxCluster};
/// The fewest packs that a team should move side by side: two sectors.
constexpr std::int64_t kMinRun = 4;
/// More packs than any block has room for.
constexpr std::int64_t kTooLong = 1 << 16;

struct Appetite {
  /// The most of the inputs that a thread and a block should hold.
  int thread_bytes, block_bytes;
  /// The threads for each SM that a small problem is spread over.
  int busy_threads = 512;
};

/// Best first. Deep threads spread the cost of setting up and merging; small blocks let an SM hold
/// enough of them to load for some while it computes for others.
constexpr std::array kRowAppetites{Appetite{160, 40 * kKiB}, Appetite{80, 40 * kKiB, 1024},
                                   Appetite{256, 56 * kKiB, 256}, Appetite{128, 72 * kKiB},
                                   Appetite{128, 20 * kKiB}};
/// A thread of a strip has several rows to merge, so it goes deeper.
constexpr std::array kStripAppetites{Appetite{256, 64 * kKiB, 256}, Appetite{256, 32 * kKiB, 256},
                                     Appetite{128, 32 * kKiB}, Appetite{128, 64 * kKiB},
                                     Appetite{512, 64 * kKiB, 128}};

int max_cluster(const Device& device) {
  if (!device.is_hopper()) return 1;
  // A cluster lives in one processing cluster of the chip, and only the larger parts fit 16.
  return device.info().processors >= 114 ? kMaxCluster : kPortableCluster;
}

/// Two blocks have to share an SM, so that one loads while the other computes.
int max_shared_bytes(const Device& device) {
  return shared_bytes_each(device.info().shared_bytes, 2);
}

int held_bytes(const Tensors& tensors) {
  int bytes = 0;
  for (int operand = 0; operand < kOperands; ++operand) {
    bytes += tensors.held_bytes(operand);
  }
  return bytes;
}

/// Of those, the bytes that come from memory: a broadcast operand stays in cache.
int streamed_bytes(const Tensors& tensors) {
  int bytes = 0;
  for (int operand = 0; operand < kOperands; ++operand) {
    const auto repeats = [&](const auto& strides) { return strides[operand] == 0; };
    const auto& loops = tensors.rows.stride;
    if (std::any_of(loops.begin(), loops.begin() + tensors.rows.rank, repeats)) continue;
    bytes += tensors.held_bytes(operand);
  }
  return std::max(bytes, kPackBytes);
}

/// The most packs that a tile has.
std::int64_t tile_packs(const Tensors& tensors, const Tiling& tiling) {
  if (tensors.in_strips()) return tensors.length * tiling.across;
  const int lead = tiling.alignment - tensors.line_alignment(tiling.alignment);
  const std::int64_t bytes = tensors.length * (kPackBytes / tensors.width());
  return ceil_div<std::int64_t>(lead + bytes, kPackBytes);
}

/// As wide as one warp holds, but each of its accesses should cover whole sectors.
int strip_packs(const Tensors& tensors, Appetite appetite) {
  const std::int64_t fitting =
      kWarp * appetite.thread_bytes / (tensors.length * held_bytes(tensors));
  const int narrowest = tensors.line_alignment(kPackBytes) == kPackBytes ? kMinRun : kWarp / 2;
  const auto wanted = std::bit_floor<unsigned>(clamp_to<std::int64_t>(fitting, narrowest, kWarp));
  const auto present = ceil_div<std::int64_t>(tensors.neighbours(), tensors.width());
  return static_cast<int>(std::bit_ceil<unsigned>(std::min<std::int64_t>(wanted, present)));
}

/// Whether rows may start within a sector.
bool splits_sectors(const Tensors& tensors) {
  return !tensors.in_strips() && tensors.line_alignment(kSectorBytes) < kSectorBytes;
}

/// The narrowest team whose threads hold at most `thread_bytes` each, and whose accesses coalesce.
int team_lanes(const Tensors& tensors, const Tiling& tiling, int thread_bytes) {
  const auto packs = ceil_div<std::int64_t>(tile_packs(tensors, tiling), tiling.pieces);
  const int depth = std::max(thread_bytes / streamed_bytes(tensors), 1);

  std::int64_t fewest = std::max<std::int64_t>(tiling.across, std::min(packs, kMinRun));
  if (splits_sectors(tensors) && packs >= 3 * kLinePacks) fewest = kLinePacks;
  if (tiling.pieces > 1) fewest = kWarp;
  const auto lanes =
      clamp_to<std::int64_t>(ceil_div<std::int64_t>(packs, depth), fewest, kMaxThreads);
  return static_cast<int>(std::bit_ceil<unsigned>(lanes));
}

/// Sets what follows from `across`, `pieces` and `lanes`.
void complete(Tiling& tiling, const Tensors& tensors) {
  tiling.teams = tiling.lanes > kWarp || tiling.pieces > 1 ? 1 : kSmallBlock / tiling.lanes;
  // Stores that split sectors between them cost more than a few empty packs.
  if (splits_sectors(tensors) && tiling.lanes >= kMinRun) {
    tiling.alignment = std::min(tiling.lanes * kPackBytes, kLineBytes);
  }
  // Pieces start at whole lines of a row, or at whole places of a strip.
  const std::int64_t unit = tensors.in_strips() ? tiling.across : kLinePacks;
  const auto span = ceil_div<std::int64_t>(tile_packs(tensors, tiling), tiling.pieces);
  tiling.span =
      static_cast<int>(std::min(tiling.pieces > 1 ? round_up(span, unit) : span, kTooLong));
}

/// As few blocks as hold a tile of `packs`; more only to reach SMs that would be idle.
int cluster_size(const Tensors& tensors, std::int64_t tiles, std::int64_t packs, int block_bytes,
                 const Device& device) {
  const std::int64_t processors = device.info().processors;
  const auto holds = [&](int size) {
    // Single blocks and pairs can take one SM each. Where they take nearly all, they may be large.
    const bool lone = size <= 2 && !tensors.in_strips() && tiles * size <= processors &&
                      8 * tiles * size >= 7 * processors;
    const std::int64_t room = lone ? std::min(3 * block_bytes, kLoneBlockBytes) : block_bytes;
    return packs * held_bytes(tensors) <= room * size;
  };
  int size = 1;
  for (const int larger : kClusters) {
    if (larger > max_cluster(device)) break;
    const bool idle =
        tiles * larger <= processors && packs > kMaxThreads && packs >= kSmallBlock * larger;
    if (idle || !holds(size)) size = larger;
  }
  return size;
}

Tiling resident_tiling(const Tensors& tensors, const Device& device, Appetite appetite) {
  Tiling tiling;
  if (tensors.in_strips()) tiling.across = strip_packs(tensors, appetite);
  const std::int64_t packs = tile_packs(tensors, tiling);
  const std::int64_t tiles = tiling.tiles(tensors);
  tiling.pieces = cluster_size(tensors, tiles, packs, appetite.block_bytes, device);
  tiling.lanes = team_lanes(tensors, tiling, appetite.thread_bytes);

  // A small problem waits on each thread's chain of packs, so it gets more threads: the more so
  // while its teams are small, and merge cheaply.
  const std::int64_t busy = std::int64_t{device.info().processors} * appetite.busy_threads;
  while (tiling.lanes < kMaxThreads) {
    const std::int64_t threads = std::int64_t{tiling.lanes} * tiling.pieces;
    if (threads >= packs || tiles * threads > (tiling.lanes < kSmallBlock ? busy : busy / 2)) break;
    tiling.lanes *= 2;
  }
  complete(tiling, tensors);
  return tiling;
}

Config to_config(const Tiling& tiling, const Tensors& tensors) {
  Config config{concat("l", tiling.lanes),
                {tiling.lanes, tiling.teams, tiling.across, tiling.pieces, tiling.span,
                 tiling.alignment, tiling.two_passes}};
  if (tensors.in_strips()) config.name += concat("a", tiling.across);
  if (tiling.two_passes) {
    config.workspace_size =
        tiling.tiles(tensors) * (tiling.pieces + 1) * tiling.total_bytes(tensors);
  } else {
    config.name += concat("c", tiling.pieces);
  }
  return config;
}

const char* reject_tensors(const Tensors& tensors) {
  if (tensors.arrays[tensors.result].dtype == DType::f64) return "it takes f16, bf16 and f32";
  if (!std::isnormal(static_cast<float>(tensors.scale))) {
    return "the scale is zero or not finite in f32";
  }
  for (const Strided<1>& array : tensors.arrays) {
    if (array && !is_aligned(array.data, size_of(array.dtype))) {
      return "a tensor is not aligned to its type";
    }
  }
  const LoopNest<kOperands>& rows = tensors.rows;
  if (tensors.in_strips() && (rows.rank == 0 || rows.stride[rows.rank - 1][tensors.result] != 1)) {
    return "the result has no contiguous axis";
  }
  return rows.count > kMaxCount ? "too many rows for one grid" : nullptr;
}

}  // namespace

Tensors::Tensors(const SoftmaxProblem& problem)
    : arrays{problem.x, problem.out, problem.bias, problem.mask},
      result(SoftmaxProblem::kOut),
      length(problem.length),
      rows(problem.rows),
      scale(problem.scale) {}

Tensors::Tensors(const SoftmaxBackwardProblem& problem)
    : arrays{problem.dout, problem.out, problem.dx, problem.mask},
      result(SoftmaxBackwardProblem::kDx),
      length(problem.length),
      rows(problem.rows),
      scale(problem.scale) {}

int Tensors::line_alignment(int limit) const {
  const Strided<1>& array = arrays[result];
  std::int64_t strides = in_strips() ? array.stride[0] : 0;
  for (int axis = 0; axis < rows.rank - (in_strips() ? 1 : 0); ++axis) {
    strides |= rows.stride[axis][result];
  }
  return common_alignment(limit, array.data, strides * size_of(array.dtype));
}

Tiling Tiling::of(const Config& config) {
  const auto knob = [&](int index) { return static_cast<int>(config.knobs[index]); };
  return {knob(0), knob(1), knob(2), knob(3), knob(4), knob(5), knob(6) != 0};
}

std::int64_t Tiling::tiles(const Tensors& tensors) const {
  if (!tensors.in_strips()) return tensors.rows.count;
  return tensors.rows.count / tensors.neighbours() *
         ceil_div<std::int64_t>(tensors.neighbours(), across * tensors.width());
}

std::int64_t Tiling::blocks(const Tensors& tensors) const {
  return ceil_div<std::int64_t>(tiles(tensors), teams) * pieces;
}

int Tiling::total_bytes(const Tensors& tensors) const {
  return (tensors.in_strips() ? across * tensors.width() : 1) * 2 * static_cast<int>(sizeof(float));
}

int Tiling::packs_offset(const Tensors& tensors) const {
  const int warps = lanes > kWarp ? lanes / kWarp : 0;
  const int peers = pieces > 1 && !two_passes ? pieces : 0;
  if (warps + peers == 0) return 0;
  return round_up(kPackBytes + (warps + peers) * total_bytes(tensors), kLineBytes);
}

int Tiling::shared_bytes(const Tensors& tensors) const {
  return packs_offset(tensors) + slots() * held_bytes(tensors);
}

int Tiling::claimed_bytes(const Tensors& tensors, const Device& device) const {
  const int needed = shared_bytes(tensors);
  if (!device.is_hopper() || two_passes) return needed;

  const auto share = ceil_div<std::int64_t>(blocks(tensors), device.info().processors);
  const int room = std::min(blocks_that_fit(kHopperSharedBytes, needed),
                            full_blocks(tensors.in_strips()) * kMaxThreads / threads());
  // Two grids that fit side by side spread evenly, though clusters need some slack for that.
  const bool two_fit = 2 * share + (pieces > 1 ? 1 : 0) <= room;
  if (share == 1 || share >= room || two_fit) return needed;
  const int fair = shared_bytes_each(kHopperSharedBytes, static_cast<int>(share));
  return std::max(needed, fair / kLineBytes * kLineBytes);
}

const char* reject_resident(const Tensors& tensors, const Device& device) {
  if (const char* reason = reject_tensors(tensors)) return reason;
  return resident_configs(tensors, device).empty() ? "a row does not fit on the chip" : nullptr;
}

std::vector<Config> resident_configs(const Tensors& tensors, const Device& device) {
  std::vector<Config> found;
  for (const Appetite appetite : tensors.in_strips() ? kStripAppetites : kRowAppetites) {
    const Tiling tiling = resident_tiling(tensors, device, appetite);
    if (tiling.shared_bytes(tensors) > max_shared_bytes(device)) continue;
    if (tiling.blocks(tensors) > kMaxCount) continue;
    Config config = to_config(tiling, tensors);
    const auto same = [&](const Config& other) { return other.name == config.name; };
    if (std::none_of(found.begin(), found.end(), same)) found.push_back(std::move(config));
  }
  return found;
}

const char* reject_two_pass(const Tensors& tensors, const Device& device) {
  if (const char* reason = reject_tensors(tensors)) return reason;
  return two_pass_configs(tensors, device).empty()
             ? "a row fits one block, or there are too many pieces for one grid"
             : nullptr;
}

std::vector<Config> two_pass_configs(const Tensors& tensors, const Device& /*device*/) {
  const Appetite appetite{tensors.in_strips() ? 256 : 128, 32 * kKiB};
  Tiling tiling{.two_passes = true};
  if (tensors.in_strips()) tiling.across = strip_packs(tensors, appetite);
  const auto pieces = ceil_div<std::int64_t>(tile_packs(tensors, tiling) * held_bytes(tensors),
                                             appetite.block_bytes);
  if (pieces < 2 || pieces * tiling.tiles(tensors) > kMaxCount) return {};
  tiling.pieces = static_cast<int>(pieces);
  tiling.lanes = team_lanes(tensors, tiling, appetite.thread_bytes);
  complete(tiling, tensors);
  return {to_config(tiling, tensors)};
}

}  // namespace kops::cuda::softmax
