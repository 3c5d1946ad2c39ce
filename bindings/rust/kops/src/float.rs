//! Storage types for the floats that Rust lacks. They convert and compare, but do no arithmetic.

use std::cmp::Ordering;
use std::{fmt, slice};

/// A binary float of at most 16 bits: a sign, an exponent and a fraction.
struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
    /// Without infinities, the top exponent holds numbers too, and only all ones is NaN.
    has_infinity: bool,
}

impl Format {
    const fn sign(&self) -> u32 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    const fn nan(&self) -> u32 {
        self.sign() - 1
    }

    /// The first magnitude that is not finite.
    const fn overflow(&self) -> u32 {
        if self.has_infinity { self.sign() - (1 << self.fraction_bits) } else { self.nan() }
    }

    /// What to add to this format's exponent field to get that of an f32.
    const fn rebias(&self) -> u32 {
        128 - (1 << (self.exponent_bits - 1))
    }

    #[inline]
    fn encode(&self, value: f32) -> u32 {
        let sign = if value.is_sign_negative() { self.sign() } else { 0 };
        if value.is_nan() {
            return sign | self.nan();
        }
        // Subnormals share the exponent of the smallest normals, in both formats.
        let bits = value.abs().to_bits();
        let exponent = (bits >> 23).max(1);
        let significand = bits - ((exponent - 1) << 23);
        let kept_exponent = exponent.max(self.rebias() + 1);
        let dropped = (23 - self.fraction_bits + kept_exponent - exponent).min(25);
        let is_odd = (significand >> dropped) & 1;
        let rounded = (significand + (1 << (dropped - 1)) - 1 + is_odd) >> dropped;
        // The significand's leading one, and any carry, add to the exponent.
        let magnitude = ((kept_exponent - self.rebias() - 1) << self.fraction_bits) + rounded;
        sign | magnitude.min(self.overflow())
    }

    #[inline]
    fn decode(&self, bits: u32) -> f32 {
        let magnitude = bits & self.nan();
        let value = if magnitude < self.overflow() {
            let two_to_the_rebias = f32::from_bits((127 + self.rebias()) << 23);
            f32::from_bits(magnitude << (23 - self.fraction_bits)) * two_to_the_rebias
        } else if self.has_infinity && magnitude == self.overflow() {
            f32::INFINITY
        } else {
            f32::NAN
        };
        if bits & self.sign() == 0 { value } else { -value }
    }
}

macro_rules! float {
    ($(#[$doc:meta])* $name:ident($bits:ty): $format:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        pub struct $name($bits);

        impl $name {
            const FORMAT: Format = $format;

            /// Positive zero.
            pub const ZERO: Self = Self(0);

            /// Rounds to the nearest value, with ties to even.
            #[inline]
            pub fn from_f32(value: f32) -> Self {
                Self(Self::FORMAT.encode(value) as $bits)
            }

            /// The exact value.
            #[inline]
            pub fn to_f32(self) -> f32 {
                Self::FORMAT.decode(self.0.into())
            }

            /// The value that has these bits.
            pub const fn from_bits(bits: $bits) -> Self {
                Self(bits)
            }

            /// The bits.
            pub const fn to_bits(self) -> $bits {
                self.0
            }

            /// Takes bits, such as another crate's floats, as this type with no copy.
            pub const fn from_bits_slice(bits: &[$bits]) -> &[Self] {
                // SAFETY: the types have one layout, and any bits are valid for both.
                unsafe { slice::from_raw_parts(bits.as_ptr().cast(), bits.len()) }
            }

            /// [`Self::from_bits_slice`] for outputs.
            pub const fn from_bits_slice_mut(bits: &mut [$bits]) -> &mut [Self] {
                // SAFETY: the types have one layout, and any bits are valid for both.
                unsafe { slice::from_raw_parts_mut(bits.as_mut_ptr().cast(), bits.len()) }
            }
        }

        impl From<$name> for f32 {
            fn from(value: $name) -> Self {
                value.to_f32()
            }
        }

        impl From<$name> for f64 {
            fn from(value: $name) -> Self {
                value.to_f32().into()
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.to_f32().partial_cmp(&other.to_f32())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.to_f32(), formatter)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.to_f32(), formatter)
            }
        }
    };
}

float! {
    /// IEEE 754 half precision.
    F16(u16): Format { exponent_bits: 5, fraction_bits: 10, has_infinity: true }
}

float! {
    /// bfloat16: the upper half of an `f32`.
    Bf16(u16): Format { exponent_bits: 8, fraction_bits: 7, has_infinity: true }
}

float! {
    /// fp8 with 4 exponent bits. It reaches 448 and has no infinity, so overflow gives NaN.
    F8E4M3Fn(u8): Format { exponent_bits: 4, fraction_bits: 3, has_infinity: false }
}

float! {
    /// fp8 with 5 exponent bits: the upper half of an [`F16`].
    F8E5M2(u8): Format { exponent_bits: 5, fraction_bits: 2, has_infinity: true }
}
