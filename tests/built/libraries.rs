//! Libraries, called from C.

use forge::ndarray::{Array1, Array2};
use forge::{Model, Values};
use forge_runtime::random::Stream;
use serde_json::{Value, json};

use super::{Project, has_nvrtc, has_program};

const FUNCTIONS: &str = include_str!("functions.bfm");
/// More than one block of GPU threads.
const ROWS: usize = 150;

#[test]
fn a_c_program_gets_right_values_from_several_threads() {
    if !has_program("cc") {
        return;
    }
    let (said, _) = Project::holding(&[]).expect(
        0,
        r#"build() { forge build "$ROOT/examples/lennard_jones/field.bfm" --lib --dim A=64 -o "$1"; }
           mkdir again; build libfield.so; build again/libfield.so; cmp libfield.so again/libfield.so
           cc -O1 -Wall -Werror -I. "$ROOT/tests/built/threads.c" -L. -lfield -lm -pthread -o threads
           env -i LD_LIBRARY_PATH=. ./threads"#,
    );
    assert_eq!(said, "right\n");
}

/// Compares each function of functions.bfm with the compiled density that has it as its one term.
fn check_functions(backend: &str, flags: &str, setup: &str) {
    let mut stream = Stream::new(3, 0, 0, 0);
    let x = Array2::from_shape_simple_fn((ROWS, 3), || 2.0 * stream.uniform() - 1.0);
    let weight = Array1::from_shape_simple_fn(ROWS, || stream.uniform());
    let partner = Array1::from_shape_fn(ROWS, |row| (row * row % ROWS + 1) as i64);
    let project = Project::holding(&[
        ("f.bfm", FUNCTIONS),
        ("d.json", &json!({ "weight": weight.to_vec(), "partner": partner.to_vec() }).to_string()),
        ("x", &x.iter().map(|element| format!("{element} ")).collect::<String>()),
    ]);
    project.expect(
        0,
        &format!(
            "forge build f.bfm --lib --data d.json -o kernels.so {flags}
             cc -std=gnu11 -w -DROWS={ROWS} \"$ROOT/tests/built/host.c\" -ldl -o host
             {setup}"
        ),
    );
    let call = |name: &str, s: f64| -> Vec<Value> {
        let (said, _) =
            project.expect(0, &format!("LD_LIBRARY_PATH=. ./host {name} {backend} {s} < x"));
        said.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let data = Values::new().array("weight", &weight).array("partner", &partner);
    for name in FUNCTIONS.split("export fn ").skip(1).filter_map(|rest| rest.split('(').next()) {
        let density = format!("{FUNCTIONS}\nparam z: real[N, 3]\ntarget += {name}(z, 1.25)");
        let (model, point) = (Model::compile(&density).unwrap(), Values::new().array("z", &x));
        let expected = model.bind(&data).unwrap().evaluate(&point).unwrap();
        let gradient = expected.gradient("z").unwrap().iter().copied().collect();
        let results = call(name, 1.25);
        assert!(results.iter().all(|result| result["status"] == 0), "{name}");
        for (key, expected) in [("value", vec![expected.log_density()]), ("gradient", gradient)] {
            let found: Vec<_> =
                results.iter().filter_map(|result| result[key].as_array()).collect();
            assert_eq!(found.len(), 2);
            for (found, expected) in found.into_iter().flat_map(|found| found.iter().zip(&expected))
            {
                let error = found.as_f64().unwrap_or(f64::NAN) - expected;
                assert!(
                    error.abs() <= 1e-10 * (1.0 + expected.abs()),
                    "{name}, {key}: {found}, not {expected}"
                );
            }
        }
    }
    for result in call("gathered", -1.0) {
        assert_eq!(result["status"], i32::from(backend == "cpu"));
        assert!(result["value"][0].is_null() && result["gradient"][7].is_null(), "{result}");
    }
}

#[test]
fn every_kind_of_function_agrees_with_the_compiled_density() {
    if has_program("cc") {
        check_functions("cpu", "--cpu native", "");
    }
}

#[test]
fn so_do_the_kernels_which_wait_for_nothing() {
    if has_program("c++") && has_nvrtc() {
        let driver = "c++ -shared -fPIC -U_FORTIFY_SOURCE -I. -o libcuda.so.1 \
            -include \"$ROOT/runtime/src/cuda/emulator.hpp\" \"$ROOT/tests/built/driver.cpp\"";
        check_functions("cuda", "--cuda-arch sm_80 --keep-source", driver);
    }
}

#[test]
fn any_names_give_a_header_for_c_and_cpp() {
    if !has_program("c++") {
        return;
    }
    let model = "export fn f(value: real, σ: real[2], double: real, new: real) { value * σ[2] + double + new }";
    let host = "#include \"libf.h\"\n#include <stdio.h>
        int main(void) {
            double a = 2, b[] = {3, 4}, v, g;
            int status = f_value_and_gradient(&a, b, &a, &a, &v, &g);
            printf(\"%d %g %g %s\", status, v, g, f_arguments());
        }";
    let project = Project::holding(&[("f.bfm", model), ("host.c", host)]);
    project.expect(0, "forge build f.bfm --lib -o libf.so");
    for compiler in ["cc", "c++"] {
        let (said, _) =
            project.expect(0, &format!("{compiler} host.c -L. -lf; LD_LIBRARY_PATH=. ./a.out"));
        assert!(
            said.starts_with(r#"0 12 4 [{"name":"value","shape":[]},{"name":"σ","shape":[2]}"#),
            "{said}"
        );
    }
}

#[test]
fn what_a_library_cannot_be_is_refused() {
    let project = Project::holding(&[
        ("f.bfm", "data q: real(lower = 0)[A]\nexport fn f(x: real[A]) { q @ x }"),
        ("none.bfm", "param a ~ normal(0, 1)"),
        ("q.csv", "q\n1\n2\n"),
        ("negative.csv", "q\n1\n-2\n"),
    ]);
    for (arguments, reason) in [
        ("f.bfm --dim A=2", "data::missing"),
        ("f.bfm --data q.csv --dim A=3", "--dim says that `A` is 3"),
        ("f.bfm --data q.csv --dim B=3", "no `export fn` has that dimension"),
        ("f.bfm --data negative.csv", "data::bounds"),
        ("none.bfm", "has no `export fn`"),
    ] {
        project.refuses(&format!("forge build {arguments} --lib -o libf.so"), reason);
    }
    project.refuses(
        "CC=./absent forge build f.bfm --data q.csv --lib -o libf.so",
        "needs a C compiler",
    );
    project.refuses("forge build f.bfm -o f.forge", "add --lib");
    project.expect(2, "forge build none.bfm --data q.csv -o f.forge");
    assert!(!project.path("libf.so").exists() && !project.path("libf.h").exists());
}
