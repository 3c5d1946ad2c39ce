use crate::error::invalid;
use crate::view::{Arg, optional, optional_mut};
use crate::{Exec, Input, Result, View, ViewMut, sys};

/// The most parts that one [`merge_attention`] takes.
pub const MAX_MERGE_PARTS: usize = sys::KOPS_MAX_MERGE_PARTS as usize;

/// The results of [`attention`](crate::attention) over some of the keys.
#[derive(Clone, Copy, Debug)]
pub struct MergePart<'a> {
    out: Input<'a>,
    lse: Input<'a>,
}

impl<'a> MergePart<'a> {
    /// One part of a merge may be [`InPlace`](crate::InPlace), as a running result is.
    pub fn new(out: impl Into<Input<'a>>, lse: impl Into<Input<'a>>) -> Self {
        Self { out: out.into(), lse: lse.into() }
    }
}

/// Combines results of [`attention`](crate::attention) over disjoint keys into the result over all
/// of them.
///
/// Sinks must have been given to exactly one part. The parts and `out` may differ in float type,
/// so that a running result can stay in f32.
pub fn merge_attention(
    parts: &[MergePart<'_>],
    out: &mut ViewMut<'_>,
    lse: Option<&mut ViewMut<'_>>,
    exec: Exec<'_>,
) -> Result<()> {
    let lse = lse.as_deref();
    let mut args: Vec<Arg<'_>> = Vec::with_capacity(2 * parts.len());
    args.extend(parts.iter().map(|part| part.out.arg(out)));
    for (index, part) in parts.iter().enumerate() {
        args.push(part.lse.apart().or_else(|| lse.map(ViewMut::arg)).ok_or_else(|| {
            invalid!("lse: expected a tensor, since parts[{index}] is in place on it, got None")
        })?);
    }
    let pointers: Vec<_> = args.iter_mut().map(|arg| arg.ptr().cast_const()).collect();
    let (outs, lses) = pointers.split_at(parts.len());
    // SAFETY: see the `ops` module. Both arrays point into `args`, which stays where it is.
    exec.run(out.device(), |exec| unsafe {
        sys::kops_merge_attention(
            outs.as_ptr(),
            lses.as_ptr(),
            parts.len(),
            out.arg().ptr(),
            optional_mut(lse).ptr(),
            exec,
        )
    })
}

options! {
    /// The options of [`append_kv`]. Each tensor is `i32` or `i64`.
    pub struct AppendKvOptions<'a> {
        /// The first new row of each sequence in k and v, as attention's `q_starts` says of q.
        starts?: &'a View<'a>,
        /// The new rows of each sequence. `[B]`.
        lens?: &'a View<'a>,
        /// `[B, max_pages]`. Then the caches are `[pages, page_size, Hk, D]`.
        page_table?: &'a View<'a>,
    }
}

impl AppendKvOptions<'_> {
    fn with_raw<R>(&self, call: impl FnOnce(&sys::kops_append_kv_opts) -> R) -> R {
        call(&sys::kops_append_kv_opts {
            struct_size: size_of::<sys::kops_append_kv_opts>(),
            starts: optional(self.starts).ptr(),
            lens: optional(self.lens).ptr(),
            page_table: optional(self.page_table).ptr(),
        })
    }
}

/// Copies new keys and values, batched or packed, into caches `[B, S, Hk, D]`.
///
/// Those of sequence `b` go to positions `cache_lens[b]` onwards. `cache_lens` is not advanced.
/// If a page table sends two new rows to one slot, the slot ends up with any mix of their bytes.
pub fn append_kv(
    k: &View<'_>,
    v: &View<'_>,
    cache_lens: &View<'_>,
    k_cache: &mut ViewMut<'_>,
    v_cache: &mut ViewMut<'_>,
    options: &AppendKvOptions<'_>,
    exec: Exec<'_>,
) -> Result<()> {
    exec.run(k_cache.device(), |exec| {
        // SAFETY: see the `ops` module.
        options.with_raw(|options| unsafe {
            sys::kops_append_kv(
                k.arg().ptr(),
                v.arg().ptr(),
                cache_lens.arg().ptr(),
                k_cache.arg().ptr(),
                v_cache.arg().ptr(),
                options,
                exec,
            )
        })
    })
}
