use super::*;

fn unbroken() -> (Vec<String>, Summary) {
    let mut trial = Trial::new();
    let summary = trial.finish(IfExists::Refuse);
    (trial.chain_files(), summary)
}

#[test]
fn a_run_resumed_on_other_layouts_is_the_unbroken_run() {
    let (files, expected) = unbroken();
    let mut trial = Trial::new();
    for (devices, stop) in [(1, 0), (3, 8), (2, 47), (5, 100), (1, 101), (2, 299)] {
        trial.devices = devices;
        trial.stop_at(stop);
    }
    let summary = trial.finish(IfExists::Resume);
    assert_eq!(trial.chain_files(), files);
    assert_eq!((summary.gradients, summary.totals), (expected.gradients, expected.totals));
}

#[test]
fn an_interrupt_in_mid_trajectory_loses_nothing() {
    let mut trial = Trial::new();
    for interrupt_at in [5, 211, 1003] {
        trial.toy = Toy { interrupt_at, ..Toy::default() };
        assert!(matches!(
            trial.run(IfExists::Resume),
            Ok(RunOutcome::Stopped { reason: Stop::Cancelled, .. })
        ));
    }
    trial.toy = Toy::default();
    trial.finish(IfExists::Resume);
    assert_eq!(trial.chain_files(), unbroken().0);
}

#[test]
fn whatever_a_crash_wrote_after_the_checkpoint_is_redone() {
    let mut trial = Trial::new();
    trial.stop_at(120);
    let checkpoint = fs::read(trial.out.join("checkpoint")).unwrap();
    trial.stop_at(180);
    fs::write(trial.out.join("checkpoint"), checkpoint).unwrap();
    fs::write(trial.out.join("chain-1.csv"), trial.text("chain-1.csv") + "-0.5,0.9").unwrap();
    trial.finish(IfExists::Resume);
    assert_eq!(trial.chain_files(), unbroken().0);

    for missing in ["checkpoint", "summary.json", "chain-3.csv"] {
        fs::remove_file(trial.out.join(missing)).unwrap();
    }
    trial.finish(IfExists::Resume);
    assert_eq!(trial.chain_files(), unbroken().0);
}

#[test]
fn more_draws_extend_a_finished_run() {
    let mut trial = Trial::new();
    trial.settings.draws = 30;
    trial.finish(IfExists::Refuse);
    assert_eq!(trial.finish(IfExists::Resume).draws_per_chain, 30);
    trial.settings.draws = 200;
    trial.stop_at(150);
    assert!(!trial.out.join("summary.json").exists());
    assert_eq!(trial.finish(IfExists::Resume).draws_per_chain, 200);
    assert_eq!(trial.chain_files(), unbroken().0);
}

#[test]
fn any_change_is_refused() {
    type Change = fn(&mut Trial);
    let changes: [(Change, &str); 7] = [
        (|t| t.provenance.sources[0].text.push('x'), "the model has changed"),
        (|t| t.provenance.data_hash.push('x'), "the data have changed"),
        (|t| t.provenance.init_hash = Some("x".into()), "(--init) have changed"),
        (|t| t.settings.tuning.warmup = 99, "--warmup was 100 and is now 99"),
        (
            |t| t.settings.tuning.metric = MetricKind::LowRank,
            "--metric was auto and is now low-rank",
        ),
        (|t| t.settings.keep.push("mu".into()), "--keep was every variable and is now mu"),
        (|t| t.settings.draws = 10, "finished with --draws 200, and cannot be cut to 10"),
    ];
    for (change, expected) in changes {
        let mut trial = Trial::new();
        trial.finish(IfExists::Refuse);
        change(&mut trial);
        let message = trial.refusal(IfExists::Resume);
        assert!(message.ends_with(expected), "{message}");
    }
}

#[test]
fn damaged_and_newer_files_are_refused() {
    type Edit = fn(&mut Vec<u8>);
    let edits: [(&str, Edit, &str); 6] = [
        ("checkpoint", |bytes| bytes[100] ^= 1, "checksum does not match"),
        ("checkpoint", |bytes| bytes.truncate(20), "cut short"),
        ("chain-3.csv", |bytes| bytes.truncate(1000), "no longer holds the draws"),
        ("chain-3.csv", |bytes| bytes[1000] ^= 1, "no longer holds the draws"),
        ("run.json", |bytes| bytes.truncate(100), "run.json is damaged"),
        (
            "run.json",
            |bytes| *bytes = br#"{"format": "forge run", "format_version": 2}"#.into(),
            "newer forge",
        ),
    ];
    let mut trial = Trial::new();
    trial.stop_at(150);
    for (name, edit, expected) in edits {
        let path = trial.out.join(name);
        let original = fs::read(&path).unwrap();
        let mut edited = original.clone();
        edit(&mut edited);
        fs::write(&path, edited).unwrap();
        let message = trial.refusal(IfExists::Resume);
        assert!(message.contains(expected), "{message}");
        fs::write(&path, original).unwrap();
    }

    let mut other = Trial::new();
    other.settings.tuning.seed = 2;
    other.finish(IfExists::Refuse);
    fs::copy(other.out.join("checkpoint"), trial.out.join("checkpoint")).unwrap();
    assert!(trial.refusal(IfExists::Resume).contains("belongs to another run"));
}

#[test]
fn a_folder_in_use_is_refused() {
    let mut trial = Trial::new();
    trial.finish(IfExists::Refuse);
    let _held = folder::Folder::lock(&trial.out).unwrap();
    for if_exists in [IfExists::Resume, IfExists::Replace] {
        assert!(trial.refusal(if_exists).starts_with("another forge process"));
    }
}

#[test]
fn another_instruction_set_resumes_with_a_note() {
    let mut trial = Trial::new();
    trial.stop_at(10);
    trial.stop_at(20);
    assert!(trial.notes().is_empty());
    trial.provenance.platform.instruction_set = "neon".into();
    trial.finish(IfExists::Resume);
    assert!(matches!(&trial.notes()[..], [moved] if moved.contains("0.1.0, cpu, avx2.")));
    assert_eq!(Manifest::read(&trial.out).unwrap().unwrap().platforms.len(), 2);
}
