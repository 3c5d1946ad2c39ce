use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::ptr;

use super::geometry::Geometry;
use super::tensor::{Arg, Tensor};
use crate::{DType, Device, Element, Result};

/// A tensor that kops may read: a borrow of memory, with a type, a shape and any strides.
///
/// No method copies an element.
///
/// ```
/// use kops::View;
///
/// let data = [0.0f32; 2 * 4 * 10 * 8];
/// let by_head = View::new(&data, &[2, 4, 10, 8])?; // [B, H, S, D]
/// let last_tokens = by_head.permute(&[0, 2, 1, 3])?.slice(1, 7..)?;
/// assert_eq!(last_tokens.shape(), [2, 3, 4, 8]);
/// assert_eq!(last_tokens.strides(), [320, 8, 80, 1]);
/// assert!(by_head.slice(2, 7..11).is_err());
/// # Ok::<(), kops::Error>(())
/// ```
///
/// A view cannot outlive its memory, even inside options:
///
/// ```compile_fail,E0505
/// let data = vec![true; 4];
/// let mask = kops::View::new(&data, &[4]).unwrap();
/// let options = kops::SoftmaxOptions::new().mask(&mask);
/// drop(data);
/// println!("{options:?}");
/// ```
#[derive(Clone, Copy)]
pub struct View<'a> {
    tensor: Tensor,
    memory: PhantomData<&'a [u8]>,
}

impl<'a> View<'a> {
    /// Views all of `data` in row-major order.
    pub fn new<T: Element>(data: &'a [T], shape: &[usize]) -> Result<Self> {
        Tensor::row_major(ptr::from_ref(data).cast_mut(), shape).map(Self::from_tensor)
    }

    /// Views `data[offset + i * strides[0] + j * strides[1] + ...]`, which must all exist.
    /// Strides may be zero or negative.
    pub fn with_strides<T: Element>(
        data: &'a [T],
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<Self> {
        let geometry = Geometry::strided(shape, strides)?;
        Tensor::in_slice(ptr::from_ref(data).cast_mut(), geometry, offset).map(Self::from_tensor)
    }

    /// Views memory that Rust does not own, such as a GPU's. `data` is the element whose indices
    /// are all zero, at any alignment. Without `strides`, the order is row-major.
    ///
    /// # Safety
    /// - Every element must be readable, initialised memory on `device`.
    /// - It must stay allocated and unchanged from each call that is given this view, or one made
    ///   from it, until that call's work has finished. **On CUDA that is after the call returns
    ///   and `'a` may have ended**: when the stream gets there, and again at each replay of a graph
    ///   that captured it. Work that is ordered before or after it may write the elements.
    /// - On CUDA, starts, lengths and page numbers must be in range for the calls that are given
    ///   them, unless those [check them](crate::Exec::check_indices).
    /// - The CUDA context must outlive every [`Layout`](crate::Layout) that is used with it.
    pub unsafe fn from_raw_parts(
        data: *const c_void,
        dtype: DType,
        shape: &[usize],
        strides: Option<&[isize]>,
        device: Device,
    ) -> Result<Self> {
        let geometry = Geometry::new(shape, strides)?;
        Ok(Self::from_tensor(Tensor { data: data.cast_mut(), dtype, device, geometry }))
    }

    /// Repeats the elements to fill `shape`, by NumPy's rules.
    pub fn broadcast(mut self, shape: &[usize]) -> Result<Self> {
        self.tensor.geometry.broadcast(shape)?;
        Ok(self)
    }

    view_methods!();
}

impl fmt::Debug for View<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "View({:?})", self.tensor)
    }
}
