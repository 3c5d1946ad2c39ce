use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::geometry::Geometry;
use super::tensor::{Arg, Tensor};
use crate::{DType, Device, Number, Result, View};

/// A tensor that kops may write: an exclusive borrow of memory, whose elements do not overlap.
///
/// Methods that reshape it consume it; [`ViewMut::reborrow`] keeps the original. Several outputs
/// can interleave in one buffer:
///
/// ```
/// let mut data = [0.0f32; 10 * 2 * 4 * 8];
/// let both = kops::ViewMut::new(&mut data, &[10, 2, 4, 8])?;
/// let (dk, dv) = both.split_at(1, 1)?;
/// let (dk, dv) = (dk.select(1, 0)?, dv.select(1, 0)?);
/// assert_eq!((dk.shape(), dv.strides()), (&[10, 4, 8][..], &[64, 8, 1][..]));
/// # Ok::<(), kops::Error>(())
/// ```
///
/// An output cannot also be an input, other than through [`InPlace`](crate::InPlace):
///
/// ```compile_fail,E0502
/// let mut data = [0.0f32; 4];
/// let mut x = kops::ViewMut::new(&mut data, &[4]).unwrap();
/// let flipped = x.view().flip(0).unwrap();
/// kops::add(&flipped, &flipped, &mut x, kops::Exec::new()).unwrap();
/// ```
pub struct ViewMut<'a> {
    tensor: Tensor,
    memory: PhantomData<&'a mut [u8]>,
}

impl<'a> ViewMut<'a> {
    /// Views all of `data` in row-major order.
    pub fn new<T: Number>(data: &'a mut [T], shape: &[usize]) -> Result<Self> {
        Tensor::row_major(data, shape).map(Self::from_tensor)
    }

    /// Views `data[offset + i * strides[0] + j * strides[1] + ...]`, which must all exist and be
    /// distinct. Strides may be negative.
    pub fn with_strides<T: Number>(
        data: &'a mut [T],
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<Self> {
        let tensor = Tensor::in_slice(data, Geometry::strided(shape, strides)?, offset)?;
        tensor.geometry.expect_distinct()?;
        Ok(Self::from_tensor(tensor))
    }

    /// Views memory that Rust does not own, such as a GPU's. `data` is the element whose indices
    /// are all zero, at any alignment. Without `strides`, the order is row-major.
    ///
    /// # Safety
    /// As for [`View::from_raw_parts`], and:
    /// - The elements must be writable. They need be initialised only if a call reads them.
    /// - Nothing else may read or write them from each call that writes them until its work has
    ///   finished. That includes later kops calls, unless their work is ordered after it, as it is
    ///   on one stream.
    pub unsafe fn from_raw_parts(
        data: *mut c_void,
        dtype: DType,
        shape: &[usize],
        strides: Option<&[isize]>,
        device: Device,
    ) -> Result<Self> {
        let geometry = Geometry::new(shape, strides)?;
        geometry.expect_distinct()?;
        Ok(Self::from_tensor(Tensor { data, dtype, device, geometry }))
    }

    /// Lends the elements as an input.
    pub fn view(&self) -> View<'_> {
        View::from_tensor(self.tensor)
    }

    /// Lends the elements as another mutable view.
    pub fn reborrow(&mut self) -> ViewMut<'_> {
        ViewMut::from_tensor(self.tensor)
    }

    /// [`ViewMut::as_ptr`], for writing.
    pub fn as_mut_ptr(&mut self) -> *mut c_void {
        self.tensor.data
    }

    view_methods!();
}

impl<'a> From<ViewMut<'a>> for View<'a> {
    fn from(view: ViewMut<'a>) -> Self {
        Self::from_tensor(view.tensor)
    }
}

impl fmt::Debug for ViewMut<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "ViewMut({:?})", self.tensor)
    }
}
