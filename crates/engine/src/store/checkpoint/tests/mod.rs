mod reflect;

use forge_inference::nuts::{NutsSettings, NutsState};
use forge_inference::vmc::{SavedWalkers, VmcSettings};
use reflect::reflect;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{CheckpointFile, v1};
use crate::named_fields::{decode, encode};
use crate::seal::Unreadable;
use crate::store::StoredMethod;

type Checkpoint = CheckpointFile<NutsState>;

/// See `docs/formats.md` before accepting a change. A `/` marks a variant, and a `?` an option.
#[test]
fn the_schemas_are_as_stored() {
    insta::assert_snapshot!("posterior", reflect::<Checkpoint>().0);
    insta::assert_snapshot!("walkers", reflect::<CheckpointFile<SavedWalkers>>().0);
}

/// The fixtures of version 1 have real states, but not one that was saved in every phase.
#[test]
fn every_variant_of_version_1_migrates() {
    fn migrate_all<Old: Serialize + DeserializeOwned, S: StoredMethod>() {
        for old in reflect::<Old>().1 {
            let new = v1::migrate(S::SIGNATURE, &postcard::to_stdvec(&old).unwrap()).unwrap();
            decode::<CheckpointFile<S::State>>(&new).unwrap();
        }
    }
    migrate_all::<v1::PosteriorCheckpoint, NutsSettings>();
    migrate_all::<v1::WalkerCheckpoint, VmcSettings>();
}

#[test]
fn every_bit_of_a_number_is_kept() {
    let signalling_nan = f64::from_bits(0xfff0_0000_dead_beef);
    let numbers = [0.0, -0.0, 1.0, 0.1, 5e-324, f64::MAX, -f64::INFINITY, f64::NAN, signalling_nan];
    let read: [f64; 9] = decode(&encode(&numbers)).unwrap();
    assert_eq!(read.map(f64::to_bits), numbers.map(f64::to_bits));
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Toy {
    State {
        old: u64,
        #[serde(default)]
        added: u64,
    },
}

fn toys(stored: serde_json::Value) -> Result<Vec<Option<Toy>>, Unreadable> {
    decode(&encode(&json!([stored])))
}

#[test]
fn a_field_with_a_default_may_be_absent() {
    assert_eq!(toys(json!({"State": {"old": 3}})), Ok(vec![Some(Toy::State { old: 3, added: 0 })]));
    assert_eq!(toys(json!({"State": {"added": 3}})), Err(Unreadable::malformed()));
}

#[test]
fn an_unknown_field_or_variant_is_refused_by_name() {
    let newer = || Unreadable::Newer("it holds `later`, which this forge does not know".into());
    assert_eq!(toys(json!({"State": {"old": 3, "later": [1.5]}})), Err(newer()));
    assert_eq!(toys(json!({"State": {"later": 3}})), Err(newer()));
    assert_eq!(toys(json!({"later": {"old": 3}})), Err(newer()));
}

#[test]
fn forged_contents_take_neither_the_stack_nor_the_memory() {
    let deep = [&b"\x81\xa1x"[..], &[0x91; 1 << 20]].concat();
    let [long_name, long_list] = [0xdb, 0xdd].map(|marker| [marker, 0xff, 0xff, 0xff, 0xff]);
    assert!(decode::<Checkpoint>(&deep).is_err());
    assert!(decode::<Checkpoint>(&[&[0x81], &long_name[..]].concat()).is_err());
    assert!(decode::<Checkpoint>(&[&b"\x81\xa5files"[..], &long_list].concat()).is_err());
    assert!(decode::<u64>(&[1, 2]).is_err());
}
