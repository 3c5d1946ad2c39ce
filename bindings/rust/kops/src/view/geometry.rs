//! The arithmetic of shapes and strides, which the safety of both views rests on.

use std::ops::{Bound, RangeBounds};
use std::{fmt, iter};

use super::MAX_RANK;
use crate::error::invalid;
use crate::{Error, ErrorKind, Result};

/// A shape and its strides, in elements.
///
/// The element count fits an `isize`, and so does the distance between any two elements. A stride
/// that is never stepped along may be anything, which is why arithmetic on strides wraps.
///
/// Each transformation keeps a subset of the elements, and all but `broadcast` keep distinct
/// elements distinct. Those that move the first element return by how much.
#[derive(Clone, Copy)]
pub(crate) struct Geometry {
    rank: usize,
    shape: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
}

impl Geometry {
    pub fn new(shape: &[usize], strides: Option<&[isize]>) -> Result<Self> {
        strides.map_or_else(|| Self::row_major(shape), |strides| Self::strided(shape, strides))
    }

    pub fn row_major(shape: &[usize]) -> Result<Self> {
        let rank = shape.len();
        expect_rank(rank)?;
        let mut geometry = Self { rank, shape: [0; MAX_RANK], strides: [0; MAX_RANK] };
        let mut count: isize = 1;
        for (axis, &extent) in shape.iter().enumerate().rev() {
            (geometry.shape[axis], geometry.strides[axis]) = (extent, count);
            count = isize::try_from(extent.max(1))
                .ok()
                .and_then(|extent| count.checked_mul(extent))
                .ok_or_else(|| invalid!("shape: expected under 2^63 elements, got {shape:?}"))?;
        }
        Ok(geometry)
    }

