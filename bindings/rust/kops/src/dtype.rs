use std::fmt;

use crate::{Bf16, F8E4M3Fn, F8E5M2, F16, sys};

mod private {
    pub trait Sealed {}
}

/// A Rust type that a [`View`](crate::View) can hold.
pub trait Element: private::Sealed + Copy + Send + Sync + 'static {
    /// The same type at run time.
    const DTYPE: DType;
}

/// An [`Element`] for which any bits are valid, so that kops may write it: all but `bool`.
pub trait Number: Element {}

macro_rules! dtypes {
    ($($variant:ident: $element:ty, $name:literal, $code:ident $(, $marker:ident)?;)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("[`", stringify!($element), "`]")] $variant,)*
        }

        impl DType {
            /// The bytes of one element.
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$element>(),)*
                }
            }

            pub(crate) fn to_raw(self) -> sys::DLDataType {
                let code = match self {
                    $(Self::$variant => sys::$code,)*
                };
                sys::DLDataType { code, bits: 8 * self.size() as u8, lanes: 1 }
            }
        }

        impl fmt::Display for DType {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(match self {
                    $(Self::$variant => $name,)*
                })
            }
        }

        $(
            impl private::Sealed for $element {}
            impl Element for $element {
                const DTYPE: DType = DType::$variant;
            }
            $(impl $marker for $element {})?
        )*
    };
}

dtypes! {
    F16: F16, "f16", kDLFloat, Number;
    Bf16: Bf16, "bf16", kDLBfloat, Number;
    F32: f32, "f32", kDLFloat, Number;
    F64: f64, "f64", kDLFloat, Number;
    F8E4M3Fn: F8E4M3Fn, "e4m3fn", kDLFloat8_e4m3fn, Number;
    F8E5M2: F8E5M2, "e5m2", kDLFloat8_e5m2, Number;
    I8: i8, "i8", kDLInt, Number;
    I16: i16, "i16", kDLInt, Number;
    I32: i32, "i32", kDLInt, Number;
    I64: i64, "i64", kDLInt, Number;
    U8: u8, "u8", kDLUInt, Number;
    U16: u16, "u16", kDLUInt, Number;
    U32: u32, "u32", kDLUInt, Number;
    U64: u64, "u64", kDLUInt, Number;
    Bool: bool, "bool", kDLBool;
}
