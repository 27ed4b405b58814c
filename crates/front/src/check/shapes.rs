//! The rules for shapes and element types, and the errors for breaking them.

use super::{Checked, Checker, Operand};
use crate::diagnostic::{Diagnostic, count};
use crate::model::{DataKind, Size, Stage};

pub fn is_one(size: &Size) -> bool {
    size.as_constant() == Some(1)
}

/// The shape to which both broadcast.
pub fn joint_shape(a: &[Size], b: &[Size]) -> Option<Vec<Size>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = long.to_vec();
    for (size, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if is_one(size) {
            *size = other.clone();
        } else if size != other && !is_one(other) {
            return None;
        }
    }
    Some(shape)
}

pub fn stretches_to(shape: &[Size], target: &[Size]) -> bool {
    joint_shape(shape, target).is_some_and(|joint| joint == target)
}

/// Whether `short` would also fit against axes of `long` other than the last.
fn fits_earlier(short: &[Size], long: &[Size]) -> bool {
    !short.iter().all(is_one) && long[..long.len() - 1].windows(short.len()).any(|at| at == short)
}

/// An operand's part in broadcasting.
#[derive(Clone)]
pub struct Batch {
    pub operand: Operand,
    /// The leading axes: those that the operation does not itself use.
    pub shape: Vec<Size>,
}

impl Checker {
    /// Such as "is a scalar" or "has shape [N, K]".
    pub fn shape_phrase(&self, shape: &[Size]) -> String {
        match shape {
            [] => "is a scalar".into(),
            _ => format!("has shape {}", self.model.describe_shape(shape)),
        }
    }

    /// Fails with each operand labelled by its shape.
    pub fn fail_with_shapes<T>(&mut self, error: Diagnostic, operands: &[Operand]) -> Checked<T> {
        self.fail(operands.iter().fold(error, |error, operand| {
            error.label(operand.span, format!("this {}", self.shape_phrase(self.shape(operand.id))))
        }))
    }

    pub fn batch(&self, operand: Operand, core_rank: usize) -> Batch {
        let shape = self.shape(operand.id);
        Batch { operand, shape: shape[..shape.len().saturating_sub(core_rank)].to_vec() }
    }

    /// The shape of an elementwise operation.
    pub fn broadcast(&mut self, operands: &[Operand]) -> Checked<Vec<Size>> {
        if operands.iter().all(|operand| self.rank(operand.id) == 0) {
            return Ok(Vec::new());
        }
        let batches: Vec<_> = operands.iter().map(|&operand| self.batch(operand, 0)).collect();
        self.broadcast_batches(&batches)
    }

    pub fn broadcast_batches(&mut self, batches: &[Batch]) -> Checked<Vec<Size>> {
        let mut shape = Vec::new();
        for (at, batch) in batches.iter().enumerate() {
            for earlier in &batches[..at] {
                self.match_batches(earlier, batch)?;
            }
            shape = joint_shape(&shape, &batch.shape).expect("the shapes match in pairs");
        }
        for batch in batches.iter().filter(|batch| batch.shape != shape) {
            self.lint_shared_draw(batch.operand.id, &shape);
        }
        Ok(shape)
    }

    fn match_batches(&mut self, a: &Batch, b: &Batch) -> Checked<()> {
        let (long, short) = if a.shape.len() >= b.shape.len() { (a, b) } else { (b, a) };
        let joint = joint_shape(&a.shape, &b.shape);
        let fits_earlier = fits_earlier(&short.shape, &long.shape);
        let made_as_column =
            self.known[long.operand.id].column && !long.shape.ends_with(&short.shape);
        if joint.is_some() && (!fits_earlier || made_as_column || self.place.in_library) {
            return Ok(());
        }

        let describe = |batch: &Batch| self.model.describe_shape(&batch.shape);
        let name = self.excerpt(short.operand.span).unwrap_or("v");
        let error = if joint.is_some() {
            let (short, long) = (describe(short), describe(long));
            let message = format!("shape {short} could match {long} in more than one place");
            Diagnostic::error("shape::ambiguous", message)
                .help(format!("write `[{name}]` for a row, or `columns({name})` for a column"))
        } else {
            let message = format!("shapes {} and {} do not match", describe(a), describe(b));
            Diagnostic::error("shape::mismatch", message).help(if fits_earlier {
                format!("shapes align at their last axis; `columns({name})` makes a column")
            } else {
                let gather = self.gather_hint(a, b).or_else(|| self.gather_hint(b, a));
                gather.unwrap_or("shapes align at their last axis, and sizes match by name".into())
            })
        };
        self.fail_with_shapes(error, &[b.operand, a.operand])
    }

