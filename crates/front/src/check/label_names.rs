//! Labels that a model writes out: the list of a dimension's, and one that picks or is compared.

use itertools::Itertools;

use super::report::closest;
use super::{Checked, Checker, Operand};
use crate::diagnostic::Diagnostic;
use crate::model::{DataKind, DimensionId, Element, From, Op, Scalar, Size, StatedLabels};
use crate::source::Span;
use crate::syntax::ast::{Argument, Expr, ExprKind, Prefix, Text, Type};

/// Whether it is a label, or a list of them.
pub fn is_label(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Stack(items) => items.iter().all(|item| matches!(item.kind, ExprKind::Text(_))),
        kind => matches!(kind, ExprKind::Text(_)),
    }
}

fn spelling(item: &Expr) -> Option<String> {
    match &item.kind {
        ExprKind::Text(text) => Some(text.value.trim().into()),
        ExprKind::Int(int) => Some(int.to_string()),
        ExprKind::Real(real) => Some(real.to_string()),
        ExprKind::Prefix(Prefix::Negate, number) if !is_label(number) => {
            spelling(number).map(|digits| format!("-{digits}"))
        }
        _ => None,
    }
}

impl Checker {
    /// Declares the `R` of `index(R = ["a", "b"])` with those labels, and gives the type `index(R)`.
    pub fn introduce_listed(&mut self, ty: &Type) -> Checked<Option<Type>> {
        let [Argument { name: Some(name), value: list }] = &ty.arguments[..] else {
            return Ok(None);
        };
        let ExprKind::Stack(items) = &list.kind else { return Ok(None) };
        if ty.kind.text != "index" {
            return Ok(None);
        }
        let fault = |message: String, span, label| {
            Diagnostic::error("label::list", message).label(span, label)
        };
        let size = Expr { kind: ExprKind::Name(name.clone()), span: name.span };
        if self.undeclared(&size).is_none() {
            let error = fault(format!("`{}` is already declared", name.text), name.span, "here");
            let help = format!("list the labels once, and write `index({})` after that", name.text);
            return self.fail(error.help(help));
        }
        self.introduce_dimension(&size);
        let mut texts = Vec::new();
        for item in items {
            let (message, label) = match spelling(item) {
                Some(text) if text.is_empty() => ("a label cannot be empty".into(), "empty"),
                Some(text) if texts.contains(&text) => {
                    (format!("`{text}` is listed twice"), "again")
                }
                Some(text) => {
                    texts.push(text);
                    continue;
                }
                None => ("a label is a text in double quotes, or a number".into(), "not a label"),
            };
            return self.fail(fault(message, item.span, label));
        }
        let dimension = self.model.dimensions.last_mut().expect("it was just introduced");
        dimension.labels = Some(StatedLabels { texts, are_columns: false });
        Ok(Some(Type { arguments: vec![Argument { name: None, value: size }], ..ty.clone() }))
    }

    /// Gives an axis the names of the columns along it, unless those could be taken for other labels.
    pub fn label_columns(&mut self) {
        for id in (0..self.model.dimensions.len()).map(DimensionId) {
            let size = self.size_of(id);
            let lists =
                self.model.data.iter().filter_map(|data| match (&data.from, &data.shape[..]) {
                    (From::Columns(names), [_, across]) if *across == size => Some(names),
                    _ => None,
                });
            let mut kinds = self.model.data.iter().map(|data| &data.kind);
            let is_indexed = kinds.any(|kind| matches!(kind, DataKind::Index(own) if *own == size));
            if let Ok(names) = lists.clone().all_equal_value()
                && names.iter().all_unique()
                && !is_indexed
            {
                let labels = StatedLabels { texts: names.clone(), are_columns: true };
                self.model.dimensions[id.0].labels.get_or_insert(labels);
            }
        }
    }

