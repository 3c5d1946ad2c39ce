// Compiled once for each instruction set, with KOPS_ISA as its name.
#include <cstdint>

#include "cpu/simd/bf16_words.hpp"
#include "cpu/simd/dots.hpp"
#include "cpu/simd/elementwise.hpp"
#include "cpu/simd/primitives.hpp"
#include "cpu/simd/products.hpp"
#include "cpu/simd/reductions.hpp"
#include "cpu/simd/softmax_rows.hpp"
#include "cpu/simd/streams.hpp"
#include "cpu/simd/training.hpp"
#include "cpu/simd/transfer.hpp"

#define KOPS_QUOTE(text) #text
#define KOPS_NAME_OF(macro) KOPS_QUOTE(macro)

namespace kops::cpu::KOPS_ISA {
namespace {

template <class T>
constexpr Products<T> kProducts{
    .lanes = kLanes<T>,
    .register_rows = kRegisterRows,
    .register_cols = kRegisterVectors * kLanes<T>,
    .tall_rows = kTallRows,
    .load = load<T>,
    .store = store<T>,
    .multiply = multiply<T>,
    .add_dots = add_dots<T>,
    .add_rows = add_rows<T>,
    .add_columns = add_columns<T>,
    .dots = dots<T>(),
};

template <class T>
constexpr Primitives<T> kPrimitives{
    kProducts<T>,    combine<T>,         activate<T>,         softcap<T>,        apply_positions<T>,
    raise_maxima<T>, follow_maxima<T>,   exponentiate<T>,     softmax_rows<T>,   draw_dropout<T>,
    dot_columns<T>,  recover_weights<T>, softmax_gradient<T>, softcap_slopes<T>, bf16_words<T>(),
};

}  // namespace

// A constant, so that loading the library runs none of this set's instructions.
constinit const InstructionSet kInstructionSet{
    .name = KOPS_NAME_OF(KOPS_ISA),
    .f32 = kPrimitives<float>,
    .f64 = kPrimitives<double>,
    .i32 = kProducts<std::int32_t>,
};

}  // namespace kops::cpu::KOPS_ISA
