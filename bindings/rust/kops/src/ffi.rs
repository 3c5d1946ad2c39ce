//! Conversions between Rust's values and C's.

use std::ffi::{CStr, CString, c_char};

use crate::error::invalid;
use crate::{Result, sys};

pub(crate) fn optional_f64(value: Option<f64>) -> sys::kops_optional_f64 {
    sys::kops_optional_f64 { value: value.unwrap_or(0.0), is_set: value.is_some().into() }
}

pub(crate) fn optional_i64(value: Option<i64>) -> sys::kops_optional_i64 {
    sys::kops_optional_i64 { value: value.unwrap_or(0), is_set: value.is_some().into() }
}

/// For counts that mean "more than any tensor has", or are refused, long before `i64::MAX`.
pub(crate) fn saturate(count: usize) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}

pub(crate) fn c_string(name: &str, text: &[u8]) -> Result<CString> {
    CString::new(text).map_err(|error| {
        invalid!("{name}: expected no NUL byte, got one at position {}", error.nul_position())
    })
}

/// # Safety
/// `text` must be a C string.
pub(crate) unsafe fn copy_text(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// # Safety
/// `texts` must hold `count` C strings. It may be null if there are none.
pub(crate) unsafe fn copy_texts(texts: *const *const c_char, count: usize) -> Vec<String> {
    // SAFETY: the caller's promise.
    (0..count).map(|index| unsafe { copy_text(*texts.add(index)) }).collect()
}
