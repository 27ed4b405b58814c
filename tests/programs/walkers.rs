//! Local energies and parameter derivatives, against finite differences of the interpreter's log|ψ|.

use forge_compiler::compile::Compiled;
use forge_compiler::lower::Space;
use forge_engine::bind::BoundModel;
use forge_engine::environment::Environment;
use forge_engine::wavefunction::TrialWavefunction;
use forge_inference::method::Settings;
use forge_inference::vmc::{
    BLOCK, Ensemble, OptimiserKind, Quantity, VmcSettings, VmcState, WalkerPlacement, Wavefunction,
};
use forge_runtime::cluster::{World, on_threads};
use forge_runtime::cuda::open_emulated;
use forge_runtime::random::Stream;
use serde_json::json;

use crate::assert_close;
use crate::case::{Case, for_each_seed};
use crate::tools::has_program;

fn wavefunction<'a>(case: &'a Case, compiled: &'a Compiled) -> TrialWavefunction<'a> {
    let env = Environment::new(&case.model, &case.dataset, case.kernels);
    TrialWavefunction::new(BoundModel::new(env, compiled).unwrap()).unwrap()
}

fn position(wavefunction: &TrialWavefunction, seed: u64) -> Vec<f64> {
    let mut stream = Stream::new(seed, 0, 0, 0);
    let parameters = (0..wavefunction.dimension()).map(|_| 0.5 * stream.normal()).collect();
    [parameters, (0..wavefunction.coordinates()).map(|_| stream.normal()).collect::<Vec<_>>()]
        .concat()
}

fn assert_agrees_with_differences(case: &Case, seed: u64) {
    const STEP: f64 = 5e-4;
    let compiled = case.compile(true);
    let (wavefunction, problem) = (wavefunction(case, &compiled), case.model.vmc.as_ref().unwrap());
    let (position, dimension) = (position(&wavefunction, seed), wavefunction.dimension());
    let interpreted = |position: &[f64], id| {
        let env = Environment::new(&case.model, &case.dataset, case.kernels).at(position, 0);
        env.reals(Space::Unconstrained, id).unwrap()[0]
    };
    let log_psi = interpreted(&position, problem.wavefunction.1);
    // The first and second derivatives along a line, to fourth order.
    let differences = |along: &dyn Fn(usize) -> f64| {
        let [far_back, back, on, far_on] = [-2.0, -1.0, 1.0, 2.0].map(|steps| {
            let moved = position.iter().enumerate().map(|(at, x)| x + steps * STEP * along(at));
            interpreted(&moved.collect::<Vec<_>>(), problem.wavefunction.1) - log_psi
        });
        let first = (8.0 * (on - back) - (far_on - far_back)) / (12.0 * STEP);
        (first, (16.0 * (on + back) - (far_on + far_back)) / (12.0 * STEP * STEP))
    };
    let (mut laplacian, mut squared, mut drift, mut spread) = (0.0, 0.0, 0.0, 0.0);
    for (coordinate, x) in position.iter().enumerate().skip(dimension) {
        let (first, second) = differences(&|at| f64::from(at == coordinate));
        (laplacian, squared) = (laplacian + second, squared + first * first);
        (drift, spread) = (drift + first, spread + 1.0 + 2.0 * x * first);
    }
    let energy = interpreted(&position, problem.potential.1) - (laplacian + squared) / 2.0;

    let [amplitude, derivatives, observables] =
        Quantity::ESSENTIAL.map(|quantity| wavefunction.at(quantity, &position).unwrap());
    assert_close("log|ψ|", &[amplitude[1], derivatives[1], observables[1]], &[log_psi; 3], 1e-11);
    assert_close("the local energy", &[derivatives[2], observables[2]], &[energy; 2], 1e-5);
    assert_close(
        "the identities",
        &observables[3..6],
        &[laplacian / 2.0 + squared, drift, spread],
        1e-5,
    );
    let heading = |at: usize| if at < dimension { (at as f64 + 1.0).sin() } else { 0.0 };
    let slope: f64 = derivatives[3..].iter().enumerate().map(|(at, by)| heading(at) * by).sum();
    assert_close("the derivative in the parameters", &[slope], &[differences(&heading).0], 1e-7);

    assert_close(
        "the energy",
        &wavefunction.at(Quantity::Energy, &position).unwrap(),
        &derivatives[..3],
        1e-11,
    );
    // Every walker of the block is at that position, with weights that add up to 1.
    let (parameters, walker) = position.split_at(dimension);
    let weights = (0..BLOCK).map(|lane| (2 * lane + 1) as f64 / (BLOCK * BLOCK) as f64);
    let block: Vec<f64> = walker.iter().flat_map(|&x| [x; BLOCK]).chain(weights).collect();
    let mut evaluator = wavefunction.evaluator(1).unwrap();
    let force = evaluator.evaluate(Quantity::Force, parameters, &mut [&block[..]].into_iter());
    assert_close("the force", force.unwrap(), &derivatives[3..], 1e-11);
}

