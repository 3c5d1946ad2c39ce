use std::ptr;

use crate::error::{check, invalid};
use crate::{Device, Report, Result, Stream, Workspace, ffi, sys};

/// Whether a call uses and makes measurements to choose its kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tune {
    /// As the environment variable `KOPS_TUNE` says; else [`Tune::Cached`].
    #[default]
    Default = sys::KOPS_TUNE_DEFAULT as isize,
    /// Use a stored choice, else the first candidate.
    Cached = sys::KOPS_TUNE_CACHED as isize,
    /// Measure and store what is missing. On CUDA, measuring synchronises.
    On = sys::KOPS_TUNE_ON as isize,
    /// Always use the first candidate.
    Off = sys::KOPS_TUNE_OFF as isize,
}

/// How a call runs. Each call consumes one; [`Exec::reborrow`] keeps it for the next.
///
/// This sizes a workspace before any tensor has memory:
///
/// ```
/// use kops::{DType, Device, Exec, MatmulOptions, Report, View, ViewMut, Workspace};
///
/// let a = View::placeholder(DType::F32, &[512, 512], Device::Cpu)?;
/// let mut out = ViewMut::placeholder(DType::F32, &[512, 512], Device::Cpu)?;
/// let mut report = Report::default();
/// let exec = Exec::new().dry_run(true).report(&mut report);
/// kops::matmul(&a, &a, &mut out, &MatmulOptions::new(), exec)?;
///
/// assert!(report.candidates.contains(&report.kernel));
/// let workspace = Workspace::new(report.workspace_size)?;
/// # Ok::<(), kops::Error>(())
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct Exec<'a> {
    stream: Stream,
    workspace: Option<&'a mut Workspace>,
    flags: sys::kops_exec_flag,
    tune: Tune,
    kernel: Option<&'a str>,
    report: Option<&'a mut Report>,
}

impl<'a> Exec<'a> {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The stream on which a CUDA call enqueues its work. CPU calls ignore it.
    pub fn stream(self, stream: Stream) -> Self {
        Self { stream, ..self }
    }

    /// Scratch memory on the tensors' device. By default kops provides it.
    pub fn workspace(self, workspace: &'a mut Workspace) -> Self {
        Self { workspace: Some(workspace), ..self }
    }

    /// Gives the same bits on every run: stored choices are ignored and nothing is tuned.
    pub fn deterministic(self, enabled: bool) -> Self {
        self.flag(sys::KOPS_DETERMINISTIC, enabled)
    }

    /// Checks starts, lengths and page numbers on CUDA too, which synchronises.
    pub fn check_indices(self, enabled: bool) -> Self {
        self.flag(sys::KOPS_CHECK_INDICES, enabled)
    }

    /// Validates, chooses a kernel and fills the report, but runs nothing.
    pub fn dry_run(self, enabled: bool) -> Self {
        self.flag(sys::KOPS_DRY_RUN, enabled)
    }

    /// The tuning policy.
    pub fn tune(self, tune: Tune) -> Self {
        Self { tune, ..self }
    }

    /// Runs this candidate or fails. A kernel's bare name selects its first config.
    pub fn kernel(self, kernel: &'a str) -> Self {
        Self { kernel: Some(kernel), ..self }
    }

    /// Fills `report` if the call succeeds.
    pub fn report(self, report: &'a mut Report) -> Self {
        Self { report: Some(report), ..self }
    }

    /// The same settings for one call, after which `self` can be used again.
    pub fn reborrow(&mut self) -> Exec<'_> {
        Exec {
            workspace: self.workspace.as_deref_mut(),
            report: self.report.as_deref_mut(),
            ..*self
        }
    }

    fn flag(self, flag: sys::kops_exec_flag, enabled: bool) -> Self {
        Self { flags: if enabled { self.flags | flag } else { self.flags & !flag }, ..self }
    }

    /// Makes `call`, whose tensors are on `device`, and collects its error or report.
    pub(crate) fn run(
        self,
        device: Device,
        call: impl FnOnce(&sys::kops_exec) -> sys::kops_status,
    ) -> Result<()> {
        let (workspace, workspace_size) = match self.workspace {
            None => (ptr::null_mut(), 0),
            Some(given) if given.device().goes_with(device) => (given.as_mut_ptr(), given.size()),
            // The library cannot tell, and a GPU would write to host memory after the borrow ends.
            Some(given) => {
                let found = given.device();
                return Err(invalid!(
                    "exec.workspace: expected memory on {device} like the output, got {found}"
                ));
            }
        };
        let kernel =
            self.kernel.map(|name| ffi::c_string("exec.kernel", name.as_bytes())).transpose()?;
        let mut filled = sys::kops_report::INIT;
        check(call(&sys::kops_exec {
            struct_size: size_of::<sys::kops_exec>(),
            stream: self.stream.as_raw(),
            workspace,
            workspace_size,
            flags: self.flags,
            tune: self.tune as i32,
            kernel: kernel.as_ref().map_or(ptr::null(), |name| name.as_ptr()),
            report: if self.report.is_some() { &raw mut filled } else { ptr::null_mut() },
        }))?;
        if let Some(report) = self.report {
            // SAFETY: the call has just filled it.
            *report = unsafe { Report::copy_from(&filled) };
        }
        Ok(())
    }
}
