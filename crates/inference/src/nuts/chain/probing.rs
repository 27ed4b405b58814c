//! The phase of warm-up in which a chain measures a recentring, and may change its coordinates.

use super::Chain;
use super::state::{ChainPhase, Recentred};
use crate::density::Fault;
use crate::hierarchy::Multilevel;
use crate::nuts::adapt::StepSearch;
use crate::nuts::recentre::{Choice, Probe, choose};
use crate::nuts::trajectory::Point;

pub(super) struct Probing {
    probe: Probe,
    /// The last window's draws and then the chain's point, as the model has them.
    points: Vec<Point>,
}

impl Chain {
    pub(super) fn place_probe(&mut self, model: &mut dyn Multilevel) -> Result<(), Fault> {
        let probing = match &mut self.probing {
            Some(probing) => probing,
            none => {
                let mut points =
                    [self.state.warmup_draws(), std::slice::from_ref(&self.state.point)].concat();
                if let Some(map) = &mut self.map {
                    points.iter_mut().try_for_each(|point| map.restore(point, model))?;
                }
                let hierarchy = model.hierarchy().expect("the state suits the model");
                let probe = Probe::new(hierarchy, &points, self.state.position().len());
                none.insert(Probing { probe, points })
            }
        };
        probing.probe.place(self.original.position.values_mut());
        Ok(())
    }

    pub(super) fn continue_probe(
        &mut self,
        log_density: f64,
        model: &mut dyn Multilevel,
    ) -> Result<(), Fault> {
        self.original.log_density = log_density;
        let probe = &mut self.probing.as_mut().expect("it has been placed").probe;
        if !probe.feed(&self.original, model)? {
            return Ok(());
        }
        let Probing { probe, points } = self.probing.take().expect("it has been placed");
        let (state, mut draws) = (&mut self.state, None);
        state.gradients += probe.gradients;
        let candidates = probe.finish();
        if !candidates.is_empty() {
            let Choice { recentring, mut points } = choose(points, candidates, model)?;
            if recentring.is_some() || self.map.is_some() {
                let (position, log_density) = (state.position().to_vec(), state.log_density());
                let (recentring, map) = recentring.unzip();
                state.recentred = recentring
                    .map(|recentring| Box::new(Recentred { recentring, position, log_density }));
                state.point = points.pop().expect("the chain's own is last");
                (self.map, draws) = (map, Some(points));
            }
        }
        if let Some(adaptation) = &mut state.adaptation {
            adaptation.recentred(&state.tuning, state.iteration, draws, &mut state.metric);
        }
        state.phase = ChainPhase::StepSearch(StepSearch::default());
        Ok(())
    }
}
