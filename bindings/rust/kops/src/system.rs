use crate::error::check;
use crate::{Result, ffi, sys};

options! {
    /// The options of [`describe_system`].
    pub struct SystemOptions<'a> {
        /// Also runs each operation in each type on each device, and checks its result.
        self_test: bool = false,
    }
}

/// What works on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SystemInfo {
    /// For people. The wording may change.
    pub text: String,
    /// The same facts for programs, as one JSON object that only gains keys.
    pub json: String,
    /// The trials that should have worked and did not. Without a self-test they are dry runs.
    pub failures: usize,
}

/// Describes the devices, the driver, cuBLASLt, the cache, and which kernel serves each operation
/// in each type, with the reason and the remedy for each gap.
///
/// A missing GPU is a finding, and no error. This starts CUDA on every visible GPU, and must not
/// be called during a graph capture.
pub fn describe_system(options: &SystemOptions<'_>) -> Result<SystemInfo> {
    let flags = if options.self_test { sys::KOPS_SELF_TEST } else { 0 };
    let mut info = sys::kops_system_info::INIT;
    // SAFETY: `info` is writable.
    check(unsafe { sys::kops_system_describe(flags, &mut info) })?;
    // SAFETY: the strings last until this thread asks again.
    let (text, json) = unsafe { (ffi::copy_text(info.text), ffi::copy_text(info.json)) };
    Ok(SystemInfo { text, json, failures: info.failures as usize })
}
