//! JSON as Stan reads it: one object of nested arrays, streamed into flat words.

use std::fmt;
use std::io::{BufRead, BufReader};

use forge_front::diagnostic::Diagnostic;
use itertools::Itertools;
use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::file::{FileContents, Located, Lookup, Rewritten, Wanted, unreadable};
use super::number::Number;
use super::place::{Location, path};
use super::values::{Cell, CellType, RawArray, quote, ragged};

pub fn read(
    file: String,
    text: impl BufRead,
    wanted: &[Wanted],
) -> Result<FileContents, Diagnostic> {
    let found = wanted.iter().map(|_| None).collect();
    let mut contents = FileContents { file, names: Vec::new(), tables: Vec::new(), found };
    let text = BufReader::with_capacity(1 << 16, Rewritten::new(text, quote_non_finite()));
    let mut parser = serde_json::Deserializer::from_reader(text);
    let object = Object { wanted, contents: &mut contents };
    match parser.deserialize_map(object).and_then(|()| parser.end()) {
        Ok(()) => Ok(contents),
        Err(error) if error.is_io() => Err(unreadable(&contents.file, &error)),
        Err(error) => {
            let file = contents.file;
            let message = match (error.is_eof(), error.column(), error.line()) {
                (true, 0, 1) => format!("{file} is empty"),
                _ => format!("{file} cannot be read as JSON: {error}"),
            };
            Err(Diagnostic::error("data::format", message)
                .help(r#"a JSON data file is one object, such as {"N": 2, "y": [1.5, 3]}"#))
        }
    }
}

/// Puts quotes around the bare `NaN`, `Infinity`, `-Inf` and `NA` that Python and R write, and
/// a space before each, which tells it from a label.
fn quote_non_finite() -> impl FnMut(&[u8], &mut Vec<u8>) {
    #[derive(Clone, Copy, PartialEq)]
    enum State {
        Outside,
        /// After a minus sign that has been held back.
        Minus,
        Word,
        Text,
        Escape,
    }
    let mut state = State::Outside;
    move |bytes, out| {
        let is_plain =
            |plain: bool, &byte: &u8| plain & (byte != b'"') & (byte != b'N') & (byte != b'I');
        if state == State::Outside && !bytes.ends_with(b"-") && bytes.iter().fold(true, is_plain) {
            return out.extend_from_slice(bytes);
        }
        for &byte in bytes {
            let starts_word = matches!(byte, b'N' | b'I');
            match state {
                State::Minus if starts_word => out.extend(b"\" -"),
                State::Minus => out.push(b'-'),
                State::Outside if starts_word => out.extend(b"\" "),
                State::Word if !byte.is_ascii_alphabetic() => out.push(b'"'),
                _ => {}
            }
            state = match (state, byte) {
                (State::Text, b'"') => State::Outside,
                (State::Text, b'\\') => State::Escape,
                (State::Text | State::Escape, _) | (_, b'"') => State::Text,
                (State::Word, _) if byte.is_ascii_alphabetic() => State::Word,
                _ if starts_word => State::Word,
                (_, b'-') => State::Minus,
                _ => State::Outside,
            };
            if state != State::Minus {
                out.push(byte);
            }
        }
    }
}

struct Object<'a> {
    wanted: &'a [Wanted<'a>],
    contents: &'a mut FileContents,
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object with a key for each name")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let FileContents { file, names, found, .. } = self.contents;
        while let Some(key) = map.next_key::<String>()? {
            let askers = self.wanted.iter().positions(|wanted| wanted.name == key).collect_vec();
            if askers.is_empty() {
                map.next_value::<IgnoredAny>()?;
            } else if found[askers[0]].is_some() {
                return Err(A::Error::custom(format!("the key {} appears twice", quote(&key))));
            } else {
                let reading = |&w: &usize| (self.wanted[w].kind, Ok(self.wanted[w].values()));
                let mut nest = Nest {
                    place: Location::Key { file: file.clone(), name: key.clone() },
                    key: &key,
                    readings: askers.iter().map(reading).collect(),
                    index: Vec::new(),
                    lengths: Vec::new(),
                    rank: None,
                };
                map.next_value_seed(&mut nest)?;
                let shape: Vec<_> = nest.lengths.into_iter().flatten().collect();
                for (w, (_, values)) in askers.into_iter().zip(nest.readings) {
                    let source = values.map(|values| Located {
                        values: RawArray { shape: shape.clone(), ..values },
                        place: nest.place.clone(),
                    });
                    found[w] = Some(Lookup { exact: true, file: file.clone(), source });
                }
            }
            names.push(key);
        }
        Ok(())
    }
}

