use kops::sparse::{self, MatmulOptions, SoftmaxOptions};
use kops::{Device, Exec, InPlace, Layout, Result, View};

use crate::support::{Array, assert_close, assert_invalid, sum};

/// The kept blocks of a 32 x 48 matrix, in storage order.
const KEPT: [[usize; 2]; 3] = [[0, 0], [0, 2], [1, 1]];
const STORED: [usize; 3] = [3, 16, 16];

fn layout() -> Layout {
    Layout::new(&View::new(&[1u16, 0, 1, 0, 1, 0], &[2, 3]).unwrap(), 16).unwrap()
}

fn block_of(i: usize, j: usize) -> Option<usize> {
    KEPT.iter().position(|&block| block == [i / 16, j / 16])
}

fn to_sparse(entry: impl Fn(usize, usize) -> f64) -> Array {
    Array::from_fn(STORED, |[block, i, j]| entry(16 * KEPT[block][0] + i, 16 * KEPT[block][1] + j))
}

fn entry(stored: &Array, i: usize, j: usize) -> f64 {
    block_of(i, j).map_or(0.0, |block| stored.at([block, i % 16, j % 16]))
}

#[test]
fn a_layout_describes_itself_and_outlives_its_grid() -> Result<()> {
    let grid = vec![true, false, true, true, false, false];
    let layout = Layout::new(&View::new(&grid, &[2, 1, 3])?, 32)?;
    drop(grid);
    layout.prepare(Device::Cpu)?;
    let sizes = [layout.block_size(), layout.rows(), layout.columns(), layout.blocks()];
    assert_eq!((layout.heads(), sizes), (Some(2), [32, 1, 3, 3]));

    assert_invalid(Layout::new(&View::new(&[1], &[1, 1])?, 24), "block_size");
    assert_invalid(Layout::new(&View::new(&[2], &[1, 1])?, 16), "grid");
    Ok(())
}

#[test]
fn products_match_dense_ones() -> Result<()> {
    let (layout, plain) = (layout(), MatmulOptions::new());
    let (a, b, s) =
        (Array::sample(&[32, 5], 0), Array::sample(&[5, 48], 1), Array::sample(&STORED, 2));

    let mut out = Array::blank(&STORED);
    sparse::sdd(&a.view(), &b.view(), &layout, &mut out.view_mut(), &plain, Exec::new())?;
    assert_close(&out, &to_sparse(|i, j| sum(5, |k| a.at([i, k]) * b.at([k, j]))));

    let (mut out, b_t) = (Array::blank(&[32, 5]), b.view().transpose(0, 1)?);
    sparse::dsd(&s.view(), &b_t, &layout, &mut out.view_mut(), &plain, Exec::new())?;
    let expected = Array::from_fn([32, 5], |[i, n]| sum(48, |j| entry(&s, i, j) * b.at([n, j])));
    assert_close(&out, &expected);

    let (mut out, transposed) = (Array::blank(&[5, 32]), plain.transpose_sparse(true));
    sparse::dds(&b.view(), &s.view(), &layout, &mut out.view_mut(), &transposed, Exec::new())?;
    assert_close(&out, &Array::from_fn([5, 32], |[n, i]| expected.at([i, n])));
    Ok(())
}

#[test]
fn softmax_and_its_gradient_follow_every_option() -> Result<()> {
    let (layout, x) = (layout(), Array::sample(&STORED, 0));
    let (bias, key_bias) = (Array::sample(&[32, 48], 1), Array::sample(&[48], 2));
    let keep: Vec<_> = (0..48).map(|j| j % 5 != 1).collect();
    let (bias_view, key_bias_view, mask) = (bias.view(), key_bias.view(), View::new(&keep, &[48])?);
    let options = SoftmaxOptions::new().scale(0.7).bias(&bias_view).key_bias(&key_bias_view);
    let options = options.mask(&mask).causal(true).q_position(20);

    let mut out = x.clone();
    sparse::softmax(InPlace, &layout, &mut out.view_mut(), &options, Exec::new())?;
    let weight = |i, j| {
        let visible = block_of(i, j).is_some() && keep[j] && j <= i + 20;
        f64::from(visible) * (0.7 * entry(&x, i, j) + bias.at([i, j]) + key_bias.at([j])).exp()
    };
    assert_close(&out, &to_sparse(|i, j| weight(i, j) / sum(48, |j| weight(i, j))));

    let dout = Array::sample(&STORED, 3);
    let (mut dx, out_view) = (dout.clone(), out.view());
    sparse::softmax_backward(
        InPlace,
        &out_view,
        &layout,
        &mut dx.view_mut(),
        &options,
        Exec::new(),
    )?;
    let mean = |i| sum(48, |j| entry(&out, i, j) * entry(&dout, i, j));
    assert_close(&dx, &to_sparse(|i, j| 0.7 * entry(&out, i, j) * (entry(&dout, i, j) - mean(i))));
    Ok(())
}

#[test]
fn hidden_rows_give_zeros_or_nan() -> Result<()> {
    let (layout, x) = (layout(), Array::sample(&STORED, 0));
    let (nothing, mut out) = (View::new(&[false], &[])?, x.clone());
    let mut options = SoftmaxOptions::new().mask(&nothing);
    sparse::softmax(&x.view(), &layout, &mut out.view_mut(), &options, Exec::new())?;
    assert!(out.values.iter().all(|&value| value == 0.0));
    options.nan_if_hidden = true;
    sparse::softmax(&x.view(), &layout, &mut out.view_mut(), &options, Exec::new())?;
    assert!(out.values.iter().all(|value| value.is_nan()));
    Ok(())
}
