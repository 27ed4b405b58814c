//! What the checker has learnt of each name, even in a model with errors.

use super::scope::{Meaning, Value};
use super::{Analysis, Checker, Reader};
use crate::model::{Element, ExprId, Stage};
use crate::source::{FileId, Span};

/// A value with a name in the model's own file. One within a function has an entry for each call.
#[derive(Clone, Debug)]
pub struct Named {
    /// Of the name, where it is declared.
    pub span: Span,
    /// Of the file's model only if the name is at the top level.
    pub value: ExprId,
    /// Such as `real[N, K]`.
    pub ty: String,
    pub stage: Stage,
}

/// Like `analyse`.
pub fn inspect(name: &str, text: String, read: Reader) -> (Analysis, Vec<Named>) {
    let mut checker = Checker { named: Some(Vec::new()), ..Checker::new(name, text) }.run(read);
    let named = checker.named.take().unwrap_or_default();
    (checker.finish(), named)
}

impl Checker {
    /// This cannot wait until the end, since an `export fn` is checked in a model of its own.
    pub fn note_name(&mut self, span: Span, meaning: &Meaning) {
        if let (Some(named), &Meaning::Value(Value::Array(value))) = (&mut self.named, meaning)
            && span.file == FileId(0)
        {
            let expr = &self.model[value];
            let mut ty = String::from(if expr.element == Element::Int { "int" } else { "real" });
            if !expr.shape.is_empty() {
                ty += &self.model.describe_shape(&expr.shape);
            }
            named.push(Named { span, value, ty, stage: expr.stage });
        }
    }
}
