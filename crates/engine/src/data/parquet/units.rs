//! Columns of ints that count some unit of time. Parquet has no type for them, so writers store the
//! bare count, and give the unit in a schema of their own among the file's metadata.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parquet::file::metadata::FileMetaData;
use polars_arrow_format::ipc::planus::{self, ReadAsRoot};
use polars_arrow_format::ipc::{FieldRef, MessageHeaderRef, MessageRef, TypeRef};

/// Fields that are nested deeper are not looked at, so that a damaged schema cannot take long.
const DEEPEST: usize = 8;

/// The writers' schemas. One that is absent or damaged is empty.
pub struct Units {
    arrow: Vec<u8>,
    spark: serde_json::Value,
}

impl Units {
    pub fn of(file: &FileMetaData) -> Units {
        let value = |key: &str| {
            let entry = file.key_value_metadata()?.iter().find(|entry| entry.key == key)?;
            entry.value.as_deref()
        };
        let arrow = value("ARROW:schema").and_then(|text| BASE64_STANDARD.decode(text).ok());
        let spark = value("org.apache.spark.sql.parquet.row.metadata")
            .and_then(|text| serde_json::from_str(text).ok());
        Units { arrow: arrow.unwrap_or_default(), spark: spark.unwrap_or_default() }
    }

    /// What the column with this path holds, if that is counts of a unit.
    pub fn counted(&self, path: &[String]) -> Option<&'static str> {
        in_arrow(&self.arrow, path).or_else(|| in_spark(&self.spark, path))
    }
}

fn in_arrow(bytes: &[u8], path: &[String]) -> Option<&'static str> {
    // The message follows its length, and in all but old files a marker before that.
    let message = bytes.strip_prefix(&[0xff; 4]).unwrap_or(bytes).get(4..)?;
    let header = MessageRef::read_as_root(message).ok()?.header().ok()??;
    let MessageHeaderRef::Schema(schema) = header else { return None };
    let mut field = named(schema.fields().ok()??, path)?;
    for _ in 0..DEEPEST {
        let metadata = field.custom_metadata().ok()?.into_iter().flatten().flatten();
        if metadata.filter_map(|entry| entry.value().ok()?).any(|value| value == "pandas.period") {
            return Some("periods");
        }
        let children = field.children().ok().flatten();
        field = match field.type_().ok()?? {
            TypeRef::Duration(_) | TypeRef::Interval(_) => return Some("durations"),
            TypeRef::Time(_) | TypeRef::Timestamp(_) => return Some("times"),
            TypeRef::Struct(_) => {
                let name = field.name().ok()??;
                named(children?, &path[path.iter().position(|part| part == name)? + 1..])?
            }
            _ => children?.get(0)?.ok()?,
        };
    }
    None
}

/// The field with which `path` starts.
fn named<'a>(
    fields: planus::Vector<'a, planus::Result<FieldRef<'a>>>,
    path: &[String],
) -> Option<FieldRef<'a>> {
    let name = path.first()?;
    fields.iter().flatten().find(|field| field.name().is_ok_and(|own| own == Some(name)))
}

fn in_spark(schema: &serde_json::Value, path: &[String]) -> Option<&'static str> {
    let kind = path.iter().fold(schema, |kind, part| {
        let mut fields = kind["fields"].as_array().into_iter().flatten();
        let field = fields.find(|field| field["name"] == **part).map(|field| &field["type"]);
        field.or(kind.get("elementType")).unwrap_or(kind)
    });
    kind.as_str()?.starts_with("interval").then_some("durations")
}
