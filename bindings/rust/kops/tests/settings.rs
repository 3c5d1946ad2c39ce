//! What belongs to the whole process, which would disturb the tests that run beside it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use kops::{ErrorKind, Exec, MatmulOptions, Origin, Report, SystemOptions, Tune, View, ViewMut};

#[test]
fn settings() -> kops::Result<()> {
    assert_eq!(kops::version(), env!("CARGO_PKG_VERSION"));
    threads()?;
    cache()?;
    system()
}

fn threads() -> kops::Result<()> {
    let default = kops::num_threads()?;
    kops::set_num_threads(3)?;
    assert_eq!(kops::set_num_threads(usize::MAX).unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(kops::num_threads()?, 3);
    kops::set_num_threads(0)?;
    assert_eq!(kops::num_threads()?, default);
    Ok(())
}

fn origin_under(tune: Tune) -> kops::Result<Origin> {
    let a = View::new(&[1.0f32; 64 * 64], &[64, 64])?;
    let (mut product, mut report) = ([0.0f32; 64 * 64], Report::default());
    let exec = Exec::new().tune(tune).report(&mut report);
    kops::matmul(&a, &a, &mut ViewMut::new(&mut product, &[64, 64])?, &MatmulOptions::new(), exec)?;
    assert_eq!(product, [64.0; 64 * 64]);
    Ok(report.origin)
}

fn cache() -> kops::Result<()> {
    let default = kops::cache_dir()?;
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join(std::process::id().to_string());
    let directory = root.join(OsStr::from_bytes(b"not UTF-8 \xff"));
    kops::set_cache_dir(&directory)?;
    assert_eq!(kops::set_cache_dir("a\0b").unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(kops::cache_dir()?.as_ref(), Some(&directory));

    assert_eq!(origin_under(Tune::Cached)?, Origin::Default);
    assert_eq!(origin_under(Tune::On)?, Origin::Tuned);
    assert_eq!(origin_under(Tune::Cached)?, Origin::Cached);
    assert_eq!(origin_under(Tune::Off)?, Origin::Default);
    assert!(directory.read_dir().unwrap().next().is_some());
    fs::remove_dir_all(root).unwrap();

    kops::reset_cache_dir()?;
    assert_eq!(kops::cache_dir()?, default);
    Ok(())
}

fn system() -> kops::Result<()> {
    let described = kops::describe_system(&SystemOptions::new())?;
    let tested = kops::describe_system(&SystemOptions::new().self_test(true))?;
    assert!(described.text.contains(kops::version()) && described.json.starts_with('{'));
    assert_ne!(tested.json, described.json);
    assert_eq!(tested.failures, 0, "{}", tested.text);
    Ok(())
}
