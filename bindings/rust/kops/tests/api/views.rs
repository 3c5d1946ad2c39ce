use std::collections::HashSet;
use std::{ptr, thread};

use kops::{DType, Device, ErrorKind, Exec, InPlace, Result, Tune, View, ViewMut};

use crate::support::{Array, assert_close, assert_invalid, read};

#[test]
fn transformations_pick_the_right_elements() -> Result<()> {
    let x = Array::sample(&[2, 3, 5], 0);
    let view = x.view();
    let cases = [
        (view.slice(2, 1..=2)?, Array::from_fn([2, 3, 2], |[i, j, k]| x.at([i, j, k + 1]))),
        (view.select(1, 2)?, Array::from_fn([2, 5], |[i, k]| x.at([i, 2, k]))),
        (view.step_by(2, 2)?, Array::from_fn([2, 3, 3], |[i, j, k]| x.at([i, j, 2 * k]))),
        (view.step_by(2, usize::MAX)?, Array::from_fn([2, 3, 1], |[i, j, _]| x.at([i, j, 0]))),
        (view.flip(1)?.slice(1, 1..)?, Array::from_fn([2, 2, 5], |[i, j, k]| x.at([i, 1 - j, k]))),
        (view.permute(&[2, 0, 1])?, Array::from_fn([5, 2, 3], |[k, i, j]| x.at([i, j, k]))),
        (view.transpose(0, 2)?, Array::from_fn([5, 3, 2], |[k, j, i]| x.at([i, j, k]))),
        (view.slice(1, 3..)?.flip(1)?, Array::blank(&[2, 0, 5])),
        (
            view.select(0, 1)?.insert_axis(1)?.broadcast(&[2, 3, 4, 5])?,
            Array::from_fn([2, 3, 4, 5], |[_, j, _, k]| x.at([1, j, k])),
        ),
    ];
    for (view, expected) in cases {
        assert_close(&read(view), &expected);
    }
    Ok(())
}

#[test]
fn bad_transformations_are_refused() -> Result<()> {
    let view = View::new(&[0.0f32; 6], &[2, 3])?;
    assert_invalid(view.slice(1, 2..4), "0..3 on axis 1, got 2..4");
    assert_invalid(view.slice(1, ..=usize::MAX), "range");
    assert_invalid(view.slice(1, view.len() / 3..1), "got 2..1");
    assert_invalid(view.split_at(0, 3), "range");
    assert_invalid(view.select(0, 2), "index");
    assert_invalid(view.step_by(0, 0), "step");
    assert_invalid(view.flip(2), "axis: expected less than 2");
    assert_invalid(view.transpose(0, 2), "axis");
    assert_invalid(view.insert_axis(3), "axis");
    assert_invalid(view.permute(&[1, 1]), "axes");
    assert_invalid(view.permute(&[1, 0, 2]), "axes");
    assert_invalid(view.broadcast(&[3]), "broadcasts");
    assert_invalid(view.broadcast(&[4, 3]), "broadcasts");
    assert_invalid(view.broadcast(&[1 << 62, 2, 3]), "2^63");
    let full = View::new(&[0.0f32], &[1; kops::MAX_RANK])?;
    assert_eq!(full.insert_axis(0).unwrap_err().kind(), ErrorKind::Unsupported);
    Ok(())
}

#[test]
fn sizes_that_would_wrap_are_refused() {
    let data = [0.0f32; 4];
    assert_invalid(View::new(&data, &[5]), "expected 5 elements for [5], got 4");
    assert_invalid(View::new(&data, &[3]), "expected 3 elements");
    assert_invalid(View::new(&data, &[(1 << 62) + 1, 4]), "2^63");
    assert_invalid(View::new(&data[..0], &[usize::MAX, 0]), "2^63");
    assert_invalid(View::with_strides(&data, &[2, 2], &[1], 0), "strides");
    assert_invalid(View::with_strides(&data, &[5], &[1 << 62], 0), "reach");
    assert_invalid(View::with_strides(&data, &[2, 2], &[isize::MIN, isize::MIN], 0), "reach");
    assert_invalid(View::with_strides(&data, &[2], &[1 << 62], 0), "data");
    assert_invalid(View::with_strides(&data, &[2], &[1], usize::MAX), "data");
}

