// All the vector code of the CPU back end, as one table of functions for each instruction set.
// Kernels are compiled once and call the table a tile at a time.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/dropout.hpp"
#include "core/matmul_problem.hpp"
#include "cpu/tile.hpp"

namespace kops::cpu {

/// Moving and multiplying tiles of float, double or int32.
template <class T>
struct Products {
  /// The elements in a vector.
  std::int64_t lanes;
  /// The shape of the register tile of `multiply`.
  std::int64_t register_rows, register_cols;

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
  /// x = exp(x - shift), where x <= shift, and writes the sums of the results.
  void (*exponentiate)(Per per, Tile<T> tile, const T* shifts, T* sums);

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

// simd/table.cpp defines each of these. Only the first exists outside x86-64.
namespace baseline {
extern const InstructionSet kInstructionSet;
}
namespace avx2 {
extern const InstructionSet kInstructionSet;
}
namespace avx512 {
extern const InstructionSet kInstructionSet;
}

}  // namespace kops::cpu
