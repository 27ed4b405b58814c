//! Shortens or sorts the data's rows. For each row axis, the compiler's `regroup` pass offers some
//! forms of the likelihood; this chooses among them, and makes the tables that the chosen one reads.
//!
//! Every process sees every row, in the file's order, and does the same arithmetic. So neither the
//! choice nor a table depends on the layout.

mod groups;
mod interleaving;
mod order;
mod qr;
mod report;
mod rows;
mod sorted;
mod sufficient;

use forge_compiler::compile::{Compiled, Module, Specialised, Waivers};
use forge_compiler::ir::Set;
use forge_compiler::lengths::{Lengths, Measures};
use forge_compiler::regroup::{self, Candidate, Choice, Form};
use forge_front::diagnostic::Diagnostic;
pub use report::{Obstacle, Regrouping, RegroupingReport};
use rows::RowReader;

use crate::diagnose;
use crate::environment::{Environment, LoadedModule, RegroupedRows, Tables};

/// Fewer rows cost too little to be worth a look.
const FEWEST_ROWS: usize = 64;
/// The columns may take this many times the data's words, or else that many words.
const MOST_GROWTH: usize = 4;
const ALWAYS_FITS: usize = 1 << 22;

/// The fast path, in the forms that suit the data.
pub fn load_fast_path<'a>(
    compiled: &'a Compiled,
    mut env: Environment<'a>,
    waivers: &Waivers,
) -> Result<(LoadedModule<'a>, RegroupingReport), Diagnostic> {
    let lengths = lengths(compiled, env)?;
    let (mut choice, mut tables) = (Choice { lengths, ..Choice::default() }, Tables::default());
    let (columns, mut unfilled) = (columns(compiled, env, lengths, waivers)?, Vec::new());
    let mut report = RegroupingReport { lengths, ..RegroupingReport::default() };
    report.obstacles.extend(columns.as_ref().err());
    let candidates = columns.iter().flat_map(|loaded| {
        loaded.module.candidates.iter().map(move |candidate| (candidate, loaded))
    });
    for (axis, (candidate, loaded)) in candidates.enumerate() {
        let [main, rest] = regroup::tables_of(axis);
        let rows = |form| Some(RowReader::new(loaded, candidate.rows, candidate.table(form)?));
        let sufficient =
            rows(Form::Sufficient).ok_or(Obstacle::Unsummed).and_then(sufficient::table);
        report.obstacles.extend(sufficient.as_ref().err());
        if let Ok((table, regrouping)) = sufficient {
            (choice.forms[axis], env.table_rows[main]) = (Form::Sufficient, table.held.len());
            tables[main] = table;
            report.regroupings.push(regrouping);
            continue;
        }
        let mut obstacle = None;
        for (form, rows) in Form::SORTED.into_iter().filter_map(|form| Some((form, rows(form)?))) {
            let batches = sorted::SortedBatches::count(rows);
            obstacle = batches.as_ref().err().copied();
            let Ok(batches) = batches else { continue };
            choice.forms[axis] = form;
            [env.table_rows[main], env.table_rows[rest]] = batches.lengths();
            report.regroupings.push(batches.regrouping());
            unfilled.push(([main, rest], batches));
            break;
        }
        report.obstacles.extend(obstacle);
    }
    let module = compiled.specialised(env.model, Specialised::FastPath(choice), waivers);
    let module = module.map_err(diagnose::bug)?;
    for ([main, rest], batches) in unfilled {
        let held = env.table_needs(module, main).map_err(diagnose::failed_load)?;
        [tables[main], tables[rest]] = batches.fill(held);
    }
    drop(columns);
    let loaded = LoadedModule::with_tables(module, env, tables).map_err(diagnose::failed_load)?;
    Ok((loaded, report))
}

pub fn lengths(compiled: &Compiled, env: Environment) -> Result<Lengths, Diagnostic> {
    let module = compiled.measures(env.model).map_err(diagnose::bug)?;
    let loaded = LoadedModule::new(module, env).map_err(diagnose::failed_load)?;
    let measures = module.measures().into_array().map(|id| f64::from_bits(loaded.word(id)));
    Ok(Lengths::choose(Measures::from_array(measures)))
}

/// The columns of all candidates, unless they would be too few rows or too many words.
fn columns<'a>(
    compiled: &'a Compiled,
    env: Environment<'a>,
    lengths: Lengths,
    waivers: &Waivers,
) -> Result<Result<LoadedModule<'a>, Obstacle>, Diagnostic> {
    let shapes = || env.dataset.arrays.iter().flatten().map(|array| &array.shape);
    if shapes().all(|shape| shape.first() < Some(&FEWEST_ROWS)) {
        return Ok(Err(Obstacle::Few));
    }
    let module @ Module { graph, candidates, .. } = compiled
        .specialised(env.model, Specialised::Columns(lengths), waivers)
        .map_err(diagnose::bug)?;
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
