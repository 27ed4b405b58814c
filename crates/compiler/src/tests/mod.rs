//! Snapshots of what the optimiser, autodiff and the scheduler each make of a small model.

use forge_front::check;
use forge_front::diagnostic::render;
use forge_front::shard::row_axes;

use crate::autodiff::{self, StrongZeros};
use crate::ir::{self, Graph, Id};
use crate::lower::{Lowering, Space};
use crate::optimise::{self, IrPass};
use crate::schedule::{self, Phase};

/// A model's log density, and a record of the stages that it has been through.
struct Trace {
    graph: Graph,
    roots: Vec<Id>,
    parameters: Vec<Id>,
    row_axes: Vec<Id>,
    text: String,
}

impl Trace {
    fn lowered(text: &str) -> Trace {
        let check::Analysis { sources, diagnostics, model } =
            check::analyse("model.bfm", text.into(), &mut |_| unreachable!("it uses no file"));
        let model = model.unwrap_or_else(|| panic!("{}", render(&diagnostics[0], &sources, false)));
        let mut lowering = Lowering::new(&model, Space::Declared);
        lowering.keep_hints();
        let row_axes = lowering.set_row_axes(&row_axes(&model));
        let (roots, parameters) = (vec![lowering.density()], lowering.coordinates());
        Trace { graph: lowering.graph, roots, parameters, row_axes, text: format!("{text}\n") }
    }

    fn fused(text: &str) -> Trace {
        Trace::lowered(text).run(optimise::FUSING)
    }

    fn run(mut self, passes: &[IrPass]) -> Trace {
        passes.iter().for_each(|pass| (pass.run)(&mut self.graph, &mut self.roots));
        self
    }

    /// The roots become the value, and then its derivative in each parameter.
    fn differentiate(mut self, zeros: StrongZeros) -> Trace {
        let (value, derivatives) =
            autodiff::gradient(&mut self.graph, self.roots[0], &self.parameters, zeros);
        self.roots = [vec![value], derivatives].concat();
        autodiff::erase_derivatives(&mut self.graph, &mut self.roots);
        self
    }

    fn record(mut self, title: &str, listing: &str) -> Trace {
        self.text += &format!("\n; {title}, giving {}\n{listing}", self.graph.list(&self.roots));
        self
    }

    fn show(self, title: &str) -> Trace {
        ir::verify(&self.graph, &self.roots).unwrap();
        let listing = ir::print(&self.graph, &self.roots);
        self.record(title, &listing)
    }

    fn show_schedule(mut self) -> Trace {
        let Trace { graph, roots, row_axes, .. } = &mut self;
        let statements = schedule::schedule(graph, roots, row_axes, Phase::Evaluation);
        let steps = schedule::split_into_steps(graph, statements, row_axes);
        let listing = schedule::print(graph, &steps);
        self.record("scheduled", &listing)
    }

    /// Nodes are numbered in the order in which they appear, so that no unseen one shifts them.
    fn assert_snapshot(self, name: &str) {
        let (mut seen, mut text) = (Vec::new(), String::new());
        for piece in self.text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '%') {
            let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric());
            if word.strip_prefix(['%', 'i']).is_none_or(|number| number.parse::<u32>().is_err()) {
                text += piece;
                continue;
            }
            if !seen.contains(&word) {
                seen.push(word);
            }
            let number = seen.iter().position(|&known| known == word).unwrap();
            text += &format!("{}{number}{}", &word[..1], &piece[word.len()..]);
        }
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, text);
        });
    }
}

#[test]
fn fusion_leaves_one_loop_and_no_temporary_array() {
    let trace = Trace::lowered("data x: real[N]\nparam a\ntarget += sin(a * x + 1)");
    trace.show("before").run(optimise::FUSING).show("after").assert_snapshot("optimise_fuse");
}

