use kops::{Activation, Exec, InPlace, MatmulOptions, Result, SoftmaxOptions, View, ViewMut};

use crate::support::{Array, assert_close, assert_invalid, sum};

#[test]
fn matmul_applies_every_term() -> Result<()> {
    let (a, b) = (Array::sample(&[2, 3, 5], 0), Array::sample(&[4, 5], 1));
    let (old, bias) = (Array::sample(&[2, 3, 4], 2), Array::sample(&[4], 3));
    let bias_view = bias.view();
    let options = MatmulOptions::new().alpha(0.5).beta(-2.0).bias(&bias_view);

    let mut out = old.clone();
    kops::matmul(
        &a.view(),
        &b.view().transpose(0, 1)?,
        &mut out.view_mut(),
        &options,
        Exec::new(),
    )?;
    let expected = Array::from_fn([2, 3, 4], |[z, i, j]| {
        0.5 * sum(5, |k| a.at([z, i, k]) * b.at([j, k])) - 2.0 * old.at([z, i, j]) + bias.at([j])
    });
    assert_close(&out, &expected);
    Ok(())
}

#[test]
fn each_activation_has_its_value() -> Result<()> {
    let (a, b) = (View::new(&[-1.0f64], &[1])?, View::new(&[1.0f64], &[1])?);
    for (activation, expected) in [
        (Activation::Relu, 0.0),
        (Activation::Gelu, -0.158_655_253_9),
        (Activation::GeluTanh, -0.158_808_009_4),
        (Activation::Silu, -0.268_941_421_4),
    ] {
        let (mut out, options) = (Array::blank(&[]), MatmulOptions::new().activation(activation));
        kops::matmul(&a, &b, &mut out.view_mut(), &options, Exec::new())?;
        assert_close(&out, &Array::from_fn([], |[]| expected));
    }
    Ok(())
}

#[test]
fn int8_gives_integers_or_scaled_floats() -> Result<()> {
    let a = View::new(&[1i8, -2, 3, 127], &[2, 2])?;
    let (mut exact, mut scaled) = ([0i32; 4], [0.0f32; 4]);
    let options = MatmulOptions::new();
    kops::matmul(&a, &a, &mut ViewMut::new(&mut exact, &[2, 2])?, &options, Exec::new())?;
    assert_eq!(exact, [-5, -256, 384, 16123]);

    let (rows, columns) = (View::new(&[1.0f32, 2.0], &[2])?, View::new(&[0.5f32, 4.0], &[2])?);
    let options = options.scale_a(&rows).scale_b(&columns);
    kops::matmul(&a, &a, &mut ViewMut::new(&mut scaled, &[2, 2])?, &options, Exec::new())?;
    assert_eq!(scaled, [-2.5, -1024.0, 384.0, 128_984.0]);
    Ok(())
}

#[test]
fn a_mismatch_names_its_argument_and_writes_nothing() {
    let (a, mut out) = (Array::sample(&[2, 3], 0), Array::sample(&[2, 3], 0));
    let options = MatmulOptions::new();
    let result = kops::matmul(&a.view(), &a.view(), &mut out.view_mut(), &options, Exec::new());
    assert_invalid(result, "kops_matmul: b: expected 3 rows");
    assert_close(&out, &a);
}

#[test]
fn softmax_and_its_gradient_follow_every_option() -> Result<()> {
    let [x, bias, dout] = [0, 1, 2].map(|seed| Array::sample(&[3, 2], seed));
    let keep = [true, false, true];
    let (bias_view, mask) = (bias.view(), View::new(&keep, &[3, 1])?);

    for log in [false, true] {
        let options =
            SoftmaxOptions::new().axis(0).scale(0.7).bias(&bias_view).mask(&mask).log(log);
        let reference = |x: &Array| {
            let weight = |i, j| f64::from(keep[i]) * (0.7 * x.at([i, j]) + bias.at([i, j])).exp();
            let finish = if log { f64::ln } else { |probability| probability };
            Array::from_fn([3, 2], |[i, j]| finish(weight(i, j) / sum(3, |i| weight(i, j))))
        };
        let (mut out, mut reused) = (Array::blank(&[3, 2]), x.clone());
        kops::softmax(&x.view(), &mut out.view_mut(), &options, Exec::new())?;
        kops::softmax(InPlace, &mut reused.view_mut(), &options, Exec::new())?;
        assert_close(&out, &reference(&x));
        assert_close(&reused, &out);

        let expected = x.gradient_of(|x| {
            let out = reference(x);
            [0, 1, 4, 5].iter().map(|&kept| out.values[kept] * dout.values[kept]).sum()
        });
        let (mut on_dout, mut on_out) = (dout.clone(), out.clone());
        let (dout, out) = (dout.view(), out.view());
        kops::softmax_backward(InPlace, &out, &mut on_dout.view_mut(), &options, Exec::new())?;
        kops::softmax_backward(&dout, InPlace, &mut on_out.view_mut(), &options, Exec::new())?;
        assert_close(&on_dout, &expected);
        assert_close(&on_out, &expected);
    }
    Ok(())
}
