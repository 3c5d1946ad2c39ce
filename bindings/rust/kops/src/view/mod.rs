//! Borrowed tensors. Safe code can make only views that stay inside their slice, and only mutable
//! views whose elements nothing else reaches. Those two facts make the operations safe to call.

/// The methods that both views have.
macro_rules! view_methods {
    () => {
        /// The extent of each axis.
        pub fn shape(&self) -> &[usize] {
            self.tensor.geometry.shape()
        }

        /// The step along each axis, in elements.
        pub fn strides(&self) -> &[isize] {
            self.tensor.geometry.strides()
        }

        /// The number of elements.
        pub fn len(&self) -> usize {
            self.tensor.geometry.len()
        }

        /// Whether an extent is zero.
        pub fn is_empty(&self) -> bool {
            self.len() == 0
        }

        /// The type of the elements.
        pub fn dtype(&self) -> DType {
            self.tensor.dtype
        }

        /// Where the elements live.
        pub fn device(&self) -> Device {
            self.tensor.device
        }

        /// Keeps `range` of one axis.
        pub fn slice(mut self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
            let shift = self.tensor.geometry.slice(axis, range)?;
            self.tensor.shift(shift);
            Ok(self)
        }

        /// Keeps one index of an axis, and removes the axis.
        pub fn select(mut self, axis: usize, index: usize) -> Result<Self> {
            let shift = self.tensor.geometry.select(axis, index)?;
            self.tensor.shift(shift);
            Ok(self)
        }

        /// Splits into the indices of `axis` before `index`, and the rest.
        pub fn split_at(self, axis: usize, index: usize) -> Result<(Self, Self)> {
            // The halves share no element, so both may be mutable.
            let twin = Self { ..self };
            Ok((twin.slice(axis, ..index)?, self.slice(axis, index..)?))
        }

        /// Keeps every `step`th index of one axis, from the first.
        pub fn step_by(mut self, axis: usize, step: usize) -> Result<Self> {
            self.tensor.geometry.step_by(axis, step)?;
            Ok(self)
        }

        /// Reverses one axis.
        pub fn flip(mut self, axis: usize) -> Result<Self> {
            let shift = self.tensor.geometry.flip(axis)?;
            self.tensor.shift(shift);
            Ok(self)
        }

        /// Adds an axis of extent 1 before `axis`.
        pub fn insert_axis(mut self, axis: usize) -> Result<Self> {
            self.tensor.geometry.insert_axis(axis)?;
            Ok(self)
        }

        /// Swaps two axes.
        pub fn transpose(mut self, first: usize, second: usize) -> Result<Self> {
            self.tensor.geometry.transpose(first, second)?;
            Ok(self)
        }

        /// Reorders the axes: axis `i` of the result is `axes[i]` of `self`.
        pub fn permute(mut self, axes: &[usize]) -> Result<Self> {
            self.tensor.geometry.permute(axes)?;
            Ok(self)
        }

        /// Describes a row-major tensor with no memory, for a [dry run](crate::Exec::dry_run).
        /// Any other call refuses it, unless it is empty.
        pub fn placeholder(dtype: DType, shape: &[usize], device: Device) -> Result<Self> {
            Tensor::placeholder(dtype, shape, device).map(Self::from_tensor)
        }

        /// The address of the element whose indices are all zero.
        pub fn as_ptr(&self) -> *const c_void {
            self.tensor.data
        }

        pub(crate) fn arg(&self) -> Arg<'_> {
            self.tensor.arg()
        }

        pub(super) fn from_tensor(tensor: Tensor) -> Self {
            Self { tensor, memory: PhantomData }
        }
    };
}

mod geometry;
mod input;
mod mutable;
mod shared;
mod tensor;

pub use input::{InPlace, Input};
pub use mutable::ViewMut;
pub use shared::View;
pub(crate) use tensor::Arg;

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = crate::sys::KOPS_MAX_RANK as usize;

pub(crate) fn optional<'a>(view: Option<&'a View<'_>>) -> Arg<'a> {
    view.map(View::arg).unwrap_or_default()
}

pub(crate) fn optional_mut<'a>(view: Option<&'a ViewMut<'_>>) -> Arg<'a> {
    view.map(ViewMut::arg).unwrap_or_default()
}
