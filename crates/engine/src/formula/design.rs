//! The columns of a design matrix, and how large each one's coefficient could be.

use itertools::Itertools;

use super::fault;
use super::parse::Node;
use super::table::{Table, Values, moments};
use super::terms::{Term, Terms, is_same};
use super::text::{less, rounded};
use crate::Error;

/// A factor with more levels has an array of effects, and not a line for each.
const MOST_LEVELS: usize = 8;
const MOST_COLUMNS: usize = 200;
/// Below this share of its length, what the earlier columns leave of one is rounding.
const DEPENDENT: f64 = 1e-9;
/// An indicator is taken to vary at least so much, so that a rare level gets no absurd prior.
const LEAST_SPREAD: f64 = 0.35;

pub struct Design {
    /// Any intercept is first, and has no code.
    pub columns: Vec<Predictor>,
    /// The long factors' places in the table, each with whether its first level is the reference.
    pub arrays: Vec<(usize, bool)>,
}

pub struct Predictor {
    pub values: Values,
    /// What has been taken from it.
    pub centre: f64,
    /// The size of a coefficient that moves the outcome by about 1, after what the other columns
    /// can undo. Absent where they can undo it all.
    pub unit: Option<f64>,
}

impl Design {
    /// A design `of_fixed` effects centres its plain numbers, and may have arrays.
    pub fn new(terms: &Terms, table: &mut Table, of_fixed: bool) -> Result<Design, Error> {
        let one = Values {
            name: "intercept".into(),
            code: String::new(),
            rows: vec![1.0; table.rows],
            is_indicator: true,
        };
        let mut design = Design { columns: Vec::new(), arrays: Vec::new() };
        design.columns.extend(terms.has_intercept.then(|| Predictor {
            values: one.clone(),
            centre: 0.0,
            unit: None,
        }));
        let mut spans_intercept = terms.has_intercept;
        for term in &terms.fixed {
            let (mut parts, mut is_all_factors) = (Vec::new(), true);
            for variable in term {
                let rest = Vec::from_iter(term.iter().filter(|other| *other != variable).cloned());
                let Some(at) = table.factor_of(variable)? else {
                    parts.push(table.numbers(variable)?);
                    is_all_factors = false;
                    continue;
                };
                let has_reference =
                    if rest.is_empty() { spans_intercept } else { has(terms, &rest) };
                let levels =
                    table.columns[at].factor.as_ref().map_or(0, |factor| factor.labels.len());
                if levels < 2 {
                    return Err(fault(format!("`{variable}` has one level")));
                } else if of_fixed && rest.is_empty() && levels > MOST_LEVELS {
                    design.arrays.push((at, has_reference));
                } else if levels > MOST_COLUMNS {
                    return Err(too_many(term));
                } else {
                    parts.push(table.indicators(at).split_off(has_reference.into()));
                }
            }
            // As in `a:b` alone: all of its cells together would repeat the intercept.
            let mut marginals = term.iter().map(|left_out| {
                Vec::from_iter(term.iter().filter(|one| *one != left_out).cloned())
            });
            let has_reference_cell = is_all_factors
                && spans_intercept
                && term.len() > 1
                && !marginals.any(|rest| has(terms, &rest));
            spans_intercept |= is_all_factors;
            if parts.is_empty() {
                continue;
            }
            if parts.iter().fold(1, |all: usize, part| all.saturating_mul(part.len()))
                > MOST_COLUMNS - design.columns.len()
            {
                return Err(too_many(term));
            }
            let may_centre = of_fixed && terms.has_intercept && term.len() == 1;
            for parts in parts.iter().multi_cartesian_product().skip(has_reference_cell.into()) {
                design.columns.push(Predictor::new(&parts, may_centre));
            }
        }
        design.measure(table.rows)?;
        Ok(design)
    }

    /// Finds each `unit`, which is the standard error of a least-squares fit to one row's worth of
    /// data, by Gram and Schmidt's method.
    fn measure(&mut self, rows: usize) -> Result<(), Error> {
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let count = self.columns.len();
        // Each orthonormal vector, and the combination of the columns that it is.
        let mut basis: Vec<(Vec<f64>, Vec<f64>)> = Vec::new();
        for (at, Predictor { values, unit, .. }) in self.columns.iter_mut().enumerate() {
            let (mut left, mut combination) = (values.rows.clone(), vec![0.0; count]);
            combination[at] = 1.0;
            for (vector, its) in &basis {
                let share = dot(&left, vector);
                left.iter_mut().zip(vector).for_each(|(own, other)| *own -= share * other);
                combination.iter_mut().zip(its).for_each(|(own, other)| *own -= share * other);
            }
            let length = dot(&left, &left).sqrt();
            if length > DEPENDENT * dot(&values.rows, &values.rows).sqrt() {
                left.iter_mut().chain(&mut combination).for_each(|own| *own /= length);
                basis.push((left, combination));
                *unit = Some(0.0);
            } else if !values.code.contains("==") {
                return Err(fault(format!(
                    "`{}` is constant, or follows from the terms before it",
                    values.name
                )));
            }
        }
        for (at, Predictor { values, unit, .. }) in self.columns.iter_mut().enumerate() {
            let variance: f64 = basis.iter().map(|(_, combination)| combination[at].powi(2)).sum();
            let sd = moments(&values.rows).1;
            let damping =
                if values.is_indicator && sd > 0.0 { (sd / LEAST_SPREAD).min(1.0) } else { 1.0 };
            *unit = unit.map(|_| (variance * rows as f64).sqrt() * damping);
        }
        Ok(())
    }
}

impl Predictor {
    fn new(parts: &[&Values], may_centre: bool) -> Predictor {
        let product = |row: usize| parts.iter().map(|part| part.rows[row]).product();
        let mut values = Values {
            name: parts.iter().map(|part| &part.name).join("_"),
            code: parts.iter().map(|part| &part.code).join(" * "),
            rows: (0..parts[0].rows.len()).map(product).collect(),
            is_indicator: parts.iter().all(|part| part.is_indicator),
        };
        let (mean, sd) = moments(&values.rows);
        let centre = if may_centre && !values.is_indicator { rounded(mean, sd) } else { 0.0 };
        if centre != 0.0 {
            values.code = format!("({} {})", values.code, less(centre));
            values.rows.iter_mut().for_each(|value| *value -= centre);
        }
        Predictor { values, centre, unit: None }
    }

    /// The size of its coefficient for a change of about 1.
    pub fn size(&self) -> f64 {
        self.unit.unwrap_or(Self::OF_A_LEVEL)
    }

    pub const OF_A_LEVEL: f64 = 1.0 / LEAST_SPREAD;
}

fn has(terms: &Terms, term: &[Node]) -> bool {
    terms.fixed.iter().any(|other| is_same(other, term))
}

fn too_many(term: &Term) -> Error {
    let term = term.iter().join(":");
    let help = "Let it vary by group instead, as in `(1 | a:b)` or `(x | g)`.";
    Error {
        help: Some(help.into()),
        ..fault(format!("with `{term}` there are over {MOST_COLUMNS} coefficients"))
    }
}
