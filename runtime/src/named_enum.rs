//! Enums whose variants can be listed and named.

/// Declares a public enum from a table of its variants and their names.
#[macro_export]
macro_rules! named_enum {
    ($(#[$doc:meta])* $kind:ident { $($(#[$about:meta])* $variant:ident = $name:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$doc])*
        pub enum $kind {
            $($(#[$about])* $variant,)*
        }

        impl $kind {
            /// In order, so that `ALL[variant as usize]` is the variant.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}
