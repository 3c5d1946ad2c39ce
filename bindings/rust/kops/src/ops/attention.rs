use std::ptr;

use crate::view::{optional, optional_mut};
use crate::{Exec, Layout, Result, View, ViewMut, ffi, sys};

options! {
    /// The options of [`attention`] and [`attention_backward`].
    ///
    /// Query `i` sits at `p = i + q_position`; `i` and the key's index `j` count within their
    /// sequences. Starts, lengths and page numbers are `i32` or `i64`, on the tensors' device.
    pub struct AttentionOptions<'a> {
        /// Multiplies `q.k`. Default `1 / sqrt(D)`.
        scale?: f64,
        /// Turns a score `s` into `softcap * tanh(s / softcap)`.
        softcap?: f64,
        /// Hides the keys `j > p`.
        causal: bool = false,
        /// Hides the keys `j < p - window_left`.
        window_left?: usize,
        /// Hides the keys `j > p + window_right`.
        window_right?: usize,
        /// The default, `Sk - Sq` of each sequence, aligns bottom-right; 0 aligns top-left.
        q_position?: i64,
        /// Added to the scores. Broadcasts to `[B, H, Sq, Sk]`; of q's type, or f32.
        bias?: &'a View<'a>,
        /// True keeps a key. Broadcasts to `[B, H, Sq, Sk]`; `bool` or `u8`.
        mask?: &'a View<'a>,
        /// `slope * |p - j|` is taken off the scores. `[H]` or `[B, H]`; any float type.
        alibi_slopes?: &'a View<'a>,
        /// One more logit for each head, which has no value row. `[H]`; any float type.
        sinks?: &'a View<'a>,
        /// The first row of each sequence of queries. Packed queries need it: `[B]` with `q_lens`,
        /// else `B + 1` running offsets.
        q_starts?: &'a View<'a>,
        /// The rows of each sequence of queries. `[B]`.
        q_lens?: &'a View<'a>,
        /// As `q_starts`, for keys. Packed keys with neither starts nor lengths take the query's.
        k_starts?: &'a View<'a>,
        /// As `q_lens`, for keys.
        k_lens?: &'a View<'a>,
        /// `[B, max_pages]`, with `k_lens`. Then k and v are `[pages, page_size, Hk, D]`.
        page_table?: &'a View<'a>,
        /// A hint of the longest sequence of queries. A wrong one changes only the speed.
        max_q_len?: usize,
        /// The same hint for keys.
        max_k_len?: usize,
        /// The chance that a probability is dropped.
        dropout: f64 = 0.0,
        /// Decides, with `(b, h, i, j)` alone, what is dropped. Default 0: change it at each step.
        seed: u64 = 0,
        /// One `i64` that holds the seed, so that replays of a CUDA graph can differ.
        seed_tensor?: &'a View<'a>,
        /// Hides key `j` unless the layout keeps block `(i / block_size, j / block_size)`.
        layout?: &'a Layout,
    }
}

impl AttentionOptions<'_> {
    fn with_raw<R>(&self, call: impl FnOnce(&sys::kops_attention_opts) -> R) -> R {
        call(&sys::kops_attention_opts {
            struct_size: size_of::<sys::kops_attention_opts>(),
            scale: ffi::optional_f64(self.scale),
            softcap: self.softcap.unwrap_or(0.0),
            causal: self.causal.into(),
            window_left: ffi::optional_i64(self.window_left.map(ffi::saturate)),
            window_right: ffi::optional_i64(self.window_right.map(ffi::saturate)),
            q_position: ffi::optional_i64(self.q_position),
            bias: optional(self.bias).ptr(),
            mask: optional(self.mask).ptr(),
            alibi_slopes: optional(self.alibi_slopes).ptr(),
            sinks: optional(self.sinks).ptr(),
            q_starts: optional(self.q_starts).ptr(),
            q_lens: optional(self.q_lens).ptr(),
            k_starts: optional(self.k_starts).ptr(),
            k_lens: optional(self.k_lens).ptr(),
            page_table: optional(self.page_table).ptr(),
            max_q_len: self.max_q_len.map_or(0, ffi::saturate),
            max_k_len: self.max_k_len.map_or(0, ffi::saturate),
            dropout: self.dropout,
            seed: self.seed,
            seed_tensor: optional(self.seed_tensor).ptr(),
            layout: self.layout.map_or(ptr::null(), Layout::as_raw),
        })
    }
}

