//! The raw declarations of `<kops/kops.h>`. The `kops` crate is the safe interface.
//!
//! Start each struct that has a `struct_size` from its `INIT`, as in
//! `kops_exec { flags: KOPS_DRY_RUN, ..kops_exec::INIT }`, because later versions add fields.
#![no_std]
#![allow(non_camel_case_types, non_upper_case_globals)]
// C's comments write shapes as [B, H].
#![allow(rustdoc::broken_intra_doc_links)]

mod dlpack;
pub use dlpack::*;

macro_rules! impl_init {
    ($name:ident) => {
        impl $name {
            /// The defaults, as C's `KOPS_*_INIT` macro gives them.
            pub const INIT: Self = Self {
                struct_size: core::mem::size_of::<Self>(),
                // SAFETY: the fields are numbers and raw pointers, for which zero is valid.
                ..unsafe { core::mem::zeroed() }
            };
        }
    };
}

include!("generated.rs");