/// With `particles` as a number or as `N`, so that the sizes are known or are not.
fn listed(particles: &str) -> Vec<Case> {
    let paragraphs = include_str!("wavefunctions.txt").split("\n\n").skip(1);
    let cases = paragraphs.map(|wavefunction| {
        let text = format!(
            "data N: int\ndata X: real[M, 3]\nwalker r: real[{particles}, 3]\n\
             param a: real(lower = 0)\nparam w: real[12, 3]\n\
             wavefunction {wavefunction}\npotential sum(r^2)\n"
        );
        Case::of(&text, &json!({ "N": 3, "X": [[0.1, 0.5, -1], [1.2, -0.4, 0.3]] }))
    });
    cases.collect()
}

#[test]
fn every_operation_has_its_laplacian() {
    for particles in ["2", "5", "N"] {
        let cases = listed(particles);
        for_each_seed(cases.len() as u64, |seed| {
            println!("wavefunction {seed} of {particles} particles");
            assert_agrees_with_differences(&cases[seed as usize], seed);
        });
    }
}

#[test]
fn walkers_may_be_scalars_several_arrays_or_many_particles() {
    let models = [
        "walker x\nwavefunction -x^4\npotential 0",
        "walker x\nwalker y: real[2]\nparam a\nwavefunction a * sin(x * y[1]) * y[2]^2\npotential x",
        "walker r: real[20, 3]\nwalker s: real[7]\nwavefunction jastrow(r, 9, 1) * norm(s)\npotential 0",
        "walker m: real[3, 3]\nparam a\nwavefunction sum(solve(m, m * m + a))\npotential 0",
    ];
    for_each_seed(models.len() as u64, |seed| {
        assert_agrees_with_differences(&Case::of(models[seed as usize], &json!({})), seed);
    });
}

/// Its layers take inputs that particles share. With 14 particles, the determinants are not written out.
#[test]
fn a_network_with_two_streams_has_its_laplacian() {
    let sizes = ["let U = 2", "data U: int", "let U = 7"];
    for_each_seed(sizes.len() as u64, |seed| {
        let model = format!("{}\n{}", sizes[seed as usize], include_str!("network.bfm"));
        assert_agrees_with_differences(&Case::of(&model, &json!({ "U": 2 })), seed);
    });
}

fn examples() -> Vec<Case> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/walkers"));
    let texts =
        folder.unwrap().map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap());
    texts.map(|text| Case::of(&text, &json!({}))).collect()
}

#[test]
fn the_examples_agree_with_finite_differences() {
    let cases = examples();
    for_each_seed(3 * cases.len() as u64, |seed| {
        assert_agrees_with_differences(&cases[seed as usize / 3], seed);
    });
}