/// `out = softmax(scale * q.k + ...) @ v`, without storing the scores.
///
/// Batched: `q` is `[B, Sq, H, D]`, `k` is `[B, Sk, Hk, D]`, `v` is `[B, Sk, Hk, Dv]` and `out` is
/// `[B, Sq, H, Dv]`. Packed: the same without B. Query head `h` uses key head `h / (H / Hk)`.
///
/// `lse` receives the log of each denominator: `[B, H, Sq]`, or `[H, T]` for packed queries; f32,
/// or f64 for f64. A query that sees nothing, and a padded row, give zeros and an `lse` of -inf.
/// Packed rows outside every sequence are untouched.
///
/// ```
/// use kops::{AttentionOptions, Exec, View, ViewMut};
///
/// // Equal scores make each token the mean of the values so far.
/// let zeros = View::new(&[0.0f32], &[])?.broadcast(&[1, 2, 1, 8])?;
/// let v = View::new(&[1.0f32, 3.0], &[1, 2, 1, 1])?;
/// let mut means = [0.0f32; 2];
/// let mut out = ViewMut::new(&mut means, v.shape())?;
/// let options = AttentionOptions::new().causal(true);
/// kops::attention(&zeros, &zeros, &v, &mut out, None, &options, Exec::new())?;
/// assert_eq!(means, [1.0, 2.0]);
/// # Ok::<(), kops::Error>(())
/// ```
pub fn attention(
    q: &View<'_>,
    k: &View<'_>,
    v: &View<'_>,
    out: &mut ViewMut<'_>,
    lse: Option<&mut ViewMut<'_>>,
    options: &AttentionOptions<'_>,
    exec: Exec<'_>,
) -> Result<()> {
    exec.run(out.device(), |exec| {
        // SAFETY: see the `ops` module.
        options.with_raw(|options| unsafe {
            sys::kops_attention(
                q.arg().ptr(),
                k.arg().ptr(),
                v.arg().ptr(),
                out.arg().ptr(),
                optional_mut(lse.as_deref()).ptr(),
                options,
                exec,
            )
        })
    })
}

/// Where [`attention_backward`] writes. Each gradient has the shape and type of its tensor.
#[derive(Debug)]
#[must_use]
pub struct AttentionGradients<'a> {
    dq: ViewMut<'a>,
    dk: ViewMut<'a>,
    dv: ViewMut<'a>,
    dbias: Option<ViewMut<'a>>,
    dsinks: Option<ViewMut<'a>>,
}

impl<'a> AttentionGradients<'a> {
    /// The gradients that every call writes.
    pub fn new(dq: &'a mut ViewMut<'_>, dk: &'a mut ViewMut<'_>, dv: &'a mut ViewMut<'_>) -> Self {
        Self { dq: dq.reborrow(), dk: dk.reborrow(), dv: dv.reborrow(), dbias: None, dsinks: None }
    }

    /// Also asks for the gradient of the bias, which may be f32 for any bias.
    pub fn dbias(self, dbias: &'a mut ViewMut<'_>) -> Self {
        Self { dbias: Some(dbias.reborrow()), ..self }
    }

    /// Also asks for the gradient of the sinks.
    pub fn dsinks(self, dsinks: &'a mut ViewMut<'_>) -> Self {
        Self { dsinks: Some(dsinks.reborrow()), ..self }
    }
}

/// The gradients of [`attention`], from its inputs, results and options, and from the gradients of
/// its results: `dout`, and optionally `dlse`.
///
/// Padded rows get zeros, and packed rows outside every sequence are untouched. Keys cannot be
/// paged, and their ranges must not overlap. Only [`Exec::deterministic`] makes the bits of `dq`
/// repeat.
#[expect(clippy::too_many_arguments, reason = "the order is that of C and Python")]
pub fn attention_backward(
    dout: &View<'_>,
    q: &View<'_>,
    k: &View<'_>,
    v: &View<'_>,
    out: &View<'_>,
    lse: &View<'_>,
    dlse: Option<&View<'_>>,
    gradients: AttentionGradients<'_>,
    options: &AttentionOptions<'_>,
    exec: Exec<'_>,
) -> Result<()> {
    exec.run(gradients.dq.device(), |exec| {
        // SAFETY: see the `ops` module.
        options.with_raw(|options| unsafe {
            sys::kops_attention_backward(
                dout.arg().ptr(),
                q.arg().ptr(),
                k.arg().ptr(),
                v.arg().ptr(),
                out.arg().ptr(),
                lse.arg().ptr(),
                optional(dlse).ptr(),
                gradients.dq.arg().ptr(),
                gradients.dk.arg().ptr(),
                gradients.dv.arg().ptr(),
                optional_mut(gradients.dbias.as_ref()).ptr(),
                optional_mut(gradients.dsinks.as_ref()).ptr(),
                options,
                exec,
            )
        })
    })
}
