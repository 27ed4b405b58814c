use forge_inference::nuts::{Activity, Site};

use super::*;

#[test]
fn chain_files_have_stans_layout() {
    let mut trial = Trial::new();
    trial.finish(IfExists::Refuse);
    let lines = trial.lines();
    assert_eq!(
        lines[0],
        "lp__,accept_stat__,stepsize__,treedepth__,n_leapfrog__,divergent__,energy__,\
         mu.1,mu.2,grid.1.1,grid.2.1,grid.1.2,grid.2.2,grid.1.3,grid.2.3,count"
    );
    assert_eq!(lines.len(), 201);
    for line in &lines[1..] {
        let fields: Vec<_> = line.split(',').collect();
        assert_eq!(fields[9..15], ["1.1", "2.1", "1.2", "nan", "inf", "-inf"]);
        assert!([3, 4, 5, 15].iter().all(|&int| fields[int].parse::<i64>().is_ok()));
        let position = [fields[7].parse().unwrap(), fields[8].parse().unwrap()];
        assert_eq!((trial.toy.density)(&position, &mut [0.0; 2]), Ok(fields[0].parse().unwrap()));
    }
    assert_eq!(trial.text("source/model.bfm"), "# toy\n");
}

#[test]
fn the_summary_names_elements_by_label_and_is_the_same_from_the_folder() {
    let mut trial = Trial::new();
    let summary = trial.finish(IfExists::Refuse);
    assert_eq!(summary.gradients, trial.toy.gradients.load(Ordering::Relaxed));
    assert!(concerns(&summary).ends_with(&[WarningCode::FailedSolves, WarningCode::NotFinite]));
    let json: serde_json::Value = serde_json::from_str(&trial.text("summary.json")).unwrap();
    assert!(json["variables"]["mu[ANOKA]"]["mean"].as_f64().unwrap().abs() < 0.3);
    assert_eq!(json["variables"]["grid[2,1]"]["mean"], 2.1);
    assert_eq!(json["variables"]["grid[2,1]"]["ess_bulk"], "nan");
    assert_eq!(json["variables"]["grid[2,3]"]["mean"], "-inf");
    assert_eq!(json["divergences"], 0);
    assert_eq!(
        serde_json::to_value(PosteriorRun::open(&trial.out, 2).unwrap().summary).unwrap(),
        json
    );

    let manifest = Manifest::read(&trial.out).unwrap().unwrap();
    let one_column_at_a_time = draws::Draws::Files { folder: trial.out.clone(), max_numbers: 1 };
    let batched = summarise::summarise(&manifest, None, &one_column_at_a_time, 2).unwrap();
    assert_eq!(serde_json::to_value(batched).unwrap()["variables"], json["variables"]);
}

#[test]
fn an_unfinished_run_has_a_summary() {
    let mut trial = Trial::new();
    trial.stop_at(50);
    assert_eq!(PosteriorRun::open(&trial.out, 1).unwrap().summary.draws_per_chain, 0);
    trial.stop_at(130);
    fs::write(trial.out.join("chain-2.csv"), trial.text("chain-2.csv") + "-1.5,0.").unwrap();
    let PosteriorRun { summary, .. } = PosteriorRun::open(&trial.out, 1).unwrap();
    assert_eq!((summary.finished, summary.draws_per_chain, summary.chains.len()), (false, 30, 3));

    fs::write(trial.out.join("chain-2.csv"), trial.text("chain-2.csv") + "\n").unwrap();
    let message = PosteriorRun::open(&trial.out, 1).unwrap_err().message.unwrap();
    assert!(
        message.ends_with("chain-2.csv is damaged: line 41 has the wrong number of fields"),
        "{message}"
    );
}

#[test]
fn draws_do_not_depend_on_devices_or_on_other_chains() {
    let mut trial = Trial::new();
    trial.finish(IfExists::Refuse);
    let expected = trial.chain_files();
    for (devices, chains) in [(1, 3), (9, 3), (4, 7)] {
        (trial.devices, trial.settings.chains) = (devices, chains);
        trial.finish(IfExists::Replace);
        assert_eq!(trial.chain_files()[..3], expected);
    }
}

#[test]
fn thinning_and_keeping_select_from_the_same_draws() {
    let mut trial = Trial::new();
    trial.finish(IfExists::Refuse);
    let last_field = |line: &String| line.rsplit(',').next().unwrap().to_owned();
    let expected: Vec<_> = trial.lines()[1..].iter().step_by(3).map(last_field).collect();
    (trial.settings.thin, trial.settings.keep) = (3, vec!["count".into()]);
    let summary = trial.finish(IfExists::Replace);
    assert!(trial.lines()[0].ends_with("energy__,count"));
    assert_eq!(trial.lines()[1..].iter().map(last_field).collect::<Vec<_>>(), expected);
    assert_eq!((summary.draws_per_chain, summary.totals.transitions), (67, 600));

    trial.settings.keep = vec!["cont".into()];
    assert!(trial.refusal(IfExists::Replace).contains("`cont`"));
}

