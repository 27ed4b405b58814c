use forge_front::check;
use forge_front::diagnostic::render;
use forge_front::model::Model;
use forge_front::shard::{Placement, ShardPlan, Verdict, analyse};
use forge_front::source::Sources;
use forge_runtime::random::mix;

use super::verify;

const DECLARATIONS: &str = "\
    data x: real[N]; data y: real[N]; data z: real[N]; data count: int[N]; data g: index(J)[N]; \
    data other: index(N)[N]; data X: real[N, K]; data Xt: real[K, N]; data A: real[N, N]; \
    data C: real[N, K, K]; data u: real[M]; data h: index(J)[K]; \
    param a; param b; param s ~ exponential(1); param e: real[N] ~ normal(0, 1); \
    param alpha: real[J]; param beta: real[K]; param B: real[J, K]; param W: real[K, K]; \
    y ~ normal(0, 1); ";

const LIBRARY: &str = "fn centred(v) { v - mean(v) }\nfn lagged(v) { concat([0], diff(v)) }\n";

struct Case {
    model: Model,
    sources: Sources,
    plan: ShardPlan,
}

impl Case {
    /// The checker's errors, if `text` is not a model. In it, `;` ends a line.
    fn checked(text: &str) -> Result<Case, String> {
        let text = text.replace("; ", "\n");
        let check::Analysis { sources, diagnostics, model } =
            check::analyse("model.bfm", text, &mut |_| Ok(LIBRARY.into()));
        let model = model.ok_or_else(|| render(&diagnostics[0], &sources, false))?;
        Ok(Case { plan: analyse(&model, &sources), model, sources })
    }

    fn new(text: &str) -> Case {
        Case::checked(text).unwrap_or_else(|error| panic!("{error}"))
    }

    fn report(&self) -> String {
        let found = self.plan.faults.iter().chain(&self.plan.warnings);
        found.map(|found| render(found, &self.sources, false)).collect()
    }

    fn classes(&self) -> String {
        let classes = self.plan.faults.iter().map(|fault| &fault.code["shard::".len()..]);
        classes.collect::<Vec<_>>().join(" ")
    }

    fn row_axes(&self) -> String {
        self.model.describe_shape(&self.plan.row_axes)
    }

    /// The data that the first fault's help says to replicate.
    fn remedy(&self) -> Option<&str> {
        self.plan.faults.first()?.help.as_ref()?.split("`replicate ").nth(1)?.split('`').next()
    }
}

/// Runs `test` on the cells of each line, and reports every line that it has a complaint about.
fn for_each_line(table: &str, test: impl Fn(&[&str], Case) -> Option<String>) {
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let complaints = lines.filter_map(|line| {
        let (cells, text) = line.split_once(": ").unwrap();
        let cells: Vec<_> = cells.split(" | ").collect();
        let case = Case::checked(&format!("{DECLARATIONS}{text}"));
        let complaint = case.map_or_else(Some, |case| test(&cells, case))?;
        Some(format!("{line}\n{complaint}\n"))
    });
    let complaints: String = complaints.collect();
    assert!(complaints.is_empty(), "{complaints}");
}

#[test]
fn safe_models_pass_both_proofs() {
    for_each_line(include_str!("cases/safe.txt"), |cells, case| {
        let found = (case.report(), verify(&case.model, &case.plan), case.plan.rounds.to_string());
        (found != (String::new(), Ok(()), cells[0].into())).then(|| format!("{found:?}"))
    });
}

#[test]
fn unsafe_models_get_each_class_once_and_name_the_data() {
    for_each_line(include_str!("cases/unsafe.txt"), |cells, case| {
        (case.classes() != cells[0] || case.remedy() != Some(cells[1])).then(|| case.report())
    });
}

