use crate::{Exec, Input, Result, ViewMut, sys};

/// `out = x + y`, broadcasting, in one float type. Either input may be [`InPlace`](crate::InPlace).
pub fn add<'x, 'y>(
    x: impl Into<Input<'x>>,
    y: impl Into<Input<'y>>,
    out: &mut ViewMut<'_>,
    exec: Exec<'_>,
) -> Result<()> {
    let (x, y) = (x.into(), y.into());
    exec.run(out.device(), |exec| {
        // SAFETY: see the `ops` module.
        unsafe { sys::kops_add(x.arg(out).ptr(), y.arg(out).ptr(), out.arg().ptr(), exec) }
    })
}
