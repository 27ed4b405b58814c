//! Arrays by name, on their way in.

use forge_engine::data::{Cells, Supplied, SuppliedArray};
use ndarray::{ArrayRef, Dimension, arr0};

/// Named scalars and arrays: a model's data, or a value for each of its parameters.
///
/// ```
/// use forge::ndarray::array;
///
/// let data = forge::Values::new()
///     .scalar("K", 2)
///     .array("X", &array![[0.5, 1.0], [1.5, -2.0]])
///     .array("county", &array!["Aitkin", "Anoka"]);
/// ```
#[derive(Clone, Debug)]
pub struct Values(pub(super) Supplied);

impl Values {
    /// None so far.
    pub fn new() -> Values {
        Values(Supplied::new("the values given"))
    }

    /// Adds a copy of an array, which may have any layout in memory. It replaces one of that name.
    #[must_use]
    pub fn array<T: Element, D: Dimension>(mut self, name: &str, array: &ArrayRef<T, D>) -> Values {
        let array = SuppliedArray::whole(array.shape().to_vec(), T::cells(array.iter()));
        self.0.insert(name, Some(array));
        self
    }

    /// Adds a single value.
    #[must_use]
    pub fn scalar(self, name: &str, value: impl Element) -> Values {
        self.array(name, &arr0(value))
    }
}

impl Default for Values {
    fn default() -> Values {
        Values::new()
    }
}

/// What [`Values`] can hold: numbers, and text as the labels of an `index`.
pub trait Element: sealed::Element {}

mod sealed {
    pub trait Element: Sized {
        fn cells<'a>(elements: impl Iterator<Item = &'a Self>) -> super::Cells
        where
            Self: 'a;
    }
}

macro_rules! elements {
    ($($constructor:ident: $($element:ty),*;)*) => {$($(
        impl Element for $element {}

        impl sealed::Element for $element {
            fn cells<'a>(elements: impl Iterator<Item = &'a Self>) -> Cells
            where
                Self: 'a,
            {
                Cells::$constructor(elements.cloned().map(Into::into))
            }
        }
    )*)*};
}

elements! {
    reals: f64, f32;
    ints: i64, i32, u32, bool;
    texts: String, &str;
}