#[test]
fn replicating_what_the_help_names_makes_a_model_safe() {
    for_each_line(include_str!("cases/unsafe.txt"), |_, mut case| {
        for _ in 0..case.plan.faults.len() {
            let text = &case.sources.files()[0].text;
            let mended = format!("{}\nreplicate {}", text.replace("shard w\n", ""), case.remedy()?);
            case = Case::new(&mended);
        }
        let found = (case.classes(), verify(&case.model, &case.plan));
        (found != (String::new(), Ok(()))).then(|| format!("{found:?}\n{}", case.report()))
    });
}

#[test]
fn the_check_on_the_ir_refuses_work_across_rows() {
    for (text, fault) in [
        ("y[2:N] ~ normal(b * y[1:N - 1], s)", "reads a row other than its own"),
        ("y ~ normal(first(b * x), s)", "reads a row other than its own"),
        ("y ~ normal(exp(b * x)[other], s)", "reads a row other than its own"),
        ("output o = reverse(x)", "reads a row other than its own"),
        ("y ~ normal(scan i in 1:N from m = a { m + x[i] }, s)", "carries a state across rows"),
        ("y ~ normal(mean(outer(x, z)), s)", "reads two rows at once"),
        ("A ~ normal(transpose(A), s)", "reads two rows at once"),
        ("for i in 1:N { if x[i] > 0 { z ~ normal(a, s) } }", "reads two rows at once"),
        ("y ~ normal(log_det(A), s)", "takes a whole sharded array"),
        ("fn f(t, v) { -v }; output o = ode(f, [a], 0, x)", "takes a whole sharded array"),
        ("output o = segment_sum(x, g)", "elsewhere than in that row"),
        ("output o = concat([0], x)", "elsewhere than in that row"),
        ("output o = [x, z]", "elsewhere than in that row"),
        ("y ~ normal(beta @ Xt, s)", "does not start with a row axis"),
        ("for i in 1:N { y[i] ~ normal(sum(e[i] * x), s) }", "all rows within the work for one"),
        (
            "output o = [last(scan k in 1:K from m = z[i] { mean(m * x) }) for i in 1:N]",
            "all rows within the work for one",
        ),
    ] {
        let case = Case::new(&format!("{DECLARATIONS}{text}"));
        let found = verify(&case.model, &case.plan);
        assert!(found.as_ref().is_err_and(|found| found.ends_with(fault)), "{text}: {found:?}");
    }
}

#[test]
fn row_axes_come_from_observed_and_named_data() {
    let declarations = "data y: real[N]; data g: index(J)[M]; data w: real[J]; data n: int[L]; \
                        data one: real[1]; param a: real[J] ~ normal(w, 1); ";
    for (text, axes) in [
        ("target += -y^2", "[]"),
        ("a[g] ~ normal(0, 1)", "[]"),
        ("for k in 1:n[1] { a[k] ~ normal(0, 1) }", "[]"),
        ("one ~ normal(0, 1)", "[]"),
        ("log(y[2]) ~ normal(0, 1)", "[N]"),
        ("fn f(v) { log_cdf(normal(0, 1), v) }; output o = f(y)", "[N]"),
        ("replicate y; y ~ normal(0, 1)", "[N]"),
        ("w[g] ~ normal(0, 1)", "[J]"),
        ("shard n; g ~ categorical_logit(a)", "[L, M]"),
    ] {
        assert_eq!(Case::new(&format!("{declarations}{text}")).row_axes(), axes, "{text}");
    }
}

#[test]
fn each_array_has_a_placement_and_each_term_a_verdict() {
    use Placement::*;
    let case = Case::new(
        "data y: real[N]; data z: real[N]; data w: real[J]; data unused: real[J, N]; replicate z; \
         param a ~ normal(sum(w) + mean(y), 1); y ~ normal(a * z, 1); a ~ normal(first(y), 1)",
    );
    assert_eq!(case.plan.placements, [Sharded, ReplicatedByCaller, Replicated, Replicated]);
    let rows = Verdict::Sharded(case.plan.row_axes[0].clone());
    assert_eq!(case.plan.terms, [Verdict::Replicated, rows, Verdict::Unsafe(0)]);
}

