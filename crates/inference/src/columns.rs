//! The elements of a model's variables, as the columns of a table of draws.

use crate::density::{Density, Evaluator, Variable};

/// One element of a variable.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub variable: &'a Variable,
    /// Its place in what `Evaluator::record` fills.
    pub slot: usize,
    /// Its place in the variable, first index fastest.
    pub element: usize,
}

/// The first element of a parameter that an unconstrained coordinate moves, with its value at
/// `position`, or else at zero.
pub fn moved_by(
    coordinate: usize,
    position: Option<&[f64]>,
    density: &dyn Density,
    evaluator: &mut dyn Evaluator,
) -> Option<(String, f64)> {
    let mut position = position.map_or_else(|| vec![0.0; density.dimension()], Vec::from);
    let [mut before, mut after] =
        [(); 2].map(|()| vec![0; density.variables().iter().map(Variable::elements).sum()]);
    evaluator.record(&position, 0, &mut before).ok()?;
    position[coordinate] += 0.5 + 1e-6 * position[coordinate].abs();
    evaluator.record(&position, 0, &mut after).ok()?;
    let columns = of(density.variables(), &[]);
    let mut parameters = columns.iter().filter(|column| column.variable.is_parameter);
    let moved = parameters.find(|column| before[column.slot] != after[column.slot])?;
    Some((moved.name(), f64::from_bits(before[moved.slot])))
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

    /// Such as `L[2,1]`, `alpha[AITKIN]` or `M["a,b",c]`. No two elements have the same.
    pub fn name(&self) -> String {
        let Variable { name, axes, .. } = self.variable;
        // With labels on one axis only, a comma can belong to no other.
        let may_clash = axes.iter().filter(|axis| axis.labels.is_some()).count() > 1;
        let labels =
            indices(self.variable, self.element).zip(axes).map(|(index, axis)| {
                match axis.labels.as_ref().and_then(|labels| labels.get(index)) {
                    Some(label) if may_clash && (label.contains(',') || label.starts_with('"')) => {
                        format!("\"{}\"", label.replace('"', "\"\""))
                    }
                    Some(label) => label.clone(),
                    None => (index + 1).to_string(),
                }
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

/// The elements of the variables named in `keep`, or of all if it is empty, in a chain file's order.
pub fn of<'a>(variables: &'a [Variable], keep: &[String]) -> Vec<Column<'a>> {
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
    columns
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::density::Axis;

    /// An axis with no labels has two positions.
    fn names(axes: &[&[&str]]) -> Vec<String> {
        let axis = |labels: &&[&str]| Axis {
            name: None,
            length: if labels.is_empty() { 2 } else { labels.len() },
            labels: (!labels.is_empty()).then(|| labels.iter().map(|&one| one.into()).collect()),
        };
        let axes = axes.iter().map(axis).collect();
        let variable = Variable { name: "M".into(), is_parameter: true, is_int: false, axes };
        (0..variable.elements()).map(|slot| Column::at(&variable, slot).name()).collect()
    }

    #[test]
    fn labels_are_quoted_only_where_they_could_run_together() {
        assert_eq!(names(&[&["Lee, A", "\"B\""]]), ["M[Lee, A]", "M[\"B\"]"]);
        assert_eq!(names(&[&["Lee, A"], &[]]), ["M[Lee, A,1]", "M[Lee, A,2]"]);
        assert_eq!(names(&[&["a,b", "6\""], &["[c]"]]), ["M[\"a,b\",[c]]", "M[6\",[c]]"]);
    }

    #[test]
    fn no_labels_give_two_elements_one_name() {
        let pieces = ["", "1", ",", "\"", "]"];
        let words = pieces.map(|a| pieces.map(|b| pieces.map(|c| format!("{a}{b}{c}"))));
        let labels = words.as_flattened().as_flattened().iter().map(String::as_str);
        let labels = Vec::from_iter(BTreeSet::from_iter(labels));
        for axes in [[&labels[..], &labels, &labels], [&[], &labels, &[]], [&labels, &[], &labels]]
        {
            let names = names(&axes);
            assert_eq!(BTreeSet::from_iter(&names).len(), names.len());
        }
    }
}
