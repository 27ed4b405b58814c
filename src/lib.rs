//! Compiles Bayesian models written in `.bfm`, and evaluates and samples them.
//!
//! [`Model::compile`] turns text into machine code, and [`Model::bind`] joins that to data. The
//! resulting [`Posterior`] can be evaluated at a point, or sampled. Its [`Draws`] predict and
//! cross-validate.
//!
//! ```
//! use forge::ndarray::array;
//! use forge::{Model, Sampler, Values};
//!
//! let model = Model::compile(
//!     "data y: real[N]
//!      param mu ~ normal(0, 1)
//!      y ~ normal(mu, 1)",
//! )?;
//! let posterior = model.bind(&Values::new().array("y", &array![1.0, 2.0, 3.0]))?;
//!
//! let at_zero = posterior.evaluate(&Values::new().scalar("mu", 0.0))?;
//! assert_eq!(at_zero.gradient("mu").unwrap()[[]], 6.0);
//!
//! let draws = posterior.sample(&Sampler::new(1))?;
//! assert!((draws.get("mu").unwrap().mean().unwrap() - 1.5).abs() < 0.05);
//! # Ok::<(), forge::Error>(())
//! ```
//!
//! What is documented here keeps working from release to release.

#![warn(missing_docs)]

mod api;

pub use api::{
    Backend, Draws, Element, Error, Evaluation, IfExists, Loo, Model, Observer, Posterior,
    Predictions, Sampler, ShardMode, Values,
};
pub use ndarray;
