//! The Rust API, against the command.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use forge::ndarray::{Array2, array, s};
use forge::{IfExists, Model, Observer, Posterior, Sampler, ShardMode, Values};

use super::Project;

const MODEL: &str = "
data group: index(J)[N]
data X: real[N, K]
data y: int[N]
param effect: real[J] ~ normal(0, 1)
param beta: real[K] = 0.1 ~ normal(0, 1)
y ~ poisson_log(effect[group] + X @ beta)
output next = draw(poisson_log(effect[1]))
";
const JSON: &str =
    r#"{"group": ["b", "a", "b"], "X": [[1, 0.5], [0, -1], [2, 0.25]], "y": [3, 0, 5]}"#;

fn data() -> Values {
    let transposed: Array2<f64> = array![[1.0, 0.0, 2.0], [0.5, -1.0, 0.25]];
    let values = Values::new().array("group", &array!["b", "a", "b"]);
    values.array("X", &transposed.t()).array("y", &array![3, 0, 5])
}

/// It outlives its model.
fn bound(text: &str) -> Posterior {
    Model::compile(text).unwrap().bind(&Values::new()).unwrap()
}

#[test]
fn draws_come_with_the_reasons_to_doubt_them() {
    let sound = bound("param z: real[2, 3] ~ normal([[1, 2, 3], [4, 5, 6]], 0.01)");
    let draws = std::thread::scope(|scope| scope.spawn(|| sound.sample(&Sampler::new(1))).join());
    let draws = draws.unwrap().unwrap();
    assert!(draws.warnings().is_empty());
    let last = draws.get("z").unwrap().slice(s![3, 999, .., ..]).mapv(f64::round);
    assert_eq!(last, array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);

    let mut sampler = Sampler::new(1);
    sampler.chains = 16;
    let modes = bound("param x ~ mixture([0.5, 0.5], normal([-1, 1], 0.01))").sample(&sampler);
    assert!(modes.unwrap().warnings().iter().any(|warning| warning.contains("R-hat")));
}

#[test]
fn a_seed_gives_the_draws_of_forge_run() {
    let project = Project::holding(&[("m.bfm", MODEL), ("d.json", JSON)]);
    project.expect(
        0,
        "forge run m.bfm --data d.json --seed 9 --chains 3 --warmup 50 --draws 10 --out a",
    );
    let (model, mut sampler) = (Model::compile(MODEL).unwrap(), Sampler::new(9));
    (sampler.chains, sampler.warmup, sampler.draws) = (3, 50, 10);
    let posterior = model.bind(&data()).unwrap();
    let draws = posterior.sample(&sampler).unwrap();
    let lines = project.draws("a");
    let last: Vec<f64> = lines[21].split(',').skip(7).map(|cell| cell.parse().unwrap()).collect();
    let [effect, beta, next] = ["effect", "beta", "next"].map(|name| draws.get(name).unwrap());
    let own = [effect.slice(s![1, 9, ..]), beta.slice(s![1, 9, ..]), next.slice(s![1, 9..])];
    assert_eq!(last, own.iter().flatten().copied().collect::<Vec<_>>());
    assert_eq!(posterior.labels("effect", 0).unwrap(), ["a", "b"]);
}

