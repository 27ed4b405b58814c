//! The columns of a chain file, and where their values are in a recorded row.

use super::Error;
use crate::target::Variable;

/// Stan's sampler columns, which come before the variables.
pub const SAMPLER_COLUMNS: [&str; 7] = [
    "lp__",
    "accept_stat__",
    "stepsize__",
    "treedepth__",
    "n_leapfrog__",
    "divergent__",
    "energy__",
];
pub const LOG_DENSITY: usize = 0;
pub const STEP_SIZE: usize = 2;
pub const DEPTH: usize = 3;
pub const DIVERGENT: usize = 5;
pub const ENERGY: usize = 6;

/// One element of a variable.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub variable: &'a Variable,
    /// Its place in what `Evaluator::record` fills.
    pub slot: usize,
    /// Its place in the variable, first index fastest.
    pub element: usize,
}

impl<'a> Column<'a> {
    /// The element that is at `slot` when the variable lies alone, in row-major order.
    pub fn at(variable: &'a Variable, slot: usize) -> Self {
        let (element, _) = variable.axes.iter().rev().fold((0, slot), |(element, rest), axis| {
            (element * axis.length + rest % axis.length, rest / axis.length)
        });
        Column { variable, slot, element }
    }

    /// Such as `L.2.1`.
    pub fn heading(&self) -> String {
        let indices: String =
            indices(self.variable, self.element).map(|index| format!(".{}", index + 1)).collect();
        self.variable.name.clone() + &indices
    }

    /// Such as `L[2,1]` or `alpha[AITKIN]`.
    pub fn name(&self) -> String {
        let Variable { name, axes, .. } = self.variable;
        let labels = indices(self.variable, self.element).zip(axes).map(|(index, axis)| {
            let label = axis.labels.as_ref().and_then(|labels| labels.get(index));
            label.cloned().unwrap_or_else(|| (index + 1).to_string())
        });
        if axes.is_empty() {
            name.clone()
        } else {
            format!("{name}[{}]", labels.collect::<Vec<_>>().join(","))
        }
    }
}

fn indices(variable: &Variable, mut element: usize) -> impl Iterator<Item = usize> {
    variable.axes.iter().map(move |axis| {
        let index = element % axis.length;
        element /= axis.length;
        index
    })
}

/// The elements of the variables named in `keep`, or of all if it is empty, in the file's order.
pub fn columns<'a>(variables: &'a [Variable], keep: &[String]) -> Result<Vec<Column<'a>>, Error> {
    if let Some(name) =
        keep.iter().find(|&name| variables.iter().all(|variable| variable.name != *name))
    {
        let known = variables.iter().map(|variable| variable.name.clone()).collect();
        return Err(Error::UnknownVariable { name: name.clone(), known });
    }
    let (mut columns, mut first_slot) = (Vec::new(), 0);
    for variable in variables {
        if keep.is_empty() || keep.contains(&variable.name) {
            columns.extend((0..variable.elements()).map(|element| {
                let positions = indices(variable, element).zip(&variable.axes);
                let row_major =
                    positions.fold(0, |offset, (index, axis)| offset * axis.length + index);
                Column { variable, slot: first_slot + row_major, element }
            }));
        }
        first_slot += variable.elements();
    }
    Ok(columns)
}

/// The first line of a chain file after its comments, without the line's end.
pub fn header(columns: &[Column]) -> String {
    let headings =
        SAMPLER_COLUMNS.into_iter().map(String::from).chain(columns.iter().map(Column::heading));
    headings.collect::<Vec<_>>().join(",")
}
