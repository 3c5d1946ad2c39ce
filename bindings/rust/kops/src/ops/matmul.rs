use crate::view::optional;
use crate::{Exec, Result, View, ViewMut, ffi, sys};

/// The function that [`matmul`] applies last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// `max(x, 0)`.
    Relu = sys::KOPS_ACTIVATION_RELU as isize,
    /// GELU in its exact form, with erf.
    Gelu = sys::KOPS_ACTIVATION_GELU as isize,
    /// GELU approximated with tanh.
    GeluTanh = sys::KOPS_ACTIVATION_GELU_TANH as isize,
    /// `x * sigmoid(x)`.
    Silu = sys::KOPS_ACTIVATION_SILU as isize,
}

options! {
    /// The options of [`matmul`].
    pub struct MatmulOptions<'a> {
        /// Multiplies the product. Default 1.
        alpha?: f64,
        /// Multiplies what `out` held. Zero, the default, never reads it.
        beta: f64 = 0.0,
        /// Broadcasts to `out`; of its type, or f32.
        bias?: &'a View<'a>,
        /// For int8 and fp8 inputs. f32: one value, `[M]` or `[M, 1]`.
        scale_a?: &'a View<'a>,
        /// For int8 and fp8 inputs. f32: one value, `[N]` or `[1, N]`.
        scale_b?: &'a View<'a>,
        /// Applied after all other terms.
        activation?: Activation,
        /// Lets f32 inputs be rounded to tf32 where that is faster.
        tf32: bool = false,
    }
}

impl MatmulOptions<'_> {
    fn with_raw<R>(&self, call: impl FnOnce(&sys::kops_matmul_opts) -> R) -> R {
        call(&sys::kops_matmul_opts {
            struct_size: size_of::<sys::kops_matmul_opts>(),
            alpha: ffi::optional_f64(self.alpha),
            beta: self.beta,
            bias: optional(self.bias).ptr(),
            scale_a: optional(self.scale_a).ptr(),
            scale_b: optional(self.scale_b).ptr(),
            activation: self.activation.map_or(sys::KOPS_ACTIVATION_NONE as i32, |it| it as i32),
            tf32: self.tf32.into(),
        })
    }
}

/// `out = activation(alpha * scale_a * scale_b * (a @ b) + beta * out + bias)`, with NumPy's rules
/// for batch axes and vectors.
///
/// f16 and bf16 give their own type or f32; f32 and f64 give their own. `i8` gives `i32`, and then
/// takes no other term. `i8` and fp8 give f16, bf16 or f32.
///
/// ```
/// use kops::{Activation, Bf16, Exec, MatmulOptions, View, ViewMut};
///
/// let weights = [1.0, 2.0, -3.0, -4.0].map(Bf16::from_f32);
/// let x = [1.0, 1.0].map(Bf16::from_f32);
/// let mut y = [0.0f32; 2];
///
/// let (weights, x) = (View::new(&weights, &[2, 2])?, View::new(&x, &[2])?);
/// let bias = View::new(&[0.5f32, 0.5], &[2])?;
/// let options = MatmulOptions::new().bias(&bias).activation(Activation::Relu);
/// kops::matmul(&weights, &x, &mut ViewMut::new(&mut y, &[2])?, &options, Exec::new())?;
/// assert_eq!(y, [3.5, 0.0]);
/// # Ok::<(), kops::Error>(())
/// ```
pub fn matmul(
    a: &View<'_>,
    b: &View<'_>,
    out: &mut ViewMut<'_>,
    options: &MatmulOptions<'_>,
    exec: Exec<'_>,
) -> Result<()> {
    exec.run(out.device(), |exec| {
        // SAFETY: see the `ops` module.
        options.with_raw(|options| unsafe {
            sys::kops_matmul(a.arg().ptr(), b.arg().ptr(), out.arg().ptr(), options, exec)
        })
    })
}
