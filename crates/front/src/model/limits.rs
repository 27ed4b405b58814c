//! Limits on the sizes of arrays. They are applied to the sizes that are written in the text when a
//! model is checked, and to the rest when its data is loaded.

use super::{Enclosing, ExprId, LoopId, Loops, Model, Op, Size};
use crate::diagnostic::Diagnostic;
use crate::source::Span;

/// The most numbers that one draw may record.
pub const MOST_RECORDED: u64 = 1 << 28;
/// The most elements of an expression, in all the loops that it varies with. Fused arrays are never
/// stored, so memory sets them no limit, and one gradient could take years.
const MOST_COMPUTED: u64 = 1 << 36;
/// Large data raises that limit, to this many for each element of its largest array.
const MOST_PER_DATUM: u64 = 1 << 12;

impl Model {
    /// The error for the first array or loop that is too large. `size_of` is asked about sizes that
    /// vary with no loop, after all that they are computed from has passed, and need not know them.
    pub fn oversized(&self, size_of: impl FnMut(&Size) -> Option<i64>) -> Option<Diagnostic> {
        let (mut meter, all) = (self.meter(size_of), self.in_order(self.ids()));
        meter.arrays(all).and_then(|()| meter.terms()).and_then(|()| meter.record()).err()
    }

    /// Like `oversized`, for only what a size is computed from.
    pub fn oversized_in(
        &self,
        size: &Size,
        size_of: impl FnMut(&Size) -> Option<i64>,
    ) -> Option<Diagnostic> {
        let reached = self.in_order(self.dependencies(size.atoms()).iter());
        let is_given = |&id: &ExprId| matches!(self[id].op, Op::Dimension(_) | Op::Data(_));
        if reached.iter().all(is_given) { None } else { self.meter(size_of).arrays(reached).err() }
    }

    fn meter<F>(&self, size_of: F) -> Meter<'_, F> {
        Meter { model: self, loops: Loops::new(self), size_of, most: MOST_COMPUTED }
    }
}

/// The error for a variable that takes a draw past `MOST_RECORDED`.
pub fn too_large(name: &str, span: Span, shape: &str) -> Diagnostic {
    Diagnostic::error("limit::elements", format!("`{name}` is too large: its shape is {shape}"))
        .label(span, "declared here")
        .help(format!("parameters and outputs may hold {MOST_RECORDED} numbers in all"))
}

struct Meter<'m, F> {
    model: &'m Model,
    loops: Loops,
    size_of: F,
    most: u64,
}

impl<'m, F: FnMut(&Size) -> Option<i64>> Meter<'m, F> {
    fn arrays(&mut self, ids: impl IntoIterator<Item = ExprId>) -> Result<(), Diagnostic> {
        let model = self.model;
        for id in ids {
            let expr = &model[id];
            if let Op::Data(_) = expr.op {
                let held = expr.shape.iter().map(|size| self.length(size).unwrap_or(0));
                self.most = held.fold(MOST_PER_DATUM, u64::saturating_mul).max(self.most);
            }
            let loops = self.loops.of(id).to_vec();
            let outcome = self.computed(&expr.shape, &loops, || model.written(expr.origin).span);
            if let (Err(_), &Op::Param(id)) = (&outcome, &expr.op) {
                let param = &model[id];
                return Err(too_large(&param.name, param.span, &self.describe(&expr.shape)));
            }
            outcome?;
        }
        Ok(())
    }

    /// A term counts in every loop around it, whether or not it varies.
    fn terms(&mut self) -> Result<(), Diagnostic> {
        let model = self.model;
        model.terms.iter().try_for_each(|term| {
            let loops: Vec<LoopId> = Enclosing::loops(&term.within).collect();
            self.computed(&model[term.value].shape, &loops, || term.span)
        })
    }

    fn computed(
        &mut self,
        shape: &'m [Size],
        loops: &[LoopId],
        span: impl FnOnce() -> Span,
    ) -> Result<(), Diagnostic> {
        let model = self.model;
        let repeats = self.count(loops.iter().map(|&over| &model[over].length));
        if repeats.saturating_mul(self.count(shape)) <= self.most {
            return Ok(());
        }
        let message = match (repeats, shape) {
            (1, _) => format!("an array of shape {} is too large", self.describe(shape)),
            (_, []) => format!("loops that run at least {repeats} times are too long"),
            _ => format!("{repeats} arrays of shape {} are too many", self.describe(shape)),
        };
        let help = format!(
            "an expression may have {} elements in all its loops, and the parameters and outputs \
             {MOST_RECORDED}; look for a size that is larger than you meant",
            self.most
        );
        Err(Diagnostic::error("limit::elements", message).label(span(), "here").help(help))
    }

    fn record(&mut self) -> Result<(), Diagnostic> {
        let model = self.model;
        let params = model.params.iter().map(|param| (&param.name, param.span, param.value));
        let outputs = model.outputs.iter().map(|output| (&output.name, output.span, output.value));
        let mut recorded = 0_u64;
        for (name, span, value) in params.chain(outputs) {
            let shape = &model[value].shape;
            recorded = recorded.saturating_add(self.count(shape));
            if recorded > MOST_RECORDED {
                return Err(too_large(name, span, &self.describe(shape)));
            }
        }
        Ok(())
    }

    fn length(&mut self, size: &Size) -> Option<u64> {
        let is_fixed = size.atoms().all(|atom| self.loops.of(atom).is_empty());
        is_fixed.then(|| (self.size_of)(size))?.map(|length| length.max(0) as u64)
    }

    /// An unknown size counts as 1. So does 0, since an empty axis is stored as one element.
    fn count(&mut self, sizes: impl IntoIterator<Item = &'m Size>) -> u64 {
        let lengths = sizes.into_iter().map(|size| self.length(size).unwrap_or(1).max(1));
        lengths.fold(1, u64::saturating_mul)
    }

    /// With numbers for the sizes that are known.
    fn describe(&mut self, shape: &[Size]) -> String {
        let known =
            |size: &Size| self.length(size).map_or(size.clone(), |n| Size::constant(n as i64));
        let shape: Vec<Size> = shape.iter().map(known).collect();
        self.model.describe_shape(&shape)
    }
}
