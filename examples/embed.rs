//! Fits a line from Rust: `cargo run --release --example embed`.

use forge::ndarray::array;
use forge::{Model, Sampler, Values};

const LINE: &str = "
data x: real[N]
data y: real[N]

param intercept ~ normal(0, 10)
param slope ~ normal(0, 10)
param sigma ~ exponential(1)

y ~ normal(intercept + slope * x, sigma)
";

fn main() -> Result<(), forge::Error> {
    let model = Model::compile(LINE)?;
    let x = array![0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
    let y = array![1.2, 2.6, 5.3, 7.1, 8.6, 11.4, 12.8, 15.1];
    let posterior = model.bind(&Values::new().array("x", &x).array("y", &y))?;

    let point = Values::new().scalar("intercept", 1.0).scalar("slope", 2.0).scalar("sigma", 0.5);
    println!("log density at a guess: {:.3}", posterior.evaluate(&point)?.log_density());

    let draws = posterior.sample(&Sampler::new(1))?;
    for name in ["intercept", "slope", "sigma"] {
        let values = draws.get(name).expect("it is a parameter");
        println!("{name}: {:.2} ± {:.2}", values.mean().unwrap_or(f64::NAN), values.std(1.0));
    }
    for warning in draws.warnings() {
        eprintln!("warning: {warning}");
    }
    Ok(())
}
