use crate::error::invalid;
use crate::view::{Arg, optional_mut};
use crate::{Exec, Input, Result, ViewMut, sys};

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
