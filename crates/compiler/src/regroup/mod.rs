//! Rewrites of the sums over an axis of rows, between which the data chooses at load.
//!
//! A row's *columns* are the largest parts of its term that depend on data alone. Each rewrite sums
//! over a *table* that is formed from the columns, in place of the rows. This stage says which
//! columns a table needs and how it is read; `posterior::regrouping` forms it.

mod columns;
mod sorted;
mod sufficient;
mod sums;

use serde::{Deserialize, Serialize};
pub use sorted::GROUP_BATCH;

use crate::ir::{Field, Graph, Id, Input, Kind, Map, Node, Part};
use crate::lengths::Lengths;

/// Every combination of forms is a program that a built model carries, so few axes may have them.
const MOST_AXES: usize = 2;
pub const MOST_TABLES: usize = 2 * MOST_AXES;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Plain,
    /// Rows with the same keys give way to their sufficient statistics.
    Sufficient,
    /// Rows are sorted by group, into batches that share each gather and scatter.
    Sorted,
    /// The same, by the index that gathers the next most.
    SortedByNext,
}

/// The forms that the data chooses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Choice {
    /// The candidates are those of the density in this form.
    pub lengths: Lengths,
    /// One for each `Candidate`.
    pub forms: [Form; MOST_AXES],
}

/// The columns that a table is formed from: arrays, known at load, with the rows first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableColumns {
    pub keys: Vec<Id>,
    pub values: Vec<Id>,
    /// Whether a column of ones comes before the values.
    pub has_intercept: bool,
}

/// An axis that can take other forms.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub rows: Id,
    /// By form.
    tables: [Option<TableColumns>; Form::ALL.len()],
}

/// What takes the place of each part that sums over an axis.
type Replacements = Map<Part, Vec<Part>>;

/// One form of an axis: the columns of its table, and the sums over that.
type Rewrite = (TableColumns, Replacements);

/// The same program always gives the same rewrites, so one compilation's tables serve another's.
pub struct Rewrites {
    pub candidates: Vec<Candidate>,
    /// By candidate and form.
    replacements: Vec<[Replacements; Form::ALL.len()]>,
}

impl Form {
    const ALL: [Form; 4] = [Form::Plain, Form::Sufficient, Form::Sorted, Form::SortedByNext];
    pub const SORTED: [Form; 2] = [Form::Sorted, Form::SortedByNext];
}

impl Choice {
    pub const COUNT: usize = Lengths::COUNT * Form::ALL.len().pow(MOST_AXES as u32);

    /// Below `COUNT`.
    pub fn number(self) -> usize {
        let first = self.lengths.number();
        self.forms.iter().fold(first, |number, &form| number * Form::ALL.len() + form as usize)
    }

    /// All that some data could make.
    pub fn among(lengths: Lengths, candidates: &[Candidate]) -> Vec<Choice> {
        let mut choices = vec![Choice { lengths, ..Choice::default() }];
        for (axis, candidate) in candidates.iter().enumerate() {
            for mut choice in choices.clone() {
                for form in Form::ALL.into_iter().filter(|&form| candidate.table(form).is_some()) {
                    choice.forms[axis] = form;
                    choices.push(choice);
                }
            }
        }
        choices
    }
}

impl Candidate {
    pub fn table(&self, form: Form) -> Option<&TableColumns> {
        self.tables[form as usize].as_ref()
    }

    pub fn columns(&self) -> impl Iterator<Item = Id> + '_ {
        self.tables
            .iter()
            .flatten()
            .flat_map(|table| table.keys.iter().chain(&table.values))
            .copied()
    }
}

/// The numbers of a candidate's table, and of the one for the rows that fill no batch.
pub fn tables_of(axis: usize) -> [usize; 2] {
    [2 * axis, 2 * axis + 1]
}

fn table_rows(graph: &mut Graph, table: usize, depth: usize) -> Id {
    let input = Input::Table(table, Field::Rows { depth });
    graph.add(Node::Input { input, kind: Kind::Int, shape: Vec::new() })
}

/// An element of an `Input::Table`, at some counters.
fn entry(graph: &mut Graph, input: Input, kind: Kind, at: &[Id]) -> Id {
    let shape = at.iter().map(|&counter| graph.extent(counter)).collect();
    let array = graph.add(Node::Input { input, kind, shape });
    graph.load(array, at)
}

pub fn analyse(graph: &mut Graph, roots: &[Id]) -> Rewrites {
    let mut rewrites = Rewrites { candidates: Vec::new(), replacements: Vec::new() };
    for (rows, parts) in sums::by_axis(graph, roots) {
        if rewrites.candidates.len() == MOST_AXES {
            break;
        }
        let (sums, tables) =
            (sums::Sums::new(graph, rows, parts), tables_of(rewrites.candidates.len()));
        let sufficient = sufficient::rewrite(graph, &sums, tables[0]);
        let [sorted, by_next] = sorted::rewrites(graph, &sums, tables);
        let forms = [None, sufficient, sorted, by_next];
        if forms.iter().any(Option::is_some) {
            let tables = forms.each_ref().map(|form| Some(form.as_ref()?.0.clone()));
            rewrites.candidates.push(Candidate { rows, tables });
            rewrites.replacements.push(forms.map(|form| form.unwrap_or_default().1));
        }
    }
    rewrites
}

impl Rewrites {
    /// Gives the extents of the tables that devices share out.
    pub fn apply(self, graph: &mut Graph, roots: &mut [Id], choice: Choice) -> Vec<Id> {
        let (mut replacements, mut axes) = (Replacements::default(), Vec::new());
        for (axis, (mut forms, form)) in self.replacements.into_iter().zip(choice.forms).enumerate()
        {
            replacements.extend(forms[form as usize].drain());
            let depth = if Form::SORTED.contains(&form) { GROUP_BATCH } else { 1 };
            axes.extend(
                (form != Form::Plain).then(|| table_rows(graph, tables_of(axis)[0], depth)),
            );
        }
        let mut done = Map::default();
        for root in roots {
            *root = replace(graph, *root, &replacements, &mut done);
        }
        axes
    }
}

/// From the top down, since a new part may use the result of another sum over the rows.
fn replace(graph: &mut Graph, id: Id, replacements: &Replacements, done: &mut Map<Id, Id>) -> Id {
    if graph.is_known_at_load(id) {
        return id;
    }
    if let Some(&new) = done.get(&id) {
        return new;
    }
    let mut node = graph[id].clone();
    for parts in node.parts_mut() {
        let replaced = |part| replacements.get(&part).cloned().unwrap_or_else(|| vec![part]);
        *parts = std::mem::take(parts).into_iter().flat_map(replaced).collect();
    }
    for operand in node.operands_mut() {
        *operand = replace(graph, *operand, replacements, done);
    }
    let new = graph.add_for(id, node);
    done.insert(id, new);
    new
}
