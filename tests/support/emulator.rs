//! Shared by the test binaries that run CUDA kernels.

/// The emulator needs a C++ compiler, which CI must have.
pub fn can_emulate() -> bool {
    let found = std::process::Command::new("c++").arg("--version").output().is_ok();
    assert!(found || std::env::var_os("CI").is_none(), "CI needs a C++ compiler");
    if !found {
        eprintln!("skipped: there is no `c++` for the CUDA emulator");
    }
    found
}