    pub fn strided(shape: &[usize], strides: &[isize]) -> Result<Self> {
        let mut geometry = Self::row_major(shape)?;
        if strides.len() != shape.len() {
            return Err(invalid!("strides: expected one for each of {shape:?}, got {strides:?}"));
        }
        geometry.strides[..shape.len()].copy_from_slice(strides);
        let (lowest, highest) = geometry.offset_range();
        if highest - lowest > isize::MAX as i128 {
            return Err(invalid!("strides: expected a reach under 2^63 elements, got {geometry}"));
        }
        Ok(geometry)
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.rank]
    }

    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// The offsets of the lowest and the highest element from the first. They cannot overflow,
    /// since the steps along all axes add up to less than the element count.
    fn offset_range(&self) -> (i128, i128) {
        if self.len() == 0 {
            return (0, 0);
        }
        iter::zip(self.shape(), self.strides())
            .map(|(&extent, &stride)| (extent as i128 - 1) * stride as i128)
            .fold((0, 0), |(low, high), reach| (low + reach.min(0), high + reach.max(0)))
    }

    /// Checks that all elements lie in a slice of `available`, when the first is at `offset`.
    pub fn expect_within(&self, offset: usize, available: usize) -> Result<()> {
        let (lowest, highest) = self.offset_range();
        let (lowest, highest) = (offset as i128 + lowest, offset as i128 + highest);
        if self.len() == 0 || (lowest >= 0 && highest < available as i128) {
            return Ok(());
        }
        Err(invalid!(
            "data: expected elements {lowest} to {highest} for {self}, got {available} elements"
        ))
    }

    /// Checks that no two indices share an element.
    pub fn expect_distinct(&self) -> Result<()> {
        if self.len() == 0 {
            return Ok(());
        }
        let mut axes = [(0, 0); MAX_RANK];
        for (axis, (&extent, &stride)) in iter::zip(self.shape(), self.strides()).enumerate() {
            axes[axis] = (stride.unsigned_abs(), extent);
        }
        let axes = &mut axes[..self.rank];
        axes.sort_unstable();

        // An axis that steps over all finer ones causes no overlap. That settles every view made
        // by slicing and permuting; only the axes up to the last one that does not are searched.
        let (mut reach, mut tangled) = (0, 0);
        for (position, &(step, extent)) in axes.iter().enumerate() {
            if extent > 1 && step <= reach {
                tangled = position + 1;
            }
            reach += step * (extent - 1);
        }
        if tangled > 0 && has_repeats(&axes[..tangled])? {
            return Err(invalid!("strides: expected elements that do not overlap, got {self}"));
        }
        Ok(())
    }

    fn extent(&self, axis: usize) -> Result<usize> {
        self.shape().get(axis).copied().ok_or_else(|| {
            invalid!("axis: expected less than {} for {:?}, got {axis}", self.rank, self.shape())
        })
    }

    pub fn slice(&mut self, axis: usize, range: impl RangeBounds<usize>) -> Result<isize> {
        let extent = self.extent(axis)?;
        // In u128, so that `..=usize::MAX` cannot wrap.
        let start = match range.start_bound() {
            Bound::Included(&start) => start as u128,
            Bound::Excluded(&before) => before as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last as u128 + 1,
            Bound::Excluded(&end) => end as u128,
            Bound::Unbounded => extent as u128,
        };
        if start > end || end > extent as u128 {
            return Err(invalid!(
                "range: expected a part of 0..{extent} on axis {axis}, got {start}..{end}"
            ));
        }
        self.shape[axis] = (end - start) as usize;
        Ok(self.strides[axis].wrapping_mul(start as isize))
    }

    pub fn select(&mut self, axis: usize, index: usize) -> Result<isize> {
        let extent = self.extent(axis)?;
        if index >= extent {
            return Err(invalid!("index: expected less than {extent} on axis {axis}, got {index}"));
        }
        let shift = self.strides[axis].wrapping_mul(index as isize);
        self.shape.copy_within(axis + 1..self.rank, axis);
        self.strides.copy_within(axis + 1..self.rank, axis);
        self.rank -= 1;
        Ok(shift)
    }

    pub fn flip(&mut self, axis: usize) -> Result<isize> {
        let last = self.extent(axis)?.saturating_sub(1);
        let stride = self.strides[axis];
        self.strides[axis] = stride.wrapping_neg();
        Ok(stride.wrapping_mul(last as isize))
    }

    pub fn step_by(&mut self, axis: usize, step: usize) -> Result<()> {
        let extent = self.extent(axis)?;
        if step == 0 {
            return Err(invalid!("step: expected 1 or more, got 0"));
        }
        self.shape[axis] = extent.div_ceil(step);
        self.strides[axis] = self.strides[axis].wrapping_mul(step as isize);
        Ok(())
    }

    pub fn insert_axis(&mut self, axis: usize) -> Result<()> {
        if axis > self.rank {
            return Err(invalid!("axis: expected at most {}, got {axis}", self.rank));
        }
        expect_rank(self.rank + 1)?;
        self.shape.copy_within(axis..self.rank, axis + 1);
        self.strides.copy_within(axis..self.rank, axis + 1);
        (self.shape[axis], self.strides[axis]) = (1, 0);
        self.rank += 1;
        Ok(())
    }

    pub fn transpose(&mut self, first: usize, second: usize) -> Result<()> {
        self.extent(first)?;
        self.extent(second)?;
        self.shape.swap(first, second);
        self.strides.swap(first, second);
        Ok(())
    }

    pub fn permute(&mut self, axes: &[usize]) -> Result<()> {
        let old = *self;
        if axes.len() != old.rank || !(0..old.rank).all(|axis| axes.contains(&axis)) {
            return Err(invalid!("axes: expected each of 0..{} once, got {axes:?}", old.rank));
        }
        for (axis, &source) in axes.iter().enumerate() {
            (self.shape[axis], self.strides[axis]) = (old.shape[source], old.strides[source]);
        }
        Ok(())
    }

    pub fn broadcast(&mut self, shape: &[usize]) -> Result<()> {
        let mismatch =
            || invalid!("shape: expected one that {:?} broadcasts to, got {shape:?}", self.shape());
        let added = shape.len().checked_sub(self.rank).ok_or_else(mismatch)?;
        let mut wide = Self { strides: [0; MAX_RANK], ..Self::row_major(shape)? };
        for (axis, &extent) in self.shape().iter().enumerate() {
            if extent == shape[added + axis] {
                wide.strides[added + axis] = self.strides[axis];
            } else if extent != 1 {
                return Err(mismatch());
            }
        }
        *self = wide;
        Ok(())
    }
}

impl fmt::Display for Geometry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "shape {:?} with strides {:?}", self.shape(), self.strides())
    }
}

fn expect_rank(rank: usize) -> Result<()> {
    if rank <= MAX_RANK {
        return Ok(());
    }
    let message = format!("shape: expected at most {MAX_RANK} axes, got {rank}");
    Err(Error::new(ErrorKind::Unsupported, message))
}

/// Visits the elements of these `(step, extent)` axes, with a bit for each place that they span.
fn has_repeats(axes: &[(usize, usize)]) -> Result<bool> {
    let count: usize = axes.iter().map(|(_, extent)| extent).product();
    let reach: usize = axes.iter().map(|(step, extent)| step * (extent - 1)).sum();
    if count > reach + 1 {
        return Ok(true);
    }
    let mut seen = Vec::new();
    seen.try_reserve_exact(reach / 64 + 1).map_err(|_| {
        let message = format!("strides: cannot allocate {reach} bits to rule out an overlap");
        Error::new(ErrorKind::NoMemory, message)
    })?;
    seen.resize(reach / 64 + 1, 0u64);
    for mut index in 0..count {
        let mut offset = 0;
        for (step, extent) in axes {
            offset += step * (index % extent);
            index /= extent;
        }
        let (word, bit) = (&mut seen[offset / 64], 1 << (offset % 64));
        if *word & bit != 0 {
            return Ok(true);
        }
        *word |= bit;
    }
    Ok(false)
}
