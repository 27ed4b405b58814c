//! Data, the dimensions that it introduces, and its placement.

use super::constraint::{Constraint, Kind};
use super::graph::LONGEST;
use super::{Checked, Checker, Operand};
use crate::diagnostic::Diagnostic;
use crate::model::{
    self, Data, DataId, DataKind, Dimension, DimensionId, Element, ExprId, Op, PlacementStatement,
};
use crate::syntax::ast::{Columns, Expr, Name, Text, Type};

impl Checker {
    pub fn data(
        &mut self,
        name: &Name,
        ty: &Type,
        from: Option<&Columns>,
        table: Option<&Text>,
    ) -> Checked<()> {
        let listed = self.introduce_listed(ty).inspect_err(|&error| {
            ty.shape.iter().for_each(|size| self.introduce_dimension(size));
            self.declare_array(name, Err(error));
        })?;
        let ty = listed.as_ref().unwrap_or(ty);
        let groups = ty.arguments.iter().filter(|_| ty.kind.text == "index");
        for size in groups.map(|argument| &argument.value).chain(&ty.shape) {
            self.introduce_dimension(size);
        }
        let id = self.data_array(name, ty, from, table);
        self.declare_array(name, id);
        // A key gives its dimension's labels, whether or not anything reads it.
        let id = id?;
        if self.known[id].groups.as_slice() != self.shape(id) || self.rank(id) == 0 {
            self.expect_use(name);
        }
        Ok(())
    }

    /// A size that is just an undeclared name becomes a dimension.
    pub fn introduce_dimension(&mut self, size: &Expr) {
        let Some(name) = self.undeclared(size) else { return };
        let dimension = DimensionId(self.model.dimensions.len());
        let (Name { text, span }, value) = (name.clone(), ExprId(self.model.exprs.len()));
        self.model.dimensions.push(Dimension::new(text, span, value));
        let op = Op::Dimension(dimension);
        let id = self.at_name(name, |checker| checker.add(op, Element::Int, Vec::new()));
        self.declare_array(name, Ok(id));
    }

    /// Makes `name` the origin of what `inner` adds.
    pub fn at_name<T>(&mut self, name: &Name, inner: impl FnOnce(&mut Self) -> T) -> T {
        self.nested(|checker| {
            checker.place.span = name.span;
            inner(checker)
        })
    }

    fn data_array(
        &mut self,
        name: &Name,
        ty: &Type,
        from: Option<&Columns>,
        table: Option<&Text>,
    ) -> Checked<ExprId> {
        let (constraint, shape) = self.declared(Some(ty), &name.text)?;
        let bounds: Vec<_> = constraint.limits().iter().collect();
        self.each(&bounds, |checker, &bound| checker.require_data(bound, "a bound on data"))?;
        let kind = match (constraint.kind, constraint.upper) {
            (Kind::Index, Some(size)) => DataKind::Index(self.size(size.id)),
            (Kind::Int, _) => DataKind::Int,
            _ => DataKind::Real,
        };
        let from = match from {
            None => model::From::Name(name.text.clone()),
            Some(Columns::One(column)) => model::From::Name(column.value.clone()),
            Some(Columns::Several(all)) => {
                model::From::Columns(all.iter().map(|one| one.value.clone()).collect())
            }
        };

        // Loading asks for a key itself where an axis is just the dimension.
        for size in shape.iter().filter(|size| size.as_atom().is_none() && !size.terms.is_empty()) {
            self.need_order(size, name.span);
        }
        let (data, Name { text, span }) = (DataId(self.model.data.len()), name.clone());
        let (table, is_optional) = (table.map(|table| table.value.clone()), false);
        self.model.data.push(Data {
            name: text,
            span,
            kind,
            shape: shape.clone(),
            from,
            table,
            is_optional,
        });
        let element = if constraint.kind.is_int() { Element::Int } else { Element::Real };
        let id = self.at_name(name, |checker| checker.add(Op::Data(data), element, shape));
        if constraint.kind == Kind::Index {
            self.known[id].magnitude = self.known[bounds[1].id].magnitude.min(LONGEST as f64);
        } else {
            self.check_declared(Operand { id, span }, &constraint, ty)?;
        }
        Ok(id)
    }

    fn check_declared(&mut self, data: Operand, constraint: &Constraint, ty: &Type) -> Checked<()> {
        for condition in self.conditions(constraint, data, &self.quoted(data.span, "the data"))? {
            let error = Diagnostic::error("data::bounds", condition.message)
                .label(ty.span, "declared here");
            self.add_check(condition.holds, error, condition.values);
        }
        if let (Some(lower), Some(upper)) = (constraint.lower, constraint.upper)
            && self.is_int(lower.id)
            && self.is_int(upper.id)
        {
            self.known[data.id].magnitude =
                self.known[lower.id].magnitude.max(self.known[upper.id].magnitude);
        }
        Ok(())
    }

    pub fn place_data(&mut self, names: &[Name], sharded: bool) -> Checked<()> {
        let placed = self.each(names, |checker, name| {
            let value = checker.value_named(name)?;
            let id = checker.single(value, name.span)?.id;
            let fault = |message: &str| {
                let message = format!("`{}` {message}", name.text);
                Diagnostic::error("placement::invalid", message).label(name.span, "placed here")
            };
            let data = match checker.model[id].op {
                Op::Data(_) if sharded && checker.rank(id) == 0 => {
                    return checker.fail(fault("has no rows to shard"));
                }
                Op::Data(data) => data,
                _ => {
                    let help = "name the `data` arrays; what is computed from them follows";
                    return checker.fail(fault("is not a data array").help(help));
                }
            };
            let differs =
                |other: &&PlacementStatement| other.data == data && other.sharded != sharded;
            if let Some(other) = checker.model.placements.iter().find(differs) {
                let error = fault("is both sharded and replicated").label(other.span, "and here");
                return checker.fail(error);
            }
            checker.model.placements.push(PlacementStatement { data, sharded, span: name.span });
            Ok(())
        });
        placed.map(drop)
    }
}
