//! The arrays from which a sampler recentres a multilevel model.

use forge_front::model::{ExprId, Size};
use forge_front::transform::{Hierarchy, LocationScale, Monomial, Spread};
use forge_runtime::kernels::{Function, Matrix};

use super::Lowering;
use crate::ir::{Fill, Id, Kind, Node, Part, Scope};

impl Lowering<'_> {
    /// Each prior's residuals, then each one's precisions, the latents' factors, and the noise's
    /// precision. What lies in a branch that is not taken is zero.
    pub(crate) fn scales(&mut self, hierarchy: &Hierarchy) -> Vec<Id> {
        let Hierarchy { priors, latents, noise, .. } = hierarchy;
        let mut arrays: Vec<Id> = priors.iter().map(|prior| self.residuals(prior)).collect();
        arrays.extend(priors.iter().map(|prior| self.precisions(prior)));
        for latent in latents.iter().filter(|latent| !latent.factor.powers.is_empty()) {
            let like = self.model[latent.param].value;
            arrays.push(self.build(like, |this, at| this.monomial(&latent.factor, at)));
        }
        arrays.push(self.monomial(noise, &[]));
        arrays
    }

    /// The sum of `arrays`, weighted by as many further coordinates after the parameters'.
    pub(crate) fn weighted_scales(&mut self, arrays: &[Id]) -> Id {
        let parameter = self.model.params.len();
        let mut offset = self.offset(parameter);
        let parts = arrays.iter().map(|&array| {
            let (shape, graph) = (self.graph.shape(array).to_vec(), &mut self.graph);
            let (at, length) = (graph.counters(&shape), graph.elements(&shape));
            let weights = graph.add(Node::Coordinates { parameter, offset, shape });
            offset = graph.plus(offset, length);
            let [weight, element] = [weights, array].map(|array| graph.load(array, &at));
            Part::scalar(Scope::loops(&at), graph.times(weight, element))
        });
        let parts = parts.collect();
        self.graph.collect(Kind::Real, &[], Fill::SUM, parts)
    }

    fn residuals(&mut self, prior: &LocationScale) -> Id {
        self.in_each_iteration(prior, &prior.shape, |this, at| {
            let mut value = this.real_element(prior.value, at);
            if prior.is_logarithmic {
                value = this.graph.call(Function::Log, value);
            }
            let Some(location) = prior.location else { return value };
            let location = this.real_element(location, at);
            this.graph.minus(value, location)
        })
    }

    fn precisions(&mut self, prior: &LocationScale) -> Id {
        let factor = match prior.spread {
            Spread::Precision(ref precision) => {
                return self.in_each_iteration(prior, &prior.shape, |this, at| {
                    let precision = this.monomial(precision, at);
                    this.graph.abs(precision)
                });
            }
            Spread::Cholesky(factor) => self.reals(factor),
            Spread::Covariance(covariance) => {
                let covariance = self.reals(covariance);
                self.graph.add(Node::Matrix(Matrix::Cholesky, vec![covariance]))
            }
        };
        let graph = &mut self.graph;
        let identity = graph.build_like(factor, |graph, at| {
            let is_diagonal = graph.equal(at[0], at[1]);
            graph.indicator(is_diagonal)
        });
        let inverse = graph.add(Node::Matrix(Matrix::SolveLower, vec![factor, identity]));
        let transposed =
            graph.build_like(inverse, |graph, at| graph.load(inverse, &[at[1], at[0]]));
        let precision = graph.add(Node::Matrix(Matrix::Multiply, vec![transposed, inverse]));
        let shape = Vec::from_iter(prior.shape.iter().chain(prior.event()).cloned());
        self.in_each_iteration(prior, &shape, |this, at| {
            this.graph.load(precision, &at[at.len() - 2..])
        })
    }

    /// An array with an axis for each loop around a prior, and then those of `shape`.
    fn in_each_iteration(
        &mut self,
        prior: &LocationScale,
        shape: &[Size],
        element: impl FnOnce(&mut Self, &[Id]) -> Id,
    ) -> Id {
        let (mut scopes, shape) = (self.scopes(&prior.within), self.extents(shape));
        let inner = self.graph.counters(&shape);
        scopes.extend(Scope::loops(&inner));
        let at: Vec<Id> = scopes.iter().filter_map(|scope| scope.counter()).collect();
        let value = element(self, &inner);
        if at.len() == scopes.len() {
            return self.graph.map(&at, value);
        }
        let shape: Vec<Id> = at.iter().map(|&counter| self.graph.extent(counter)).collect();
        self.graph.collect(Kind::Real, &shape, Fill::SUM, vec![Part { scopes, at, value }])
    }

    fn monomial(&mut self, monomial: &Monomial, at: &[Id]) -> Id {
        let mut product = self.graph.real(monomial.coefficient);
        for &(factor, power) in &monomial.powers {
            let (mut factor, one) = (self.real_element(factor, at), self.graph.real(1.0));
            if power < 0 {
                factor = self.graph.ratio(one, factor);
            }
            product =
                (0..power.abs()).fold(product, |product, _| self.graph.times(product, factor));
        }
        product
    }

    fn real_element(&mut self, id: ExprId, at: &[Id]) -> Id {
        let element = self.element(id, at);
        self.graph.as_kind(Kind::Real, element)
    }
}
