//! A random model with data and a position, and the ways to evaluate it.

use forge_compiler::compile::{Compiled, Options, Purpose, compile};
use forge_compiler::lower::Space;
use forge_engine::bind::load_data;
use forge_engine::data::{DataSource, Dataset, Missing};
use forge_engine::environment::Environment;
use forge_engine::posterior::Posterior;
use forge_front::check::{Analysis, analyse};
use forge_front::model::Model;
use forge_front::source::Sources;
use forge_inference::density::{Density, Variable};
use forge_runtime::kernels::{Isa, Kernels};

use crate::generate::{DECLARATIONS, Generator};

pub const KEY: u64 = 77;

pub struct Case {
    pub generator: Generator,
    pub model: Model,
    pub sources: Sources,
    pub dataset: Dataset,
    pub kernels: Kernels,
    pub file: tempfile::NamedTempFile,
}

/// All that a sampler gets from one position.
#[derive(Clone, Debug, PartialEq)]
pub struct Results {
    pub density: f64,
    pub gradient: Vec<f64>,
    pub record: Vec<f64>,
}

/// Runs `test` on the seeds below `count`, or those that `FORGE_SEEDS=FIRST..LAST` names.
pub fn for_each_seed(count: u64, test: impl Fn(u64) + Send) {
    let chosen = std::env::var("FORGE_SEEDS").ok().map(|range| {
        let (first, last) = range.split_once("..").expect("FIRST..LAST");
        first.parse().unwrap()..last.parse().unwrap()
    });
    forge_front::deep_stack::on_deep_stack(move || chosen.unwrap_or(0..count).for_each(test))
        .unwrap();
}

impl Case {
    pub fn random(seed: u64, crosses_rows: bool, rows: &[usize]) -> Case {
        let mut generator = Generator::new(seed, crosses_rows);
        let (text, rows) = (generator.model(), generator.pick(rows));
        // The last of these is the one that failed.
        println!("seed {seed}, {rows} rows:\n{}", text.trim_start_matches(DECLARATIONS));
        let (data, kernels) =
            (generator.data(rows), Kernels::new(generator.pick(&Isa::supported())).unwrap());
        Case { generator, kernels, ..Case::of(&text, &data) }
    }

    pub fn of(text: &str, data: &serde_json::Value) -> Case {
        let Analysis { sources, diagnostics, model } =
            analyse("model.bfm", text.into(), &mut |_| unreachable!());
        let model = model.unwrap_or_else(|| {
            panic!("{}", forge_front::diagnostic::render(&diagnostics[0], &sources, false))
        });
        let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
        std::fs::write(&file, data.to_string()).unwrap();
        let kernels = Kernels::new(Isa::detect().unwrap()).unwrap();
        let dataset =
            load_data(&model, &DataSource::files(&[file.path().into()], Missing::Refuse), kernels)
                .unwrap();
        Case { generator: Generator::new(0, false), model, sources, dataset, kernels, file }
    }

    pub fn compile(&self, optimise: bool) -> Compiled {
        compile(&self.model, Options { optimise, verify: true, ..Options::new(Purpose::Sample) })
            .unwrap()
    }

    pub fn posterior<'a>(&'a self, compiled: &'a Compiled) -> Posterior<'a> {
        Posterior::new(Environment::new(&self.model, &self.dataset, self.kernels), compiled)
            .unwrap()
    }

    pub fn interpreted_density(&self, position: &[f64]) -> f64 {
        let env = Environment::new(&self.model, &self.dataset, self.kernels).at(position, KEY);
        env.evaluate(Space::Unconstrained, |lowering| lowering.density()).unwrap().reals()[0]
    }

    pub fn interpreted(&self, position: &[f64]) -> Results {
        let env = Environment::new(&self.model, &self.dataset, self.kernels).at(position, KEY);
        let gradient = env.evaluate(Space::Unconstrained, |lowering| {
            let (density, coordinates) = (lowering.density(), lowering.coordinates());
            let zeros = forge_compiler::autodiff::StrongZeros::Everywhere;
            let (_, parts) = forge_compiler::autodiff::gradient(
                &mut lowering.graph,
                density,
                &coordinates,
                zeros,
            );
            lowering.graph.join(&parts)
        });
        let recorded = self
            .model
            .params
            .iter()
            .map(|p| p.value)
            .chain(self.model.outputs.iter().map(|o| o.value));
        Results {
            density: self.interpreted_density(position),
            gradient: gradient.unwrap().reals(),
            record: recorded
                .flat_map(|value| env.reals(Space::Unconstrained, value).unwrap())
                .collect(),
        }
    }
}

/// The second of two evaluations, so that anything left over from the first would show.
pub fn evaluate(posterior: &Posterior, position: &[f64]) -> Results {
    let (mut evaluator, variables) = (posterior.evaluator(), posterior.variables());
    let mut row = vec![0; variables.iter().map(Variable::elements).sum()];
    let (mut density, mut gradient) = (0.0, vec![0.0; position.len()]);
    for position in [&position.iter().map(|x| 0.3 - x).collect::<Vec<_>>()[..], position] {
        density = evaluator.gradient(position, &mut gradient).unwrap();
        evaluator.record(position, KEY, &mut row).unwrap();
    }
    let is_int = variables.iter().flat_map(|variable| vec![variable.is_int; variable.elements()]);
    let record = row
        .into_iter()
        .zip(is_int)
        .map(|(word, is_int)| if is_int { word as i64 as f64 } else { f64::from_bits(word) });
    Results { density, gradient, record: record.collect() }
}
