//! Refuses what is too large to finish, before any of it is begun.

use forge_compiler::ir::Map;
use forge_front::diagnostic::Diagnostic;
use forge_front::model::{ExprId, MOST_RECORDED, Model, Op, Size, Stage, too_large};
use forge_front::source::Span;
use forge_inference::density::{Axis, Variable};
use forge_inference::nuts::{MetricKind, NutsSettings};
use forge_runtime::kernels::Kernels;

use super::BoundModel;
use crate::data::Dataset;
use crate::environment::Environment;

/// In all of a run's chain files: some terabytes.
const MOST_WRITTEN: u64 = 1 << 38;

// The least memory that a run has been seen to take, in bytes.
const FOR_A_CHAINS_COORDINATE: u64 = 256;
const FOR_A_COLUMN: u64 = 512;

/// Applies the limits on arrays to the sizes that the data gives.
pub(crate) fn require_modest_arrays(env: &Environment) -> Result<(), Diagnostic> {
    env.model.oversized(known_sizes(env)).map_or(Ok(()), Err)
}

/// Computes the sizes in `data` declarations, while the data is being loaded.
pub fn declared_sizes(
    model: &Model,
    kernels: Kernels,
) -> impl FnMut(&Dataset, &Size) -> Result<i64, Diagnostic> {
    move |dataset, size| {
        let env = Environment::new(model, dataset, kernels);
        let error = model.oversized_in(size, known_sizes(&env));
        error.map_or_else(|| Ok(env.size(size)), Err)
    }
}

fn known_sizes<'r>(env: &'r Environment) -> impl FnMut(&Size) -> Option<i64> + 'r {
    let Environment { model, dataset, .. } = env;
    // New rows to predict may come without some of the fit's data.
    let is_known = move |id: ExprId| match model[id].op {
        Op::Dimension(dimension) => dataset.dimensions[dimension.0].is_some(),
        Op::Data(data) => dataset.arrays[data.0].is_some(),
        _ => model[id].stage <= Stage::Data,
    };
    let mut sizes: Map<Size, Option<i64>> = Map::default();
    move |size| {
        let evaluate =
            || model.dependencies(size.atoms()).iter().all(is_known).then(|| env.size(size));
        size.as_constant().or_else(|| *sizes.entry(size.clone()).or_insert_with(evaluate))
    }
}

/// Whether the system would grant this much, given `ulimit -v` and the memory and swap that it has.
pub fn require_memory(bytes: u64, what: &str, help: &str) -> Result<(), Diagnostic> {
    let mut trial = Vec::<u8>::new();
    let granted = trial.try_reserve_exact(usize::try_from(bytes).unwrap_or(usize::MAX));
    // An allocation that nothing uses may be optimised away.
    std::hint::black_box(trial);
    granted.map_err(|_| {
        let (unit, name) = if bytes < 1_000_000_000 { (1e6, "MB") } else { (1e9, "GB") };
        let amount = bytes as f64 / unit;
        let message = format!("there is too little memory: {what} needs {amount:.2} {name}");
        Diagnostic::error("limit::memory", message).help(help)
    })
}

impl BoundModel<'_> {
    /// The axes of a further array, which is called `name`, comes from `span` and is held `copies` times.
    pub fn axes(
        &self,
        name: &str,
        span: Span,
        shape: &[Size],
        copies: usize,
    ) -> Result<Vec<Axis>, Diagnostic> {
        let axes: Vec<Axis> = shape.iter().map(|size| self.axis(size)).collect();
        let lengths: Vec<usize> = axes.iter().map(|axis| axis.length).collect();
        let elements = lengths.iter().fold(copies, |n, &length| n.saturating_mul(length.max(1)));
        if elements as u64 > MOST_RECORDED {
            return Err(too_large(name, span, &format!("{lengths:?}")));
        }
        Ok(axes)
    }

    /// Refuses a run whose chains, shared among `processes`, cannot fit in memory.
    pub fn require_room(
        &self,
        settings: &NutsSettings,
        processes: usize,
    ) -> Result<(), Diagnostic> {
        let (chains, dimension) = (settings.chains.div_ceil(processes), self.dimension as u64);
        let matrix_row = match settings.tuning.metric {
            MetricKind::Dense => dimension * size_of::<f64>() as u64,
            _ => 0,
        };
        let in_chains =
            (chains as u64 * dimension).saturating_mul(FOR_A_CHAINS_COORDINATE + matrix_row);
        let columns = self.columns(settings);
        require_memory(
            in_chains.saturating_add(columns * FOR_A_COLUMN),
            &format!("a run of {chains} × {dimension} coordinates and {columns} columns"),
            "use fewer ⟨chains⟩, ⟨keep⟩ fewer variables, or leave out `⟨metric dense⟩`",
        )
    }

    /// Refuses a run that would write more than any disk is likely to hold.
    pub fn require_modest_output(&self, settings: &NutsSettings) -> Result<(), Diagnostic> {
        let (chains, rows, columns) = (settings.chains, settings.rows(), self.columns(settings));
        if rows.saturating_mul(chains as u64 * columns) <= MOST_WRITTEN {
            return Ok(());
        }
        let message = format!("{chains} × {rows} draws of {columns} columns are too many to write");
        let help = format!(
            "the limit is {MOST_WRITTEN} numbers; use fewer ⟨draws⟩, or ⟨thin⟩, ⟨keep⟩ or ⟨time-limit⟩"
        );
        Err(Diagnostic::error("limit::draws", message).help(help))
    }

    fn columns(&self, settings: &NutsSettings) -> u64 {
        let is_kept = |variable: &&Variable| settings.keeps(variable);
        self.variables.iter().filter(is_kept).map(|variable| variable.elements() as u64).sum()
    }
}