#[test]
fn kernels_give_the_local_energies_of_the_cpu() {
    let mut cases = examples();
    cases.extend(listed("N").into_iter().skip(5).step_by(5));
    for_each_seed(if has_program("c++") { cases.len() as u64 } else { 0 }, |seed| {
        let case = &cases[seed as usize];
        let compiled = case.compile(true);
        let mut wavefunction = wavefunction(case, &compiled);
        let position = position(&wavefunction, seed);
        let on_cpu = wavefunction.at(Quantity::Derivatives, &position).unwrap();
        wavefunction
            .accelerate(Quantity::Derivatives, open_emulated("1", 1).unwrap(), &[1])
            .unwrap();
        wavefunction.check_gpus(Some(&position)).unwrap();
        let on_gpu = wavefunction.at(Quantity::Derivatives, &position).unwrap();
        assert_close("the GPU's results", &on_gpu, &on_cpu, 1e-10);
    });
}

/// The steps are factorised, by conjugate gradients and by a summed force. Some processes get no walker.
#[test]
fn any_number_of_processes_takes_the_same_steps() {
    use OptimiserKind::{Adam, Sr};
    for (parameters, walkers, optimiser) in [(3, 700, Sr), (201, 300, Sr), (256, 300, Adam)] {
        let model = format!(
            "walker x: real[2]\nparam k: real(lower = 0)[{parameters}] ~ uniform(1, 2)\n\
             wavefunction -mean(k^2) * sum(x^2)\npotential sum(x^4)\n"
        );
        let case = Case::of(&model, &json!({}));
        let (compiled, kernels) = (case.compile(true), case.kernels);
        let settings = VmcSettings {
            walkers,
            steps: 4,
            measure_steps: 2,
            moves: 3,
            burn_in: 2,
            optimiser,
            learning_rate: None,
            clip: None,
            seed: 1,
        };
        let walk = |world: &dyn World| {
            let layout = WalkerPlacement { world, devices: 1 + world.rank(), threads: 1, kernels };
            let wavefunction = wavefunction(&case, &compiled);
            let mut ensemble = Ensemble::new(&wavefunction, walkers, layout).unwrap();
            let mut state = VmcState::new(&mut ensemble, &settings).unwrap();
            while state.steps() < settings.total_steps() {
                state.advance(&mut ensemble, &settings).unwrap();
            }
            (state, ensemble.records())
        };
        let alone = on_threads(1, walk).remove(0);
        assert!((2..=4).all(|processes| on_threads(processes, walk)[0] == alone));
    }
}

/// Unused parameters make Adam sum its force. The second wavefunction's sum is NaN, from an
/// infinite partial under a zero, and the third has walkers that do not count.
#[test]
fn a_summed_force_takes_the_steps_of_each_walkers_derivatives() {
    let problems = [
        "wavefunction -k * sum(x^2) + c * sin(x[1])\npotential sum(x^4)",
        "wavefunction -k * sum(x^2) + 0 * c * sqrt(k - k)\npotential sum(x^4)",
        "wavefunction -k * sum(x^2) + c * sin(x[1])\npotential sum(x^4) + log(x[1] + 1.2)",
    ];
    for problem in problems {
        let [kept, summed] = [1, 300].map(|unused| {
            let model = format!(
                "walker x: real[2] ~ normal(0, 0.5)\nparam k: real(lower = 0) = 1\nparam c = 0.1\n\
                 param unused: real[{unused}]\n{problem}\n"
            );
            let case = Case::of(&model, &json!({}));
            let compiled = case.compile(true);
            let (wavefunction, kernels) = (wavefunction(&case, &compiled), case.kernels);
            let (optimiser, base) = (OptimiserKind::Adam, VmcSettings::new(1));
            let settings = VmcSettings { walkers: 200, steps: 5, burn_in: 2, optimiser, ..base };
            let walk = |world: &dyn World| {
                let layout = WalkerPlacement { world, devices: 1, threads: 1, kernels };
                let mut ensemble = Ensemble::new(&wavefunction, 200, layout).unwrap();
                let mut state = VmcState::new(&mut ensemble, &settings).unwrap();
                while state.steps() < 4 {
                    state.advance(&mut ensemble, &settings).unwrap();
                }
                state.parameters
            };
            on_threads(1, walk).remove(0)
        });
        assert!(kept[0].abs() > 0.01, "the parameters have moved");
        assert_close(problem, &summed[..2], &kept[..2], 1e-9);
    }
}
