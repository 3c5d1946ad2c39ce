use std::ptr;

use crate::error::check;
use crate::{Device, Result, View, ffi, sys};

/// Which square blocks of a matrix exist, planned once for [`sparse`](crate::sparse) operations
/// and for [attention](crate::AttentionOptions::layout).
///
/// It is immutable, so threads and devices may share one. Dropping it is safe while CUDA work or
/// a captured graph uses it, and may wait for that work.
///
/// ```
/// use kops::{Layout, View};
///
/// let layout = Layout::new(&View::new(&[true, false, true, true], &[2, 2])?, 16)?;
/// assert_eq!((layout.rows(), layout.blocks(), layout.heads()), (2, 3, None));
/// # Ok::<(), kops::Error>(())
/// ```
#[derive(Debug)]
pub struct Layout {
    raw: *mut sys::kops_layout,
    info: sys::kops_layout_info,
}

// SAFETY: the library lets any thread use or destroy a layout.
unsafe impl Send for Layout {}
// SAFETY: a layout is immutable, and the library guards its copies on devices.
unsafe impl Sync for Layout {}

impl Layout {
    /// Plans a layout with a `block_size` of 16, 32, 64 or 128.
    ///
    /// `grid` is on the CPU and holds only 0 and 1, as `bool` or any integer type. It is
    /// `[rows, columns]`, shared by the heads, or `[H, rows, columns]`.
    pub fn new(grid: &View<'_>, block_size: usize) -> Result<Self> {
        let mut layout = Self { raw: ptr::null_mut(), info: sys::kops_layout_info::INIT };
        let block_size = ffi::saturate(block_size);
        // SAFETY: the grid is read only during the call.
        check(unsafe { sys::kops_layout_create(grid.arg().ptr(), block_size, &mut layout.raw) })?;
        // SAFETY: the layout exists now.
        check(unsafe { sys::kops_layout_describe(layout.raw, &mut layout.info) })?;
        Ok(layout)
    }

    /// Copies the plan to a device now. Otherwise the first call there does, and waits for it.
    pub fn prepare(&self, device: Device) -> Result<()> {
        // SAFETY: both pointers are valid during the call.
        check(unsafe { sys::kops_layout_prepare(self.raw, &device.to_raw()) })
    }

    /// The side of a block.
    pub fn block_size(&self) -> usize {
        self.info.block_size as usize
    }

    /// The grid's heads, or `None` if all heads share it.
    pub fn heads(&self) -> Option<usize> {
        (self.info.shared == 0).then_some(self.info.heads as usize)
    }

    /// The grid's rows.
    pub fn rows(&self) -> usize {
        self.info.rows as usize
    }

    /// The grid's columns.
    pub fn columns(&self) -> usize {
        self.info.columns as usize
    }

    /// The ones in the grid. With a shared layout, a sparse tensor holds H times as many blocks.
    pub fn blocks(&self) -> usize {
        self.info.blocks as usize
    }

    /// The handle for [`sys`], which is valid until `self` is dropped.
    pub fn as_raw(&self) -> *const sys::kops_layout {
        self.raw
    }
}

impl Drop for Layout {
    fn drop(&mut self) {
        // SAFETY: every call borrows the layout, so none is running. Null is allowed.
        unsafe { sys::kops_layout_destroy(self.raw) }
    }
}
