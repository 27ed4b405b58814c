//! `forge run` on a walker model.

use std::process::ExitCode;
use std::time::Instant;

use forge_engine::Error as Failure;
use forge_engine::Program;
use forge_engine::run::walkers::{self, Event, Outcome, PARAMETERS};
use forge_engine::run::{Error, Options};
use forge_inference::vmc::{VmcPhase, VmcSettings};
use indicatif::ProgressBar;

use super::{Out, RunArgs, begin, progress, random_seed, recorded, stopped, tell};
use crate::cluster::Cluster;
use crate::layout::describe;
use crate::layout::walkers::{Placed, place};
use crate::signals::{self, Response};
use crate::summary::walkers::show;
use crate::voice::Terminal;
use crate::voice::note;

pub fn run(
    cluster: &Cluster,
    args: &RunArgs,
    program: &Program,
    deadline: Option<Instant>,
) -> Result<ExitCode, Failure> {
    let (kernels, mut selector) = (cluster.kernels()?, args.layout.for_walkers()?);
    let (settings, began_on) = cluster.decide(|| {
        keep_the_start(args)?;
        let (recorded, began_on) = recorded::<VmcSettings>(args)?.unzip();
        let seed = args.seed.or(recorded.as_ref().map(|recorded| recorded.seed));
        Ok((args.walk.settings(program, seed.unwrap_or_else(random_seed), recorded), began_on))
    })?;
    selector.began_on = began_on;
    let dataset = program.load(&args.model.data.source(), kernels, &Terminal)?;
    let mut bound = program.bind(&dataset, kernels)?;
    let mut provenance = begin(cluster, args, program, &mut bound)?;
    cluster.agree("data", &provenance.data_hash)?;
    if let (Some(out), Some(difference)) = (args.resumed(), bound.change_of_labels()) {
        cluster.decide(|| match walkers::extends_earlier_language(out, &settings) {
            true => Err(Failure::of_run(&Error::Changed { folder: out.into(), difference })),
            false => Ok(()),
        })?;
    }
    let mut wavefunction = program.wavefunction(bound)?;
    let Placed { layout, report, backend } =
        place(&mut wavefunction, selector, (cluster.world, program), kernels, settings.walkers)?;
    provenance.platform.backend.clone_from(&report.backend);
    signals::respond(Response::RequestStop);
    note(describe(&report, (settings.walkers, "walker")));
    backend.warn();

    let mut claimed = None;
    let out = cluster.decide(|| Ok(claimed.insert(Out::claim(args)?).path.clone()))?;
    let options = Options {
        out: &out,
        if_exists: args.if_exists(),
        devices: layout.devices,
        report: &report,
        checkpoint_every: args.checkpoint_every,
        deadline,
        stop_after: args.stop_after,
        interrupt: signals::stop_request(),
        crews: None,
        hand_over: cluster.stage.and_then(|stage| stage.hand_over),
    };
    let outcome = walkers::walk(
        &wavefunction,
        (&settings, &provenance),
        (&options, layout),
        &mut observer(&settings, cluster),
    );
    match outcome {
        Ok(Outcome::Finished(None)) => Ok(ExitCode::SUCCESS),
        Ok(Outcome::Finished(Some(report))) => {
            let status = show(&report, false);
            let (VmcSettings { steps, measure_steps, seed, .. }, seconds) =
                (settings, report.seconds);
            note(format_args!(
                "{steps} + {measure_steps} steps in {seconds:.2} s with seed {seed}, saved in {}",
                out.display()
            ));
            status
        }
        Ok(Outcome::Stopped { reason, steps }) => {
            let all = format_args!("{} steps", settings.all_steps());
            Ok(stopped((cluster, args, &out), reason, steps, all))
        }
        Err(Error::Elsewhere) => Err(Failure::reported()),
        Err(Error::Walkers(breakdown)) => Err(program.fail(&[wavefunction.explain(&breakdown)])),
        Err(error) => Err(Failure::of_run(&error)),
    }
}

/// Resuming needs the file of starting values as it was.
fn keep_the_start(args: &RunArgs) -> Result<(), Failure> {
    let [read, written] = [args.init.clone(), args.out.as_ref().map(|out| out.join(PARAMETERS))]
        .map(|path| path.and_then(|path| path.canonicalize().ok()));
    if read.is_some() && read == written {
        return Err(Failure::with_help(
            "this run would overwrite the file that --init names",
            "Choose another --out, or copy the file.",
        ));
    }
    Ok(())
}

fn observer(settings: &VmcSettings, cluster: &Cluster) -> impl FnMut(Event) {
    let (all, stage) = (settings.all_steps(), cluster.stage);
    let bar = if cluster.world.rank() == 0 { progress::bar(all) } else { ProgressBar::hidden() };
    move |event| match event {
        Event::Resumed { steps } => {
            note(format_args!("resuming after {steps} of {all} steps"));
            bar.set_position(steps);
            bar.reset_eta();
        }
        Event::Held(walkers) => stage.iter().for_each(|stage| stage.begin(walkers)),
        Event::Notice(notice) => bar.suspend(|| tell(notice)),
        Event::Progress { .. } if bar.is_hidden() => {}
        Event::Progress { row: None, .. } => bar.set_prefix("burning in"),
        Event::Progress { steps, row: Some(row) } => {
            bar.set_prefix(if row.phase == VmcPhase::Optimise {
                "optimising"
            } else {
                " measuring"
            });
            bar.set_message(format!(
                "energy {:.5}, variance {:.2e}, acceptance {:.2}",
                row.energy, row.variance, row.acceptance
            ));
            bar.set_position(steps);
        }
    }
}