#[test]
fn strides_are_accepted_exactly_when_they_are_safe() {
    const LENGTH: isize = 16;
    let mut data = Array::from_fn([LENGTH as usize], |[n]| n as f64).values;
    let small_strides = (0..9 * 9 * 9).map(|n| [n / 81 - 4, n / 9 % 9 - 4, n % 9 - 4]);
    for (strides, offset) in small_strides.flat_map(|strides| [(strides, 0), (strides, 7)]) {
        for shape in [[3, 2, 1], [2, 2, 2], [2, 3, 2]] {
            let places = Array::from_fn(shape, |indices| {
                let steps = indices.iter().zip(strides).map(|(&i, stride)| i as isize * stride);
                (offset as isize + steps.sum::<isize>()) as f64
            });
            let unique: HashSet<_> = places.values.iter().map(|&place| place as isize).collect();
            let within = unique.iter().all(|place| (0..LENGTH).contains(place));
            let distinct = unique.len() == places.values.len();

            let mutable = ViewMut::with_strides(&mut data, &shape, &strides, offset);
            assert_eq!(mutable.is_ok(), within && distinct, "{shape:?} {strides:?} {offset}");
            let shared = View::with_strides(&data, &shape, &strides, offset);
            assert_eq!(shared.is_ok(), within, "{shape:?} {strides:?} {offset}");
            if let Ok(view) = shared {
                assert_close(&read(view), &places);
            }
        }
    }
}

#[test]
fn threads_write_interleaved_halves() -> Result<()> {
    let mut data = [1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0];
    let (mut left, mut right) = ViewMut::new(&mut data, &[2, 3])?.split_at(1, 1)?;
    let ten = View::new(&[10.0f32], &[])?;
    thread::scope(|scope| {
        scope.spawn(|| kops::add(InPlace, InPlace, &mut left, Exec::new()).unwrap());
        scope.spawn(|| kops::add(&ten, InPlace, &mut right, Exec::new()).unwrap());
    });
    assert_eq!(data, [2.0, 12.0, 13.0, 8.0, 15.0, 16.0]);
    Ok(())
}

#[test]
fn raw_parts_may_be_unaligned() -> Result<()> {
    let mut bytes = [[0].as_slice(), &1.5f32.to_ne_bytes(), &4.0f32.to_ne_bytes()].concat();
    let data = bytes[1..].as_mut_ptr().cast();
    // SAFETY: `bytes` holds two floats there, and is left alone until the call has returned.
    let mut view = unsafe { ViewMut::from_raw_parts(data, DType::F32, &[2], None, Device::Cpu)? };
    kops::add(InPlace, InPlace, &mut view, Exec::new())?;
    assert_eq!(bytes[1..], [3.0f32.to_ne_bytes(), 8.0f32.to_ne_bytes()].concat());
    Ok(())
}

#[test]
fn devices_cannot_be_mixed() -> Result<()> {
    // SAFETY: there are no elements.
    let gpu =
        unsafe { View::from_raw_parts(ptr::null(), DType::F64, &[0], None, Device::Cuda(1))? };
    let result = kops::add(&gpu, &gpu, &mut Array::blank(&[0]).view_mut(), Exec::new());
    assert_invalid(result, "out: expected a tensor on cuda:1");
    Ok(())
}

#[test]
fn a_placeholder_never_runs() -> Result<()> {
    let mut out = ViewMut::placeholder(DType::F32, &[4, 8], Device::Cpu)?.slice(0, 1..)?;
    kops::add(InPlace, InPlace, &mut out, Exec::new().dry_run(true).tune(Tune::On))?;
    assert_invalid(kops::add(InPlace, InPlace, &mut out, Exec::new()), "got NULL");
    let grid = View::placeholder(DType::Bool, &[2, 2], Device::Cpu)?.flip(0)?;
    assert_invalid(kops::Layout::new(&grid, 16), "got NULL");
    Ok(())
}