/// The value of one key, as it is read.
struct Nest<'a> {
    place: Location,
    key: &'a str,
    /// One for each declaration that reads this key.
    readings: Vec<(CellType, Result<RawArray, Diagnostic>)>,
    /// Of the element that is being read.
    index: Vec<usize>,
    /// Of the first array at each depth, once it has ended.
    lengths: Vec<Option<usize>>,
    /// The depth of the first element.
    rank: Option<usize>,
}

impl Nest<'_> {
    #[inline]
    fn element<E>(&mut self, cell: Cell) -> Result<(), E> {
        self.rank.get_or_insert(self.index.len());
        if self.lengths.len() != self.index.len() {
            self.ragged(|_| "is a single value, where those before it are arrays".into());
        }
        for (kind, reading) in &mut self.readings {
            if let Ok(values) = reading
                && let Err(flaw) = values.push_cell(*kind, cell)
            {
                *reading = Err(flaw.error(&self.place.at(&self.index), cell));
            }
        }
        Ok(())
    }

    #[cold]
    fn ragged(&mut self, what: impl Fn(&Self) -> String) {
        self.fail(|nest| ragged(format!("{} {}", nest.place.at(&nest.index), what(nest))));
    }

    fn fail(&mut self, error: impl Fn(&Self) -> Diagnostic) {
        for at in 0..self.readings.len() {
            if self.readings[at].1.is_ok() {
                self.readings[at].1 = Err(error(self));
            }
        }
    }
}

impl<'de> DeserializeSeed<'de> for &mut Nest<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Nest<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number or an array")
    }

    fn visit_f64<E>(self, real: f64) -> Result<(), E> {
        self.element(Cell::Number(Number::Real(real)))
    }

    fn visit_i64<E>(self, int: i64) -> Result<(), E> {
        self.element(Cell::Number(Number::Int(int)))
    }

    fn visit_u64<E>(self, int: u64) -> Result<(), E> {
        self.element(Cell::Number(int.into()))
    }

    fn visit_bool<E>(self, truth: bool) -> Result<(), E> {
        self.element(Cell::Truth(truth))
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.element(Cell::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.element(match text.strip_prefix(' ') {
            Some("NA") => Cell::Null,
            Some("NaN" | "-NaN") => Cell::Number(Number::Real(f64::NAN)),
            bare => Cell::Text(bare.unwrap_or(text)),
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        self.fail(|nest| {
            let message =
                format!("{} is an object, not a number or an array", nest.place.at(&nest.index));
            Diagnostic::error("data::value", message)
                .help("give each name a plain array, as pandas does with `to_dict(\"list\")`")
        });
        IgnoredAny.visit_map(map).map(drop)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let depth = self.index.len();
        if self.rank.is_some_and(|rank| depth >= rank) {
            self.ragged(|_| "is an array, where those before it are single values".into());
        }
        if self.lengths.len() == depth {
            self.lengths.push(None);
        }
        self.index.push(0);
        while items.next_element_seed(&mut *self)?.is_some() {
            self.index[depth] += 1;
        }
        let length = self.index.pop().unwrap_or_default();
        let expected = *self.lengths[depth].get_or_insert(length);
        if length != expected {
            self.ragged(|nest| {
                let first = path(nest.key, &vec![0; depth]);
                format!("has length {length}, but {first} has length {expected}")
            });
        }
        Ok(())
    }
}
