//! The ways in which a pass is made faster change no bit.

use forge_compiler::compile::{Level, Listing, Options, Purpose, compile};
use forge_inference::density::{Density, Query};
use serde_json::json;

use crate::assert_agree;
use crate::case::{Case, evaluate, for_each_seed};
use crate::regrouped::{DATA, data};

/// At every level that this processor can run.
fn assert_portable_code_is_alike(case: &mut Case) {
    let compiled = case.compile(true);
    let dimension = case.posterior(&compiled).dimension();
    let position = case.generator.reals(dimension);
    let native = evaluate(&case.posterior(&compiled), &position);
    for &level in Level::ALL.iter().filter(|&&level| level <= Level::native()) {
        let options = Options { level: Some(level), ..Options::new(Purpose::Sample) };
        let compiled = compile(&case.model, options).unwrap();
        assert_eq!(evaluate(&case.posterior(&compiled), &position), native, "{level:?}");
    }
    assert_agree("optimised", &native, &case.interpreted(&position));
}

#[cfg(target_arch = "x86_64")]
#[test]
fn each_level_has_the_widest_loops_that_it_can_run() {
    let case = Case::of("data y: real[N]\nparam a\ntarget += sqrt(y * y + a * a)\n", &data(20));
    let registers = Level::ALL.iter().map(|&level| {
        let (level, listing) = (Some(level), Some(Listing::Assembly));
        let options = Options { level, listing, ..Options::new(Purpose::Sample) };
        let compiled = compile(&case.model, options).unwrap();
        let listing = &compiled.fast_path(&case.model, Default::default()).unwrap().listing;
        ["ymm", "zmm"].map(|register| listing.contains(register))
    });
    assert_eq!(Vec::from_iter(registers), [[false, false], [true, false], [true, true]]);
}

#[test]
fn wide_loops_give_the_bits_of_portable_code() {
    for_each_seed(60, |seed| {
        let rows = [4, 7, 13, 131, 140, 263];
        assert_portable_code_is_alike(&mut Case::random(5_000_000 + seed, seed % 3 == 0, &rows));
    });
}

/// With so few groups, neighbouring rows often add to the same element.
#[test]
fn so_do_their_gathers_and_scatters() {
    // This has more arrays than there are registers for their addresses.
    let many: Vec<String> = (1..=3)
        .map(|k| format!("B[g, {k}] * a[g] - t[g] * X[:, {k}] * C[{k}, h] + C[{k}, g % 5 + 1]"))
        .collect();
    for mean in [
        "a[g] + c[h] * x",
        "a[g] - a[int(dose)]",
        "a[g] * exp(a[g] * x)",
        "a[h + 2] * x",
        "c[region[g]] + x",
        "if hit { a[g] } else { c[h] * x }",
        "sum([C[k, h] * X[:, k] for k in 1:K], over = K)",
        &many.join(" + "),
    ] {
        for rows in [7, 269, 2500] {
            println!("{mean}, {rows} rows");
            let model = format!("{DATA}param C: real[K, H]\ny ~ student_t(4, {mean}, s)\n");
            assert_portable_code_is_alike(&mut Case::of(&model, &data(rows)));
        }
    }
}

#[test]
fn portable_code_compares_parameters_at_odd_and_even_addresses() {
    for condition in ["v[i] > 0", "v[i] >= 0", "0 == v[i]", "v[i] < x[i]", "v[i] > x[i]"] {
        for before in [1, 2] {
            let model = format!(
                "data x: real[N]\nparam b: real[{before}]\nparam v: real[N]\n\
                for i in 1:N {{ if {condition} {{ target += sum(b) * x[i] }} }}\n"
            );
            assert_portable_code_is_alike(&mut Case::of(&model, &data(20)));
        }
    }
}

