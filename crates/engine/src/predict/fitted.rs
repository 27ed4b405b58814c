//! Giving reductions their fitted values, so that `(x - mean(x)) / sd(x)` means on new rows what it
//! meant in the fit.

use forge_compiler::lower::{Lowering, Space};
use forge_front::model::{
    Data, DataId, DataKind, Element, Expr, ExprId, From, Loops, Model, Op, Param, ParamId, Scalar,
    Size, Stage, Subscript,
};

use super::Fit;
use super::outcome::Outcome;
use super::reductions::Novelty;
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
    loops: &Loops,
    Novelty { kept, counts, .. }: &Novelty,
    model: &mut Model,
    dataset: &mut Dataset,
) -> Result<Varying, Error> {
    // Within loops, a reduction has a value for each iteration.
    let mut tabulating = fit.model.clone();
    let tables = kept.iter().map(|&id| {
        loops.of(id).iter().rev().fold(id, |body, &over| {
            let shape = [&[tabulating[over].length.clone()], &tabulating[body].shape[..]].concat();
            let op = Op::Comprehension { over, body };
            push(&mut tabulating, op, shape, body)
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
            model.data.push(Data { from, name, span, kind, shape });
            Op::Data(DataId(model.data.len() - 1))
        } else {
            outputs.push(Outcome::whole(&tabulating, &name, span, table));
            let param = ParamId(model.params.len());
            let [value, free] = [Op::Param(param), Op::Free(param)].map(|op| {
                let added = push(model, op, shape.clone(), id);
                model.exprs[added.0].element = Element::Real;
                added
            });
            model.params.push(Param::plain(name, span, value, free));
            match element {
                Element::Int => Op::Apply(Scalar::ToInt, vec![value]),
                Element::Real => Op::Param(param),
            }
        };
        if table != id {
            let counter = |&over| model.exprs.iter().position(|expr| expr.op == Op::Counter(over));
            let counters = loops.of(id).iter().filter_map(counter);
            let subscripts =
                counters.map(|at| Subscript::At { index: ExprId(at), proved: false }).collect();
            op = Op::Index { base: push(model, op, shape, id), subscripts };
        }
        model.exprs[id.0].op = op;
    }
    drop(interpreter);
    for &(user, count) in counts {
        let fitted = push(model, Op::Int(env.size(&Size::atom(count))), Vec::new(), count);
        if let Op::Apply(_, operands) = &mut model.exprs[user.0].op {
            operands.iter_mut().filter(|operand| **operand == count).for_each(|id| *id = fitted);
        }
    }
    Ok(Varying { model: tabulating, outputs })
}

/// Adds an expression with the element type, stage and origin of `like`.
fn push(model: &mut Model, op: Op, shape: Vec<Size>, like: ExprId) -> ExprId {
    model.exprs.push(Expr { op, shape, ..model[like].clone() });
    ExprId(model.exprs.len() - 1)
}
