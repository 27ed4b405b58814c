//! The folder that a run writes to.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use forge_engine::Error;
use forge_engine::run::remove_if_abandoned;
use forge_runtime::temporary::{self, Cleanup, uninterrupted};

use super::RunArgs;

const RUNS: &str = "runs";

pub struct Out {
    pub path: PathBuf,
    /// Removes the folders that were made for the run, if it leaves nothing there.
    _made: Vec<Cleanup>,
}

impl Out {
    /// Without `--out`, creates `runs/MODEL-N`, so that runs started together get a folder each.
    pub fn claim(args: &RunArgs) -> Result<Out, Error> {
        if let Some(out) = &args.out {
            return Ok(Out { path: out.clone(), _made: Vec::new() });
        }
        let stem = args.model.path.file_stem().unwrap_or_default().to_string_lossy();
        let claim = || uninterrupted(|| Out::first_free(&stem));
        // Another run that fails may take an empty `runs/` away meanwhile.
        claim().or_else(|_| claim()).map_err(|error| {
            Error::of(format_args!(
                "cannot make a folder under {RUNS}/: {error}; choose one with --out"
            ))
        })
    }

    fn first_free(stem: &str) -> io::Result<Out> {
        let runs = temporary::create_folders(Path::new(RUNS))?;
        fs::read_dir(RUNS)?.flatten().for_each(|entry| remove_if_abandoned(&entry.path()));
        let mut number = 1_u64;
        loop {
            let path = Path::new(RUNS).join(format!("{stem}-{number}"));
            match fs::create_dir(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                created => {
                    created?;
                    let folder = path.clone();
                    let own = Cleanup::new(move || drop(fs::remove_dir(folder)));
                    return Ok(Out { path, _made: vec![own, runs] });
                }
            }
        }
    }
}
