// All the vector code of the CPU back end, as one table of functions for each instruction set.
// Kernels are compiled once and call the table a tile at a time.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/dropout.hpp"
#include "core/matmul_problem.hpp"
#include "cpu/tile.hpp"

namespace kops::cpu {

/// The rows of `b` that `add_dots` and `add_columns` read side by side.
constexpr int kDotColumns = 4;
/// The depth at which `add_rows` reads memory fastest.
constexpr int kRowStreams = 8;

/// Products of bf16 (in float tiles) or int8 (in int32 tiles) with dot instructions, which take
/// their operands as 32-bit words of `group` neighbours along k. For int8 they are exact. For bf16
/// they take subnormal inputs and sums as zero.
template <class T>
struct Dots {
  /// It is 1 where there are no such instructions, and then the functions are null.
  std::int64_t group = 1;
  // For these two, `to` has the shape of the elements, though the words fill only its start.
  /// Packs each row into words, and may use the rest of the row.
  void (*pack_left)(Tile<T> to, const Strided<2>& from) = nullptr;
  /// Packs each `group` rows into one, and touches no further rows.
  void (*pack_right)(Tile<T> to, const Strided<2>& from) = nullptr;

  // Like those of Products, where `depth` counts words and all but a Strided `b` are packed.
  void (*multiply)(Tile<T> c, Operand<T> a, Operand<T> b, std::int64_t depth,
                   bool accumulate) = nullptr;
  void (*add_columns)(Tile<T> c, Operand<T> a, const Strided<2>& b, std::int64_t depth) = nullptr;
};

/// Moving and multiplying tiles of float, double or int32.
template <class T>
struct Products {
  /// The elements in a vector.
  std::int64_t lanes;
  /// The shape of the register tile of `multiply`, and its height at half that width or less.
  std::int64_t register_rows, register_cols, tall_rows;

  /// Converts from any strides and alignment, and pads each row with zeros. Float tiles take every
  /// type but f64, int8 and int64; double tiles take f64 too; int32 tiles take only int8.
  void (*load)(Tile<T> to, const Strided<2>& from);
  /// Float tiles may also go to f16 and bf16, rounded to nearest even.
  void (*store)(const Strided<2>& to, Tile<T> from);

  /// c = a @ b, or c += a @ b, where `a` is [c.rows, depth] with any strides and `b` is
  /// [depth, c.cols] with rows of whole vectors. Each sum runs in order from zero.
  void (*multiply)(Tile<T> c, Operand<T> a, Operand<T> b, std::int64_t depth, bool accumulate);
  /// c += a @ transposed(b), where both have rows of `depth` elements, zero-padded to whole
  /// vectors.
  void (*add_dots)(Tile<T> c, Operand<T> a, Operand<T> b, std::int64_t depth);

  // These two read a `b` with contiguous rows where it lies, at any alignment. Float tiles take
  // f16, bf16 and f32, double tiles f64, and int32 tiles int8.
  /// c += a @ b, for a whole number of register tiles across.
  void (*add_rows)(Tile<T> c, Operand<T> a, const Strided<2>& b, std::int64_t depth);
  /// c += a @ transposed(b), for a depth of whole vectors.
  void (*add_columns)(Tile<T> c, Operand<T> a, const Strided<2>& b, std::int64_t depth);
  Dots<T> dots;
};

enum class Combine : std::uint8_t {
  add,
  multiply,
  /// Gives -inf where the operand is zero.
  mask,
  /// Gives zero there, even for NaN.
  keep
};

/// What a reduction gives one value for.
enum class Per : std::uint8_t { row, column };

/// The operand that gives each row, or each column, its own value.
template <class T>
Operand<T> spread(Per per, const T* values) {
  return per == Per::row ? Operand<T>::per_row(values) : Operand<T>::per_column(values);
}

/// ALiBi and the window, for scores laid out [key, query]. With offset = queries[column] - row, a
/// query sits `distance + offset` positions after the key.
template <class T>
struct Positions {
  const T* queries;
  /// For each column, or null.
  const T* slopes;
  T distance;
  /// The offsets that the window shows.
  T min_offset, max_offset;
};

/// Dropout, for weights laid out [key, query].
template <class T>
struct Draws {
  /// Any head will do, since `queries` is all that tells heads apart.
  DropoutHead head;
  /// DropoutHead::row() of each column.
  const std::uint32_t* queries;
  std::int64_t first_key;
  T survivor_scale;
};

/// Contiguous rows of `x` and `out`, which have one float type and may be the same.
template <class T>
struct SoftmaxRows {
  Strided<2> x, out;
  std::int64_t count;
  /// Two rows as long as theirs.
  Tile<T> spare;
  T scale;
  bool log;
  /// Whether to write past the caches. It needs aligned elements, and rows longer than a line.
  bool streams;
};

/// Makes operands for Dots::multiply by rounding to bf16. An odd element is joined with zero, and
/// `to` may be `from`. Both functions are null where there are no such dot instructions.
template <class T>
struct Bf16Words {
  /// Each two rows of `from` become one of `to`.
  void (*join_rows)(Tile<T> to, Tile<T> from) = nullptr;
  void (*join_columns)(Tile<T> to, Tile<T> from) = nullptr;
};

/// What float and double tiles can do besides. NaN in gives NaN out, but for `raise_maxima`.
template <class T>
struct Primitives : Products<T> {
  /// The operand's column stride is 0, or 1 with rows of whole vectors.
  void (*combine)(Combine how, Tile<T> tile, Operand<T> operand);
  void (*activate)(Activation activation, Tile<T> tile);
  /// x = cap * tanh(x / cap).
  void (*softcap)(Tile<T> tile, double cap);
  void (*apply_positions)(Tile<T> scores, const Positions<T>& positions);

