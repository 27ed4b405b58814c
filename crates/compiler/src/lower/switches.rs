//! Finds the event functions (*switches*) of an ODE's slope, whose roots the solver steps to.
//!
//! The slope jumps only where a comparison or a rounding changes. A smooth slope can still have a
//! pulse so narrow that a step misses it. That takes a function that turns or is steep, so such
//! places are watched too, as *landmarks*.

use std::f64::consts::FRAC_1_PI;

use forge_runtime::execute::Combine;
use forge_runtime::kernels::Function;
use forge_runtime::kernels::ode::{Query, Role, SWITCH_WORDS, SwitchKind};

use crate::ir::{
    Binary, Fill, Graph, Id, Kind, Map, Node, Part, Scope, Set, Substitution, Unary, rewrite,
};

/// A power up to this one rises slowly enough for the error of a step to show it from afar.
const GENTLE_POWER: f64 = 8.0;

/// Nodes that stand for one operation of the language. The branches within them are no switches.
#[derive(Clone, Copy, Debug)]
pub enum Composite {
    /// The quotient or the remainder of two reals.
    Division { a: Id, b: Id, quotient: Id },
    /// A function of the standard library with a custom derivative.
    Smooth,
}

#[derive(Clone, Copy)]
pub struct Variables {
    pub time: Id,
    pub state: Id,
    pub query: Id,
}

/// The slope, in which the query can now hold a switch, and the switches as the solver reads them.
pub fn find(
    graph: &mut Graph,
    slope: Id,
    variables: Variables,
    composites: &Map<Id, Composite>,
) -> (Id, Id) {
    let mut finder = Finder {
        query: variables.query,
        composites,
        outer: graph.free(slope).to_vec(),
        dependences: Map::from_iter([
            (variables.time, Dependence::Time),
            (variables.state, Dependence::State),
        ]),
        scans: Map::default(),
        rebuilt: Map::default(),
        sharpened: Set::default(),
        landmarks: Set::default(),
        parts: Vec::new(),
        count: graph.int(0),
    };
    let (visible, mut roots) = (finder.survey(graph, slope), [slope]);
    rewrite(graph, &mut roots, |graph, old, node| {
        let mut new = graph.add(node);
        if visible.contains(&old) {
            finder.add_landmarks(graph, old, new);
            new = finder.add_jump(graph, old, new).unwrap_or(new);
        }
        finder.rebuilt.insert(old, new);
        new
    });
    (roots[0], finder.finish(graph))
}

/// What a value changes with in the course of a solve.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Dependence {
    None,
    Time,
    State,
    /// The time or state of an ODE within the slope, which has its own switches.
    Nested,
}

/// Where a landmark's value is watched: at zero, at each whole number, or for a peak in an exponent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Landmark {
    Zero,
    WholeNumbers,
    Exponent,
}

struct Switch {
    role: Role,
    counts: bool,
    value: Id,
    side: Id,
}

struct Finder<'a> {
    query: Id,
    composites: &'a Map<Id, Composite>,
    /// The variables that are bound around the slope.
    outer: Vec<Id>,
    dependences: Map<Id, Dependence>,
    /// The recurrence and track of each past that is bound within the slope.
    scans: Map<Id, (Id, usize)>,
    rebuilt: Map<Id, Id>,
    /// The nodes that reach the slope through more than sums and products, which can narrow a turn
    /// in them to a pulse.
    sharpened: Set<Id>,
    landmarks: Set<(Id, Landmark)>,
    parts: Vec<Part>,
    count: Id,
}

