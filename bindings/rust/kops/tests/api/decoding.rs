use kops::{AppendKvOptions, AttentionOptions, ErrorKind, Exec, InPlace, MergePart, Result, View};

use crate::attention::{assert_same, attend, inputs};
use crate::support::{Array, assert_close, assert_invalid, read};

#[test]
fn merged_parts_equal_the_whole() -> Result<()> {
    let inputs = inputs(3, 7);
    let [q, k, v] = inputs.each_ref().map(Array::view);
    let options = AttentionOptions::new();
    let whole = attend([q, k, v], &options)?;
    let mut first = attend([q, k.slice(1, ..3)?, v.slice(1, ..3)?], &options)?;
    let second = attend([q, k.slice(1, 3..)?, v.slice(1, 3..)?], &options)?;
    let (second_out, second_lse) = (second.0.view(), second.1.view());
    let second = MergePart::new(&second_out, &second_lse);

    let mut out = Array::blank(q.shape());
    let (first_out, first_lse) = (first.0.view(), first.1.view());
    let parts = [MergePart::new(&first_out, &first_lse), second];
    kops::merge_attention(&parts, &mut out.view_mut(), None, Exec::new())?;
    assert_close(&out, &whole.0);

    let running = [second, MergePart::new(InPlace, InPlace)];
    let mut merge = |parts| kops::merge_attention(parts, &mut out.view_mut(), None, Exec::new());
    assert_invalid(merge(&running), "parts[1] is in place");
    assert_invalid(merge(&[]), "at least 1 part");
    let too_many = [second; kops::MAX_MERGE_PARTS + 1];
    assert_eq!(merge(&too_many).unwrap_err().kind(), ErrorKind::Unsupported);

    let (mut out, mut lse) = (first.0.view_mut(), first.1.view_mut());
    kops::merge_attention(&running, &mut out, Some(&mut lse), Exec::new())?;
    assert_same(&first, &whole);
    Ok(())
}

#[test]
fn appended_rows_are_found_through_the_page_table() -> Result<()> {
    let inputs = inputs(1, 6);
    let [q, k, v] = inputs.each_ref().map(Array::view);
    let (mut k_pages, mut v_pages) = (Array::blank(&[3, 2, 1, 4]), Array::blank(&[3, 2, 1, 4]));
    let mut append = |start: i32, len: i32, cached: i32, pages: [i32; 2]| {
        let (start, len, cached) = ([start], [len], [cached]);
        let (starts, lens) = (View::new(&start, &[1])?, View::new(&len, &[1])?);
        let (cached, table) = (View::new(&cached, &[1])?, View::new(&pages, &[1, 2])?);
        let options = AppendKvOptions::new().starts(&starts).lens(&lens).page_table(&table);
        let (mut k_cache, mut v_cache) = (k_pages.view_mut(), v_pages.view_mut());
        kops::append_kv(&k, &v, &cached, &mut k_cache, &mut v_cache, &options, Exec::new())
    };
    append(2, 1, 0, [2, 0])?;
    append(3, 2, 1, [2, 0])?;
    assert_invalid(append(0, 1, 3, [2, 3]), "page_table[0, 1]");
    assert_invalid(append(0, 2, 3, [2, 0]), "cache_lens[0]");
    assert_close(&read(v_pages.view().slice(0, 2..)?), &read(v.slice(1, 2..4)?));

    let (table, lens) = (View::new(&[2, 0], &[1, 2])?, View::new(&[3], &[1])?);
    let paged = AttentionOptions::new().page_table(&table).k_lens(&lens);
    let expected = attend([q, k.slice(1, 2..5)?, v.slice(1, 2..5)?], &AttentionOptions::new())?;
    assert_same(&attend([q, k_pages.view(), v_pages.view()], &paged)?, &expected);
    Ok(())
}
