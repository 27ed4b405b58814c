//! Lists what a type stores, by making up values for its `Deserialize` and noting what that asks for.

use std::collections::{BTreeSet, HashMap};

use serde::de::value::{Error, StrDeserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, SeqAccess, VariantAccess, Visitor,
};

/// Enough for every variant of enums that nest a few deep.
const ROUNDS: usize = 200;

/// A line for each thing that a `T` can store, and values that have each variant between them.
pub fn reflect<T: DeserializeOwned>() -> (String, Vec<T>) {
    let mut notes = Notes::default();
    let value = |_| T::deserialize(At { path: String::new(), notes: &mut notes }).unwrap();
    let values = (0..ROUNDS).map(value).collect();
    (Vec::from_iter(notes.lines).join("\n"), values)
}

#[derive(Default)]
struct Notes {
    lines: BTreeSet<String>,
    /// How often the enum at each path has been asked for. Its variants take turns.
    visits: HashMap<String, usize>,
}

struct At<'a> {
    path: String,
    notes: &'a mut Notes,
}

impl At<'_> {
    fn parts<'de, V: Visitor<'de>>(
        self,
        names: impl Iterator<Item = String>,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_seq(Parts { whole: self, names })
    }
}

macro_rules! scalars {
    ($($kind:ty: $method:ident $visit:ident),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.notes.lines.insert(format!("{}: {}", self.path, stringify!($kind)));
            visitor.$visit(<$kind>::default())
        }
    )*};
}

impl<'de> Deserializer<'de> for At<'_> {
    type Error = Error;

    scalars!(
        bool: deserialize_bool visit_bool, u8: deserialize_u8 visit_u8,
        u32: deserialize_u32 visit_u32, u64: deserialize_u64 visit_u64,
        f64: deserialize_f64 visit_f64, String: deserialize_string visit_string
    );

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u16 f32 char str bytes byte_buf unit unit_struct newtype_struct tuple_struct
        map identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        panic!("{} has a kind of type that this file has yet to learn", self.path)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(At { path: self.path + "?", notes: self.notes })
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.parts(["[]".into()].into_iter(), visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.parts(std::iter::repeat_n(format!("[{len}]"), len), visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.parts(fields.iter().map(|field| format!(".{field}")), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let visits = self.notes.visits.entry(self.path.clone()).or_default();
        *visits += 1;
        let name = variants[*visits % variants.len()];
        let at = At { path: format!("{}/{name}", self.path), notes: self.notes };
        visitor.visit_enum(Variant { name, at })
    }
}

struct Parts<'a, I> {
    whole: At<'a>,
    names: I,
}

impl<'de, I: Iterator<Item = String>> SeqAccess<'de> for Parts<'_, I> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some(name) = self.names.next() else { return Ok(None) };
        seed.deserialize(At { path: self.whole.path.clone() + &name, notes: self.whole.notes })
            .map(Some)
    }
}

struct Variant<'a> {
    name: &'a str,
    at: At<'a>,
}

impl<'de, 'a> EnumAccess<'de> for Variant<'a> {
    type Error = Error;
    type Variant = At<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, At<'a>), Error> {
        Ok((seed.deserialize(StrDeserializer::new(self.name))?, self.at))
    }
}

impl<'de> VariantAccess<'de> for At<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        self.notes.lines.insert(self.path);
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_struct("", fields, visitor)
    }
}
