//! The programs of a walker model. Each is made for one walker, and then put in a loop over a batch.

use forge_runtime::execute::walkers::Quantity;

use super::Pipeline;
use crate::autodiff::{self, Curvature, StrongZeros};
use crate::compile::{Module, Result, Results};
use crate::ir::{Graph, Id, Scope};
use crate::optimise::{self, Rows};

/// How often to go through `optimise::SCALARISING`, if it does not settle sooner.
const MOST_ROUNDS: usize = 12;

/// One walker's results, in the order of their rows. A quantity has only some of them.
#[derive(Clone, PartialEq)]
struct WalkerResults {
    check_failures: Id,
    log_psi: Id,
    /// The potential, until the kinetic energy is added.
    energy: Option<Id>,
    /// The derivatives of log|ψ| in the parameters, or the `IDENTITIES`.
    from_derivatives: Vec<Id>,
    outputs: Vec<Id>,
}

impl WalkerResults {
    fn roots(&mut self) -> impl Iterator<Item = &mut Id> {
        let first = [&mut self.check_failures, &mut self.log_psi].into_iter();
        first.chain(&mut self.energy).chain(&mut self.from_derivatives).chain(&mut self.outputs)
    }

    fn rows(&mut self) -> Vec<Id> {
        self.roots().map(|root| *root).collect()
    }
}

impl Pipeline<'_> {
    pub fn walkers(mut self, quantity: Quantity) -> Result<Module> {
        let problem = self.model.vmc.as_ref().expect("it is a walker model");
        let (check_failures, outputs) = match quantity {
            Quantity::Observables => (self.all_run_time_failures(), &self.model.outputs[..]),
            _ => (self.run_time_failures(false), &[][..]),
        };
        let lowering = &mut self.lowering;
        let mut results = WalkerResults {
            check_failures,
            log_psi: lowering.reals(problem.wavefunction.1),
            energy: (!matches!(quantity, Quantity::Amplitude | Quantity::Force))
                .then(|| lowering.reals(problem.potential.1)),
            from_derivatives: Vec::new(),
            outputs: outputs.iter().map(|output| lowering.reals(output.value)).collect(),
        };
        self.verify("lowering", &results.rows())?;
        self.run(optimise::FUSING_A_WALKER, results.roots())?;
        let walkers = self.lowering.walkers();
        self.form_products(Rows::Walkers(&walkers), results.roots())?;
        for _ in 0..MOST_ROUNDS {
            let before = results.clone();
            self.run(optimise::SCALARISING, results.roots())?;
            if results == before {
                break;
            }
        }
        let mut batch = if quantity == Quantity::Force {
            self.force(results.log_psi)
        } else {
            self.add_derivatives(&mut results, quantity);
            self.verify("differentiation", &results.rows())?;
            self.lowering.batched(results.rows())
        };
        self.close("batching", optimise::BATCHED, [&mut batch])?;
        self.row_axes = vec![self.lowering.batch_size()];
        self.finish(quantity.name(), Results::Batch(batch), Vec::new())
    }

    /// It is NaN where a zero adjoint meets an infinite partial, and the run then does without it.
    fn force(&mut self, log_psi: Id) -> Id {
        let (sum, parameters) = (self.lowering.weighted_sum(log_psi), self.lowering.coordinates());
        let graph = &mut self.lowering.graph;
        let (_, derivatives) = autodiff::gradient(graph, sum, &parameters, StrongZeros::InBranches);
        graph.join(&derivatives)
    }

    fn add_derivatives(&mut self, results: &mut WalkerResults, quantity: Quantity) {
        let Some(energy) = &mut results.energy else { return };
        let (walkers, parameters) = (self.lowering.walkers(), self.lowering.coordinates());
        let (graph, log_psi) = (&mut self.lowering.graph, results.log_psi);
        let Curvature { laplacian, squared_gradient } =
            autodiff::curvature(graph, log_psi, &walkers);
        let (half, both) = (graph.real(0.5), graph.plus(laplacian, squared_gradient));
        let negated_kinetic = graph.times(both, half);
        *energy = graph.minus(*energy, negated_kinetic);
        if quantity == Quantity::Derivatives {
            (_, results.from_derivatives) =
                autodiff::gradient(graph, log_psi, &parameters, StrongZeros::Everywhere);
        } else if quantity == Quantity::Observables {
            let by_parts = graph.times(squared_gradient, half);
            let kinetic = graph.plus(by_parts, negated_kinetic);
            let coordinates = [&parameters[..], &walkers].concat();
            let (_, slopes) =
                autodiff::gradient(graph, log_psi, &coordinates, StrongZeros::Everywhere);
            let [drift, spread] = first_moments(graph, &walkers, &slopes[parameters.len()..]);
            results.from_derivatives = vec![kinetic, drift, spread];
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
