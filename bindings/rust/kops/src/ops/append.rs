use crate::view::optional;
use crate::{Exec, Result, View, ViewMut, sys};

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