    /// Advice for when an `index` array leads from the rows of one operand to those of the other.
    fn gather_hint(&self, rows: &Batch, groups: &Batch) -> Option<String> {
        let index = self.model.data.iter().find(|data| {
            matches!(&data.kind, DataKind::Index(size) if groups.shape.first() == Some(size))
                && rows.shape.starts_with(&data.shape)
                && !data.shape.is_empty()
        })?;
        let name =
            self.excerpt(groups.operand.span).filter(|text| !text.contains(' ')).unwrap_or("v");
        let index = &index.name;
        Some(format!("sizes match by name; `{name}[{index}]` gives each row its group's value"))
    }

    /// `operand` must broadcast to `shape`, which is that of `target`.
    pub fn require_fit(&mut self, operand: Operand, shape: &[Size], target: &str) -> Checked<()> {
        self.require_batch_fits(&self.batch(operand, 0), shape, target)
    }

    pub fn require_batch_fits(
        &mut self,
        batch: &Batch,
        shape: &[Size],
        target: &str,
    ) -> Checked<()> {
        let operand = batch.operand;
        if stretches_to(&batch.shape, shape) {
            return self.match_batches(&Batch { operand, shape: shape.to_vec() }, batch);
        }
        let message = format!("this does not fit {target}, which {}", self.shape_phrase(shape));
        self.fail_with_shapes(Diagnostic::error("shape::mismatch", message), &[operand])
    }

    /// `what` names the role of `operand`, such as "an index".
    pub fn require_int(&mut self, operand: Operand, what: &str) -> Checked<()> {
        if self.is_int(operand.id) {
            return Ok(());
        }
        let help = if self.stage(operand.id) == Stage::Parameter {
            "parameters are continuous; to choose among cases, sum over them with `logsumexp`"
        } else {
            "declare whole-number data as `int`, divide with `//`, or round down with `int(…)`"
        };
        let error = Diagnostic::error("type::mismatch", format!("{what} must be an int"));
        self.fail(error.label(operand.span, "this is real").help(help))
    }

    pub fn require_rank(&mut self, operand: Operand, rank: usize, what: &str) -> Checked<()> {
        if self.rank(operand.id) == rank {
            return Ok(());
        }
        let message = match rank {
            0 => format!("{what} must be a scalar"),
            _ => format!("{what} must have {}", count(rank, "axis")),
        };
        self.fail_with_shapes(Diagnostic::error("shape::rank", message), &[operand])
    }

    pub fn require_axes(&mut self, operand: Operand, least: usize, what: &str) -> Checked<()> {
        if self.rank(operand.id) >= least {
            return Ok(());
        }
        let message = match least {
            1 => format!("{what} must be an array"),
            _ => format!("{what} must have at least {least} axes"),
        };
        self.fail_with_shapes(Diagnostic::error("shape::rank", message), &[operand])
    }

    pub fn require_data(&mut self, operand: Operand, what: &str) -> Checked<()> {
        let label = match self.stage(operand.id) {
            Stage::Parameter if !self.place.in_library => "this depends on a parameter",
            Stage::Random if !self.place.in_library => "this depends on a draw",
            _ => return Ok(()),
        };
        let error =
            Diagnostic::error("stage::parameter", format!("{what} must depend on data alone"));
        self.fail(error.label(operand.span, label))
    }

    /// A drawn value never meets a gradient, and its checks are made at each draw.
    pub fn require_data_or_draw(&mut self, operand: Operand, what: &str) -> Checked<()> {
        let is_drawn = self.stage(operand.id) == Stage::Random;
        if is_drawn { Ok(()) } else { self.require_data(operand, what) }
    }

    /// `operand` as a size, or one end of a range.
    pub fn require_size(&mut self, operand: Operand, what: &str) -> Checked<Size> {
        self.require_int(operand, what)?;
        self.require_rank(operand, 0, what)?;
        self.require_data(operand, what)?;
        let size = self.size(operand.id);
        self.note_mixed_size(&size, operand.span);
        Ok(size)
    }
}