    /// The positions of the labels in `written`, along an axis of `base`.
    pub fn label_subscript(
        &mut self,
        written: &Expr,
        base: Operand,
        size: &Size,
    ) -> Checked<Operand> {
        let Some(dimension) = self.model.dimension_of(size) else {
            let (name, size) = (self.quoted(base.span, "this"), self.model.describe_size(size));
            let message = format!("the axis of {name} has size {size}, which has no labels");
            let error =
                Diagnostic::error("label::misplaced", message).label(written.span, "a label");
            return self
                .fail(error.help("labels belong to a size such as the `J` of an `index(J)`"));
        };
        self.positions_of_labels(written, dimension)
    }

    /// The position of the label in `written`, among those of the index that it is compared with.
    pub fn label_beside(&mut self, written: &Expr, other: Operand) -> Checked<Operand> {
        let Some((dimension, _)) = self.model.as_label(other.id) else {
            let error = Diagnostic::error("label::misplaced", "only an index has labels")
                .label(written.span, "a label")
                .label(other.span, "this is a number")
                .help("declare a column of labels as in `data sex: index(S)[N]`");
            return self.fail(error);
        };
        self.positions_of_labels(written, dimension)
    }

    fn positions_of_labels(&mut self, written: &Expr, dimension: DimensionId) -> Checked<Operand> {
        let id = match &written.kind {
            ExprKind::Stack(items) => {
                let items =
                    self.each(items, |this, item| this.positions_of_labels(item, dimension));
                self.stack(items?.iter().map(|item| item.id).collect())
            }
            ExprKind::Text(text) => {
                let op = Scalar::Position(dimension, self.name_label(text, dimension)?);
                self.add(Op::Apply(op, vec![self.model[dimension].value]), Element::Int, Vec::new())
            }
            _ => unreachable!("the caller has seen that it is a label"),
        };
        Ok(Operand { id, span: written.span })
    }

    /// Its number among the labels that the model names. Only the data can show that most exist.
    fn name_label(&mut self, text: &Text, dimension: DimensionId) -> Checked<usize> {
        let (label, own) = (text.value.trim(), &mut self.model.dimensions[dimension.0]);
        if let Some(StatedLabels { texts, .. }) = &own.labels
            && !texts.iter().any(|listed| listed == label)
        {
            let near = closest(label, texts.iter().map(String::as_str));
            let help = match near {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!(
                    "its labels are {}",
                    texts.iter().map(|one| format!("`{one}`")).join(", ")
                ),
            };
            let message = format!("`{}` has no label `{label}`", own.name);
            let error = Diagnostic::error("label::unknown", message).label(text.span, "not listed");
            return self.fail(error.help(help));
        }
        let known = own.named.iter().position(|(named, _)| named == label);
        Ok(known.unwrap_or_else(|| {
            own.named.push((label.into(), text.span));
            own.named.len() - 1
        }))
    }

    pub fn misplaced_label<T>(&mut self, span: Span) -> Checked<T> {
        let help = "a label is a subscript, as in `b[\"full\"]`, or is compared with an index, as \
                    in `sex == \"Male\"`";
        let error = Diagnostic::error("label::misplaced", "a label cannot stand here");
        self.fail(error.label(span, "this is no number").help(help))
    }

    /// Refuses `b[Prof]` and `sex == Male` in words that fit, where the name can only be a label.
    pub fn require_no_bare_label(
        &mut self,
        expr: &Expr,
        dimension: Option<DimensionId>,
    ) -> Checked<()> {
        let is_indexed = |id: DimensionId| {
            self.model.data.iter().any(|data| match (&data.kind, &data.from) {
                (DataKind::Index(size), _) => *size == self.size_of(id),
                (_, From::Columns(_)) => data.shape.last() == Some(&self.size_of(id)),
                _ => false,
            })
        };
        let Some(name) = self.undeclared(expr).filter(|_| dimension.is_some_and(is_indexed)) else {
            return Ok(());
        };
        let reported = self.diagnostics.len();
        let fault = self.unknown(name, super::names::Namespace::Value);
        if let Some(error) = self.diagnostics.get_mut(reported).filter(|one| one.labels.len() == 1)
        {
            let quoted =
                format!("if it is a label, write it in double quotes: `\"{}\"`", name.text);
            let others = error.help.take().into_iter();
            error.help = Some([quoted].into_iter().chain(others).join("\n"));
        }
        Err(fault)
    }
}
