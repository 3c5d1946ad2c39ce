use kops::{
    AttentionOptions, DType, Device, Error, ErrorKind, Exec, InPlace, Layout, MatmulOptions,
    Origin, Report, Result, View, ViewMut, Workspace,
};

use crate::support::assert_invalid;

const SIDE: usize = 96;

/// Squares a matrix of ones, and returns the one value that the result holds.
fn square(exec: Exec<'_>) -> Result<f32> {
    let ones = View::new(&[1.0f32; SIDE * SIDE], &[SIDE, SIDE])?;
    let mut product = vec![0.0f32; SIDE * SIDE];
    let mut out = ViewMut::new(&mut product, ones.shape())?;
    kops::matmul(&ones, &ones.transpose(0, 1)?, &mut out, &MatmulOptions::new().tf32(true), exec)?;
    assert!(product.iter().all(|&value| value == product[0]));
    Ok(product[0])
}

#[test]
fn a_report_keeps_its_text_and_each_candidate_can_be_forced() -> Result<()> {
    let mut report = Report::default();
    assert_eq!(square(Exec::new().dry_run(true).report(&mut report))?, 0.0);
    let copy = report.clone();
    assert!(report.candidates.contains(&report.kernel));
    assert!(!report.declined.is_empty());
    assert!(report.declined.iter().all(|it| !it.kernel.is_empty() && it.kernel != it.reason));

    for candidate in &report.candidates {
        let mut forced = Report::default();
        assert_eq!(square(Exec::new().kernel(candidate).report(&mut forced))?, SIDE as f32);
        assert_eq!((&forced.kernel, forced.origin), (candidate, Origin::Forced));
    }
    assert!(square(Exec::new().kernel("absent").report(&mut report)).is_err());
    assert_eq!(report, copy);
    assert_invalid(square(Exec::new().kernel("a\0b")), "exec.kernel: expected no NUL");
    Ok(())
}

#[test]
fn a_workspace_must_be_large_enough() -> Result<()> {
    let mut report = Report::default();
    square(Exec::new().deterministic(true).dry_run(true).report(&mut report))?;
    let mut workspace = Workspace::new(report.workspace_size)?;
    let mut exec = Exec::new().deterministic(true).dry_run(false).workspace(&mut workspace);
    assert_eq!([square(exec.reborrow())?, square(exec)?], [SIDE as f32; 2]);

    let mut small = Workspace::new(0)?;
    let exec = Exec::new().deterministic(true).workspace(&mut small);
    assert_invalid(square(exec), "exec.workspace_size");
    assert_eq!(Workspace::new(usize::MAX).unwrap_err().kind(), ErrorKind::NoMemory);
    Ok(())
}

#[test]
fn a_gpu_never_gets_a_host_workspace() -> Result<()> {
    let mut workspace = Workspace::new(64)?;
    for device in [Device::Cuda(0), Device::CudaManaged] {
        let mut out = ViewMut::placeholder(DType::F32, &[4], device)?;
        let result = kops::add(InPlace, InPlace, &mut out, Exec::new().workspace(&mut workspace));
        assert_invalid(result, "exec.workspace: expected memory on cuda");
    }
    Ok(())
}

#[test]
fn types_cross_threads() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(View, ViewMut, Layout, Workspace, Exec, AttentionOptions, Report, Error)>();
}
