//! Files as the protocol names them.

use std::path::{Path, PathBuf};

use lsp_types::Uri;
use percent_encoding::{
    AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode, utf8_percent_encode,
};
use rustc_hash::FxHashMap;
use serde_json::Value;

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// A buffer that has never been saved has a URI of another scheme, which serves as its name.
pub fn path_of(uri: &Uri) -> PathBuf {
    let is_file = uri.scheme().is_some_and(|scheme| scheme.eq_lowercase("file"));
    let encoded = if is_file { uri.path().as_str() } else { uri.as_str() };
    percent_decode_str(encoded).decode_utf8_lossy().as_ref().into()
}

pub fn uri_of(path: &Path) -> Option<Uri> {
    let path = std::path::absolute(path).ok()?;
    format!("file://{}", utf8_percent_encode(path.to_str()?, ESCAPED)).parse().ok()
}

/// Editors leave characters such as `[` unescaped, which a `Uri` cannot hold, and they know a file
/// only by their own spelling. So URIs are escaped on the way in, and restored on the way out.
#[derive(Default)]
pub struct Spellings(FxHashMap<String, String>);

impl Spellings {
    /// For the parameters of a request or a notification.
    pub fn escape(&mut self, params: &mut Value) {
        let Some(Value::String(uri)) = params.pointer_mut("/textDocument/uri") else { return };
        let Some((scheme, rest)) = uri.split_once(':') else { return };
        let rest: Vec<u8> = percent_decode_str(rest).collect();
        let escaped = format!("{scheme}:{}", percent_encode(&rest, ESCAPED));
        self.0.insert(escaped.clone(), std::mem::replace(uri, escaped));
    }

    /// For anything that is sent to the client.
    pub fn restore(&self, value: &mut Value) {
        if let Some(Value::String(uri)) = value.get_mut("uri")
            && let Some(own) = self.0.get(uri)
        {
            uri.clone_from(own);
        }
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.restore(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.restore(field)),
            _ => {}
        }
    }
}
