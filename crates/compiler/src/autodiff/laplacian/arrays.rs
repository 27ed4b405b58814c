//! Gradients and Laplacians through sums, products and scans.

use std::collections::BTreeMap;

use forge_runtime::execute::Combine;

use super::{Forward, Gradient};
use crate::ir::{
    BindingTime, Collect, Fill, Id, Kind, Node, Part, Recurrence, Substitution, Track,
};

impl Forward<'_> {
    /// An array like `collect`, which is zero where `parts` put nothing.
    fn like(&mut self, collect: &Collect, parts: Vec<Part>) -> Id {
        let is_full = collect.fill == Fill::Set && parts.len() == collect.parts.len();
        let fill = if is_full { Fill::Set } else { Fill::SUM };
        self.graph.collect(Kind::Real, &collect.shape, fill, parts)
    }

    /// For each direction, the array that takes in what `of_value` gives for each part.
    fn by_direction(
        &mut self,
        collect: &Collect,
        of_value: impl Fn(&mut Self, Id) -> Gradient,
    ) -> Gradient {
        let mut parts: BTreeMap<usize, Vec<Part>> = BTreeMap::new();
        for part in &collect.parts {
            for (direction, value) in of_value(self, part.value) {
                parts.entry(direction).or_default().push(Part { value, ..part.clone() });
            }
        }
        parts.into_iter().map(|(direction, parts)| (direction, self.like(collect, parts))).collect()
    }

    fn of_each_part(
        &mut self,
        collect: &Collect,
        of_value: impl Fn(&mut Self, Id) -> Option<Id>,
    ) -> Option<Id> {
        let parts = collect.parts.iter();
        let parts = parts
            .filter_map(|part| Some(Part { value: of_value(self, part.value)?, ..part.clone() }));
        let parts: Vec<Part> = parts.collect();
        (!parts.is_empty()).then(|| self.like(collect, parts))
    }

    pub(super) fn gradient_of_collect(&mut self, id: Id, collect: &Collect) -> Gradient {
        if collect.fill != Fill::Combine(Combine::Product) {
            return self.by_direction(collect, Self::gradient);
        }
        let of_logarithm = self.by_direction(collect, Self::relative_gradient).into_iter();
        of_logarithm.map(|(direction, relative)| (direction, self.scaled(id, relative))).collect()
    }

    /// A product has Δy = y (Δ log y + |∇ log y|²), which is NaN where a factor crosses zero.
    pub(super) fn laplacian_of_collect(&mut self, id: Id, collect: &Collect) -> Option<Id> {
        if collect.fill != Fill::Combine(Combine::Product) {
            return self.of_each_part(collect, Self::laplacian);
        }
        let of_logarithm = self.of_each_part(collect, |this, factor| {
            let relative = this.relative_gradient(factor);
            let (square, zero) = (this.dot(&relative, &relative)?, this.graph.real(0.0));
            let own = this.laplacian(factor).map_or(zero, |own| this.relative(own, factor));
            Some(this.graph.minus(own, square))
        })?;
        let relative = self.by_direction(collect, Self::relative_gradient);
        let at = self.graph.counters(&collect.shape);
        let here =
            relative.into_iter().map(|(direction, all)| (direction, self.graph.load(all, &at)));
        let here = here.collect();
        let (square, own) = (self.dot(&here, &here)?, self.graph.load(of_logarithm, &at));
        let sum = self.graph.plus(own, square);
        let sum = self.graph.map(&at, sum);
        Some(self.scaled(id, sum))
    }

    fn relative_gradient(&mut self, id: Id) -> Gradient {
        let gradient = self.gradient(id).into_iter();
        gradient.map(|(direction, slope)| (direction, self.relative(slope, id))).collect()
    }

    /// Zero where the derivative is, as for a factor that has been cut off.
    fn relative(&mut self, derivative: Id, factor: Id) -> Id {
        let one = self.graph.real(1.0);
        let reciprocal = self.graph.over(one, factor);
        self.graph.scale(derivative, reciprocal)
    }

    /// Element by element.
    fn scaled(&mut self, a: Id, b: Id) -> Id {
        self.graph.build_like(a, |graph, at| {
            let (a, b) = (graph.load(a, at), graph.load(b, at));
            graph.times(a, b)
        })
    }

    /// Records the derivatives of a scan's histories. They are further states of a copy of it.
    pub(super) fn through_recurrence(&mut self, id: Id) {
        let (scan, histories) = (self.graph.recurrence(id).clone(), self.graph.histories(id));
        let directions = self.directions_entering(id);
        let mut copy = self.copy(scan);

        // Each real state gets one more for each direction, and last, one for its Laplacian.
        let is_carried = |this: &Self, track: &Track| {
            !directions.is_empty() && this.graph.kind(track.past) == Kind::Real
        };
        let mut further: Vec<Vec<Id>> = Vec::new();
        for track in &copy.tracks {
            let count = if is_carried(self, track) { directions.len() + 1 } else { 0 };
            let shape = self.graph.shape(track.past).to_vec();
            let pasts = (0..count)
                .map(|_| self.graph.bound(Kind::Real, shape.clone(), BindingTime::Parameter));
            further.push(pasts.collect());
            self.record(track.past, &directions, &further[further.len() - 1]);
        }
        for (track, pasts) in copy.tracks.clone().iter().zip(&further) {
            for (place, &past) in pasts.iter().enumerate() {
                let [start, step] = [&track.start, &track.step]
                    .map(|parts| self.derivatives_of(parts, directions.get(place)));
                copy.tracks.push(Track { past, start, step });
            }
        }
        let (copy, mut tracks) = (self.graph.add(Node::Recurrence(copy)), histories.len()..);
        for (history, pasts) in histories.into_iter().zip(further) {
            let own = tracks.by_ref().take(pasts.len());
            let own: Vec<Id> =
                own.map(|track| self.graph.add(Node::History(copy, track))).collect();
            self.record(history, &directions, &own);
        }
    }

    /// `derivatives` has one for each direction and then the Laplacian, or is empty.
    fn record(&mut self, id: Id, directions: &[usize], derivatives: &[Id]) {
        self.gradients
            .insert(id, directions.iter().copied().zip(derivatives.iter().copied()).collect());
        self.laplacians.insert(id, derivatives.last().copied());
    }

    /// In one direction, or with none, the Laplacians.
    fn derivatives_of(&mut self, parts: &[Part], direction: Option<&usize>) -> Vec<Part> {
        let derivatives = parts.iter().map(|part| {
            let value = match direction {
                Some(direction) => self.gradient(part.value).get(direction).copied(),
                None => self.laplacian(part.value),
            };
            Part { value: value.unwrap_or_else(|| self.graph.real(0.0)), ..part.clone() }
        });
        derivatives.collect()
    }

    /// The directions in which anything that a scan reads from outside can change.
    fn directions_entering(&mut self, scan: Id) -> Vec<usize> {
        let read = self.graph.reachable(&[scan]).into_iter().filter(|&id| match self.graph[id] {
            Node::Coordinates { .. } => true,
            Node::Bound { .. } => self.graph.uses(scan, id),
            _ => false,
        });
        let read: Vec<Id> = read.collect();
        let all: Gradient = read.into_iter().flat_map(|id| self.gradient(id)).collect();
        all.into_keys().collect()
    }

    /// The same scan, with variables of its own.
    fn copy(&mut self, mut scan: Recurrence) -> Recurrence {
        let mut renaming = Substitution::new([]);
        scan.variables().for_each(|variable| renaming.rename(self.graph, variable));
        scan.counter = renaming.apply(self.graph, scan.counter);
        for Track { past, start, step } in &mut scan.tracks {
            *past = renaming.apply(self.graph, *past);
            start.iter_mut().chain(step).for_each(|part| renaming.apply_to_part(self.graph, part));
        }
        scan
    }
}
