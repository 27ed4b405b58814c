//! Which of a walker's coordinates make up each fermion, and what to say when ψ treats them otherwise.

use std::rc::Rc;

use forge_compiler::ir::Value;
use forge_compiler::lower::{Lowering, Space};
use forge_front::diagnostic::Diagnostic;
use forge_front::model::{Particles, VmcProblem};
use forge_inference::density::Variable;
use forge_inference::vmc::audit::{Coordinate, Exchange, Fermions, ParticleGroup};

use crate::bind::BoundModel;
use crate::diagnose;

/// Which coordinates move which electron is found by finite differences of `STEP`. They start with
/// every coordinate at `REST`, so that identical particles respond alike.
const REST: f64 = 0.2137;
const STEP: f64 = 0.0113;
const ROUNDING: f64 = 1e-9;

pub fn find(
    bound: &BoundModel,
    problem: &VmcProblem,
    walkers: &[Variable],
) -> Result<Fermions, Diagnostic> {
    let count = walkers.iter().map(Variable::elements).sum();
    let mut lowering = Lowering::new(bound.env.model, Space::Unconstrained);
    let [groups, arrays] = [&problem.antisymmetric, &problem.electrons].map(|all| {
        Vec::from_iter(all.iter().map(|&particles| (particles, lowering.reals(particles.value))))
    });
    let mut position = bound.blank_position(count);
    let mut value_at = |array, walker: &[f64]| {
        position[bound.dimension..][..count].copy_from_slice(walker);
        let value = bound.env.at(&position, 0).interpreter(&lowering.graph).value(array);
        value.map_err(|_| diagnose::out_of_memory())
    };
    let (mut fermions, mut is_listed) = (Fermions::default(), vec![false; count]);
    let numbered = Vec::from_iter((0..count).map(|place| place as f64));
    for (particles, array) in groups {
        let selected = value_at(array, &numbered)?;
        let places = Vec::from_iter(selected.reals().into_iter().map(|place| place as usize));
        if places.iter().any(|&place| std::mem::replace(&mut is_listed[place], true)) {
            return Err(Diagnostic::error("walker::particles", "a particle is listed twice")
                .label(particles.span, "this repeats one")
                .help("give each particle to one group, as in `antisymmetric r[1:2], r[3:4]`"));
        }
        let size = match selected.shape[..] {
            [length] if is_row(&places, walkers) => length,
            _ => selected.shape.iter().skip(1).product(),
        };
        let particle = |places: &[usize]| {
            places.iter().map(|&place| Coordinate { place, origin: 0.0 }).collect()
        };
        fermions.groups.push(places.chunks(size.max(1)).map(particle).collect());
    }
    for (particles, array) in arrays {
        let sets = electrons(count, &mut |walker| value_at(array, walker))?;
        fermions.electrons.push(sets.ok_or_else(|| untraceable(particles))?);
    }
    Ok(fermions)
}

/// Whether these are one whole row of a walker with several axes, and so a single particle.
fn is_row(places: &[usize], walkers: &[Variable]) -> bool {
    let Some(&first) = places.first() else { return false };
    let (length, mut start) = (places.len(), 0);
    let is_whole = |walker: &Variable| {
        let own = start..start + walker.elements();
        start = own.end;
        matches!(&walker.axes[..], [_, .., last] if last.length == length)
            && own.contains(&first)
            && (first - own.start).is_multiple_of(length)
    };
    places.iter().copied().eq(first..first + length) && walkers.iter().any(is_whole)
}

/// The electrons' positions, given a walker's coordinates.
type Positions<'a> = dyn FnMut(&[f64]) -> Result<Rc<Value>, Diagnostic> + 'a;

