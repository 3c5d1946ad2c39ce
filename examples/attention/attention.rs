//! Causal attention, in which two query heads share one key head. The programs beside this one do
//! the same in C, Python and Julia, and all print expected.txt.

use kops::{AttentionOptions, Exec, View, ViewMut};

const TOKENS: usize = 4;
const HEADS: usize = 2;
const CHANNELS: usize = 4;

/// Returns `[1, TOKENS, heads, CHANNELS]` values that are exact in every language.
fn sample(heads: usize, step: usize) -> Vec<f32> {
    (0..TOKENS * heads * CHANNELS).map(|n| ((n * step % 11) as f32 - 5.0) / 4.0).collect()
}

fn main() -> kops::Result<()> {
    let (queries, keys, values) = (sample(HEADS, 3), sample(1, 5), sample(1, 7));
    let mut results = vec![0.0f32; queries.len()];

    let q = View::new(&queries, &[1, TOKENS, HEADS, CHANNELS])?;
    let k = View::new(&keys, &[1, TOKENS, 1, CHANNELS])?;
    let v = View::new(&values, k.shape())?;
    let mut out = ViewMut::new(&mut results, q.shape())?;

    let options = AttentionOptions::new().causal(true);
    kops::attention(&q, &k, &v, &mut out, None, &options, Exec::new())?;

    for (row, channels) in results.chunks(CHANNELS).enumerate() {
        print!("token {}, head {}:", row / HEADS, row % HEADS);
        for value in channels {
            print!(" {value:.4}");
        }
        println!();
    }
    Ok(())
}