#[test]
fn invariant_factors_and_terms_leave_the_sum_over_rows() {
    let trace =
        Trace::fused("data x: real[N]\nparam a\nparam s\ntarget += s * sin(a * x) - log(s)");
    let trace = trace.show("before").run(optimise::BEFORE_DERIVATIVE).show("after");
    trace.assert_snapshot("optimise_split_density");
}

#[test]
fn only_a_select_with_a_costly_arm_becomes_a_branch() {
    let model = "param a\nparam b\ntarget += if a < 0 { exp(a) } else { a }\n\
        target += if b < 0 { 2 * b } else { b }";
    let trace = Trace::fused(model).show("before").run(optimise::HOISTING).show("after");
    trace.assert_snapshot("optimise_branch");
}

#[test]
fn work_on_data_alone_moves_to_load_time() {
    let trace =
        Trace::fused("data x: real[N]\nparam a\nfor i in 1:N { target += sin(a * log(x[i])) }");
    trace.show("before").run(optimise::CLOSING).show("after").assert_snapshot("optimise_tabulate");
}

#[test]
fn only_the_picked_elements_of_a_row_are_computed() {
    let model = "data g: int[N]\ndata x: real[N]\nparam b: real[9]\n\
        for i in 1:N {\nlet p = exp(x[i] * b)\ntarget += p[g[i]] * p[1]\n}";
    Trace::lowered(model)
        .show("before")
        .run(optimise::FUSING)
        .show("after")
        .assert_snapshot("optimise_pick");
}

#[test]
fn a_solve_for_each_row_becomes_forward_substitution() {
    let model = "data Y: real[N, K]\nparam L: real[K, K]\n\
        for i in 1:N { target += solve_lower(L, Y[i]) }";
    Trace::lowered(model)
        .show("before")
        .run(optimise::FUSING)
        .show("after")
        .assert_snapshot("optimise_solve");
}

#[test]
fn products_read_their_transposes_in_place() {
    let model = "data x: real[K]\nparam A: real[K, K]\ntarget += transpose(A) @ A";
    let trace = Trace::fused(model).show("before").run(optimise::CLOSING).show("after");
    trace.assert_snapshot("optimise_transpose");
}

#[test]
fn a_derivative_that_waits_for_a_sum_reads_the_kept_terms() {
    let model = "data X: real[N, K]\nparam a\nfor i in 1:N { target += log(sum(exp(a * X[i]))) }";
    let trace = Trace::fused(model).differentiate(StrongZeros::InBranches).show("before");
    trace.run(optimise::AFTER_DERIVATIVE).show_schedule().assert_snapshot("optimise_keep");
}

#[test]
fn a_gather_from_a_matrix_gets_one_index_at_load() {
    let model = "data g: index(J)[N]\ndata h: index(K)[N]\nparam A: real[J, K]\ntarget += A[g, h]";
    let trace = Trace::fused(model).show("before").run(optimise::ADDRESSING).show("after");
    trace.assert_snapshot("optimise_flatten");
}

#[test]
fn the_data_in_a_linear_sum_is_summed_at_load() {
    let trace =
        Trace::fused("data x: real[N]\nparam a\ntarget += sin(sum(log(a) - x * a))\ntarget += a");
    trace.show("before").run(optimise::FAST_PATH).show("after").assert_snapshot("optimise_linear");
}

#[test]
fn a_long_chain_of_selects_becomes_a_binary_search() {
    let arms = String::from_iter((1..8).map(|k| format!("if a < {k} {{ {k}.5 }} else ")));
    let trace = Trace::fused(&format!("param a\ntarget += {arms}{{ a }}"));
    trace.show("before").run(optimise::HOISTING).show("after").assert_snapshot("optimise_chain");
}

#[test]
fn a_function_goes_before_a_gather() {
    let trace = Trace::fused(
        "data g: index(J)[N]\ndata w: real[N]\nparam p: real[J]\ntarget += w * log(p[g])",
    );
    trace
        .show("before")
        .run(optimise::BEFORE_DERIVATIVE)
        .show("after")
        .assert_snapshot("optimise_lookup");
}

