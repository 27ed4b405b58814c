//! Results in the groups, and under the names, that ArviZ expects.

use forge_inference::density::{Axis, Variable};
use forge_inference::nuts::SAMPLER_COLUMNS;
use forge_inference::nuts::column::DEPTH;

use super::{Manifest, PosteriorRun};
use crate::Error;
use crate::bind::require_memory;

pub const SAMPLE_DIMENSIONS: [&str; 2] = ["chain", "draw"];

/// The sampler's columns in their order, and then one that follows from them.
const STATISTICS: [(&str, Kind); SAMPLER_COLUMNS.len() + 1] = [
    ("lp", Kind::Real),
    ("acceptance_rate", Kind::Real),
    ("step_size", Kind::Real),
    ("tree_depth", Kind::Int),
    ("n_steps", Kind::Int),
    ("diverging", Kind::Bool),
    ("energy", Kind::Real),
    ("reached_max_treedepth", Kind::Bool),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Real,
    Int,
    Bool,
}

#[derive(Clone, Debug)]
pub struct GroupArray {
    pub variable: Variable,
    pub kind: Kind,
    /// Present where the values are positions, from 1, among these.
    pub categories: Option<Vec<String>>,
}

/// Takes the elements of a group's arrays at one draw: end to end, each in row-major order.
pub type TakeRow<'a> = dyn FnMut(&[f64]) -> Result<(), Error> + 'a;
type EachRow<'a> = dyn Fn(&mut TakeRow) -> Result<(), Error> + 'a;

/// Arrays whose values come a draw at a time, so that they need not fit in memory.
pub struct Group<'a> {
    pub name: &'static str,
    /// The chains, and the draws of each. Data has neither, and is one row.
    pub samples: Option<[usize; 2]>,
    pub arrays: Vec<GroupArray>,
    /// Hands over every row, chain after chain.
    pub each_row: Box<EachRow<'a>>,
}

/// The names of the positions along an axis.
pub enum Coordinates<'a> {
    Ints(Vec<i64>),
    Texts(&'a [String]),
}

impl Coordinates<'_> {
    pub fn of(axis: &Axis) -> Coordinates<'_> {
        let Some(labels) = &axis.labels else {
            return Coordinates::Ints((1..=axis.length as i64).collect());
        };
        // `007` stays text.
        let int = |label: &String| label.parse().ok().filter(|int: &i64| int.to_string() == *label);
        let ints: Option<_> = labels.iter().map(int).collect();
        ints.map_or(Coordinates::Texts(labels), Coordinates::Ints)
    }
}

impl GroupArray {
    pub fn of(variable: &Variable) -> GroupArray {
        let kind = if variable.is_int { Kind::Int } else { Kind::Real };
        GroupArray { variable: variable.clone(), kind, categories: None }
    }

    /// The name that each axis asks for. One that is taken gains a `_`.
    pub fn dimensions(&self) -> impl Iterator<Item = (String, &Axis)> {
        let Variable { name: own, axes, .. } = &self.variable;
        axes.iter().enumerate().map(move |(index, axis)| {
            // xarray cannot tell two axes of one array apart unless their names differ.
            let repeats = axes[..index].iter().filter(|earlier| earlier.name == axis.name);
            match &axis.name {
                Some(name) => (name.clone() + &"_bis".repeat(repeats.count()), axis),
                None => (format!("{own}_dim_{index}"), axis),
            }
        })
    }
}

impl Group<'_> {
    pub fn width(&self) -> usize {
        self.arrays.iter().map(|array| array.variable.elements()).sum()
    }

    pub fn rows(&self) -> usize {
        self.samples.iter().flatten().product()
    }

    pub fn bytes(&self) -> u64 {
        (self.rows() as u64).saturating_mul((self.width() * size_of::<f64>()) as u64)
    }

    pub fn require_memory(&self) -> Result<(), Error> {
        require_memory(self.bytes(), &format!("holding `{}`", self.name), "take fewer ⟨draws⟩")
            .map_err(|error| Error::diagnosed(&[error], &Default::default()))
    }

    /// Each array's values, by chain, draw and row-major element.
    pub fn collect(&self) -> Result<Vec<Vec<f64>>, Error> {
        self.require_memory()?;
        let widths = Vec::from_iter(self.arrays.iter().map(|array| array.variable.elements()));
        let mut all = Vec::from_iter(widths.iter().map(|n| Vec::with_capacity(n * self.rows())));
        (self.each_row)(&mut |mut row| {
            for (values, &width) in all.iter_mut().zip(&widths) {
                values.extend_from_slice(&row[..width]);
                row = &row[width..];
            }
            Ok(())
        })?;
        Ok(all)
    }
}

impl Manifest {
    /// The name and the arrays of each of a run's own groups: its variables, and its sampler's
    /// statistics.
    pub(super) fn group_contents(&self) -> [(&'static str, Vec<GroupArray>); 2] {
        let kept = self.variables.iter().filter(|variable| self.settings.keeps(variable));
        let statistics = STATISTICS.map(|(name, kind)| {
            let (name, axes) = (name.into(), Vec::new());
            let variable = Variable { name, is_parameter: false, is_int: kind != Kind::Real, axes };
            GroupArray { variable, kind, categories: None }
        });
        let [draws, sampler] = match self.prior {
            true => ["prior", "sample_stats_prior"],
            false => ["posterior", "sample_stats"],
        };
        [(draws, kept.map(GroupArray::of).collect()), (sampler, statistics.into())]
    }
}

impl PosteriorRun {
    pub fn samples(&self) -> [usize; 2] {
        [self.summary.chains.len(), self.summary.draws_per_chain]
    }

    /// The variables that were kept, and the sampler's statistics.
    pub fn groups(&self) -> Result<[Group<'_>; 2], Error> {
        let (columns, own) = (self.manifest.columns()?, SAMPLER_COLUMNS.len());
        // A variable's columns come with its first index fastest, and its slots with the last.
        let mut places = Vec::from_iter(own..own + columns.len());
        places.sort_by_key(|place| columns[place - own].slot);
        let variables = move |take: &mut TakeRow| {
            let mut sorted = Vec::new();
            self.each_row(own + places.len(), |row| {
                sorted.clear();
                sorted.extend(places.iter().map(|&place| row[place]));
                take(&sorted)
            })
        };
        let statistics = move |take: &mut TakeRow| {
            let deepest = f64::from(self.manifest.settings.tuning.max_depth);
            self.each_row(own, |row| take(&[row, &[f64::from(row[DEPTH] >= deepest)]].concat()))
        };
        let ([first, second], samples) = (self.manifest.group_contents(), Some(self.samples()));
        let group = |(name, arrays), each_row| Group { name, samples, arrays, each_row };
        Ok([group(first, Box::new(variables)), group(second, Box::new(statistics))])
    }
}
