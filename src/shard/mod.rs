//! Which axes of the data are rows.

mod axes;

pub use axes::row_axes;
