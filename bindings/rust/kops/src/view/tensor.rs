//! What both views hold, and how it is passed to C.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::{fmt, ptr};

use super::geometry::Geometry;
use crate::error::invalid;
use crate::{DType, Device, Element, Result, sys};

/// A description of memory, which grants no access to it. No reference to an element is ever made
/// from it, so views may interleave.
#[derive(Clone, Copy)]
pub(crate) struct Tensor {
    /// The element whose indices are all zero. Null for a placeholder.
    pub data: *mut c_void,
    pub dtype: DType,
    pub device: Device,
    pub geometry: Geometry,
}

// SAFETY: the views that hold it act as `&[T]` and `&mut [T]`, where T is a plain number or bool.
unsafe impl Send for Tensor {}
// SAFETY: as for `Send`.
unsafe impl Sync for Tensor {}

impl Tensor {
    pub fn row_major<T: Element>(data: *mut [T], shape: &[usize]) -> Result<Self> {
        let geometry = Geometry::row_major(shape)?;
        let (needed, given) = (geometry.len(), data.len());
        if needed != given {
            return Err(invalid!("data: expected {needed} elements for {shape:?}, got {given}"));
        }
        Self::in_slice(data, geometry, 0)
    }

    pub fn in_slice<T: Element>(data: *mut [T], geometry: Geometry, offset: usize) -> Result<Self> {
        geometry.expect_within(offset, data.len())?;
        let data = data.cast::<T>().wrapping_add(offset).cast();
        Ok(Self { data, dtype: T::DTYPE, device: Device::Cpu, geometry })
    }

    pub fn placeholder(dtype: DType, shape: &[usize], device: Device) -> Result<Self> {
        Ok(Self { data: ptr::null_mut(), dtype, device, geometry: Geometry::row_major(shape)? })
    }

    pub fn shift(&mut self, elements: isize) {
        // A placeholder must stay null, which is how the library knows to refuse it.
        if !self.data.is_null() {
            let bytes = elements.wrapping_mul(self.dtype.size() as isize);
            self.data = self.data.wrapping_byte_offset(bytes);
        }
    }

    pub fn arg(&self) -> Arg<'_> {
        // Extents and strides are 64 bits wide, extents fit an i64, and the library writes neither.
        let described = sys::DLTensor {
            data: self.data,
            device: self.device.to_raw(),
            ndim: self.geometry.shape().len() as i32,
            dtype: self.dtype.to_raw(),
            shape: self.geometry.shape().as_ptr().cast_mut().cast(),
            strides: self.geometry.strides().as_ptr().cast_mut().cast(),
            byte_offset: 0,
        };
        Arg { described: Some(described), tensor: PhantomData }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} on {}, {}", self.dtype, self.device, self.geometry)
    }
}

/// A tensor argument of a C function; by default, an absent one.
#[derive(Default)]
pub(crate) struct Arg<'a> {
    described: Option<sys::DLTensor>,
    tensor: PhantomData<&'a Tensor>,
}

impl Arg<'_> {
    /// Valid while `self` stays where it is. For a temporary, that is the rest of the statement.
    pub fn ptr(&mut self) -> *mut sys::DLTensor {
        self.described.as_mut().map_or(ptr::null_mut(), ptr::from_mut)
    }
}