#[test]
fn a_model_without_parameters_simulates_its_outputs() {
    let mut trial = Trial::new();
    trial.toy = Toy { dimension: 0, density: |_, _| Ok(0.0), ..Toy::default() };
    trial.toy.variables.remove(0);
    let summary = trial.finish(IfExists::Refuse);
    let count = summary.variables.last().unwrap().estimates;
    assert!(count.mean.abs() < 4.0 * count.mcse_mean && (count.sd - 2.0).abs() < 0.15, "{count:?}");
    assert_eq!(concerns(&summary), [WarningCode::NotFinite]);
}

#[test]
fn only_force_replaces_a_run_and_only_its_own_files() {
    let mut trial = Trial::new();
    trial.finish(IfExists::Refuse);
    assert!(trial.refusal(IfExists::Refuse).ends_with("already holds a run"));

    fs::write(trial.out.join("chain-4.csv"), "mine").unwrap();
    trial.settings.chains = 4;
    assert!(trial.refusal(IfExists::Replace).contains("chain-4.csv is in the way"));
    trial.settings.chains = 2;
    trial.finish(IfExists::Replace);
    assert!(!trial.out.join("chain-3.csv").exists());
    assert_eq!(trial.text("chain-4.csv"), "mine");

    fs::write(trial.out.join("run.json"), "{\"mine\": 1}").unwrap();
    assert!(trial.refusal(IfExists::Replace).contains("run.json is in the way"));
}

#[test]
fn a_failed_start_leaves_nothing_and_spares_the_run_it_would_replace() {
    let mut trial = Trial::new();
    let hopeless = || Toy { density: |_, _| Ok(f64::NEG_INFINITY), ..Toy::default() };
    trial.toy = hopeless();
    let error = trial.run(IfExists::Refuse).unwrap_err();
    assert!(
        matches!(error, RunError::Method(NutsFailure::NoStart(Site { chain: 1, position, .. })) if position.len() == 2)
    );
    assert!(!trial.out.exists());

    trial.toy = Toy::default();
    trial.finish(IfExists::Refuse);
    trial.toy = hopeless();
    assert!(trial.refusal(IfExists::Replace).contains("no start"));
}

#[test]
fn a_fault_says_where_and_does_not_block_the_next_attempt() {
    for (fail_from, keeps_draws) in [(50, false), (1200, true)] {
        let mut trial = Trial::new();
        (trial.toy.fail_from, trial.settings.draws, trial.settings.chains) = (fail_from, 1000, 1);
        let error = trial.run(IfExists::Refuse).unwrap_err();
        assert!(matches!(
            error,
            RunError::Method(NutsFailure::Fault {
                site: Site { chain: 1, activity: Activity::Gradient, .. },
                ..
            })
        ));
        assert_eq!(trial.out.exists(), keeps_draws);
        trial.toy = Toy::default();
        assert!(trial.finish(IfExists::Refuse).finished);
    }
}

#[test]
fn an_improper_posterior_names_the_variable() {
    let mut trial = Trial::new();
    trial.settings.tuning.warmup = 1000;
    trial.toy.density = |x, gradient| {
        gradient.copy_from_slice(&[-x[0], 0.0]);
        Ok(-0.5 * x[0] * x[0])
    };
    assert!(message(trial.run(IfExists::Refuse).unwrap_err()).contains("`mu[ANOKA]` ran away"));
}

#[test]
fn chains_that_cannot_move_are_reported_with_almost_no_effective_size() {
    let mut trial = Trial::new();
    trial.toy.density = |x, gradient| {
        // So steep that every step overflows.
        gradient.fill(f64::MAX);
        Ok(-x[0].abs())
    };
    let summary = trial.finish(IfExists::Refuse);
    assert!(concerns(&summary).starts_with(&[WarningCode::Stuck, WarningCode::Divergences]));
    let estimates = summary.variables[0].estimates;
    assert!(estimates.r_hat.is_infinite() && estimates.ess_bulk < 6.0, "{estimates:?}");
}

#[test]
fn short_trajectories_are_warned_about() {
    let mut trial = Trial::new();
    (trial.settings.tuning.max_depth, trial.settings.tuning.metric) = (1, MetricKind::Stan);
    let summary = trial.finish(IfExists::Refuse);
    assert!(concerns(&summary).starts_with(&[
        WarningCode::RHat,
        WarningCode::LowEss,
        WarningCode::TreeDepth
    ]));
    assert!(
        summary.warnings[2]
            .message
            .ends_with("of 600 iterations after warm-up reached the maximum tree depth of 1")
    );
}