/// One electron's position, and how the walker moves it.
#[derive(Clone)]
struct Electron {
    number: usize,
    at_rest: Vec<f64>,
    /// The elements that nothing moves, such as the height of an electron in a plane.
    fixed: Vec<Option<f64>>,
    /// The coordinates that move it further than any other row, by the first element that they move.
    own: Vec<Response>,
    /// Whether some coordinate moves it and another row equally far.
    is_tied: bool,
}

#[derive(Clone, Copy)]
struct Response {
    place: usize,
    element: usize,
    slope: f64,
}

/// The sets of three or more that could trade places. `None` if trading their coordinates does not
/// bring that about.
fn electrons(
    count: usize,
    positions: &mut Positions,
) -> Result<Option<Vec<ParticleGroup>>, Diagnostic> {
    let mut sets = Vec::new();
    for mut rows in trace(count, positions)? {
        // A row that never moves is a fixed charge, or the electron that the others are measured from.
        let height = rows.len();
        rows.retain(|row| row.fixed.contains(&None));
        if rows.len() < height && rows.iter().any(|row| row.is_tied) {
            return Ok(None);
        }
        while let Some(fixed) = rows.first().map(|row| row.fixed.clone()) {
            let alike = Vec::from_iter(rows.extract_if(.., |row| row.fixed == fixed));
            if alike.len() < 3 {
                continue;
            }
            let set: ParticleGroup = alike.iter().map(|row| row.coordinates(&alike[0])).collect();
            for other in 1..set.len() {
                let rows = [&alike[0], &alike[other]];
                if !trade_places(rows, [&set[0], &set[other]], count, positions)? {
                    return Ok(None);
                }
            }
            sets.push(set);
        }
    }
    Ok(Some(sets))
}

/// The rows of each matrix in the array, if it has three or more.
fn trace(count: usize, positions: &mut Positions) -> Result<Vec<Vec<Electron>>, Diagnostic> {
    let mut walker = vec![REST; count];
    let still = positions(&walker)?;
    let &[.., height, width] = &still.shape[..] else { unreachable!("electrons are a matrix") };
    if height < 3 || width == 0 {
        return Ok(Vec::new());
    }
    let mut rows = Vec::from_iter(still.reals().chunks(width).enumerate().map(|(number, row)| {
        let fixed = row.iter().copied().map(Some).collect();
        Electron { number, at_rest: row.to_vec(), fixed, own: Vec::new(), is_tied: false }
    }));
    for place in 0..count {
        walker[place] += STEP;
        let moved = positions(&walker)?.reals();
        walker[place] = REST;
        for (rows, moved) in rows.chunks_mut(height).zip(moved.chunks(height * width)) {
            let responses = rows.iter_mut().zip(moved.chunks(width));
            let distances = Vec::from_iter(responses.map(|(row, moved)| row.note_move(moved)));
            let most = distances.iter().copied().fold(0.0, f64::max);
            let furthest = Vec::from_iter((0..height).filter(|&row| distances[row] > 0.99 * most));
            if let [row] = furthest[..] {
                let change =
                    |element: usize| moved[row * width + element] - rows[row].at_rest[element];
                let element = (0..width).find(|&at| change(at).abs() > 1e-6 * most).unwrap_or(0);
                let slope = change(element) / STEP;
                rows[row].own.push(Response { place, element, slope });
            } else {
                furthest.into_iter().for_each(|row| rows[row].is_tied = true);
            }
        }
    }
    rows.iter_mut().for_each(|row| row.own.sort_by_key(|response| response.element));
    Ok(rows.chunks(height).map(<[Electron]>::to_vec).collect())
}

impl Electron {
    /// Gives the distance that it has moved.
    fn note_move(&mut self, moved: &[f64]) -> f64 {
        for (fixed, &moved) in self.fixed.iter_mut().zip(moved) {
            *fixed = fixed.filter(|&fixed| fixed == moved);
        }
        self.at_rest.iter().zip(moved).map(|(a, b)| (a - b) * (a - b)).sum::<f64>().sqrt()
    }

