//! A built model or an executable that carries one. It is read, and none of its code is run.

use forge_compiler::compile::{Options, Purpose};
use forge_engine::built::{Opened, open};

use super::{as_a_command, raw_and_resealed};

pub fn run(input: &[u8]) {
    as_a_command(|| {
        for file in raw_and_resealed(input) {
            if let Ok(Opened { programs: Ok(programs), .. }) = open(&file) {
                for purpose in [Purpose::Check, Purpose::Evaluate, Purpose::Sample] {
                    drop(programs.load(Options::new(purpose)));
                }
            }
        }
    });
}