impl Finder<'_> {
    fn dependence(&self, graph: &Graph, id: Id) -> Dependence {
        let dependences =
            graph.free(id).iter().filter_map(|variable| self.dependences.get(variable));
        dependences.copied().max().unwrap_or(Dependence::None)
    }

    /// The nodes that may be switches.
    fn survey(&mut self, graph: &Graph, slope: Id) -> Set<Id> {
        let mut reached = Set::from_iter([slope]);
        for id in graph.reachable(&[slope]).into_iter().rev() {
            let dependence = self.dependence(graph, id);
            if dependence == Dependence::None || !reached.contains(&id) {
                reached.remove(&id);
                continue;
            }
            self.note_sharpened(graph, id);
            match (&graph[id], self.composites.get(&id)) {
                (_, Some(&Composite::Division { a, b, .. })) => reached.extend([a, b]),
                (Node::CustomDerivative { value, partials }, Some(Composite::Smooth))
                    if !matches!(graph[*value], Node::Binary(Binary::Atan2, ..)) =>
                {
                    reached.extend(partials.iter().map(|&(x, _)| x));
                }
                (&Node::CustomDerivative { value, .. }, _) => drop(reached.insert(value)),
                (Node::Unary(Unary::Rarely, _), _) => {}
                (Node::Ode(ode), _) => {
                    self.dependences
                        .extend(ode.variables().map(|variable| (variable, Dependence::Nested)));
                    reached.extend([ode.slope, ode.start, ode.start_time, ode.times]);
                }
                (node, _) => {
                    if let Node::Recurrence(scan) = node {
                        for (index, track) in scan.tracks.iter().enumerate() {
                            self.dependences.insert(track.past, dependence);
                            self.scans.insert(track.past, (id, index));
                        }
                    }
                    reached.extend(graph.operands(id));
                }
            }
            if dependence == Dependence::Nested {
                reached.remove(&id);
            }
        }
        reached
    }

    fn note_sharpened(&mut self, graph: &Graph, id: Id) {
        let operands = match (&graph[id], self.composites.get(&id)) {
            (_, Some(&Composite::Division { a, b, .. })) => vec![a, b],
            (_, Some(Composite::Smooth)) => graph.operands(id).to_vec(),
            _ if self.sharpened.contains(&id) => graph.operands(id).to_vec(),
            (&Node::Binary(Binary::Divide | Binary::Ratio, _, divisor), _) => vec![divisor],
            (Node::Collect(sum), _) if matches!(sum.fill, Fill::Set | Fill::SUM) => return,
            (
                Node::Binary(Binary::Add | Binary::Subtract | Binary::Multiply | Binary::Scale, ..)
                | Node::Unary(Unary::Negate, _)
                | Node::Select(..)
                | Node::Load(..)
                | Node::CustomDerivative { .. },
                _,
            ) => return,
            _ => graph.operands(id).to_vec(),
        };
        self.sharpened.extend(operands);
    }

    /// Gives what stands for a node that can jump: itself, unless the query holds it on a side.
    fn add_jump(&mut self, graph: &mut Graph, old: Id, new: Id) -> Option<Id> {
        let (zero, one) = (graph.real(0.0), graph.real(1.0));
        let held_side = graph.query(self.query, Query::HeldSide);
        let jump = |counts, value, side| Switch { role: Role::Jump, counts, value, side };
        let (switch, held) = match (graph[new].clone(), self.composites.get(&old)) {
            (_, Some(&Composite::Division { a, b, quotient })) => {
                let is_quotient = old == quotient;
                let [a, b] = [a, b].map(|id| self.rebuilt.get(&id).copied().unwrap_or(id));
                let whole = graph.times(held_side, b);
                let held = if is_quotient { held_side } else { graph.minus(a, whole) };
                let side = super::division::floor_divide(graph, a, b);
                let side = graph.stop_gradient(side);
                (jump(true, graph.over(a, b), side), held)
            }
            (Node::Binary(Binary::Less | Binary::LessEqual, a, b), _) => {
                let is_infinite = |id| graph.as_real(id).is_some_and(f64::is_infinite);
                (graph.kind(a) == Kind::Real && !is_infinite(a) && !is_infinite(b)).then_some(())?;
                let switch = jump(false, graph.minus(b, a), graph.indicator(new));
                (switch, graph.is_nonzero(held_side))
            }
            (Node::Unary(Unary::Floor, x), _) => (jump(true, x, new), held_side),
            (Node::Unary(Unary::Ceil, x), _) => {
                (jump(true, x, graph.minus(new, one)), graph.plus(held_side, one))
            }
            (Node::Binary(Binary::Atan2, y, _), _) => {
                let is_above = graph.at_most(zero, y);
                (jump(false, y, graph.indicator(is_above)), new)
            }
            _ => return None,
        };
        let (number, asked) = (self.add(graph, old, switch), graph.query(self.query, Query::Held));
        let asked = graph.unary(Unary::ToInt, asked);
        let held = if graph.kind(held) == Kind::Real { graph.stop_gradient(held) } else { held };
        let is_held = graph.equal(number, asked);
        Some(graph.select(is_held, held, new))
    }

    fn add_landmarks(&mut self, graph: &mut Graph, old: Id, new: Id) {
        let operands = match graph[old].clone() {
            Node::Unary(
                Unary::Function(function @ (Function::Sin | Function::Cos | Function::Tan)),
                x,
            ) => {
                let offset = graph.real(if function == Function::Cos { 0.0 } else { 0.5 });
                let scale = graph.real(FRAC_1_PI);
                let half_turns = graph.times(self.rebuilt[&x], scale);
                let value = graph.plus(half_turns, offset);
                return self.add_landmark(graph, x, value, Landmark::WholeNumbers);
            }
            Node::Unary(Unary::Function(Function::Exp | Function::Expm1), x) => {
                self.add_landmark(graph, x, self.rebuilt[&x], Landmark::Exponent);
                vec![x]
            }
            Node::Collect(extreme)
                if matches!(extreme.fill, Fill::Combine(Combine::Max | Combine::Min))
                    && extreme.kind == Kind::Real =>
            {
                for part in &extreme.parts {
                    // Each element meets the extreme in a loop other than the one that finds it.
                    let mut copy = Part { at: vec![self.rebuilt[&part.value]], ..part.clone() };
                    Substitution::new([]).apply_to_part(graph, &mut copy);
                    let (lead, site) = (graph.minus(new, copy.at[0]), graph.minus(old, copy.value));
                    let value = graph.abs(lead);
                    self.add_landmark(graph, site, value, Landmark::Zero);
                }
                return;
            }
            // An equality may hold for just a moment, whose slope must not stand for a whole step.
            Node::Binary(Binary::Equal, a, b) if a != b && graph.kind(a) == Kind::Real => {
                let gap = graph.minus(self.rebuilt[&a], self.rebuilt[&b]);
                let distance = graph.abs(gap);
                let (value, side) = (graph.negate(distance), graph.indicator(new));
                let value = graph.stop_gradient(value);
                self.add(graph, old, Switch { role: Role::Landmark, counts: false, value, side });
                return;
            }
            Node::CustomDerivative { partials, .. }
                if matches!(self.composites.get(&old), Some(Composite::Smooth)) =>
            {
                partials.into_iter().map(|(x, _)| x).collect()
            }
            _ if graph.kind(old) != Kind::Real || self.composites.contains_key(&old) => return,
            // No solution passes these zeros, so a state is not watched for them.
            Node::Unary(Unary::Function(Function::Log) | Unary::Sqrt, x)
            | Node::Binary(Binary::Divide | Binary::Ratio, _, x) => self.timed(graph, &[x]),
            Node::Unary(Unary::Function(_) | Unary::Abs, x) => vec![x],
            Node::Binary(Binary::Add, a, b) if self.sharpened.contains(&old) => {
                return self.add_half_saturation(graph, old, [a, b]);
            }
            Node::Binary(Binary::Power, a, b) => vec![a, b],
            Node::Binary(Binary::Multiply | Binary::Scale, a, b)
                if [a, b]
                    .iter()
                    .all(|&factor| self.dependence(graph, factor) != Dependence::None) =>
            {
                // Mass action alone makes no pulse that a step could miss.
                if self.sharpened.contains(&old) { vec![a, b] } else { self.timed(graph, &[a, b]) }
            }
            _ => return,
        };
        for x in operands {
            self.add_landmark(graph, x, self.rebuilt[&x], Landmark::Zero);
        }
    }

    fn timed(&self, graph: &Graph, nodes: &[Id]) -> Vec<Id> {
        nodes.iter().copied().filter(|&id| self.dependence(graph, id) == Dependence::Time).collect()
    }

    /// A steep Hill function, `x^n / (k^n + x^n)`, has its front where the terms of its sum meet.
    fn add_half_saturation(&mut self, graph: &mut Graph, sum: Id, terms: [Id; 2]) {
        let exponent = terms.iter().find_map(|&term| match graph[term] {
            Node::Binary(Binary::Power, base, exponent)
                if self.dependence(graph, base) != Dependence::None =>
            {
                Some(self.rebuilt[&exponent])
            }
            _ => None,
        });
        let Some(exponent) = exponent else { return };
        let (gentle, one) = (graph.real(GENTLE_POWER), graph.real(1.0));
        let steepness = graph.abs(exponent);
        let is_steep = graph.less(gentle, steepness);
        let gap = graph.minus(self.rebuilt[&terms[0]], self.rebuilt[&terms[1]]);
        let value = graph.select(is_steep, gap, one);
        self.add_landmark(graph, sum, value, Landmark::Zero);
    }

    /// `site` is a node of the slope as it was, which changes when `value` does.
    fn add_landmark(&mut self, graph: &mut Graph, site: Id, value: Id, kind: Landmark) {
        let role = if kind == Landmark::Exponent { Role::Exponent } else { Role::Landmark };
        let counts = kind == Landmark::WholeNumbers;
        let moves = matches!(self.dependence(graph, site), Dependence::Time | Dependence::State);
        if !(moves && self.landmarks.insert((value, kind))) {
            return;
        }
        let (value, zero) = (graph.stop_gradient(value), graph.real(0.0));
        let is_positive = graph.less(zero, value);
        let side = match kind {
            Landmark::Exponent => zero,
            Landmark::WholeNumbers => graph.unary(Unary::Floor, value),
            Landmark::Zero => graph.indicator(is_positive),
        };
        self.add(graph, site, Switch { role, counts, value, side });
    }

    /// Adds one for each iteration of the loops around `site`. Gives the number of the one at hand.
    fn add(&mut self, graph: &mut Graph, site: Id, switch: Switch) -> Id {
        let Switch { role, counts, value, side } = switch;
        let counters = self.counters_around(graph, site);
        let longest =
            |(depth, &counter): (usize, &Id)| longest_extent(graph, counter, &counters[..depth]);
        let shape: Vec<Id> = counters.iter().enumerate().map(longest).collect();
        let (position, elements) = (graph.flatten(&shape, &counters), graph.elements(&shape));
        let number = graph.plus(self.count, position);
        self.count = graph.plus(self.count, elements);

        let kind =
            SwitchKind { role, counts, is_timed: self.dependence(graph, site) == Dependence::Time };
        let (kind, words) = (graph.real(kind.word()), graph.int(SWITCH_WORDS as i64));
        let first = graph.times(number, words);
        let word: [Id; SWITCH_WORDS] = [value, side, kind];
        for (place, value) in (0..).zip(word) {
            let at = vec![graph.offset(first, place)];
            self.parts.push(Part { scopes: Scope::loops(&counters), at, value });
        }
        number
    }

    /// The counters within the slope that a node depends on, outermost first.
    fn counters_around(&self, graph: &Graph, site: Id) -> Vec<Id> {
        let (mut pending, mut counters) = (graph.free(site).to_vec(), Vec::new());
        while let Some(variable) = pending.pop() {
            match (&graph[variable], self.scans.get(&variable)) {
                (_, Some(&(scan, _))) => pending.extend(graph.free(scan)),
                (Node::Counter { .. }, _) if !self.outer.contains(&variable) => {
                    counters.push(variable)
                }
                _ => {}
            }
        }
        counters.sort_unstable();
        counters.dedup();
        counters
    }

    fn finish(mut self, graph: &mut Graph) -> Id {
        let mut is_ragged = false;
        for words in self.parts.chunks_mut(SWITCH_WORDS) {
            let counters: Vec<Id> = words[0].counters().collect();
            is_ragged |= counters.iter().any(|&c| graph.uses_any(graph.extent(c), &counters));
            // A switch gets loops of its own, and reads each scan's states from its history.
            for &counter in counters.iter().rev() {
                let mut renaming = Substitution::new([]);
                renaming.rename(graph, counter);
                let mut histories = Vec::new();
                for (&past, &(scan, track)) in &self.scans {
                    if graph.recurrence(scan).counter == counter {
                        let history = Node::History(self.rebuilt[&scan], track);
                        histories.push((past, graph.add(history)));
                    }
                }
                for mut substitution in [renaming, Substitution::new(histories)] {
                    words.iter_mut().for_each(|part| substitution.apply_to_operands(graph, part));
                }
            }
        }
        let words = graph.int(SWITCH_WORDS as i64);
        let length = graph.times(self.count, words);
        // The places that a ragged loop leaves out are switches that never change.
        let fill = if is_ragged { Fill::SUM } else { Fill::Set };
        graph.collect(Kind::Real, &[length], fill, self.parts)
    }
}

/// The largest extent that a counter has in any iteration of the loops around it.
fn longest_extent(graph: &mut Graph, counter: Id, around: &[Id]) -> Id {
    let extent = graph.extent(counter);
    let around: Vec<Id> = around.iter().copied().filter(|&c| graph.uses(extent, c)).collect();
    if around.is_empty() {
        return extent;
    }
    let mut part = Part::scalar(Scope::loops(&around), extent);
    Substitution::new([]).apply_to_part(graph, &mut part);
    let parts = vec![Part::scalar(Vec::new(), graph.int(0)), part];
    graph.collect(Kind::Int, &[], Fill::Combine(Combine::Max), parts)
}
