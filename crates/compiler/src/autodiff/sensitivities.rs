//! The slope of an ODE's state together with its sensitivities: f, and J S + F for each input.

use crate::ir::{Binary, Fill, Graph, Id, Kind, Part, Scope};

/// The slope is written out if that takes no more products than this.
const MOST_PRODUCTS: i64 = 600;

/// Where a sensitivity lies in the augmented state: `y`, then one copy of its size for each input.
pub fn place_of(graph: &mut Graph, size: Id, input: Id, component: Id) -> Id {
    let copy = graph.offset(input, 1);
    let start = graph.times(copy, size);
    graph.plus(start, component)
}

pub struct Equations {
    /// The augmented one.
    pub state: Id,
    /// How many components `y` has.
    pub size: Id,
    pub inputs: Id,
    /// The parts of f and F, at their places in the augmented slope.
    pub direct: Vec<Part>,
    /// The parts of J, by row and column.
    pub in_state: Vec<Part>,
}

impl Equations {
    /// With a loop over the inputs. A sensitivity of 0 is a strong zero, since J may be infinite.
    pub fn slope(&self, graph: &mut Graph) -> Id {
        let (input, mut parts) = (graph.counter(self.inputs), self.direct.clone());
        for mut part in self.products(graph, Binary::Scale, input) {
            part.scopes.push(Scope::Loop(input));
            parts.push(part);
        }
        graph.collect_like(self.state, Fill::SUM, parts)
    }

    /// The same with no loops or strong zeros, if it is short. Where J is not finite, it is `general`.
    pub fn written_out(&self, graph: &mut Graph, general: Id) -> Option<Id> {
        let (inputs, size) = (graph.as_int(self.inputs)?, graph.as_int(self.size)?);
        let is_fixed = |part: &Part| part.at.iter().all(|&index| graph.as_int(index).is_some());
        let is_short = inputs.saturating_mul(size.max(self.in_state.len() as i64)) <= MOST_PRODUCTS;
        (is_short && self.direct.iter().chain(&self.in_state).all(is_fixed)).then_some(())?;

        let mut terms = self.direct.clone();
        for input in 0..inputs {
            let input = graph.int(input);
            terms.extend(self.products(graph, Binary::Multiply, input));
        }
        let entries = self.in_state.iter().map(|part| Part { at: Vec::new(), ..part.clone() });
        let total = graph.collect(Kind::Real, &[], Fill::SUM, entries.collect());
        let is_finite = graph.is_finite(total);

        let mut parts = Vec::new();
        for index in 0..(inputs + 1) * size {
            let at = vec![graph.int(index)];
            let here = terms.iter().filter(|term| term.at == at);
            let here = here.map(|term| Part::scalar(term.scopes.clone(), term.value)).collect();
            let value = graph.collect(Kind::Real, &[], Fill::SUM, here);
            parts.push(Part { scopes: vec![Scope::When(is_finite)], at, value });
        }
        let otherwise = [Scope::When(graph.not(is_finite))];
        parts.extend(graph.end_to_end(&[general]).1.iter().map(|part| part.within(&otherwise)));
        Some(graph.collect_like(self.state, Fill::Set, parts))
    }

    /// The parts of J S for one input.
    fn products(&self, graph: &mut Graph, times: Binary, input: Id) -> Vec<Part> {
        let product = |Part { scopes, at, value }: &Part| {
            let [to, from] = [at[0], at[1]].map(|index| place_of(graph, self.size, input, index));
            let sensitivity = graph.load(self.state, &[from]);
            let value = graph.binary(times, sensitivity, *value);
            Part { scopes: scopes.clone(), at: vec![to], value }
        };
        self.in_state.iter().map(product).collect()
    }
}
