use std::fmt::Debug;

use kops::{ErrorKind, Exec, Result, View, ViewMut};

/// An owned row-major tensor of f64, in which references need no allowance for rounding.
#[derive(Clone, Debug)]
pub struct Array {
    pub values: Vec<f64>,
    pub shape: Vec<usize>,
}

impl Array {
    /// Fills each element from its indices.
    pub fn from_fn<const N: usize>(shape: [usize; N], value: impl Fn([usize; N]) -> f64) -> Self {
        let indices = |mut flat: usize| {
            let mut indices = [0; N];
            for axis in (0..N).rev() {
                (flat, indices[axis]) = (flat / shape[axis], flat % shape[axis]);
            }
            indices
        };
        let values = (0..shape.iter().product()).map(|flat| value(indices(flat))).collect();
        Self { values, shape: shape.to_vec() }
    }

    /// Irregular values from -1 to 1.
    pub fn sample(shape: &[usize], seed: usize) -> Self {
        let count = shape.iter().product();
        let values = (0..count).map(|n: usize| ((n * n + 97 * seed + 1) as f64).sin()).collect();
        Self { values, shape: shape.to_vec() }
    }

    /// NaN, which shows any element that a call leaves out.
    pub fn blank(shape: &[usize]) -> Self {
        Self { values: vec![f64::NAN; shape.iter().product()], shape: shape.to_vec() }
    }

    pub fn at<const N: usize>(&self, indices: [usize; N]) -> f64 {
        assert_eq!(N, self.shape.len());
        self.values[indices.iter().zip(&self.shape).fold(0, |flat, (i, extent)| flat * extent + i)]
    }

    pub fn view(&self) -> View<'_> {
        View::new(&self.values, &self.shape).unwrap()
    }

    pub fn view_mut(&mut self) -> ViewMut<'_> {
        ViewMut::new(&mut self.values, &self.shape).unwrap()
    }

    pub fn dot(&self, other: &Self) -> f64 {
        self.values.iter().zip(&other.values).map(|(a, b)| a * b).sum()
    }

    /// The gradient of `loss` at `self`, by central differences.
    pub fn gradient_of(&self, loss: impl Fn(&Self) -> f64) -> Self {
        const STEP: f64 = 1e-5;
        let moved = |index: usize, step: f64| {
            let mut moved = self.clone();
            moved.values[index] += step;
            loss(&moved)
        };
        let slope = |index| (moved(index, STEP) - moved(index, -STEP)) / (2.0 * STEP);
        Self { values: (0..self.values.len()).map(slope).collect(), shape: self.shape.clone() }
    }
}

/// The elements of an f64 view, as the library sees them.
pub fn read(view: View<'_>) -> Array {
    let mut copy = Array::blank(view.shape());
    let zero = View::new(&[0.0f64], &[]).unwrap();
    kops::add(&view, &zero, &mut copy.view_mut(), Exec::new()).unwrap();
    copy
}

pub fn sum(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..count).map(term).sum()
}

#[track_caller]
pub fn assert_close(actual: &Array, expected: &Array) {
    assert_eq!(actual.shape, expected.shape);
    for (index, (a, e)) in actual.values.iter().zip(&expected.values).enumerate() {
        assert!(a == e || (a - e).abs() < 1e-8, "element {index}: expected {e}, got {a}");
    }
}

#[track_caller]
pub fn assert_invalid<T: Debug>(result: Result<T>, text: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
    assert!(error.to_string().contains(text), "{error}");
}