#[test]
fn what_does_not_fit_is_an_error() {
    let model = Model::compile(MODEL).unwrap();
    let code = |values: Values| model.bind(&values).err().unwrap().code().unwrap().to_owned();
    assert_eq!(code(data().array("y", &array![3.5, 0.0, 5.0])), "data::value");
    assert_eq!(code(data().array("y", &array![3, 0])), "data::size");
    assert_eq!(code(Values::new()), "data::missing");

    let posterior = model.bind(&data()).unwrap();
    let point = Values::new().array("effect", &array![0.0, 0.0]);
    assert_eq!(posterior.evaluate(&point).unwrap_err().code(), Some("data::missing"));
    let point = point.array("beta", &array![0.0]);
    assert_eq!(posterior.evaluate(&point).unwrap_err().code(), Some("data::shape"));
    let mut sampler = Sampler::new(1);
    sampler.chains = 0;
    assert!(posterior.sample(&sampler).unwrap_err().to_string().contains("chains is out of range"));

    let flat = Model::compile("param a\ntarget += a").unwrap();
    let error = flat.bind(&Values::new()).unwrap().sample(&Sampler::new(1)).unwrap_err();
    assert!(error.to_string().contains("improper") && flat.warnings().len() == 1);
    // This is flat in the logarithm of `s`, until that overflows.
    let slow = bound("param s: real(lower = 0)\n1 ~ normal(0, s)").sample(&Sampler::new(1));
    assert!(slow.unwrap_err().to_string().contains("`s` ran away"));
}

fn brief(seed: u64) -> Sampler {
    let mut sampler = Sampler::new(seed);
    (sampler.chains, sampler.warmup, sampler.draws) = (2, 100, 200);
    sampler
}

const BRIEF: &str = "forge run m.bfm --data d.json --seed 9 --chains 2 --warmup 100 --draws 200";

/// A column of a CSV file, whose comments come first.
fn column(project: &Project, file: &str, heading: &str) -> Vec<f64> {
    let text = project.read(file);
    let mut lines = text.lines().filter(|line| !line.starts_with('#'));
    let at = lines.next().unwrap().split(',').position(|name| name == heading).unwrap();
    lines.map(|line| line.split(',').nth(at).unwrap().parse().unwrap()).collect()
}

