use crate::{ffi, sys};

/// Where a call's kernel came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// The first candidate.
    #[default]
    Default,
    /// An earlier measurement.
    Cached,
    /// A measurement made by this call.
    Tuned,
    /// [`Exec::kernel`](crate::Exec::kernel).
    Forced,
    /// A source that a newer library has and this crate lacks.
    Unknown,
}

/// A kernel that cannot run a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Declined {
    /// Its name.
    pub kernel: String,
    /// Why it cannot.
    pub reason: String,
}

/// What a call chose, and from what. [`Exec::report`](crate::Exec::report) asks for one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The chosen candidate, as "kernel" or "kernel:config". Empty when there is nothing to do.
    pub kernel: String,
    /// Why that one.
    pub origin: Origin,
    /// The bytes of [`Workspace`](crate::Workspace) that the call needs.
    pub workspace_size: usize,
    /// The candidates that can run this call, best guess first.
    pub candidates: Vec<String>,
    /// The kernels that cannot.
    pub declined: Vec<Declined>,
}

impl Report {
    /// # Safety
    /// `raw` must be the last report that the library has filled on this thread.
    pub(crate) unsafe fn copy_from(raw: &sys::kops_report) -> Self {
        // SAFETY: the strings last until this thread asks for another report.
        let (kernel, candidates, declined, reasons) = unsafe {
            (
                ffi::copy_text(raw.kernel),
                ffi::copy_texts(raw.candidates, raw.candidate_count),
                ffi::copy_texts(raw.declined, raw.declined_count),
                ffi::copy_texts(raw.declined_reasons, raw.declined_count),
            )
        };
        let origin = match raw.origin.try_into() {
            Ok(sys::KOPS_ORIGIN_DEFAULT) => Origin::Default,
            Ok(sys::KOPS_ORIGIN_CACHED) => Origin::Cached,
            Ok(sys::KOPS_ORIGIN_TUNED) => Origin::Tuned,
            Ok(sys::KOPS_ORIGIN_FORCED) => Origin::Forced,
            _ => Origin::Unknown,
        };
        let declined = std::iter::zip(declined, reasons)
            .map(|(kernel, reason)| Declined { kernel, reason })
            .collect();
        Self { kernel, origin, workspace_size: raw.workspace_size, candidates, declined }
    }
}
