//! The operations. Each passes its arguments on, and the library validates them.
//!
//! Every call is safe for the same reasons:
//! - Inputs, those in options too, are borrowed as shared and outputs as exclusive, so an output
//!   overlaps nothing but an `InPlace` input, which is the very same view.
//! - The library stays within the views, and on the CPU it checks the values of index tensors.
//! - CPU work ends within the borrows. CUDA work needs all tensors on the GPU, and whoever made
//!   those views with `unsafe` has vouched for the time after the call.
//! - C's structs point to temporaries of the statement that makes the call. That is why options
//!   lend their C form to a closure, and do not return it.

pub mod add;
pub mod append;
pub mod attention;
pub mod matmul;
pub mod merge;
pub mod softmax;
pub mod sparse;