    /// With origins that are measured from the row `first`.
    fn coordinates(&self, first: &Electron) -> Vec<Coordinate> {
        let coordinate = |&Response { place, element, slope }| Coordinate {
            place,
            origin: (self.at_rest[element] - first.at_rest[element]) / slope,
        };
        self.own.iter().map(coordinate).collect()
    }
}

/// Whether two rows trade places, and no other moves, when their coordinates are traded.
fn trade_places(
    rows: [&Electron; 2],
    [a, b]: [&[Coordinate]; 2],
    count: usize,
    positions: &mut Positions,
) -> Result<bool, Diagnostic> {
    let mut walker = Vec::from_iter((1..=count).map(|at| REST * (at as f64).sqrt().cos()));
    let mut expected = positions(&walker)?.reals();
    for (a, b) in a.iter().zip(b) {
        let gap = (walker[a.place] + a.origin) - (walker[b.place] + b.origin);
        walker[a.place] -= gap;
        walker[b.place] += gap;
    }
    let width = rows[0].at_rest.len();
    for element in 0..width {
        expected.swap(rows[0].number * width + element, rows[1].number * width + element);
    }
    // The other matrices of the array may have these coordinates too.
    let found = positions(&walker)?;
    let size = found.shape[found.shape.len() - 2] * width;
    let matrix = rows[0].number * width / size * size..;
    let (expected, found) = (&expected[matrix.clone()][..size], &found.reals()[matrix][..size]);
    let scale = expected.iter().fold(0.0, |most, value| value.abs().max(most));
    let agree = expected.iter().zip(found).all(|(a, b)| (a - b).abs() <= ROUNDING * scale);
    Ok(agree && !a.is_empty() && a.len() == b.len())
}

fn untraceable(particles: Particles) -> Diagnostic {
    let label = "no exchange of a walker's coordinates makes two of these trade places";
    Diagnostic::error("walker::particles", "these electrons cannot be checked for antisymmetry")
        .label(particles.span, label)
        .help(
            "give each electron its own row of a walker. For particles that are not identical \
             fermions, or to go without the check, use `electrostatic(r, charges)`",
        )
}

pub fn not_antisymmetric(
    problem: &VmcProblem,
    group: usize,
    pair: [usize; 2],
    found: Exchange,
) -> Diagnostic {
    let [a, b] = pair.map(|place| place + 1);
    let (effect, help) = match found {
        Exchange::ChangesSize => (
            "|ψ| changes",
            "give the particles of a group the same orbitals and the same parameters, as in \
             `log_det(orbitals)` with a row for each particle",
        ),
        _ => (
            "ψ keeps its sign",
            "ψ must pass through zero where they meet: use `log_det(orbitals)`, with a row for \
             each particle and a different orbital in each column",
        ),
    };
    let exchange = format!("when particles {a} and {b} of this group trade places");
    Diagnostic::error("walker::antisymmetric", "the wavefunction is not antisymmetric")
        .label(problem.antisymmetric[group].span, exchange)
        .label(problem.wavefunction.0, effect)
        .help(help)
}

pub fn third_spin(problem: &VmcProblem, array: usize, electrons: [usize; 3]) -> Diagnostic {
    let [a, b, c] = electrons.map(|place| place + 1);
    let message = "the wavefunction is not antisymmetric for any two groups of spins";
    Diagnostic::error("walker::antisymmetric", message)
        .label(problem.wavefunction.0, format!("ψ does not just change sign when any two of electrons {a}, {b} and {c} trade places"))
        .label(problem.electrons[array].span, "these are electrons, so two of any three have the same spin")
        .help(
            "its energy could fall below the ground state; give each spin a determinant, as in \
             `log_det(orbitals[1:2]) + log_det(orbitals[3:4])`, which `antisymmetric r[1:2], r[3:4]` \
             checks. For bosons or particles of different kinds, use `electrostatic(r, charges)`",
        )
}
