//! What belongs to the whole process. Any thread may change it, even while others are in calls.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;

use crate::error::check;
use crate::{Result, ffi, sys};

/// The loaded library's version, as "major.minor.patch".
pub fn version() -> &'static str {
    // SAFETY: the string is static.
    let version = unsafe { CStr::from_ptr(sys::kops_version()) };
    version.to_str().expect("a version is ASCII")
}

/// Keeps tuning results in `path` from now on, and forgets the choices held in memory.
pub fn set_cache_dir(path: impl AsRef<Path>) -> Result<()> {
    let path = ffi::c_string("path", path.as_ref().as_os_str().as_bytes())?;
    // SAFETY: the library copies the string.
    check(unsafe { sys::kops_set_cache_dir(path.as_ptr()) })
}

/// Goes back to `$KOPS_CACHE_DIR`, else `$XDG_CACHE_HOME/kops`, else `~/.cache/kops`.
pub fn reset_cache_dir() -> Result<()> {
    // SAFETY: null is allowed.
    check(unsafe { sys::kops_set_cache_dir(ptr::null()) })
}

/// Where tuning results are kept now, which need not exist yet. `None` when the environment names
/// no place.
pub fn cache_dir() -> Result<Option<PathBuf>> {
    let mut path = ptr::null();
    // SAFETY: `path` is writable.
    check(unsafe { sys::kops_cache_dir(&mut path) })?;
    // SAFETY: the string lasts until this thread asks again.
    let path = unsafe { CStr::from_ptr(path) }.to_bytes();
    Ok((!path.is_empty()).then(|| OsStr::from_bytes(path).into()))
}

/// Lets each CPU call use up to `count` threads, its caller's included: 1 to 4096.
///
/// Zero restores the default: `$KOPS_NUM_THREADS`, else the processors that the process may use.
/// A call's workspace size depends on the count.
pub fn set_num_threads(count: usize) -> Result<()> {
    // SAFETY: any count is allowed.
    check(unsafe { sys::kops_set_num_threads(ffi::saturate(count)) })
}

/// How many threads a CPU call may use now. Fails if that rests on a bad `$KOPS_NUM_THREADS`.
pub fn num_threads() -> Result<usize> {
    let mut count = 0;
    // SAFETY: `count` is writable.
    check(unsafe { sys::kops_num_threads(&mut count) })?;
    Ok(count as usize)
}