#[test]
fn a_fault_shows_the_operation_the_calls_and_the_row_axis() {
    let reports = [
        "use \"lib.bfm\"; fn trend(v) { 2 * lagged(v) }; y ~ normal(trend(b * x), 1)",
        "for i in 1:N {; for j in 1:N {; y[i] ~ normal(b * x[j], 1); }; }",
        "shard x; output level = scan i in 1:N from m = b {; m + x[i]; }",
        "data A: real[N, N]; let T = transpose(A); A ~ normal(b * T, 1)",
    ]
    .map(|text| Case::new(&format!("data x: real[N]; data y: real[N]; param b; {text}")).report());
    insta::assert_snapshot!(reports.concat());
}

/// Each `S` is a scalar, `V` has the shape `[N]` and `M` has `[N, K]`. `R` is a scalar in a loop
/// over `i`. The first few forms of each are leaves.
const FORMS: [(char, usize, &[&str]); 4] = [
    (
        'S',
        2,
        &["a", "2", "sum(V)", "sd(M)", "max(V)", "(S * S)", "V[1]", "(V @ V)", "sum(M[:, 1])"],
    ),
    (
        'V',
        3,
        &[
            "x",
            "e",
            "z",
            "(V + V)",
            "(S * V)",
            "exp(V)",
            "softmax(V)",
            "(M @ beta)",
            "M[:, 2]",
            "[R for i in 1:len(x)]",
            "[R for i in 1:len(x)]",
            "cumsum(V)",
            "V[other]",
            "alpha[g]",
            "(if V > 0 { V } else { S })",
            "logsumexp(M, axis = 2)",
            "logpdf(normal(V, 1), V)",
            "(scan i in 1:len(x) from m = S { m * R })",
            "sum(outer(V, V), axis = 2)",
            "(A @ V)",
        ],
    ),
    (
        'M',
        2,
        &[
            "X",
            "outer(e, beta)",
            "outer(V, beta)",
            "(M - mean(M, axis = 1))",
            "(M * columns(V))",
            "softmax(M)",
            "[cumsum(M[i]) * R for i in 1:len(x)]",
            "sort(M)",
            "(A @ M)",
        ],
    ),
    (
        'R',
        3,
        &[
            "x[i]",
            "e[i]",
            "i",
            "V[i]",
            "(R * S)",
            "(R + R)",
            "M[i, 1]",
            "sum(V * R)",
            "V[other[i]]",
            "last(scan k in 1:K from m = R { m * M[i, k] })",
            "sum([R * k for k in 1:count[i]])",
            "last(scan k in 1:K from m = R { sum(m * V) })",
        ],
    ),
];

fn expand(form: &str, depth: usize, state: &mut u64) -> String {
    let pieces = form.chars().map(|letter| {
        let Some(&(_, leaves, forms)) = FORMS.iter().find(|forms| forms.0 == letter) else {
            return letter.to_string();
        };
        *state = mix(*state, 1);
        let choices = if depth == 0 { leaves } else { forms.len() };
        expand(forms[*state as usize % choices], depth.saturating_sub(1), state)
    });
    pieces.collect()
}

#[test]
fn whatever_the_analysis_accepts_passes_the_check_on_the_ir() {
    const PROGRAMS: usize = 1500;
    let statements = [
        "y ~ normal(V, s)",
        "output o = M",
        "target += S",
        "for i in 1:N { if R > 0 { target += R } }",
    ];
    let (mut state, mut accepted) = (0, 0);
    for statement in statements.into_iter().cycle().take(PROGRAMS) {
        let text = expand(statement, 3, &mut state);
        let case = Case::new(&format!("{DECLARATIONS}{text}"));
        if case.plan.faults.is_empty() {
            assert_eq!(verify(&case.model, &case.plan), Ok(()), "{text}");
            accepted += 1;
        }
    }
    assert!((PROGRAMS / 10..PROGRAMS * 9 / 10).contains(&accepted), "{accepted} were accepted");
}