#[test]
fn starting_values_statistics_and_layouts_are_those_of_the_command() {
    let project = Project::holding(&[
        ("m.bfm", MODEL),
        ("d.json", JSON),
        ("i.json", r#"{"beta": [0.5, -1]}"#),
    ]);
    project.expect(0, &format!("{BRIEF} --init i.json --out a"));
    let (posterior, mut sampler) =
        (Model::compile(MODEL).unwrap().bind(&data()).unwrap(), brief(9));
    let unstarted = posterior.sample(&sampler).unwrap();
    sampler.init = Some(Values::new().array("beta", &array![0.5, -1.0]));
    (sampler.devices, sampler.shard) = (Some(3), ShardMode::On);
    let draws = posterior.sample(&sampler).unwrap();
    assert_ne!(draws.get("beta"), unstarted.get("beta"));
    for name in ["lp__", "stepsize__", "treedepth__", "n_leapfrog__", "divergent__", "energy__"] {
        let second = draws.statistic(name).unwrap().slice_move(s![1, ..]).to_vec();
        assert_eq!(second, column(&project, "a/chain-2.csv", name), "{name}");
    }

    sampler.init = Some(Values::new().scalar("betta", 1.0));
    assert!(posterior.sample(&sampler).unwrap_err().to_string().contains("`betta`"));
    (sampler.init, sampler.target_accept) = (None, f64::NAN);
    assert_eq!(
        posterior.sample(&sampler).unwrap_err().to_string(),
        "target_accept cannot have that value"
    );
}

#[test]
fn the_api_and_the_command_resume_each_others_runs() {
    let project = Project::holding(&[("m.bfm", MODEL), ("d.json", JSON)]);
    let (posterior, mut sampler) =
        (Model::compile(MODEL).unwrap().bind(&data()).unwrap(), brief(9));
    let unbroken = posterior.sample(&sampler).unwrap();
    (sampler.out, sampler.stop_after) = (Some(project.path("a")), Some(60));
    assert!(posterior.sample(&sampler).unwrap_err().is_stop());
    let refusal = posterior.sample(&sampler).unwrap_err();
    assert!(
        !refusal.is_stop() && refusal.to_string().contains("Pass IfExists::Resume"),
        "{refusal}"
    );
    project.expect(75, &format!("{BRIEF} --resume --stop-after 150 --out a"));
    (sampler.if_exists, sampler.stop_after) = (IfExists::Resume, None);
    // The second time, there is nothing left to do.
    for _ in 0..2 {
        let resumed = posterior.sample(&sampler).unwrap();
        assert_eq!(resumed.get("effect"), unbroken.get("effect"));
        assert_eq!(resumed.loo().unwrap().elpd_loo, unbroken.loo().unwrap().elpd_loo);
    }
    project.expect(0, "forge summary a && forge loo a --fit-data d.json");

    let stored = posterior.sample(&sampler).unwrap();
    (sampler.if_exists, sampler.thin, sampler.keep) = (IfExists::Replace, 4, vec!["beta".into()]);
    let thinned = posterior.sample(&sampler).unwrap();
    assert_eq!(
        thinned.get("beta").unwrap(),
        unbroken.get("beta").unwrap().slice(s![.., ..;4, ..]).into_dyn()
    );
    assert!(thinned.get("effect").is_none() && thinned.loo().is_err());
    // The folder now holds another run, which the earlier draws must not read.
    assert_eq!(stored.loo().unwrap().elpd_loo, unbroken.loo().unwrap().elpd_loo);
}

#[test]
fn predictions_and_cross_validation_are_those_of_the_commands() {
    let new = r#"{"group": ["a", "b"], "X": [[3, 0], [0, 1]]}"#;
    let project = Project::holding(&[("m.bfm", MODEL), ("d.json", JSON), ("new.json", new)]);
    project.expect(0, &format!("{BRIEF} --out a && forge predict a --data new.json"));
    let draws = Model::compile(MODEL).unwrap().bind(&data()).unwrap().sample(&brief(9)).unwrap();
    let rows = Values::new().array("group", &array!["a", "b"]).array("X", &array![[3, 0], [0, 1]]);
    let predicted = draws.predict(Some(&rows)).unwrap();
    let second = predicted.get("y").unwrap().slice_move(s![.., 1]).to_vec();
    assert_eq!(second, column(&project, "a/predictions.csv", "y.2"));
    assert_eq!(draws.predict(None).unwrap().get("y").unwrap().shape(), [400, 3]);

    let printed = project.expect(0, "forge loo a --format json").0;
    let (printed, loo) =
        (serde_json::from_str::<serde_json::Value>(&printed).unwrap(), draws.loo().unwrap());
    assert_eq!(printed["elpd_loo"], loo.elpd_loo);
    assert_eq!(loo.pointwise.iter().sum::<f64>(), loo.elpd_loo);
    // Each of these few rows has much of a parameter to itself.
    assert!(loo.unreliable > 0 && loo.warnings[0].contains("Pareto k is above"), "{loo:?}");
}

#[test]
fn an_observer_hears_of_progress_and_can_cancel() {
    #[derive(Default)]
    struct Impatient {
        slowest: AtomicUsize,
        said: Mutex<String>,
    }

    impl Observer for Impatient {
        fn progress(&self, iterations: &[usize]) {
            assert_eq!(iterations.len(), 2);
            self.slowest.store(iterations[0].min(iterations[1]), Relaxed);
        }

        fn message(&self, text: &str) {
            self.said.lock().unwrap().push_str(text);
        }

        fn is_cancelled(&self) -> bool {
            self.slowest.load(Relaxed) > 0
        }
    }

    let (posterior, mut sampler) =
        (Model::compile(MODEL).unwrap().bind(&data()).unwrap(), brief(1));
    (sampler.warmup, sampler.prior) = (1 << 36, true);
    let observer = Impatient::default();
    let stop = posterior.sample_with(&sampler, &observer).unwrap_err();
    assert!(
        stop.is_stop() && stop.to_string().starts_with("the fit was cancelled after"),
        "{stop}"
    );
    assert!(observer.said.lock().unwrap().contains("without the likelihood on line 7"));
}
