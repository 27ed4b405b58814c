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
    pub value: ExprId,
    /// Such as `real[N, K]`.
    pub ty: String,
    pub stage: Stage,
}

/// Like `analyse`.
pub fn inspect(name: &str, text: String, read: Reader) -> (Analysis, Vec<Named>) {
    let checker = Checker::run(name, text, read, false);
    let own = checker.names.all().iter().filter(|binding| binding.name.span.file == FileId(0));
    let named = own.filter_map(|binding| {
        let Meaning::Value(Value::Array(value)) = binding.meaning else { return None };
        let expr = &checker.model[value];
        let mut ty = String::from(if expr.element == Element::Int { "int" } else { "real" });
        if !expr.shape.is_empty() {
            ty += &checker.model.describe_shape(&expr.shape);
        }
        Some(Named { span: binding.name.span, value, ty, stage: expr.stage })
    });
    let named = named.collect();
    (checker.finish(), named)
}
