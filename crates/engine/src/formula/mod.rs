//! From a formula such as `y ~ x + (1 | g)` and a table, to the text of a model.

mod design;
mod family;
mod parse;
mod table;
mod terms;
mod text;
mod write;

use std::fmt::Display;

pub use family::Family;
use family::Response;
use forge_front::check::analyse;
use forge_runtime::options::escape;
use itertools::Itertools;
use parse::Node;
use table::{Table, as_factor};
use terms::Terms;
use text::Names;

use crate::data::{self, ColumnKind, DataSource};
use crate::program::accepted;
use crate::{Error, Observer, Silent};

pub struct Written {
    pub text: String,
    /// Whether a fit will have to drop some rows.
    pub lacks_values: bool,
}

fn fault(what: impl Display) -> Error {
    Error::of(format!("in the formula, {}", escape(&what.to_string())))
}

/// Whether a formula may read a column of this name.
pub fn may_read(formula: &str, name: &str) -> Result<bool, Error> {
    let (left, right) = parse::parse(formula)?;
    let is_it = |own: &str| own == "." || own.to_lowercase() == name.trim().to_lowercase();
    Ok(left.columns().into_iter().chain(right.columns()).any(is_it))
}

/// The data gives the kind of each column, the labels and the scales of the priors.
pub fn write(
    formula: &str,
    family: Family,
    source: &DataSource,
    observer: &dyn Observer,
) -> Result<Written, Error> {
    if source.is_empty() {
        return Err(Error::usage("a formula needs ⟨data⟩"));
    }
    let (left, right) = parse::parse(formula)?;
    let title =
        format!("# {}", formula.split_whitespace().join(" ")).replace(char::is_control, " ");
    let probe = |columns: &[String]| {
        data::probe(source, columns).map_err(|all| Error::diagnosed(&all, &Default::default()))
    };
    let own = Vec::from_iter(left.columns().into_iter().map(String::from));
    let mut others = if right.columns().contains(&".") { probe(&own)?.names } else { Vec::new() };
    others.retain(|name| !own.iter().any(|own| own.eq_ignore_ascii_case(name)));
    let (response, terms) = (Response::of(left)?, Terms::of(&right, &others)?);

    if terms.variables().contains(&&response.value) {
        return Err(fault(format!("`{}` stands on both sides", response.value)));
    }
    // As in R.
    let family = if family == Family::Binomial && response.trials.is_none() {
        Family::Bernoulli
    } else {
        family
    };
    let variables = [response.variables(), terms.variables()].concat();
    let groups = Vec::from_iter(terms.varying.iter().flat_map(|varying| &varying.by));
    let headings = variables.iter().chain(&groups).flat_map(|node| node.columns());
    let headings = Vec::from_iter(headings.unique().map(String::from));
    let probed = probe(&headings)?;
    let kind =
        |heading: &str| probed.kinds[headings.iter().position(|own| own == heading).unwrap_or(0)];
    let mut table =
        Table { columns: Vec::new(), name: probed.table.clone(), rows: 0, lacks_values: false };
    let mut names = Names::new();
    for (node, is_group) in variables
        .into_iter()
        .map(|node| (node, false))
        .chain(groups.into_iter().map(|node| (node, true)))
    {
        let is_factor = is_group || (family == Family::Ordinal && *node == response.value);
        match (node, as_factor(node)?) {
            (_, Some((heading, levels))) => {
                table.declare(heading, Some(levels), kind(heading), &mut names)
            }
            (Node::Name(heading), _) if is_factor && !node.columns().is_empty() => {
                table.declare(heading, Some(Vec::new()), kind(heading), &mut names);
            }
            _ if is_group => {
                return Err(fault(format!("effects vary by a column, and `{node}` is none")));
            }
            _ => node.columns().into_iter().for_each(|heading| {
                let labels = (kind(heading) != ColumnKind::Numbers).then(Vec::new);
                table.declare(heading, labels, kind(heading), &mut names);
            }),
        }
    }
    table.load(source)?;

    let body = write::body(&response, &terms, family, &mut table, names, observer)?;
    let factors = table.columns.iter().filter_map(|column| column.factor.as_ref());
    let mut listed = factors.filter(|factor| factor.is_listed).flat_map(|factor| &factor.labels);
    if let Some(label) = listed.find(|label| label.contains(['\n', '\r'])) {
        return Err(fault(format!(
            "the label {label:?} has a line break, which a model cannot spell"
        )));
    }
    let text =
        format!("{title}\n# The family is {}.\n\n{}\n{body}", family.name(), table.declarations());
    accepted(
        analyse("the formula's model", text.clone(), &mut forge_front::source::read),
        &Silent,
    )?;
    Ok(Written { text, lacks_values: table.lacks_values })
}