/// Its sweep has more values and totals alive at once than there are registers.
#[test]
fn a_loop_may_run_out_of_registers() {
    let terms: Vec<String> =
        (1..=40).map(|k| format!("(y - b[{k}]) * (b[{k}] * y - {k})")).collect();
    let model =
        format!("data y: real[N]\nparam b: real[40]\ntarget += ({})^2\n", terms.join(" + "));
    let y: Vec<f64> = (0..141).map(|row| f64::from(row).sin()).collect();
    assert_portable_code_is_alike(&mut Case::of(&model, &json!({ "y": y })));
}

#[test]
fn so_do_products_and_extremes_over_the_rows() {
    for total in ["prod", "max", "min"] {
        let model = format!(
            "data x: real[N]\nparam b\n\
            target += {total}([if x[i] > b {{ 1 + exp(b * x[i]) / N }} else {{ 1 - x[i] / N }} for i in 1:N])\n"
        );
        for rows in [4, 12, 141] {
            assert_portable_code_is_alike(&mut Case::of(&model, &data(rows)));
        }
    }
}

#[test]
fn a_chain_has_the_same_bits_whichever_chains_share_its_pass() {
    for_each_seed(24, |seed| {
        let mut case = Case::random(6_000_000 + seed, seed % 4 == 0, &[1281, 3900]);
        let compiled = case.compile(true);
        let dimension = case.posterior(&compiled).dimension();
        let positions = [0; 5].map(|_| case.generator.reals(dimension));
        let mut posterior = case.posterior(&compiled);
        let alone = positions.each_ref().map(|position| evaluate(&posterior, position));
        posterior.share_passes(2 + seed as usize % 4);
        posterior.shard(1 + seed as usize % 3, 2);
        let mut gradients = positions.clone();
        let queries = positions.iter().zip(&mut gradients).map(|(at, to)| Query::new(at, to));
        let mut queries: Vec<Query> = queries.collect();
        posterior.evaluator().gradients(&mut queries);
        for (query, alone) in queries.iter().zip(alone) {
            assert!(query.answer == Ok(alone.density) && *query.gradient == alone.gradient);
        }
    });
}

#[test]
fn chains_share_a_pass_only_where_the_data_outgrows_the_cache() {
    let model = "data X: real[N, K]\nparam b: real[K]\n\
        for i in 1:N { target += log_inv_logit(sum(X[i] * b)) }\n";
    for (rows, lanes) in [(1000, 1), (70_000, 4)] {
        let matrix: Vec<[u32; 32]> = (0..rows).map(|row| [row; 32]).collect();
        let case = Case::of(model, &json!({ "X": matrix }));
        let compiled = case.compile(true);
        let mut posterior = case.posterior(&compiled);
        posterior.share_passes_if_faster(4);
        assert_eq!(posterior.evaluator().lanes(), lanes);
    }
}

#[test]
fn a_backward_step_waits_for_one_product_and_no_step_is_taken_twice() {
    let model = "data y: real[T]\nparam a\nparam b\n\
        let s = scan t in 1:T from s = 1.0 { sqrt(exp(a) * y[t]^2 + exp(b) * s^2) }\n\
        y ~ normal(0, s)\n";
    let options = Options { listing: Some(Listing::Loops), ..Options::new(Purpose::Sample) };
    let case = Case::of(model, &json!({ "y": [0.5, -1, 2, 0.25, 1] }));
    let compiled = compile(&case.model, options).unwrap();
    let listing = &compiled.fast_path(&case.model, Default::default()).unwrap().listing;
    let step = listing.lines().skip_while(|line| !line.starts_with("backward")).skip(1);
    let step = step.take_while(|line| line.starts_with(' '));
    assert_eq!(step.filter(|line| line.contains("multiply")).count(), 1, "{listing}");
    assert_eq!(listing.matches("sqrt").count(), 1, "{listing}");
    let got = evaluate(&case.posterior(&compiled), &[0.3, -0.4]);
    assert_agree("optimised", &got, &case.interpreted(&[0.3, -0.4]));
}
