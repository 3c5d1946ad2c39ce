//! Products and softmax of matrices that are stored as the blocks of a [`Layout`].
//!
//! A sparse tensor is `[Z, blocks, block_size, block_size]`, for a batch of Z. It holds the kept
//! blocks of all heads in ascending (head, block row, block column) order; a layout that the heads
//! share counts once for each. Dense tensors are `[Z, H, rows, columns]`. Leading axes of size 1
//! may be left out of either.
//!
//! ```
//! use kops::{Exec, InPlace, Layout, View, ViewMut, sparse};
//!
//! let diagonal = Layout::new(&View::new(&[1, 0, 0, 1], &[2, 2])?, 16)?;
//! let q = View::new(&[1.0f32; 32 * 8], &[32, 8])?;
//! let mut blocks = vec![0.0f32; diagonal.blocks() * 16 * 16];
//! let mut scores = ViewMut::new(&mut blocks, &[diagonal.blocks(), 16, 16])?;
//!
//! let (product, softmax) = (sparse::MatmulOptions::new(), sparse::SoftmaxOptions::new());
//! sparse::sdd(&q, &q.transpose(0, 1)?, &diagonal, &mut scores, &product, Exec::new())?;
//! sparse::softmax(InPlace, &diagonal, &mut scores, &softmax, Exec::new())?;
//! assert!(blocks.iter().all(|&probability| probability == 1.0 / 16.0));
//! # Ok::<(), kops::Error>(())
//! ```

use crate::view::optional;
use crate::{Exec, Input, Layout, Result, View, ViewMut, ffi, sys};

options! {
    /// The options of [`sdd`], [`dsd`] and [`dds`].
    pub struct MatmulOptions<'a> {
        /// Lets the sparse tensor stand for its transpose; the layout still describes it as it is
        /// stored. A dense tensor is transposed by [`View::transpose`].
        transpose_sparse: bool = false,
        /// Lets f32 inputs be rounded to tf32 where that is faster.
        tf32: bool = false,
    }
}

macro_rules! product {
    ($(#[$doc:meta])* $name:ident = $function:path) => {
        $(#[$doc])*
        pub fn $name(
            a: &View<'_>,
            b: &View<'_>,
            layout: &Layout,
            out: &mut ViewMut<'_>,
            options: &MatmulOptions<'_>,
            exec: Exec<'_>,
        ) -> Result<()> {
            let (layout, options) = (layout.as_raw(), options.to_raw());
            // SAFETY: see the `ops` module.
            exec.run(out.device(), |exec| unsafe {
                $function(a.arg().ptr(), b.arg().ptr(), layout, out.arg().ptr(), &options, exec)
            })
        }
    };
}

impl MatmulOptions<'_> {
    fn to_raw(self) -> sys::kops_sparse_matmul_opts {
        sys::kops_sparse_matmul_opts {
            struct_size: size_of::<sys::kops_sparse_matmul_opts>(),
            transpose_sparse: self.transpose_sparse.into(),
            tf32: self.tf32.into(),
        }
    }
}

product! {
    /// `out = a @ b` in one float type, where only `out` is sparse.
    sdd = sys::kops_sparse_sdd
}

product! {
    /// `out = a @ b` in one float type, where only `a` is sparse.
    dsd = sys::kops_sparse_dsd
}

product! {
    /// `out = a @ b` in one float type, where only `b` is sparse.
    dds = sys::kops_sparse_dds
}

options! {
    /// The options of [`softmax`] and [`softmax_backward`]. The tensors are dense: they go with
    /// the `[Z, H, M, N]` matrix that `x` stands for, and are read only where it has blocks.
    pub struct SoftmaxOptions<'a> {
        /// Multiplies `x`. Default 1.
        scale?: f64,
        /// Broadcasts to `[Z, H, M, N]`; of x's type, or f32.
        bias?: &'a View<'a>,
        /// A second bias, for key padding. Broadcasts to `[Z, N]`; of x's type, or f32.
        key_bias?: &'a View<'a>,
        /// Broadcasts to `[Z, H, M, N]`; `bool` or `u8`. True keeps an entry.
        mask?: &'a View<'a>,
        /// Hides the columns `j > i + q_position` of row `i`.
        causal: bool = false,
        /// The default, `N - M`, aligns bottom-right; 0 aligns top-left.
        q_position?: i64,
        /// Gives NaN, as an unfused softmax does, in the rows that would otherwise be zeros.
        nan_if_hidden: bool = false,
    }
}

impl SoftmaxOptions<'_> {
    fn with_raw<R>(&self, call: impl FnOnce(&sys::kops_sparse_softmax_opts) -> R) -> R {
        call(&sys::kops_sparse_softmax_opts {
            struct_size: size_of::<sys::kops_sparse_softmax_opts>(),
            scale: ffi::optional_f64(self.scale),
            bias: optional(self.bias).ptr(),
            key_bias: optional(self.key_bias).ptr(),
            mask: optional(self.mask).ptr(),
            causal: self.causal.into(),
            q_position: ffi::optional_i64(self.q_position),
            nan_if_hidden: self.nan_if_hidden.into(),
        })
    }
}

/// `out = softmax(scale * x + bias + key_bias)` over the stored entries of each row. `x` may be
/// [`InPlace`](crate::InPlace).
///
/// A row with nothing kept, or only -inf, gives zeros.
pub fn softmax<'x>(
    x: impl Into<Input<'x>>,
    layout: &Layout,
    out: &mut ViewMut<'_>,
    options: &SoftmaxOptions<'_>,
    exec: Exec<'_>,
) -> Result<()> {
    let (x, layout) = (x.into(), layout.as_raw());
    exec.run(out.device(), |exec| {
        // SAFETY: see the `ops` module.
        options.with_raw(|options| unsafe {
            sys::kops_sparse_softmax(x.arg(out).ptr(), layout, out.arg().ptr(), options, exec)
        })
    })
}

/// `dx = scale * out * (dout - sum(out * dout))`, summing over each row. Of the options it reads
/// only the scale. `dout` or `out` may be [`InPlace`](crate::InPlace).
pub fn softmax_backward<'dout, 'out>(
    dout: impl Into<Input<'dout>>,
    out: impl Into<Input<'out>>,
    layout: &Layout,
    dx: &mut ViewMut<'_>,
    options: &SoftmaxOptions<'_>,
    exec: Exec<'_>,
) -> Result<()> {
    let (dout, out) = (dout.into(), out.into());
    exec.run(dx.device(), |exec| {
        // SAFETY: see the `ops` module.
        options.with_raw(|options| unsafe {
            sys::kops_sparse_softmax_backward(
                dout.arg(dx).ptr(),
                out.arg(dx).ptr(),
                layout.as_raw(),
                dx.arg().ptr(),
                options,
                exec,
            )
        })
    })
}
