//! Tuned matmul, softmax and attention, dense and block-sparse, on the CPU and on CUDA.
//!
//! Every operation is `op(inputs, outputs, options, exec)`. Inputs are [`View`]s and outputs are
//! [`ViewMut`]s of memory that you own. The options are the maths, and [`Exec`] is how to run it.
//!
//! ```
//! use kops::{Exec, MatmulOptions, View, ViewMut};
//!
//! let a = View::new(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3])?;
//! let mut gram = [0.0f32; 4];
//! let mut out = ViewMut::new(&mut gram, &[2, 2])?;
//! kops::matmul(&a, &a.transpose(0, 1)?, &mut out, &MatmulOptions::new(), Exec::new())?;
//! assert_eq!(gram, [14.0, 32.0, 32.0, 77.0]);
//! # Ok::<(), kops::Error>(())
//! ```
//!
//! A call on the CPU returns when it is done. A call on CUDA only enqueues work, which outlives
//! any borrow, so views of device memory come from the unsafe [`View::from_raw_parts`] and
//! [`ViewMut::from_raw_parts`].

#[cfg(not(target_pointer_width = "64"))]
compile_error!("kops needs a 64-bit target");

#[macro_use]
mod options;

mod device;
mod dtype;
mod error;
mod exec;
mod ffi;
mod float;
mod layout;
mod ops;
mod report;
mod settings;
mod system;
mod view;
mod workspace;

pub use kops_sys as sys;

pub use device::{Device, Stream};
pub use dtype::{DType, Element, Number};
pub use error::{Error, ErrorKind, Result};
pub use exec::{Exec, Tune};
pub use float::{Bf16, F8E4M3Fn, F8E5M2, F16};
pub use layout::Layout;
pub use ops::append::{AppendKvOptions, append_kv};
pub use ops::attention::{AttentionGradients, AttentionOptions, attention, attention_backward};
pub use ops::matmul::{Activation, MatmulOptions, matmul};
pub use ops::merge::{MAX_MERGE_PARTS, MergePart, merge_attention};
pub use ops::softmax::{SoftmaxOptions, softmax, softmax_backward};
pub use ops::{add::add, sparse};
pub use report::{Declined, Origin, Report};
pub use settings::{
    cache_dir, num_threads, reset_cache_dir, set_cache_dir, set_num_threads, version,
};
pub use system::{SystemInfo, SystemOptions, describe_system};
pub use view::{InPlace, Input, MAX_RANK, View, ViewMut};
pub use workspace::Workspace;
