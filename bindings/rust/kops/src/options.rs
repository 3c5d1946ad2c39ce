/// Defines a struct of options that can gain fields, with a setter of the same name for each.
/// A field is declared as `name: Type = default`, or as `name?: Type` for an `Option` of that type.
macro_rules! options {
    (
        $(#[$meta:meta])*
        pub struct $name:ident<$lifetime:lifetime> {
            $($(#[$doc:meta])* $field:ident $(?: $optional:ty)? $(: $plain:ty = $default:expr)?,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug)]
        #[must_use]
        pub struct $name<$lifetime> {
            $($(#[$doc])* pub $field: $(Option<$optional>)? $($plain)?,)*
            // Being private, it rules out literals. It also lets any struct gain its first tensor.
            borrows: std::marker::PhantomData<&$lifetime ()>,
        }

        impl<$lifetime> $name<$lifetime> {
            /// The defaults.
            pub const fn new() -> Self {
                Self {
                    $($field: $(None::<$optional>)? $($default)?,)*
                    borrows: std::marker::PhantomData,
                }
            }

            $(
                $(#[$doc])*
                pub const fn $field(mut self, $field: $($optional)? $($plain)?) -> Self {
                    $(self.$field = Some::<$optional>($field);)?
                    $(self.$field = $field as $plain;)?
                    self
                }
            )*
        }

        impl<$lifetime> Default for $name<$lifetime> {
            fn default() -> Self {
                Self::new()
            }
        }
    };
}
