//! One operation that couples rows, planted in a random model that is otherwise safe to shard.

use forge_front::check::analyse;
use forge_front::shard;

use crate::case::for_each_seed;
use crate::generate::Generator;

/// Between them these need every rule of the analysis.
const COUPLINGS: &[(&str, &str)] = &[
    ("x[2:N]", "cross_position"),
    ("[x[N + 1 - i] for i in 1:N]", "cross_position"),
    ("concat(x, [a])", "cross_position"),
    ("last(scan i in 1:N from m = a { m * x[i] })", "cross_position"),
    ("sum([sum([x[i] * y[j] for j in 1:N]) for i in 1:N])", "pairwise"),
    ("outer(x, y)", "pairwise"),
    ("x @ y", "contraction"),
    ("cholesky(diag(exp(x)))", "linear_algebra"),
    ("segment_sum(x, g)", "segment"),
    ("[x, y]", "leading_axis"),
];

fn codes(text: String) -> Vec<&'static str> {
    let analysis = analyse("model.bfm", text, &mut |_| unreachable!());
    let plan = shard::analyse(&analysis.model.unwrap(), &analysis.sources);
    plan.faults.iter().map(|fault| fault.code).collect()
}

#[test]
fn a_planted_coupling_is_refused_with_its_class() {
    for_each_seed(100, |seed| {
        let model = Generator::new(5_000_000 + seed, false).model();
        let (coupling, class) = COUPLINGS[seed as usize % COUPLINGS.len()];
        let before = codes(model.clone());
        let after = codes(format!("{model}target += squash({coupling})\n"));
        assert_eq!(
            after,
            [before, vec![&format!("shard::{class}")[..]]].concat(),
            "{model}{coupling}"
        );
    });
}
