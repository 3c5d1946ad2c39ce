use std::ffi::c_void;

use crate::{Device, Error, ErrorKind, Result};

/// Scratch memory for [`Exec::workspace`](crate::Exec::workspace), to use instead of kops's own.
///
/// A [`Report`](crate::Report) gives the size that a call needs.
#[derive(Debug)]
pub struct Workspace {
    memory: Memory,
    size: usize,
}

#[derive(Debug)]
enum Memory {
    /// The spare capacity of an empty vector, since kops may leave uninitialised bytes there.
    Owned(Vec<u8>),
    Foreign(*mut c_void, Device),
}

// SAFETY: the memory belongs to this value alone, and is reached only through `&mut self`.
unsafe impl Send for Workspace {}
// SAFETY: as for `Send`.
unsafe impl Sync for Workspace {}

impl Workspace {
    /// Allocates `size` bytes for calls on the CPU.
    pub fn new(size: usize) -> Result<Self> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size).map_err(|_| {
            Error::new(ErrorKind::NoMemory, format!("workspace: cannot allocate {size} bytes"))
        })?;
        Ok(Self { memory: Memory::Owned(bytes), size })
    }

    /// Wraps memory that someone else owns, with any contents and alignment.
    ///
    /// # Safety
    /// `data` must point to `size` writable bytes on `device`. They must stay allocated, and
    /// nothing else may use them, from each call that is given them until its work has finished.
    /// So CUDA calls may share a workspace only if one's work is ordered after the other's.
    pub const unsafe fn from_raw_parts(data: *mut c_void, size: usize, device: Device) -> Self {
        Self { memory: Memory::Foreign(data, device), size }
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Where the memory lives.
    pub fn device(&self) -> Device {
        match self.memory {
            Memory::Owned(_) => Device::Cpu,
            Memory::Foreign(_, device) => device,
        }
    }

    pub(crate) fn as_mut_ptr(&mut self) -> *mut c_void {
        match &mut self.memory {
            Memory::Owned(bytes) => bytes.as_mut_ptr().cast(),
            Memory::Foreign(data, _) => *data,
        }
    }
}
