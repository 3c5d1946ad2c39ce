use super::{Arg, View, ViewMut};

/// Stands for an input that is the output itself, where an operation allows that.
///
/// ```
/// use kops::{Exec, InPlace, View, ViewMut};
///
/// let mut sums = [1.0f32, 2.0];
/// let ten = View::new(&[10.0f32], &[])?;
/// kops::add(InPlace, &ten, &mut ViewMut::new(&mut sums, &[2])?, Exec::new())?;
/// assert_eq!(sums, [11.0, 12.0]);
/// # Ok::<(), kops::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct InPlace;

/// An input that may be in place: made from a `&`[`View`] or from [`InPlace`].
#[derive(Clone, Copy, Debug)]
pub struct Input<'a>(Option<&'a View<'a>>);

impl<'a> From<&'a View<'_>> for Input<'a> {
    fn from(view: &'a View<'_>) -> Self {
        Self(Some(view))
    }
}

impl From<InPlace> for Input<'_> {
    fn from(_: InPlace) -> Self {
        Self(None)
    }
}

impl Input<'_> {
    pub(crate) fn arg<'a>(&'a self, output: &'a ViewMut<'_>) -> Arg<'a> {
        self.apart().unwrap_or_else(|| output.arg())
    }

    /// The argument, unless it is in place.
    pub(crate) fn apart(&self) -> Option<Arg<'_>> {
        self.0.map(View::arg)
    }
}