#[test]
fn a_tiny_solve_is_arithmetic() {
    let trace =
        Trace::lowered("param L: real[2, 2]\nparam b: real[2]\ntarget += solve_lower(L, b)");
    trace.show("before").run(optimise::FUSING).show("after").assert_snapshot("optimise_tiny");
}

#[test]
fn dot_products_with_the_rows_of_a_matrix_become_one_product() {
    let model =
        "data X: real[N, K]\nshard X\ndata H: int\nparam W: real[K, H]\ntarget += sin(X @ W)";
    let mut trace = Trace::fused(model).show("before");
    let rows = optimise::Rows::Data(&trace.row_axes);
    optimise::form_products(&mut trace.graph, &mut trace.roots, rows);
    let trace = trace.show("after").differentiate(StrongZeros::InBranches);
    trace.show_schedule().assert_snapshot("optimise_products");
}

#[test]
fn the_adjoint_of_a_gather_is_a_scatter() {
    let trace = Trace::fused("data g: index(J)[N]\nparam a: real[J]\ntarget += exp(a[g])");
    let trace = trace.show("before").differentiate(StrongZeros::InBranches).show("after");
    trace.assert_snapshot("autodiff_gather");
}

#[test]
fn a_zero_adjoint_is_strong_under_a_select() {
    let trace = Trace::fused("param a\ntarget += if a > 1 { log(a) } else { 0 }");
    let trace = trace.show("before").differentiate(StrongZeros::InBranches).show("after");
    trace.assert_snapshot("autodiff_select");
}

const SCAN: &str = "data T: int(lower = 1)\nparam a\n\
    target += scan t in 1:T from m = 1.0 { sin(a * m) }";

#[test]
fn the_adjoint_of_a_scan_is_a_backward_scan() {
    let trace = Trace::fused(SCAN).show("before").differentiate(StrongZeros::InBranches);
    trace.show("after").assert_snapshot("autodiff_scan");
}

#[test]
fn a_value_and_its_gradient_share_one_pass() {
    let trace =
        Trace::fused("data x: real[N]\nshard x\nparam a\nparam b\ntarget += exp(a * x + log(b))");
    let trace = trace.differentiate(StrongZeros::InBranches).show("before");
    trace.show_schedule().assert_snapshot("schedule_one_pass");
}

#[test]
fn a_pass_waits_for_the_sum_that_it_reads() {
    let trace =
        Trace::fused("data x: real[N]\nshard x\nparam a\ntarget += sin(x * sum(exp(a * x)))");
    trace.show("before").show_schedule().assert_snapshot("schedule_two_passes");
}

#[test]
fn a_scan_is_a_serial_loop() {
    Trace::fused(SCAN).show("before").show_schedule().assert_snapshot("schedule_scan");
}

#[test]
fn a_scan_that_replaces_one_element_keeps_each_value_once() {
    let trace = Trace::lowered(
        "data T: int(lower = 1)\nparam a\ntarget += last(scan t in 2:T from s = fill(a, T) {\n  \
        [if k == t { sin(sum(s[1:t - 1])) } else { s[k] } for k in 1:T]\n})",
    );
    let (last, earlier) = optimise::FUSING.split_last().unwrap();
    let trace = trace.run(earlier).show("before").run(&[*last]).show("after");
    trace.assert_snapshot("optimise_in_place");
}

#[test]
fn a_convolution_gets_its_own_loop_and_a_reversed_copy() {
    let trace = Trace::fused(
        "data w: real[T]\nparam x: real[T]\n\
        for t in 1:T { target += sin(sum([x[j] * w[t - j] for j in 1:t - 1])) }",
    );
    trace.show("before").run(optimise::FAST_PATH).show("after").assert_snapshot("optimise_ragged");
}
