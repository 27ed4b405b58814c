//! The programs of a walker model. Each is made for one walker, and then put in a loop over a batch.

use forge_runtime::execute::walkers::Quantity;

use super::Pipeline;
use crate::autodiff::{self, Caution, Curvature};
use crate::compile::{Bug, Module};
use crate::ir::{Graph, Id, Scope};
use crate::optimise;

/// How often to go through `optimise::DISSOLVING`, if it does not settle sooner.
const MOST_ROUNDS: usize = 12;

impl Pipeline<'_> {
    /// Its one result has the rows that `quantity` lists.
    pub fn walkers(mut self, quantity: Quantity) -> Result<Module, Bug> {
        let model = self.model;
        let problem = model.vmc.as_ref().expect("it is a walker model");
        let mut values = vec![problem.wavefunction.1];
        let mut failures = self.run_time_failures(false);
        if quantity != Quantity::Amplitude {
            values.push(problem.potential.1);
        }
        if quantity == Quantity::Observables {
            values.extend(model.outputs.iter().map(|output| output.value));
            let of_outputs = self.run_time_failures(true);
            failures = self.lowering.graph.plus(failures, of_outputs);
        }
        let values = values.into_iter().map(|value| self.lowering.reals(value));
        let mut rows: Vec<Id> = [failures].into_iter().chain(values).collect();
        self.verify("lowering", &rows)?;
        for _ in 0..MOST_ROUNDS {
            let before = rows.clone();
            self.run(optimise::DISSOLVING, &mut rows)?;
            if rows == before {
                break;
            }
        }
        if quantity != Quantity::Amplitude {
            self.add_derivatives(&mut rows, quantity);
            self.verify("differentiation", &rows)?;
        }
        autodiff::erase_derivatives(&mut self.lowering.graph, &mut rows);
        let mut batch = [self.lowering.batched(rows)];
        self.verify("batching", &batch)?;
        self.run(optimise::BATCHED, &mut batch)?;
        self.run(optimise::CLOSING, &mut batch)?;
        self.row_axes = vec![self.lowering.batch_size()];
        self.finish(quantity.name(), &batch, Vec::new())
    }

    /// Takes the failures, log|ψ|, the potential and any outputs.
    fn add_derivatives(&mut self, rows: &mut Vec<Id>, quantity: Quantity) {
        let (walkers, parameters) = (self.lowering.walkers(), self.lowering.coordinates());
        let (graph, log_psi) = (&mut self.lowering.graph, rows[1]);
        let Curvature { laplacian, squared_gradient } =
            autodiff::curvature(graph, log_psi, &walkers);
        let (half, both) = (graph.real(0.5), graph.plus(laplacian, squared_gradient));
        let negated_kinetic = graph.times(both, half);
        rows[2] = graph.minus(rows[2], negated_kinetic);
        if quantity == Quantity::Derivatives {
            rows.extend(autodiff::gradient(graph, log_psi, &parameters, Caution::Always).1);
        } else {
            let by_parts = graph.times(squared_gradient, half);
            let kinetic = graph.plus(by_parts, negated_kinetic);
            let coordinates = [&parameters[..], &walkers].concat();
            let (_, slopes) = autodiff::gradient(graph, log_psi, &coordinates, Caution::Always);
            let [drift, spread] = first_moments(graph, &walkers, &slopes[parameters.len()..]);
            rows.splice(3..3, [kinetic, drift, spread]);
        }
    }
}

/// The second and third of `walkers::IDENTITIES`.
fn first_moments(graph: &mut Graph, walkers: &[Id], slopes: &[Id]) -> [Id; 2] {
    let (walkers, slopes) = (graph.join(walkers), graph.join(slopes));
    let coordinate = graph.counter(graph.shape(walkers)[0]);
    let [x, slope] = [walkers, slopes].map(|all| graph.load(all, &[coordinate]));
    let (one, product) = (graph.real(1.0), graph.times(x, slope));
    let twice = graph.plus(product, product);
    [slope, graph.plus(twice, one)].map(|term| graph.sum(Scope::loops(&[coordinate]), term))
}
