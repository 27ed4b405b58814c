//! A library's header.

use std::fmt::Write as _;

use super::{EntryPoint, Library, STATUSES, Signature};

/// What an argument cannot be called, in C, in C++ or beside the other parameters.
const RESERVED: &str = "value gradient workspace stream alignas alignof and and_eq asm auto bitand \
    bitor bool break case catch char class compl complex concept const consteval constexpr \
    constinit continue decltype default delete do double enum errno explicit extern false float \
    friend goto inline int linux long mutable namespace new noexcept not not_eq nullptr operator \
    or or_eq private protected public register requires restrict return short signed sizeof \
    static struct switch template this throw true try typedef typeid typename typeof union unix \
    unsigned using virtual void volatile while xor xor_eq I NULL";

/// How every text file of a build begins.
pub const WRITTEN_BY: &str = "/* Written by forge";

pub fn header(library: &Library) -> String {
    let for_gpus = library.device.is_some();
    let declarations: String =
        library.signatures.iter().map(|signature| declarations(signature, for_gpus)).collect();
    let on_gpus = "
 *
 * Those that end in _cuda take device pointers and a CUstream or cudaStream_t of the current
 * context. They only queue kernels, so a result that is NaN does not show in their status. Calls
 * that may overlap need a workspace each, of as many bytes as _cuda_workspace gives.";
    format!(
        "{WRITTEN_BY} {}.
 *
 * Arrays are row-major. A gradient is in the first argument, and has its shape. Any thread may call
 * any function at any time. Each gives 0, or one of the statuses below.{} */

#pragma once

#include <stddef.h>

{STATUSES}
#ifdef __cplusplus
extern \"C\" {{
#endif
{declarations}
#ifdef __cplusplus
}}
#endif
",
        env!("CARGO_PKG_VERSION"),
        if for_gpus { on_gpus } else { "" }
    )
}

fn declarations(signature: &Signature, for_gpus: bool) -> String {
    let Signature { name, arguments } = signature;
    let typed = arguments.iter().map(|(name, shape)| match shape[..] {
        [] => format!("{name}: real"),
        _ => format!("{name}: real{shape:?}"),
    });
    let mut text = format!("\n/* {name}({}) */\n", typed.collect::<Vec<_>>().join(", "));
    let parameters = |entry| {
        signature.parameters(entry, |place| {
            let name = &arguments[place].0;
            let is_valid = name.is_ascii()
                && !name.starts_with("FORGE_")
                && !name.starts_with("argument_")
                && !RESERVED.split(' ').any(|word| word == name);
            if is_valid { name.clone() } else { format!("argument_{}", place + 1) }
        })
    };
    for entry in EntryPoint::ALL {
        let _ = writeln!(text, "int {}({});", entry.symbol(name), parameters(entry));
    }
    let _ = writeln!(text, "const char *{name}_arguments(void); /* Names and shapes, as JSON. */");
    if for_gpus {
        for entry in EntryPoint::ALL {
            let (symbol, parameters) = (entry.symbol(name), parameters(entry));
            let _ =
                writeln!(text, "int {symbol}_cuda({parameters}, void *workspace, void *stream);");
        }
        let _ = writeln!(text, "size_t {name}_cuda_workspace(void);");
    }
    text
}
