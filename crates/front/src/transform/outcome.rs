//! The arrays that a model observes, each pieced together from the statements on its elements.

use crate::diagnostic::Diagnostic;
use crate::model::{
    DataId, Enclosing, ExprId, LoopId, Loops, Model, Observation, Op, Placed, Scatter, Size, Term,
};
use crate::source::{Sources, Span};

/// What a pass computes for each observed array, and warnings about what it leaves out.
#[derive(Clone)]
pub struct Outcomes {
    pub found: Vec<Outcome>,
    pub warnings: Vec<Diagnostic>,
}

/// An array, and something that is computed for each element that is observed.
#[derive(Clone)]
pub struct Outcome {
    /// As the model writes it, such as `y` or `log(y)`.
    pub name: String,
    /// The first statement on it.
    pub span: Span,
    pub values: Scatter,
}

impl Outcome {
    /// All of an array.
    pub fn whole(model: &Model, name: &str, span: Span, value: ExprId) -> Outcome {
        let (within, loops) = (Vec::new(), Vec::new());
        let part = Placed { within, value, counts: false, subject: value, base: value, loops };
        let values = Scatter { shape: model[value].shape.clone(), parts: vec![part] };
        Outcome { name: name.into(), span, values }
    }

    /// The data that was observed.
    pub fn data(&self, model: &Model) -> Vec<DataId> {
        model.ingredients(self.values.parts.iter().map(|part| part.subject)).data()
    }

    /// All that it takes to compute the values and to place them, which is not what was observed.
    pub fn roots(&self, model: &Model) -> Vec<ExprId> {
        let mut roots = Vec::new();
        for Placed { within, value, subject, base, .. } in &self.values.parts {
            roots.extend(model.controls(within).into_iter().chain([*value]));
            let mut picked = *subject;
            while let (true, Op::Index { base: inner, .. }) = (picked != *base, &model[picked].op) {
                roots.extend(model.inputs(picked).into_iter().filter(|input| input != inner));
                picked = *inner;
            }
        }
        roots.extend(self.values.shape.iter().flat_map(Size::atoms));
        roots
    }

    /// The data among what `roots` depend on.
    pub fn needs(&self, model: &Model) -> Vec<DataId> {
        model.dependencies(self.roots(model)).data()
    }

    /// Whether its values and a term depend on any of the same parameters.
    pub fn shares_parameters(&self, model: &Model, term: &Term) -> bool {
        let ours = model.dependencies(self.roots(model)).params();
        model.dependencies([term.value]).params().iter().any(|param| ours.contains(param))
    }

    /// How many values each element gets.
    pub fn counts(&self) -> Scatter {
        self.with(|part| Placed { counts: true, ..part })
    }

    pub fn observed(&self) -> Scatter {
        self.with(|part| Placed { value: part.subject, ..part })
    }

    fn with(&self, change: impl Fn(Placed) -> Placed) -> Scatter {
        let Scatter { shape, parts } = self.values.clone();
        Scatter { shape, parts: parts.into_iter().map(change).collect() }
    }
}

/// Gathers the statements on the elements of each array.
pub(super) struct Collector<'m> {
    model: &'m Model,
    sources: &'m Sources,
    loops: Loops,
    /// In the order of their first statements.
    pub found: Vec<Outcome>,
}

impl<'m> Collector<'m> {
    pub fn new(model: &'m Model, sources: &'m Sources) -> Self {
        Self { model, sources, loops: Loops::new(model), found: Vec::new() }
    }

    /// Gives the elements that a term observes its values. The error is a clause.
    pub fn add(&mut self, term: Term, taken: &Observation) -> Result<(), &'static str> {
        let Term { span, within, value, .. } = term;
        let (model, (name, base)) = (self.model, self.locate(taken));
        let is_around = |&over: &LoopId| within.contains(&Enclosing::Loop(over));
        if !self.loops.of(taken.value).iter().all(is_around) {
            return Err("it joins several observations in one term");
        }
        if !self.loops.are_rectangular(model, base) {
            return Err("its values form no array: compute them in a `let` before the loop");
        }
        // An axis is numbered like its loop, unless that starts below 1.
        let end = |&over: &LoopId| match &model[over] {
            range if self.starts_within_axis(over) => range.length.clone() + &range.first + -1,
            range => range.length.clone(),
        };
        let loops = self.loops.of(base).to_vec();
        let shape: Vec<Size> = loops.iter().map(end).chain(model[base].shape.clone()).collect();
        let part = Placed { within, value, counts: false, subject: taken.value, base, loops };
        let is_same = |other: &&mut Outcome| {
            let theirs = other.values.parts[0].base;
            let data = |id| model.ingredients([id]).data();
            let is_alike = other.name == name && data(theirs) == data(base);
            other.values.shape == shape && (theirs == base || is_alike)
        };
        match self.found.iter_mut().find(is_same) {
            Some(outcome) => outcome.values.parts.push(part),
            None => {
                let (name, values) =
                    (distinct(name, &self.found), Scatter { shape, parts: vec![part] });
                self.found.push(Outcome { name, span, values });
            }
        }
        Ok(())
    }

    fn starts_within_axis(&self, over: LoopId) -> bool {
        let first = &self.model[over].first;
        first.constant >= 1 && first.terms.iter().all(|&(_, coefficient)| coefficient > 0)
    }

    /// The array that an observed value is picked from, and its name.
    pub(super) fn locate(&self, taken: &Observation) -> (String, ExprId) {
        let (model, written) = (self.model, taken.origin.span);
        let (mut base, mut text) = (taken.value, self.sources.text(written));
        while let Op::Index { base: inner, .. } = model[base].op {
            let at = model[base].origin.span;
            let is_written = at.file == written.file && at.start == written.start;
            if is_written && let Some(shorter) = without_subscripts(text) {
                text = shorter;
            } else if self.loops.of(base).is_empty() {
                break;
            }
            base = inner;
        }
        if let Op::Data(data) = model[base].op {
            return (model[data].name.clone(), base);
        }
        let counters = self.loops.of(base).iter().filter_map(|&over| model[over].name.as_deref());
        let subscripts = format!("[{}]", counters.collect::<Vec<_>>().join(", "));
        let name = text.split_whitespace().collect::<Vec<_>>().join(" ");
        (name.replace(&subscripts, ""), base)
    }
}

/// `a[i]` for `a[i][j, k]`.
fn without_subscripts(text: &str) -> Option<&str> {
    let mut depth = 1;
    let opening = text.strip_suffix(']')?.rfind(|c| {
        depth += i32::from(c == ']') - i32::from(c == '[');
        depth == 0
    });
    opening.map(|at| text[..at].trim_end())
}

/// `name`, with as many primes as set it apart.
pub(super) fn distinct(mut name: String, others: &[Outcome]) -> String {
    while others.iter().any(|other| other.name == name) {
        name.push('\'');
    }
    name
}