  /// Raises each of `maxima` to the largest value of its row or column. After a NaN it is
  /// arbitrary.
  void (*raise_maxima)(Per per, Tile<T> tile, T* maxima);
  /// Moves each shift to its maximum, or to zero for -inf, and writes exp(old shift - new shift)
  /// but at most 1. Returns whether any shift has risen.
  bool (*follow_maxima)(std::int64_t count, const T* maxima, T* shifts, T* corrections);
  /// x = exp(x - shift), where x <= shift, and writes the sums of the results.
  void (*exponentiate)(Per per, Tile<T> tile, const T* shifts, T* sums);
  /// Follows SoftmaxProblem.
  void (*softmax_rows)(const SoftmaxRows<T>& rows);

  /// Writes zero for each weight that is dropped, and the survivors' scale for the others.
  void (*draw_dropout)(Tile<T> factors, const Draws<T>& draws);
  /// The dot product of each column of `a` with the same of `b`, summed as `multiply` sums.
  void (*dot_columns)(Tile<T> a, Tile<T> b, T* dots);
  /// x = exp(x - the column's lse), but at most 1.
  void (*recover_weights)(Tile<T> scores, const T* lses);
  /// x = weight * (x - the column's delta). A weight of zero gives zero, even against NaN.
  void (*softmax_gradient)(Tile<T> gradients, Tile<T> weights, const T* deltas);
  /// The derivative of `softcap`, from its results.
  void (*softcap_slopes)(Tile<T> slopes, Tile<T> capped, double cap);
  Bf16Words<T> bf16_words;
};

struct InstructionSet {
  /// Part of cache keys, and the value of KOPS_CPU_ISA.
  const char* name;
  Primitives<float> f32;
  Primitives<double> f64;
  Products<std::int32_t> i32;
};

/// The set of that name; the widest that this processor runs for an empty one. Throws INVALID for
/// an unknown name and UNSUPPORTED for a set that the processor lacks.
const InstructionSet& select_instruction_set(std::string_view name);

// simd/table.cpp defines each of these. A build has only those of its architecture.
namespace baseline {
extern const InstructionSet kInstructionSet;
}
namespace neon {
extern const InstructionSet kInstructionSet;
}
/// Also sdot.
namespace neon_dot {
extern const InstructionSet kInstructionSet;
}
/// Also sdot and bfdot.
namespace neon_bf16 {
extern const InstructionSet kInstructionSet;
}
namespace avx2 {
extern const InstructionSet kInstructionSet;
}
namespace avx512 {
extern const InstructionSet kInstructionSet;
}
/// Highway's AVX3_DL: also VNNI, and the rest of what Ice Lake added.
namespace avx512_vnni {
extern const InstructionSet kInstructionSet;
}
/// Highway's AVX3_ZEN4: that and the bf16 dot product.
namespace avx512_bf16 {
extern const InstructionSet kInstructionSet;
}

}  // namespace kops::cpu
