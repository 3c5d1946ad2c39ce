use kops::{AttentionGradients, AttentionOptions, ErrorKind, Exec, Layout, Result, View};

use crate::support::{Array, assert_close, assert_invalid, read, sum};

/// `out` and `lse`.
pub type Results = (Array, Array);

pub fn attend([q, k, v]: [View<'_>; 3], options: &AttentionOptions<'_>) -> Result<Results> {
    let (batch, rows_and_heads) = q.shape().split_at(q.shape().len() - 3);
    let mut out = Array::blank(q.shape());
    let mut lse = Array::blank(&[batch, &[rows_and_heads[1], rows_and_heads[0]]].concat());
    let (mut out_view, mut lse_view) = (out.view_mut(), lse.view_mut());
    kops::attention(&q, &k, &v, &mut out_view, Some(&mut lse_view), options, Exec::new())?;
    Ok((out, lse))
}

/// Attention of one sequence over one key head. `score` maps `q.k` at `[h, i, j]` to a logit.
fn reference(
    [q, k, v]: [&Array; 3],
    score: impl Fn(f64, [usize; 3]) -> f64,
    sink: impl Fn(usize) -> f64,
) -> Results {
    let ([_, queries, heads, channels], keys) = (q.shape[..].try_into().unwrap(), k.shape[1]);
    let weight = |h, i, j| {
        score(sum(channels, |d| q.at([0, i, h, d]) * k.at([0, j, 0, d])), [h, i, j]).exp()
    };
    let total = |h, i| sum(keys, |j| weight(h, i, j)) + sink(h).exp();
    let out = Array::from_fn([1, queries, heads, channels], |[_, i, h, d]| {
        sum(keys, |j| weight(h, i, j) * v.at([0, j, 0, d])) / total(h, i)
    });
    (out, Array::from_fn([1, heads, queries], |[_, h, i]| total(h, i).ln()))
}

const HIDDEN: f64 = f64::NEG_INFINITY;

/// Two query heads over one key head, of 4 channels.
pub fn inputs(queries: usize, keys: usize) -> [Array; 3] {
    let keys = [1, keys, 1, 4];
    [Array::sample(&[1, queries, 2, 4], 0), Array::sample(&keys, 1), Array::sample(&keys, 2)]
}

#[track_caller]
pub fn assert_same(actual: &Results, expected: &Results) {
    assert_close(&actual.0, &expected.0);
    assert_close(&actual.1, &expected.1);
}

#[test]
fn every_term_of_the_score_applies() -> Result<()> {
    let inputs = inputs(4, 7);
    let (bias, slopes, sinks) =
        (Array::sample(&[4, 7], 3), Array::sample(&[2], 4), Array::sample(&[2], 5));
    let keep = [true, true, true, false, true, true, true];
    let mask = View::new(&keep, &[7])?;
    let (bias_view, slopes_view, sinks_view) = (bias.view(), slopes.view(), sinks.view());
    let options = AttentionOptions::new()
        .scale(0.8)
        .softcap(1.5)
        .q_position(1)
        .window_left(1)
        .window_right(2)
        .bias(&bias_view)
        .mask(&mask)
        .alibi_slopes(&slopes_view)
        .sinks(&sinks_view);

    let score = |dot: f64, [h, i, j]: [usize; 3]| {
        let ahead = j as f64 - (i + 1) as f64;
        if !keep[j] || !(-1.0..=2.0).contains(&ahead) {
            return HIDDEN;
        }
        1.5 * (0.8 * dot / 1.5).tanh() + bias.at([i, j]) - slopes.at([h]) * ahead.abs()
    };
    let expected = reference(inputs.each_ref(), score, |h| sinks.at([h]));
    assert_same(&attend(inputs.each_ref().map(Array::view), &options)?, &expected);
    Ok(())
}

#[test]
fn a_layout_and_causality_hide_keys() -> Result<()> {
    let inputs = inputs(20, 20);
    let diagonal = Layout::new(&View::new(&[1u8, 0, 0, 1], &[2, 2])?, 16)?;
    let options = AttentionOptions::new().causal(true).window_left(usize::MAX).layout(&diagonal);
    let score = |dot, [_, i, j]: [usize; 3]| {
        if j <= i && j / 16 == i / 16 { dot / 2.0 } else { HIDDEN }
    };
    let expected = reference(inputs.each_ref(), score, |_| HIDDEN);
    assert_same(&attend(inputs.each_ref().map(Array::view), &options)?, &expected);
    Ok(())
}

#[test]
fn packed_sequences_use_their_own_rows() -> Result<()> {
    let [q, k, v] = inputs(5, 8).map(|array| read(array.view().select(0, 0).unwrap()));
    let indices = View::new(&[1i32, 2, 3, 4], &[4, 1])?;
    let [q_starts, q_lens, k_starts, k_lens] = [0, 1, 2, 3].map(|i| indices.select(0, i).unwrap());
    let options = AttentionOptions::new().q_starts(&q_starts).q_lens(&q_lens).max_q_len(2);
    let options = options.k_starts(&k_starts).k_lens(&k_lens).max_k_len(4);
    let (out, _) = attend([q.view(), k.view(), v.view()], &options)?;

    let rows =
        |array: &Array, range| read(array.view().slice(0, range).unwrap().insert_axis(0).unwrap());
    let alone = [&rows(&q, 1..3), &rows(&k, 3..7), &rows(&v, 3..7)];
    assert_close(&rows(&out, 1..3), &reference(alone, |dot, _| dot / 2.0, |_| HIDDEN).0);
    assert!(rows(&out, 3..5).values.iter().all(|untouched| untouched.is_nan()));

    let too_long = View::new(&[6i64], &[1])?;
    assert_invalid(attend([q.view(), k.view(), v.view()], &options.k_lens(&too_long)), "k_lens[0]");
    Ok(())
}

#[test]
fn dropout_follows_its_seed() -> Result<()> {
    let inputs = inputs(16, 1);
    let views = inputs.each_ref().map(Array::view);
    let options = AttentionOptions::new().dropout(0.5);
    let (out, _) = attend(views, &options.seed(7))?;

    // With one key, a row is either dropped or twice the value.
    let doubled: Vec<_> = inputs[2].values.iter().map(|value| 2.0 * value).collect();
    let kept = out.values.chunks(4).filter(|row| **row == doubled).count();
    let dropped = out.values.chunks(4).filter(|row| **row == [0.0; 4]).count();
    assert!(kept > 0 && dropped > 0 && kept + dropped == 32);
    assert_close(&attend(views, &options.seed_tensor(&View::new(&[7i64], &[1])?))?.0, &out);
    assert_ne!(attend(views, &options.seed(8))?.0.values, out.values);
    Ok(())
}

#[test]
fn gradients_match_central_differences() -> Result<()> {
    let [q, k, v] = inputs(3, 4);
    let tensors = [q, k, v, Array::sample(&[3, 4], 3), Array::sample(&[2], 4)];
    let (dout, dlse) = (Array::sample(&[1, 3, 2, 4], 5), Array::sample(&[1, 2, 3], 6));
    let expected = |index: usize| {
        tensors[index].gradient_of(|moved| {
            let mut tensors = tensors.each_ref();
            tensors[index] = moved;
            let [q, k, v, bias, sinks] = tensors;
            let score = |dot, [_, i, j]: [usize; 3]| dot / 2.0 + bias.at([i, j]);
            let (out, lse) = reference([q, k, v], score, |h| sinks.at([h]));
            out.dot(&dout) + lse.dot(&dlse)
        })
    };

    let [q, k, v, bias, sinks] = tensors.each_ref().map(Array::view);
    let options = AttentionOptions::new().bias(&bias).sinks(&sinks);
    let (out, lse) = attend([q, k, v], &options)?;
    let [mut dq, mut dbias, mut dsinks] = [q, bias, sinks].map(|like| Array::blank(like.shape()));
    let mut interleaved = Array::blank(&[1, 4, 2, 4]);
    let (mut dk, mut dv) = interleaved.view_mut().split_at(2, 1)?;
    kops::attention_backward(
        &dout.view(),
        &q,
        &k,
        &v,
        &out.view(),
        &lse.view(),
        Some(&dlse.view()),
        AttentionGradients::new(&mut dq.view_mut(), &mut dk, &mut dv)
            .dbias(&mut dbias.view_mut())
            .dsinks(&mut dsinks.view_mut()),
        &options,
        Exec::new(),
    )?;
    for (index, actual) in [dq, read(dk.view()), read(dv.into()), dbias, dsinks].iter().enumerate()
    {
        assert_close(actual, &expected(index));
    }
    Ok(())
}

#[test]
fn extreme_numbers_are_harmless_or_refused() -> Result<()> {
    let inputs = inputs(3, 5);
    let (views, plain) = (inputs.each_ref().map(Array::view), AttentionOptions::new());
    let expected = attend(views, &plain)?;
    let unbounded = plain.window_right(usize::MAX).max_q_len(usize::MAX).max_k_len(usize::MAX);
    assert_same(&attend(views, &unbounded)?, &expected);
    assert_invalid(attend(views, &plain.causal(true).q_position(i64::MAX)), "q_position");
    assert_invalid(attend(views, &plain.dropout(f64::NAN)), "dropout");
    Ok(())
}

#[test]
fn a_broadcast_cannot_overflow_the_workspace() -> Result<()> {
    let endless = View::new(&[1.0f64], &[])?.broadcast(&[1, 1, 1, 1 << 58])?;
    let (v, mut out) = (Array::sample(&[1, 1, 1, 1], 0), Array::blank(&[1, 1, 1, 1]));
    let (options, exec) = (AttentionOptions::new(), Exec::new().kernel("flash"));
    let result =
        kops::attention(&endless, &endless, &v.view(), &mut out.view_mut(), None, &options, exec);
    assert_eq!(result.unwrap_err().kind(), ErrorKind::NoMemory);
    Ok(())
}
