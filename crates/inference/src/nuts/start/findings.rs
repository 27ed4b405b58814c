//! What the search for starts learnt of the posterior's shape, for the warnings.

use serde::{Deserialize, Serialize};

use super::laplace::Laplace;

/// A mode is watched if it holds this share of the mass that was found.
const COMPARABLE: f64 = 0.03;
const MOST_WATCHED: usize = 4;

/// A draw visits its nearest mode, if it is within so many standard deviations in each coordinate.
const NEAR: f64 = 6.0;

/// How many coordinates of a ridge are named.
const MOST_NAMED: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    /// Empty unless there are several.
    modes: Vec<Mode>,
    /// The parameters that move along a direction in which the density is nearly flat.
    pub ridge: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Mode {
    position: Vec<f64>,
    deviations: Vec<f64>,
    share: f64,
    /// The parameter that tells it best from the others, and its value.
    landmark: (String, f64),
    is_visited: bool,
}

pub struct MissedMode<'a> {
    pub share: f64,
    pub parameter: &'a str,
    pub value: f64,
}

/// The name and value, at a position, of the parameter that a coordinate moves.
type Namer<'a> = dyn FnMut(Option<&[f64]>, usize) -> Option<(String, f64)> + 'a;

impl Findings {
    pub(super) fn new(all: &[Laplace], ridge: &[usize], name: &mut Namer) -> Findings {
        let heaviest = all.iter().map(|mode| mode.log_mass).fold(f64::MIN, f64::max);
        let mass = |mode: &Laplace| libm::exp(mode.log_mass - heaviest);
        let total: f64 = all.iter().map(mass).sum();
        let mut watched =
            Vec::from_iter(all.iter().filter(|mode| mass(mode) >= COMPARABLE * total));
        watched.sort_by(|a, b| b.log_mass.total_cmp(&a.log_mass));
        watched.truncate(MOST_WATCHED);
        let describe = |(place, mode): (usize, &&Laplace)| {
            let other = watched.get(usize::from(place == 0))?;
            let (position, deviations) = (mode.position.values(), &mode.deviations);
            let gap = |i: usize| ((position[i] - other.position.values()[i]) / deviations[i]).abs();
            let landmark = name(
                Some(position),
                (0..position.len()).max_by(|&i, &j| gap(i).total_cmp(&gap(j)))?,
            )?;
            let (position, deviations) = (position.to_vec(), deviations.clone());
            Some(Mode {
                position,
                deviations,
                share: mass(mode) / total,
                landmark,
                is_visited: false,
            })
        };
        let modes = watched.iter().enumerate().filter_map(describe).collect();
        let names = ridge.iter().take(MOST_NAMED).filter_map(|&at| Some(name(None, at)?.0));
        Findings { modes, ridge: names.collect() }
    }

    pub fn fits(&self, dimension: usize) -> bool {
        self.modes.iter().all(|mode| [mode.position.len(), mode.deviations.len()] == [dimension; 2])
    }

    /// Takes in a draw.
    pub fn visit(&mut self, position: &[f64]) {
        let distance = |mode: &Mode| {
            let each = position.iter().zip(&mode.position).zip(&mode.deviations);
            each.map(|((x, centre), deviation)| ((x - centre) / deviation).abs())
                .fold(0.0, f64::max)
        };
        let distances = self.modes.iter_mut().map(|mode| (distance(mode), mode));
        if let Some((distance, mode)) = distances.min_by(|a, b| a.0.total_cmp(&b.0)) {
            mode.is_visited |= distance < NEAR;
        }
    }

    /// The heaviest mode that none of a run's chains has visited.
    pub fn missed<'a>(chains: &[&'a Findings]) -> Option<MissedMode<'a>> {
        let is_visited = |place: usize| {
            chains.iter().any(|chain| chain.modes.get(place).is_none_or(|mode| mode.is_visited))
        };
        let (_, mode) =
            chains.first()?.modes.iter().enumerate().find(|&(at, _)| !is_visited(at))?;
        Some(MissedMode { share: mode.share, parameter: &mode.landmark.0, value: mode.landmark.1 })
    }
}
