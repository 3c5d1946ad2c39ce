use kops::{Bf16, Exec, F8E4M3Fn, F8E5M2, F16, MatmulOptions, Result, View, ViewMut};

/// Checks every finite value, and the rounding on each side of every midpoint.
macro_rules! assert_rounds_to_nearest_even {
    ($float:ty, $largest:expr) => {
        for bits in 0..$largest {
            let (low, high) = (<$float>::from_bits(bits), <$float>::from_bits(bits + 1));
            assert!(low < high);
            let middle = ((f64::from(low) + f64::from(high)) / 2.0) as f32;
            let rounded = [low.to_f32(), middle.next_down(), middle, middle.next_up()];
            let expected = [bits, bits, bits + bits % 2, bits + 1];
            assert_eq!(rounded.map(|value| <$float>::from_f32(value).to_bits()), expected);
            assert_eq!(<$float>::from_f32(-high.to_f32()).to_f32(), -high.to_f32());
        }
        assert!(<$float>::from_f32(f32::from_bits(0x7f80_0001)).to_f32().is_nan());
        assert_eq!(<$float>::from_f32(f32::from_bits(1)).to_bits(), 0);
        assert!(<$float>::from_f32(-0.0).to_f32().is_sign_negative());
    };
}

#[test]
fn conversions_round_to_nearest_even() {
    assert_rounds_to_nearest_even!(F16, 0x7bff);
    assert_rounds_to_nearest_even!(Bf16, 0x7f7f);
    assert_rounds_to_nearest_even!(F8E4M3Fn, 0x7e);
    assert_rounds_to_nearest_even!(F8E5M2, 0x7b);
}

#[test]
fn overflow_gives_infinity_or_nan() {
    assert_eq!(F16::from_f32(65519.0).to_f32(), 65504.0);
    assert_eq!(F16::from_f32(65520.0).to_f32(), f32::INFINITY);
    assert_eq!(Bf16::from_f32(f32::MIN).to_f32(), f32::NEG_INFINITY);
    assert_eq!(F8E5M2::from_f32(f32::INFINITY).to_f32(), f32::INFINITY);
    assert_eq!(F8E4M3Fn::from_f32(464.0).to_f32(), 448.0);
    assert!(F8E4M3Fn::from_f32(465.0).to_f32().is_nan());
}

/// Has the library widen each finite positive value, by a product with one.
macro_rules! assert_library_agrees {
    ($float:ty, $bits:expr) => {
        let bits: Vec<_> = $bits.collect();
        let (values, one) = (<$float>::from_bits_slice(&bits), [<$float>::from_f32(1.0)]);
        let mut wide = vec![0.0f32; bits.len()];
        kops::matmul(
            &View::new(values, &[bits.len(), 1])?,
            &View::new(&one, &[1])?,
            &mut ViewMut::new(&mut wide, &[bits.len()])?,
            &MatmulOptions::new(),
            Exec::new(),
        )?;
        assert!(values.iter().map(|value| value.to_f32()).eq(wide));
    };
}

#[test]
fn the_library_reads_the_same_values() -> Result<()> {
    assert_library_agrees!(F16, 0..=0x7bff);
    assert_library_agrees!(Bf16, 0x80..=0x7f7f); // bf16 dot products flush subnormals.
    assert_library_agrees!(F8E4M3Fn, 0..=0x7e);
    assert_library_agrees!(F8E5M2, 0..=0x7b);
    Ok(())
}

#[test]
fn bits_serve_as_an_output() -> Result<()> {
    let (x, mut bits) = ([1.5, -0.25].map(F16::from_f32), [0u16; 2]);
    let x = View::new(&x, &[2])?;
    kops::add(&x, &x, &mut ViewMut::new(F16::from_bits_slice_mut(&mut bits), &[2])?, Exec::new())?;
    assert_eq!(bits, [0x4200, 0xb800]);
    Ok(())
}
