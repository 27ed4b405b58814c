use proptest::prelude::*;

use super::ast::*;
use crate::diagnostic::{Diagnostic, render};
use crate::source::{File, FileId, Sources};

fn parse(text: &str) -> (Vec<Statement>, Vec<Diagnostic>) {
    super::parse(FileId(0), text)
}

fn sources(text: &str) -> Sources {
    let mut sources = Sources::default();
    sources.add(File { name: "m.bfm".into(), text: text.into(), built_in: false });
    sources
}

fn valid(text: &str) -> Vec<Statement> {
    let (statements, errors) = parse(text);
    assert_eq!(errors, [], "{text}");
    statements
}

/// An expression with every operator's operands in brackets.
fn grouped(text: &str) -> String {
    fn show(expr: &Expr, text: &str) -> String {
        match &expr.kind {
            ExprKind::Infix { left, right, .. } => {
                let op = text[left.span.end..right.span.start].trim_matches([' ', '(', ')']);
                format!("({} {op} {})", show(left, text), show(right, text))
            }
            ExprKind::Prefix(_, operand) => {
                format!("({}{})", &text[expr.span.start..][..1], show(operand, text))
            }
            ExprKind::Real(value) => format!("{value:?}"),
            _ => text[expr.span.start..expr.span.end].to_owned(),
        }
    }
    let text = format!("target += {text}");
    let [Statement { kind: StatementKind::Target(expr), .. }] = &valid(&text)[..] else {
        panic!("{text}")
    };
    show(expr, &text)
}

fn declared(statement: &Statement) -> Vec<&str> {
    let StatementKind::Broken { declares } = &statement.kind else { panic!("{statement:?}") };
    declares.iter().map(|name| name.text.as_str()).collect()
}

#[test]
fn operators_bind_as_documented() {
    for (text, expected) in [
        ("a || b && c < d + e * -f^g", "(a || (b && (c < (d + (e * (-(f ^ g)))))))"),
        ("a - b - c", "((a - b) - c)"),
        ("a / b // c % d @ e", "((((a / b) // c) % d) @ e)"),
        ("a^b^c", "(a ^ (b ^ c))"),
        ("x^-1 * 2", "((x ^ (-1)) * 2)"),
        ("!a == b", "((!a) == b)"),
        ("a<-1", "(a < (-1))"),
        ("-f(x)[1, 2:N, :]^2", "(-(f(x)[1, 2:N, :] ^ 2))"),
        ("(σ + año_2) * _z", "((σ + año_2) * _z)"),
        (".5 + 1e-3 + 2.E1", "((0.5 + 0.001) + 20.0)"),
        ("{ a + b } * { c }[1]", "({ a + b } * { c }[1])"),
        ("f({\nlet d = a\n-d\n}) - 1", "(f({\nlet d = a\n-d\n}) - 1)"),
        ("if a { b } else { c } + 1", "(if a { b } else { c } + 1)"),
    ] {
        assert_eq!(grouped(text), expected);
    }
}

const EVERYTHING: &str = r#"
# A comment

use "lib \"one\" \\.bfm"
data y: int(lower = 0, upper = n,)[N, K] from ["a", "b",]
data g: index(J)[N] from "data"
param a: real[J] = 0 ~
  normal(0,   # the mean

         1)
walker r: real[2, 3]
let (u, v) = scan t in 2:T from (p, q) = (0, 1) {

  let w = p +
    q
  # last
  (w, if w > 0 { 1 } else if w < 0 { 2 }
      else { 3 })
}
output o = sum([scan t in 1:i from s = 0 {
  let z = s
  z
}[1] for i in 1:N], axis = 1)
fn f() { 1 }
dist gamma(x: real(lower = 0) | shape: positive, rate) { x } log_cdf { x } draw {
  x
}
export fn e(x: real[A, 3]) { sum(x) }
for i in 1:N - 1 {
  if g[i] == 1 { y[i] ~ normal(a, 1) }

  else if 1 {
  } else {
    target += 1
    let k = [1, 2]
  }
}
shard y,
  g
