//! Giving reductions their fitted values, so that `(x - mean(x)) / sd(x)` means on new rows what it
//! meant in the fit.

use forge_compiler::lower::{Lowering, Space};
use forge_front::model::{
    Data, DataId, DataKind, Element, Expr, ExprId, From, Model, Op, ParamId, Scalar, Size, Stage,
    Subscript,
};
use forge_front::transform::{Outcome, RowChange};

use super::Fit;
use crate::Error;
use crate::data::{Array, Dataset};
use crate::environment::Environment;

/// The kept reductions that change with the parameters. Computed on the fit's rows at each draw,
/// they are further parameters of the model of the new rows.
#[derive(Clone)]
pub struct Varying {
    pub model: Model,
    pub outputs: Vec<Outcome>,
}

/// Replaces each kept reduction in `model`: by data, with its fitted value in `dataset`, or by a parameter.
pub fn keep(
    fit: &Fit,
    RowChange { loops, kept, counts, .. }: &RowChange,
    model: &mut Model,
    dataset: &mut Dataset,
) -> Result<Varying, Error> {
    // Within loops, a reduction has a value for each iteration.
    let mut tabulating = fit.model.clone();
    let tables = kept.iter().map(|&id| {
        loops.of(id).iter().rev().fold(id, |body, &over| {
            let shape = [&[tabulating[over].length.clone()], &tabulating[body].shape[..]].concat();
            tabulating.push(Op::Comprehension { over, body }, tabulating[body].element, shape, body)
        })
    });
    let tables: Vec<ExprId> = tables.collect();
    let mut lowering = Lowering::new(&tabulating, Space::Declared);
    let is_fixed = |table: ExprId| tabulating[table].stage <= Stage::Data;
    let lowered: Vec<_> =
        tables.iter().map(|&table| is_fixed(table).then(|| lowering.expr(table))).collect();
    let env = Environment::new(&tabulating, &fit.dataset, fit.kernels);
    let (mut interpreter, mut outputs) = (env.interpreter(&lowering.graph), Vec::new());

    for ((&id, table), lowered) in kept.iter().zip(tables).zip(lowered) {
        let Expr { shape, element, origin, .. } = tabulating[table].clone();
        let span = fit.model.written(origin).span;
        let name = fit.sources.text(span).to_owned();
        let mut op = if let Some(lowered) = lowered {
            let value = interpreter.value(lowered).map_err(|fault| {
                Error::with_help(fault.to_string(), "Look for an array over pairs of rows.")
            })?;
            let extents = shape.iter().map(|size| env.length(size)).collect();
            dataset.arrays.push(Some(Array { shape: extents, words: value.words.clone().into() }));
            let kind = if element == Element::Int { DataKind::Int } else { DataKind::Real };
            let (from, shape) = (From::Name(name.clone()), shape.clone());
            model.data.push(Data {
                from,
                name,
                span,
                kind,
                shape,
                table: None,
                is_optional: false,
            });
            Op::Data(DataId(model.data.len() - 1))
        } else {
            outputs.push(Outcome::whole(&tabulating, &name, span, table));
            let param = ParamId(model.params.len());
            let added = model.new_param(param, name, span, &tabulating[table]);
            let value = added.value;
            model.params.push(added);
            match element {
                Element::Int => Op::Apply(Scalar::ToInt, vec![value]),
                Element::Real => Op::Param(param),
            }
        };
        if table != id {
            let counter = |&over| model.ids().find(|&id| model[id].op == Op::Counter(over));
            let counters = loops.of(id).iter().filter_map(counter);
            let subscripts = counters.map(|index| Subscript::At { index, proved: false }).collect();
            op = Op::Index { base: model.push(op, element, shape, id), subscripts };
        }
        model.redefine(id, op);
    }
    drop(interpreter);
    for &(user, count) in counts {
        let fitted =
            model.push(Op::Int(env.size(&Size::atom(count))), Element::Int, Vec::new(), count);
        if let Op::Apply(scalar, operands) = &model[user].op {
            let operands = operands.iter().map(|&id| if id == count { fitted } else { id });
            model.redefine(user, Op::Apply(*scalar, operands.collect()));
        }
    }
    Ok(Varying { model: tabulating, outputs })
}
