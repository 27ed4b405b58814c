//! Sizes and shapes in the model's own names.

use super::{ExprId, Model, Op, Scalar, Size, Subscript};

/// How many levels of an atom are spelled out.
const DETAIL: usize = 4;

impl Model {
    /// Such as `N - 1` or `2 * max(g)`.
    pub fn describe_size(&self, size: &Size) -> String {
        let atoms = size.terms.iter().map(|&(atom, coefficient)| {
            let bare = size.as_atom().is_some();
            let name = if bare { self.describe(atom, DETAIL) } else { self.factor(atom, DETAIL) };
            match coefficient.unsigned_abs() {
                1 => (coefficient < 0, name),
                times => (coefficient < 0, format!("{times} * {name}")),
            }
        });
        let mut parts: Vec<_> = atoms.collect();
        if size.constant != 0 || parts.is_empty() {
            parts.push((size.constant < 0, size.constant.unsigned_abs().to_string()));
        }
        parts.sort_by_key(|&(negative, _)| negative);
        let signed = parts.iter().enumerate().map(|(at, (negative, part))| match (at, negative) {
            (0, false) => part.clone(),
            (0, true) => format!("-{part}"),
            (_, false) => format!(" + {part}"),
            (_, true) => format!(" - {part}"),
        });
        signed.collect()
    }

    /// Such as `[N, K - 1]`.
    pub fn describe_shape(&self, shape: &[Size]) -> String {
        let sizes: Vec<_> = shape.iter().map(|size| self.describe_size(size)).collect();
        format!("[{}]", sizes.join(", "))
    }

    fn describe(&self, id: ExprId, detail: usize) -> String {
        match &self[id].op {
            Op::Int(value) => value.to_string(),
            Op::Real(bits) => f64::from_bits(*bits).to_string(),
            Op::Dimension(dimension) => self[*dimension].name.clone(),
            Op::Data(data) => self[*data].name.clone(),
            Op::Param(param) => self[*param].name.clone(),
            Op::Counter(over) => self[*over].name.clone().unwrap_or_else(|| "…".into()),
            Op::Apply(Scalar::Position(of, at), _) => format!("{:?}", self[*of].named[*at].0),
            Op::Apply(Scalar::Label(_), position) => self.describe(position[0], detail),
            _ if detail == 0 => "…".into(),
            _ => self.describe_operation(id, detail - 1),
        }
    }

    fn describe_operation(&self, id: ExprId, detail: usize) -> String {
        match (&self[id].op, self.built_in_around(id).map(|call| &call.name)) {
            (Op::Reduce { array, .. }, Some(name)) => {
                format!("{name}({})", self.describe(*array, detail))
            }
            (Op::Apply(scalar, operands), None) if let Some(symbol) = symbol(*scalar) => {
                let [left, right] = [0, 1].map(|at| self.factor(operands[at], detail));
                format!("{left} {symbol} {right}")
            }
            (Op::Index { base, subscripts }, None) => {
                let subscripts = subscripts.iter().map(|subscript| match subscript {
                    Subscript::At { index, .. } => self.describe(*index, detail),
                    Subscript::Slice { .. } => "…".into(),
                });
                let subscripts: Vec<_> = subscripts.collect();
                format!("{}[{}]", self.factor(*base, detail), subscripts.join(", "))
            }
            (_, Some(name)) => format!("{name}(…)"),
            (_, None) => "…".into(),
        }
    }

    /// In brackets, unless it can stand beside an operator as it is.
    fn factor(&self, id: ExprId, detail: usize) -> String {
        let text = self.describe(id, detail);
        match self[id].op {
            Op::Apply(..) if self.as_label(id).is_none() && text.contains(' ') => {
                format!("({text})")
            }
            _ => text,
        }
    }
}

fn symbol(scalar: Scalar) -> Option<&'static str> {
    Some(match scalar {
        Scalar::Add => "+",
        Scalar::Subtract => "-",
        Scalar::Multiply => "*",
        Scalar::FloorDivide => "//",
        Scalar::Remainder => "%",
        Scalar::Equal => "==",
        Scalar::NotEqual => "!=",
        Scalar::Less => "<",
        Scalar::LessEqual => "<=",
        _ => return None,
    })
}
