use crate::view::optional;
use crate::{Exec, Input, Result, View, ViewMut, ffi, sys};

options! {
    /// The options of [`softmax`] and [`softmax_backward`].
    pub struct SoftmaxOptions<'a> {
        /// The axis to normalise. Negative counts from the end. Default -1.
        axis?: isize,
        /// Multiplies `x`. Default 1.
        scale?: f64,
        /// Broadcasts to `x`; of its type, or f32.
        bias?: &'a View<'a>,
        /// Broadcasts to `x`; `bool` or `u8`. True keeps an entry.
        mask?: &'a View<'a>,
        /// Gives log-softmax.
        log: bool = false,
    }
}

impl SoftmaxOptions<'_> {
    fn with_raw<R>(&self, call: impl FnOnce(&sys::kops_softmax_opts) -> R) -> R {
        call(&sys::kops_softmax_opts {
            struct_size: size_of::<sys::kops_softmax_opts>(),
            axis: ffi::optional_i64(self.axis.map(|axis| axis as i64)),
            scale: ffi::optional_f64(self.scale),
            bias: optional(self.bias).ptr(),
            mask: optional(self.mask).ptr(),
            log: self.log.into(),
        })
    }
}

/// `out = softmax(scale * x + bias)` along one axis. `x` may be [`InPlace`](crate::InPlace).
///
/// A row with nothing kept, or only -inf, gives zeros (with `log`: -inf).
///
/// ```
/// use kops::{Exec, InPlace, SoftmaxOptions, View, ViewMut};
///
/// let mut scores = [3.0f32, 9.0, 3.0];
/// let mask = View::new(&[true, false, true], &[3])?;
/// let options = SoftmaxOptions::new().mask(&mask);
/// kops::softmax(InPlace, &mut ViewMut::new(&mut scores, &[3])?, &options, Exec::new())?;
/// assert_eq!(scores, [0.5, 0.0, 0.5]);
/// # Ok::<(), kops::Error>(())
/// ```
pub fn softmax<'x>(
    x: impl Into<Input<'x>>,
    out: &mut ViewMut<'_>,
    options: &SoftmaxOptions<'_>,
    exec: Exec<'_>,
) -> Result<()> {
    let x = x.into();
    exec.run(out.device(), |exec| {
        // SAFETY: see the `ops` module.
        options.with_raw(|options| unsafe {
            sys::kops_softmax(x.arg(out).ptr(), out.arg().ptr(), options, exec)
        })
    })
}

/// The gradient of [`softmax`] for `x`, from its result and options and the result's gradient.
/// `dout` or `out` may be [`InPlace`](crate::InPlace).
///
/// `dx = scale * out * (dout - sum(out * dout))`, or with `log`,
/// `scale * (dout - exp(out) * sum(dout))`. Entries that the mask hides get zero.
pub fn softmax_backward<'dout, 'out>(
    dout: impl Into<Input<'dout>>,
    out: impl Into<Input<'out>>,
    dx: &mut ViewMut<'_>,
    options: &SoftmaxOptions<'_>,
    exec: Exec<'_>,
) -> Result<()> {
    let (dout, out) = (dout.into(), out.into());
    exec.run(dx.device(), |exec| {
        // SAFETY: see the `ops` module.
        options.with_raw(|options| unsafe {
            sys::kops_softmax_backward(
                dout.arg(dx).ptr(),
                out.arg(dx).ptr(),
                dx.arg().ptr(),
                options,
                exec,
            )
        })
    })
}
