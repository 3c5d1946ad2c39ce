use std::ffi::c_void;
use std::{fmt, ptr};

use crate::sys;

/// Where memory lives. All tensors of a call share one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// Host memory, pinned or not.
    Cpu,
    /// The memory of the GPU with this index.
    Cuda(i32),
    /// Managed memory, which runs on the GPU of the other tensors, or else on the current one.
    CudaManaged,
}

impl Device {
    pub(crate) fn to_raw(self) -> sys::DLDevice {
        let (device_type, device_id) = match self {
            Self::Cpu => (sys::kDLCPU, 0),
            Self::Cuda(index) => (sys::kDLCUDA, index),
            Self::CudaManaged => (sys::kDLCUDAManaged, 0),
        };
        sys::DLDevice { device_type, device_id }
    }

    /// Whether one call may use memory of both.
    pub(crate) fn goes_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::CudaManaged, Self::Cuda(_)) | (Self::Cuda(_), Self::CudaManaged) => true,
            _ => self == other,
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => formatter.write_str("cpu"),
            Self::Cuda(index) => write!(formatter, "cuda:{index}"),
            Self::CudaManaged => formatter.write_str("cuda (managed)"),
        }
    }
}

/// A CUDA stream that someone else owns. The default is the legacy default stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream(*mut c_void);

// SAFETY: any thread may use a CUDA stream.
unsafe impl Send for Stream {}
// SAFETY: as for `Send`.
unsafe impl Sync for Stream {}

impl Stream {
    /// Wraps a `cudaStream_t` or `CUstream`.
    ///
    /// # Safety
    /// `stream` must be null, or stay a valid stream during every call that is given it.
    pub const unsafe fn from_raw(stream: *mut c_void) -> Self {
        Self(stream)
    }

    /// The `cudaStream_t`.
    pub const fn as_raw(self) -> *mut c_void {
        self.0
    }
}

impl Default for Stream {
    fn default() -> Self {
        Self(ptr::null_mut())
    }
}
