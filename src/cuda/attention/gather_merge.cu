// Merges the partial results of a block-sparse pass: the pieces of a long group, and the query
// heads of one key head where each has a layout of its own.
//
// Tiling: a block takes one strip, and a thread 8 channels of a row at a time. The order of the
// sums is fixed.
#include "cuda/attention/finish_row.cuh"
#include "cuda/attention/gather_plan.cuh"

namespace kops::cuda::gather {
namespace {

constexpr int kRowThreads = 8;
constexpr int kThreadChannels = 8;

struct Target {
  Strided<4> tensor;
  int channels;
  float factor;
};

struct Merging {
  /// dk and dv take one row of the grid each.
  std::array<Target, 2> targets;
  Sequences side;
  /// Of the targets, and how many matrices of the pass add up to each.
  int heads, sources;
  /// Blocks for each head. When every group is partial they count strips, else members.
  int strips;
  int pitch;
};

/// Calls function(part) with each partial row for row `index` of a sequence that starts at `start`.
template <class Function>
__device__ void for_each_part(const Arguments& args, const Merging& merging, int matrix, int start,
                              int index, const Function& function) {
  const Schedule& schedule = args.schedule;
  const StripGroups& grouping = schedule.grouping;
  for (int source = matrix * merging.sources; source < (matrix + 1) * merging.sources; ++source) {
    const int head = source % args.matrices * args.block_heads;
    const int place = grouping.place(head, index / kStripRows);
    const int rank = place / kBlockWarps;
    const int first_item = schedule.first_item(rank);
    if (!schedule.is_partial(first_item)) {
      function(args.partials.whole_row(source / args.matrices, head, start + index));
      continue;
    }
    const int pieces = schedule.pieces(rank, grouping.group(head, rank).step_count);
#pragma unroll 4
    for (int item = first_item; item < first_item + pieces; ++item) {
      function(schedule.partial_row(source, item, place % kBlockWarps) + index % kStripRows);
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kRowThreads* kStripRows)
    merge(const __grid_constant__ Arguments args, const __grid_constant__ Merging merging) {
  const StripGroups& grouping = args.schedule.grouping;
  const auto matrix = static_cast<int>(blockIdx.x / merging.strips);
  const int sequence = matrix / merging.heads;
  const int head = matrix % merging.heads;
  auto strip = static_cast<int>(blockIdx.x % merging.strips);
  if (merging.sources == 1) {
    strip = grouping.group(head * args.block_heads, strip / grouping.height)
                .members[strip % grouping.height];
  }
  ptx::follow_previous_kernel();
  const RowRange sequence_rows = merging.side[sequence];
  const int index = strip * kStripRows + static_cast<int>(threadIdx.y);
  if (strip == kNoStrip || index >= sequence_rows.length) return;
  const auto row = static_cast<int>(sequence_rows.start + index);
  const auto parts = [&](const auto& function) {
    for_each_part(args, merging, matrix, static_cast<int>(sequence_rows.start), index, function);
  };

  const Target& target = merging.targets[blockIdx.y];
  const PartialSum* sums = args.partials.sums;
  PartialSum total{-kInfinity<float>, 0};
  float factor = target.factor;
  if (sums != nullptr) {
    parts(
        [&](std::int64_t part) { total.reference = fmaxf(total.reference, sums[part].reference); });
    parts([&](std::int64_t part) {
      total.sum += sums[part].sum * sums[part].weight_under(total.reference);
    });
    factor = finish_row(args.problem.forward, sequence, head, row, total, threadIdx.x == 0);
  }

  for (int channel = static_cast<int>(threadIdx.x) * kThreadChannels; channel < target.channels;
       channel += kRowThreads * kThreadChannels) {
    float values[kThreadChannels] = {};
    parts([&](std::int64_t part) {
      const float weight = sums != nullptr ? sums[part].weight_under(total.reference) : 1;
      const float* source = args.partials.values[blockIdx.y] + part * merging.pitch + channel;
      const Vector<float> terms[2] = {Vector<float>::load(source), Vector<float>::load(source + 4)};
#pragma unroll
      for (int i = 0; i < kThreadChannels; ++i) {
        values[i] += weighted(weight, terms[i / 4].values[i % 4]);
      }
    });
    Vector<T> result;
#pragma unroll
    for (int i = 0; i < kThreadChannels; ++i) {
      result.values[i] = static_cast<T>(weighted(factor, values[i]));
    }
    result.store(target.tensor.typed_at<T>(sequence, row, head) + channel);
  }
}

std::array<Target, 2> targets_of(Pass pass, const AttentionBackwardProblem& problem) {
  const AttentionProblem& forward = problem.forward;
  const auto head_size = static_cast<int>(forward.head_size);
  const auto value_size = static_cast<int>(forward.value_size);
  const auto scale = static_cast<float>(forward.scale);
  if (pass == Pass::forward) return {{{forward.out, value_size, 1}}};
  if (pass == Pass::query_gradients) return {{{problem.dq, head_size, scale}}};
  return {{{problem.dk, head_size, scale},
           {problem.dv, value_size, static_cast<float>(forward.dropout.survivor_scale)}}};
}

}  // namespace

void merge_partials(const Tiling& tiling, const Arguments& args, const Device& device) {
  const Schedule& schedule = args.schedule;
  if (schedule.partial_items == 0 && !args.partials.has_whole_groups()) return;
  const AttentionProblem& forward = args.problem.forward;
  const bool owns_keys = tiling.pass == Pass::key_gradients;
  const auto heads = static_cast<int>(owns_keys ? forward.kv_heads : forward.heads);
  const int sources = args.matrices.value() / heads;
  const int groups = sources == 1 ? schedule.cutting.long_groups : schedule.grouping.count;
  const Merging merging{.targets = targets_of(tiling.pass, args.problem),
                        .side = owns_keys ? forward.keys : forward.queries,
                        .heads = heads,
                        .sources = sources,
                        .strips = groups * schedule.grouping.height,
                        .pitch = tiling.channels};
  const Grid grid{.blocks = forward.batch * heads * merging.strips,
                  .threads = dim3(kRowThreads, kStripRows),
                  .early_start = true,
                  .block_rows = owns_keys ? 2 : 1};
  launch(forward.q.dtype == DType::f16 ? merge<__half> : merge<__nv_bfloat16>, grid, device, args,
         merging);
}

}  // namespace kops::cuda::gather
