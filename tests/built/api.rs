//! The Rust API, against the command.

use forge::ndarray::{Array2, array, s};
use forge::{Model, Posterior, Sampler, Values};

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
    assert!(posterior.sample(&sampler).unwrap_err().to_string().contains("number of chains"));

    let flat = Model::compile("param a\ntarget += a").unwrap();
    let error = flat.bind(&Values::new()).unwrap().sample(&Sampler::new(1)).unwrap_err();
    assert!(error.to_string().contains("improper") && flat.warnings().len() == 1);
    // This is flat in the logarithm of `s`, until that overflows.
    let slow = bound("param s: real(lower = 0)\n1 ~ normal(0, s)").sample(&Sampler::new(1));
    assert!(slow.unwrap_err().to_string().contains("`s` ran away"));
}
