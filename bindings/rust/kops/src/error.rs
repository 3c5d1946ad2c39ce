use std::fmt;

use crate::{ffi, sys};

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The caller's mistake. Outputs are untouched.
    Invalid,
    /// A sound request that no kernel of this build serves here. Outputs are untouched.
    Unsupported,
    /// Host or device memory ran out.
    NoMemory,
    /// The CUDA driver, the runtime or cuBLASLt reported a failure.
    Device,
    /// A fault in kops.
    Internal,
}

/// Why a call failed. Its message names the argument, what was expected and what came.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The text that `Display` writes.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn new(kind: ErrorKind, message: String) -> Self {
        Self { kind, message }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// An [`ErrorKind::Invalid`] error with a formatted message.
macro_rules! invalid {
    ($($message:tt)*) => {
        $crate::Error::new($crate::ErrorKind::Invalid, format!($($message)*))
    };
}
pub(crate) use invalid;

/// Reads the status of the call that this thread has just made.
pub(crate) fn check(status: sys::kops_status) -> Result<()> {
    let kind = match status as sys::kops_status_code {
        sys::KOPS_OK => return Ok(()),
        sys::KOPS_ERR_INVALID => ErrorKind::Invalid,
        sys::KOPS_ERR_UNSUPPORTED => ErrorKind::Unsupported,
        sys::KOPS_ERR_NO_MEMORY => ErrorKind::NoMemory,
        sys::KOPS_ERR_DEVICE => ErrorKind::Device,
        _ => ErrorKind::Internal,
    };
    // SAFETY: the text is valid until this thread's next failure.
    Err(Error::new(kind, unsafe { ffi::copy_text(sys::kops_last_error()) }))
}