replicate K
antisymmetric a[1:2],
  antisymmetric
wavefunction -a
potential 1 / a"#;

#[test]
fn every_form_parses_with_any_line_ending() {
    for text in [EVERYTHING.to_owned(), format!("\u{feff}{}", EVERYTHING.replace('\n', "\r\n"))] {
        let statements = valid(&text);
        assert_eq!(statements.len(), 16);
        let StatementKind::Use(path) = &statements[0].kind else { panic!() };
        assert_eq!(path.value, r#"lib "one" \.bfm"#);
        let StatementKind::Definition(gamma) = &statements[8].kind else { panic!() };
        let typed: Vec<_> = gamma.formals.iter().map(|formal| formal.ty.is_some()).collect();
        assert_eq!(typed, [true, true, false]);
        let clauses: Vec<_> = gamma.clauses.iter().map(|clause| &clause.name.text).collect();
        assert_eq!(clauses, ["log_cdf", "draw"]);
        assert_eq!(sources(&text).text(statements[4].span), "walker r: real[2, 3]");
    }
    assert_eq!(valid("\n# nothing\n"), []);
}

#[test]
fn each_mistake_gives_one_error_and_spares_the_next_statement() {
    let mistakes = [
        "x <- 3",
        "let x <- 3",
        "x = 3",
        "x[i] = 3",
        "x += 3",
        "let x = 1; let w = 2",
        "// a comment",
        "let x = 1 // the count",
        "/* one\n two */",
        "let x = a ** 2",
        "let x = a .* b",
        "let x = a %*% b",
        "let x = A'",
        "let x = a ? b : c",
        "let x = a and b",
        "let log.y = 1",
        "for (i in 1:N) { y ~ f() }",
        "for i in range(N) { y ~ f() }",
        "for i in 1:N\n{ y ~ f() }",
        "real x",
        "vector<lower=0>[N] x;",
        "data {\n  int<lower=0> N;\n  array[N] real y;\n}",
        "transformed parameters {\n}",
        "data real y",
        "data y: real<lower=0>",
        "y ~ normal(0, 1) T[0, ]",
        "target += normal_lpdf(y | 0, 1)",
        "fn f(x) { return x }",
        "let x = a < b < c",
        "let from = 1",
        "data target: real[N]",
        "target ~ normal(0, 1)",
        "let x = 2 * scan",
        "let x = f(data)",
        "let x = 9223372036854775808",
        "let x = 1e999",
        "use \"a",
        "use \"a\\b\"",
        "use lib",
        "param a ~ normal(0, 1",
        "param a ~ normal(0,",
        "let x = f(a[1, 2)",
        "let x = f(a]",
        "let x = f(a))",
        "fn f(x) {\n  x",
        "let x = a +",
        "let x = 2 a",
        "let x = f(1 2)",
        "let x = 1:N",
        "let x = a[2:]",
        "let x = if a { 1 }",
        "let x = a\u{a0}+ 1",
        "let x = a − 1",
        "+ b",
        "f(x)",
        "data y",
        "data y: real[N] from y",
        "param a normal(0, 1)",
        "param a ~ normal",
        "param a ~ 3",
        "fn f(x) { let y = x }",
        "fn f(x) { }",
        "fn f(x) {\n  x\n  x\n}",
        "fn f(x) { x ~ normal(0, 1) }",
        "fn f(x) {\n  target += x\n  x\n}",
        "dist d(x, a) { x }",
        "export fn f(x) { x }",
        "if a = 1 { }",
        "output (a, b) = (1, 2)",
        "let x = {1, 2}",
        "for i in 1: {\n  y ~ f()\n}",
        "let x = f({\n  let d = 1\n})",
        "}",
    ];
    let mut listing = String::new();
    for mistake in mistakes {
        let text = format!("{mistake}\nparam next\n");
        let (statements, errors) = parse(&text);
        let [error] = &errors[..] else { panic!("{mistake}: {errors:#?}") };
        let [broken, Statement { kind: StatementKind::Param(_), .. }] = &statements[..] else {
            panic!("{mistake}: {statements:#?}")
        };
        let at = sources(&text).text(error.labels[0].span).to_owned();
        let Diagnostic { code, message, help, .. } = error;
        listing += &format!("{mistake:?} declares {:?}\n", declared(broken));
        listing += &format!("  {code} at {at:?}: {message}\n");
        listing.extend(help.iter().map(|help| format!("  help: {help}\n")));
    }
    insta::assert_snapshot!(listing);
}

#[test]
fn a_body_keeps_its_good_statements() {
    let (statements, errors) =
        parse("for i in 1:N {\n  let a = f(1\n  y ~ f(a)\n  param p\n  let b = 2 3\n}\nparam c");
    assert_eq!(errors.len(), 3, "{errors:#?}");
    let StatementKind::For { body, .. } = &statements[0].kind else { panic!() };
    assert!(matches!(body[1].kind, StatementKind::Tilde { .. }));
    assert_eq!([&body[0], &body[2], &body[3]].map(declared), [["a"], ["p"], ["b"]]);
    assert_eq!(statements.len(), 2);
}

#[test]
fn an_unclosed_bracket_is_blamed_where_it_opens() {
    for (text, position, statements) in [
        ("y ~ normal(a,\n  1\nz ~ normal(0, 1)\n", (1, 11), 2),
        ("let x = [1, 2\nfor i in 1:2 {\n  y ~ f(i)\n}\n", (1, 9), 2),
        ("for i in 1:2 {\n  y ~ f(i)\nz ~ f(1)\nlet a = 1", (1, 14), 3),
        ("for i in 1:2 {\n  if i {\n    y ~ f(i)\n}\nparam a", (1, 14), 2),
    ] {
        let (parsed, errors) = parse(text);
        let [error] = &errors[..] else { panic!("{text}: {errors:#?}") };
        assert_eq!(error.code, "syntax::bracket");
        assert_eq!(sources(text).position(error.labels[0].span), position, "{text}");
        assert_eq!(parsed.len(), statements, "{text}");
    }
}

#[test]
fn long_sums_pass_and_bottomless_nesting_does_not() {
    valid(&format!("let x = 0{}", " + a[1] * exp(-b) / 2".repeat(1000)));
    valid(&format!("let x = [{}]", "1 + 2, ".repeat(20_000)));
    valid(&format!("let x = {}1{}", "(1 + x * ".repeat(200), ")".repeat(200)));
    let n = 200_000;
    for deep in [
        format!("let x = {}1{}", "(".repeat(n), ")".repeat(n)),
        format!("let x = {}", "[".repeat(n)),
        format!("let x = {}1", "-".repeat(n)),
        format!("let x = 1{}", "+1".repeat(n)),
        format!("let x = 1{}", "^1".repeat(n)),
        format!("let x = a{}", "[1]".repeat(n)),
        format!("let x = {}{{ 1 }}", "if a { 1 } else ".repeat(n)),
    ] {
        let (statements, errors) = parse(&deep);
        assert_eq!(declared(&statements[0]), ["x"]);
        let [error] = &errors[..] else { panic!("{} errors", errors.len()) };
        assert_eq!(error.code, "syntax::too_deep");
        assert!(render(error, &sources(&deep), false).len() < 1000);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_files_give_errors_that_can_be_shown(
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..12_usize, "[\\]\\[(){}\n\r\"~=;:,a1σ ]{0,3}"), 1..6),
    ) {
        let mut chars: Vec<char> = EVERYTHING.chars().collect();
        for (at, length, insert) in edits {
            let at = at.index(chars.len());
            chars.splice(at..chars.len().min(at + length), insert.chars());
        }
        let text: String = chars.into_iter().collect();
        let (statements, errors) = parse(&text);
        prop_assert_eq!(format!("{statements:?}").contains("Broken"), !errors.is_empty());
        for error in &errors {
            prop_assert!(render(error, &sources(&text), false).contains("m.bfm:"));
        }
    }
}
