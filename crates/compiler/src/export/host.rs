//! The entry points that compute on the caller's thread. They keep nothing between calls.

use std::fmt::Write as _;

use forge_runtime::cuda::SCALARS;

use super::constants::Constants;
use super::function::Function;
use super::{COMMON, EntryPoint, STATUSES, Signature};
use crate::c::{Refusal, Stride, Writer};
use crate::cpu::Level;

pub fn prelude(level: Level) -> String {
    let features: &[&str] = match level {
        _ if !cfg!(target_arch = "x86_64") => &[],
        Level::Portable => &["sse4.2"],
        Level::V3 => &["avx2"],
        Level::V4 => &["avx512f", "avx512dq", "avx512vl"],
    };
    let target = features.iter().map(|feature| format!(", target(\"{feature}\")"));
    let tests = features.iter().map(|feature| format!(" && __builtin_cpu_supports(\"{feature}\")"));
    let (target, tests): (String, String) = (target.collect(), tests.collect());
    format!(
        "#define FOR_LEVEL __attribute__((noinline{target}))\n#define HAS_LEVEL (1{tests})\n\n\
         {STATUSES}\n{}\n{SCALARS}\n{COMMON}",
        include_str!("c/host.h")
    )
}

pub fn functions(constants: &mut Constants, signature: &Signature) -> Result<String, Refusal> {
    let mut text = String::new();
    for entry in EntryPoint::ALL {
        let (mut function, symbol) = (Function::new(constants), entry.symbol(&signature.name));
        function.statements(function.schedule(entry))?;
        function.copy_results(signature, entry, Stride::ALL)?;
        let (workspace, words) = function.workspace(&format!("{symbol}_work"))?;
        let parameters = signature.parameters(entry, |place| format!("a{place}"));
        let arguments = (0..signature.arguments.len()).map(|place| format!("a{place}, "));
        let arguments = arguments.collect::<String>() + &entry.results().join(", ");
        let tests = entry
            .results()
            .iter()
            .map(|name| format!("has_nan({name}, {})", signature.elements(name)));
        let (body, tests) = (function.body.text, tests.collect::<Vec<_>>().join(" || "));
        let memory = if words == 0 { "NULL" } else { "malloc(sizeof *work)" };
        let _ = write!(
            text,
            "{workspace}
FOR_LEVEL static void {symbol}_body({parameters}, struct {symbol}_work *restrict work) {{
{body}}}

int {symbol}({parameters}) {{
    if (!HAS_LEVEL) return FORGE_WRONG_PROCESSOR;
    struct {symbol}_work *work = {memory};
    if (!work && sizeof *work) return FORGE_NO_MEMORY;
    {symbol}_body({arguments}, work);
    free(work);
    return {tests} ? FORGE_NOT_A_NUMBER : 0;
}}
"
        );
    }
    Ok(text + &description(signature))
}

/// For hosts that cannot read the header.
fn description(Signature { name, arguments }: &Signature) -> String {
    let arguments =
        arguments.iter().map(|(name, shape)| serde_json::json!({ "name": name, "shape": shape }));
    let json = serde_json::Value::from_iter(arguments).to_string();
    let escaped = json.bytes().map(|byte| match byte {
        b'"' | b'\\' | 0x80.. => format!("\\{byte:03o}"),
        _ => char::from(byte).into(),
    });
    format!(
        "\nconst char *{name}_arguments(void) {{ return \"{}\"; }}\n",
        escaped.collect::<String>()
    )
}
