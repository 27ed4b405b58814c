//! `forge build --exe`: a copy of forge that carries a built model, and can only run it.

use forge_engine::Error;

/// The copy has its last byte set. It then knows that it should carry a model, even once a tool
/// such as `strip` has cut that off.
static MARK: [u8; 24] = *b"\x89forge carries a model:\0";

fn mark() -> [u8; 24] {
    // SAFETY: it is a valid static. A plain read would be folded into a constant.
    unsafe { std::ptr::read_volatile(&MARK) }
}

pub fn carries_model() -> bool {
    mark().last() != Some(&0)
}

/// A copy of this executable that expects a model to be appended to it.
pub fn marked_copy() -> Result<Vec<u8>, Error> {
    let cannot_copy = |cause: &dyn std::fmt::Display| {
        Error::of(format!("cannot copy forge's own executable: {cause}"))
    };
    let forge = std::env::current_exe().and_then(std::fs::read);
    let (mut forge, mark) = (forge.map_err(|cause| cannot_copy(&cause))?, mark());
    let place = forge.windows(mark.len()).position(|bytes| bytes == mark);
    forge[place.ok_or_else(|| cannot_copy(&"it has been packed"))? + mark.len() - 1] = 1;
    Ok(forge)
}
