//! Chooses a form for each axis that `regroup` offers, and makes the tables that it reads.
//!
//! Every process sees every row, in the file's order, and does the same arithmetic. So neither the
//! choice nor a table depends on the layout.

mod bundled;
mod condensed;
mod groups;
mod order;
mod report;
mod rows;
mod seating;
mod triangle;

use forge_compiler::compile::{Compiled, Module};
use forge_compiler::ir::Set;
use forge_compiler::regroup::{self, Candidate, Choice, Form};
use forge_front::diagnostic::Diagnostic;
pub use report::{Obstacle, Regrouping, RegroupingReport};
use rows::Rows;

use crate::bind::{LoadedModule, RegroupedRows, Tables};
use crate::diagnose;
use crate::environment::Environment;

/// Fewer rows cost too little to be worth a look.
const FEWEST_ROWS: usize = 64;
/// The columns may take this many times the data's words, or else that many words.
const MOST_GROWTH: usize = 4;
const ALWAYS_FITS: usize = 1 << 22;

/// The fast path, in the forms that suit the data.
pub fn load_fast_path<'a>(
    compiled: &'a Compiled,
    mut env: Environment<'a>,
) -> Result<(LoadedModule<'a>, RegroupingReport), Diagnostic> {
    let (mut choice, mut tables) = (Choice::default(), Tables::default());
    let (columns, mut unfilled) = (columns(compiled, env)?, Vec::new());
    let mut outcome = RegroupingReport::default();
    outcome.obstacles.extend(columns.as_ref().err());
    let candidates = columns.iter().flat_map(|loaded| {
        loaded.module.candidates.iter().map(move |candidate| (candidate, loaded))
    });
    for (axis, (candidate, loaded)) in candidates.enumerate() {
        let [main, rest] = regroup::tables_of(axis);
        let rows = |form| Some(Rows::new(loaded, candidate.rows, candidate.table(form)?));
        let condensed = rows(Form::Sufficient).ok_or(Obstacle::Unsummed).and_then(condensed::table);
        outcome.obstacles.extend(condensed.as_ref().err());
        if let Ok((table, regrouping)) = condensed {
            (choice.0[axis], env.table_rows[main]) = (Form::Sufficient, table.held.len());
            tables[main] = table;
            outcome.regroupings.push(regrouping);
            continue;
        }
        let mut obstacle = None;
        for (form, rows) in Form::SORTED.into_iter().filter_map(|form| Some((form, rows(form)?))) {
            let bundles = bundled::Bundles::count(rows);
            obstacle = bundles.as_ref().err().copied();
            let Ok(bundles) = bundles else { continue };
            choice.0[axis] = form;
            [env.table_rows[main], env.table_rows[rest]] = bundles.lengths();
            outcome.regroupings.push(bundles.regrouping());
            unfilled.push(([main, rest], bundles));
            break;
        }
        outcome.obstacles.extend(obstacle);
    }
    let module = compiled.fast_path(env.model, choice).map_err(diagnose::bug)?;
    for ([main, rest], bundles) in unfilled {
        let held = env.table_needs(module, main).map_err(diagnose::failed_load)?;
        [tables[main], tables[rest]] = bundles.fill(held);
    }
    drop(columns);
    let loaded = LoadedModule::with_tables(module, env, tables).map_err(diagnose::failed_load)?;
    Ok((loaded, outcome))
}

/// The columns of all candidates, unless they would be too few rows or too many words.
fn columns<'a>(
    compiled: &'a Compiled,
    env: Environment<'a>,
) -> Result<Result<LoadedModule<'a>, Obstacle>, Diagnostic> {
    let shapes = || env.dataset.arrays.iter().flatten().map(|array| &array.shape);
    if shapes().all(|shape| shape.first() < Some(&FEWEST_ROWS)) {
        return Ok(Err(Obstacle::Few));
    }
    let module @ Module { graph, candidates, .. } =
        compiled.columns(env.model).map_err(diagnose::bug)?;
    let words = |shape: &[usize]| shape.iter().fold(1, |n: usize, &side| n.saturating_mul(side));
    let given: usize = shapes().map(|shape| words(shape)).sum();
    let needed = Set::from_iter(candidates.iter().flat_map(Candidate::columns))
        .into_iter()
        .filter(|column| module.prepared.contains(column))
        .fold(0, |n: usize, column| n.saturating_add(words(&env.extents(graph, column))));
    if candidates.is_empty() {
        return Ok(Err(Obstacle::Unsummed));
    }
    if needed > ALWAYS_FITS.max(MOST_GROWTH * given) {
        return Ok(Err(Obstacle::Wide));
    }
    LoadedModule::new(module, env).map(Ok).map_err(diagnose::failed_load)
}
