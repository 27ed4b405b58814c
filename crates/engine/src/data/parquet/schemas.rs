//! What Parquet has no type for: factors, and ints that count some unit of time. Writers store the
//! bare values, and say what they are in a schema of their own among the file's metadata.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parquet::file::metadata::FileMetaData;
use polars_arrow_format::ipc::planus::{self, ReadAsRoot};
use polars_arrow_format::ipc::{FieldRef, MessageHeaderRef, MessageRef, TypeRef};

/// Fields that are nested deeper are not looked at, so that a damaged schema cannot take long.
const DEEPEST: usize = 8;

/// The writers' schemas. One that is absent or damaged is empty.
pub struct WriterSchemas {
    arrow: Vec<u8>,
    spark: serde_json::Value,
}

pub struct Factor<'a> {
    pub is_ordered: bool,
    /// The levels of a polars `Enum`, in its own notation.
    pub polars_levels: Option<&'a str>,
}

impl WriterSchemas {
    pub fn of(file: &FileMetaData) -> WriterSchemas {
        let value = |key: &str| {
            let entry = file.key_value_metadata()?.iter().find(|entry| entry.key == key)?;
            entry.value.as_deref()
        };
        let arrow = value("ARROW:schema").and_then(|text| BASE64_STANDARD.decode(text).ok());
        let spark = value("org.apache.spark.sql.parquet.row.metadata")
            .and_then(|text| serde_json::from_str(text).ok());
        WriterSchemas { arrow: arrow.unwrap_or_default(), spark: spark.unwrap_or_default() }
    }

    /// What the column with this path holds, if that is counts of a unit.
    pub fn counted(&self, path: &[String]) -> Option<&'static str> {
        in_arrow(&self.arrow, path).or_else(|| in_spark(&self.spark, path))
    }

    pub fn factor(&self, path: &[String]) -> Option<Factor<'_>> {
        let field = arrow_field(&self.arrow, path).filter(|_| path.len() == 1)?;
        let is_ordered = field.dictionary().ok()??.is_ordered().ok()?;
        let mut metadata = field.custom_metadata().ok()?.into_iter().flatten().flatten();
        let levels = metadata.find(|entry| entry.key().ok() == Some(Some("_PL_ENUM_VALUES2")));
        Some(Factor { is_ordered, polars_levels: levels.and_then(|entry| entry.value().ok()?) })
    }
}

/// The field with which `path` starts.
fn arrow_field<'a>(bytes: &'a [u8], path: &[String]) -> Option<FieldRef<'a>> {
    // The message follows its length, and in all but old files a marker before that.
    let message = bytes.strip_prefix(&[0xff; 4]).unwrap_or(bytes).get(4..)?;
    let header = MessageRef::read_as_root(message).ok()?.header().ok()??;
    let MessageHeaderRef::Schema(schema) = header else { return None };
    named(schema.fields().ok()??, path)
}

fn in_arrow(bytes: &[u8], path: &[String]) -> Option<&'static str> {
    let mut field = arrow_field(bytes, path)?;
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
