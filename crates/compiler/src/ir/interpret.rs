//! The reference meaning of the IR. Back ends are tested against it, and it finds the row at fault
//! when a check fails. It evaluates on demand, and checks every index.

use std::ops::ControlFlow;
use std::rc::Rc;

use forge_runtime::execute::Fault;
use forge_runtime::kernels::ode::{Answer, Problem, Query, Solver, Status};
use forge_runtime::kernels::{BinaryFunction, Kernels, Matrix, MatrixScratch};

use super::{
    Binary, Fill, Graph, Id, Input, Kind, Map, Node, Ode, Part, Recurrence, Scope, Unary,
    arithmetic,
};

/// What a program reads from outside.
pub trait Inputs {
    fn input(&self, input: Input) -> Result<Vec<u64>, Fault>;
    fn position(&self) -> &[f64];

    /// Whether an input is too large to have at once, and is read by `page` instead.
    fn is_paged(&self, _: Input) -> bool {
        false
    }

    /// At least one of its words, from an offset on.
    fn page(&self, input: Input, offset: usize) -> Result<Vec<u64>, Fault> {
        Ok(self.input(input)?.split_off(offset))
    }
}

/// A row-major array of words; a scalar has an empty shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    pub shape: Vec<usize>,
    pub words: Vec<u64>,
}

impl Value {
    pub fn reals(&self) -> Vec<f64> {
        self.words.iter().copied().map(f64::from_bits).collect()
    }

    fn of_reals(shape: Vec<usize>, reals: &[f64]) -> Value {
        Value { shape, words: reals.iter().map(|x| x.to_bits()).collect() }
    }

    fn filled(shape: Vec<usize>, word: u64) -> Result<Value, Fault> {
        let length = shape.iter().try_fold(1usize, |n, &extent| n.checked_mul(extent));
        let length = length.ok_or(Fault::Memory)?;
        let mut words = Vec::new();
        words.try_reserve_exact(length).map_err(|_| Fault::Memory)?;
        words.resize(length, word);
        Ok(Value { shape, words })
    }

    /// Where an element is, or `None` in an empty array.
    fn position(&self, at: &[usize]) -> Option<usize> {
        let position = self.shape.iter().zip(at).fold(0, |position, (&extent, &index)| {
            assert!(index < extent.max(1), "index {at:?} is outside {:?}", self.shape);
            position * extent + index
        });
        (!self.words.is_empty()).then_some(position)
    }
}

#[derive(Clone)]
enum Memo {
    Word(u64),
    Array(Rc<Value>),
    Arrays(Vec<Rc<Value>>),
}

pub struct Interpreter<'a> {
    graph: &'a Graph,
    inputs: &'a dyn Inputs,
    kernels: Kernels,
    /// Values, with the time at which each was set. One is stale if a variable in it is newer.
    memos: Map<Id, (Memo, u64)>,
    clock: u64,
    /// The latest page of each input that has them, and its offset.
    pages: Map<Id, (usize, Vec<u64>)>,
}

type Visit<'v, 'a> = dyn FnMut(&mut Interpreter<'a>) -> Result<ControlFlow<()>, Fault> + 'v;

impl<'a> Interpreter<'a> {
    pub fn new(graph: &'a Graph, inputs: &'a dyn Inputs, kernels: Kernels) -> Self {
        Self { graph, inputs, kernels, memos: Map::default(), clock: 0, pages: Map::default() }
    }

    pub fn value(&mut self, id: Id) -> Result<Rc<Value>, Fault> {
        Ok(match self.get(id)? {
            Memo::Word(word) => Rc::new(Value { shape: Vec::new(), words: vec![word] }),
            Memo::Array(array) => array,
            Memo::Arrays(_) => unreachable!("a recurrence is read through its histories"),
        })
    }

    pub fn word(&mut self, id: Id) -> Result<u64, Fault> {
        match self.get(id)? {
            Memo::Word(word) => Ok(word),
            _ => unreachable!("the verifier keeps arrays from standing for scalars"),
        }
    }

    /// Takes this to be the value of a scalar that uses no variables.
    pub fn assume(&mut self, id: Id, word: u64) {
        self.assign(id, Memo::Word(word));
    }

    /// The words of `wanted` in the first iteration of `scopes`, if there is one.
    pub fn first(&mut self, scopes: &[Scope], wanted: &[Id]) -> Result<Option<Vec<u64>>, Fault> {
        let mut found = None;
        let _ = self.each(scopes, &mut |this| {
            found = Some(wanted.iter().map(|&id| this.word(id)).collect::<Result<_, _>>()?);
            Ok(ControlFlow::Break(()))
        })?;
        Ok(found)
    }

    fn real(&mut self, id: Id) -> Result<f64, Fault> {
        self.word(id).map(f64::from_bits)
    }

    fn indices(&mut self, ids: &[Id]) -> Result<Vec<usize>, Fault> {
        ids.iter().map(|&id| Ok(self.word(id)? as usize)).collect()
    }

    fn assign(&mut self, variable: Id, value: Memo) {
        self.clock += 1;
        self.memos.insert(variable, (value, self.clock));
    }

    fn get(&mut self, id: Id) -> Result<Memo, Fault> {
        let is_variable = matches!(self.graph[id], Node::Counter { .. } | Node::Bound { .. });
        if let Some((value, time)) = self.memos.get(&id)
            && (is_variable || self.graph.free(id).iter().all(|v| self.memos[v].1 <= *time))
        {
            return Ok(value.clone());
        }
        let value = self.compute(id)?;
        self.memos.insert(id, (value.clone(), self.clock));
        Ok(value)
    }

    /// Runs `body`, then restores variables that an enclosing loop had also bound.
    fn shadowing<T>(&mut self, variables: &[Id], body: impl FnOnce(&mut Self) -> T) -> T {
        let outer: Vec<_> = variables.iter().map(|v| self.memos.remove(v)).collect();
        let result = body(self);
        for (&variable, outer) in variables.iter().zip(outer) {
            match outer {
                Some((value, _)) => self.assign(variable, value),
                None => drop(self.memos.remove(&variable)),
            }
        }
        result
    }

    fn each(
        &mut self,
        scopes: &[Scope],
        visit: &mut Visit<'_, 'a>,
    ) -> Result<ControlFlow<()>, Fault> {
        match scopes.split_first() {
            None => visit(self),
            Some((&Scope::When(condition), inner)) => match self.word(condition)? {
                0 => Ok(ControlFlow::Continue(())),
                _ => self.each(inner, visit),
            },
            Some((&Scope::Loop(counter), inner)) => {
                let extent = self.word(self.graph.extent(counter))?;
                self.shadowing(&[counter], |this| {
                    for index in 0..extent {
                        this.assign(counter, Memo::Word(index));
                        if this.each(inner, visit)?.is_break() {
                            return Ok(ControlFlow::Break(()));
                        }
                    }
                    Ok(ControlFlow::Continue(()))
                })
            }
        }
    }

    fn call(&mut self, function: BinaryFunction, a: Id, b: Id) -> Result<u64, Fault> {
        Ok(self.kernels.binary_scalar(function)(self.real(a)?, self.real(b)?).to_bits())
    }

    fn compute(&mut self, id: Id) -> Result<Memo, Fault> {
        let graph = self.graph;
        let word = match graph[id] {
            Node::Literal(_, word) => word,
            Node::Counter { .. } | Node::Bound { .. } => unreachable!("variables are assigned"),
            Node::Unary(op, a) => {
                let a_word = self.word(a)?;
                match op {
                    Unary::Function(f) => self.kernels.scalar(f)(f64::from_bits(a_word)).to_bits(),
                    _ => arithmetic::unary(op, graph.kind(a), a_word).expect("a cheap operation"),
                }
            }
            Node::Binary(Binary::Power, a, b) => self.call(BinaryFunction::Power, a, b)?,
            Node::Binary(Binary::Atan2, a, b) => self.call(BinaryFunction::Atan2, a, b)?,
            Node::Binary(op, a, b) => {
                arithmetic::binary(op, graph.kind(a), self.word(a)?, self.word(b)?)
                    .expect("a cheap operation")
            }
            Node::Select(condition, a, b) => {
                let taken = if self.word(condition)? != 0 { a } else { b };
                self.word(taken)?
            }
            Node::Load(array, ref at) if let Some(input) = self.paged(array) => {
                self.load_from_page(array, input, at)?
            }
            Node::Load(array, ref at) => {
                let (array, at) = (self.value(array)?, self.indices(at)?);
                array.position(&at).map_or(0, |position| array.words[position])
            }
            Node::Random(variate, [seed, key, a, b]) => variate
                .draw(self.word(seed)?, self.word(key)?, self.real(a)?, self.real(b)?)
                .to_bits(),
            Node::CustomDerivative { value, .. } => return self.get(value),
            Node::Recurrence(ref recurrence) => {
                let variables: Vec<Id> = recurrence.variables().collect();
                return self.shadowing(&variables, |this| this.recurrence(recurrence));
            }
            Node::History(recurrence, track) => match self.get(recurrence)? {
                Memo::Arrays(arrays) => return Ok(Memo::Array(arrays[track].clone())),
                _ => unreachable!("a history is of a recurrence"),
            },
            _ => {
                let array = self.compute_array(id)?;
                if !array.shape.is_empty() {
                    return Ok(Memo::Array(Rc::new(array)));
                }
                array.words[0]
            }
        };
        Ok(Memo::Word(word))
    }

    fn paged(&self, array: Id) -> Option<Input> {
        let Node::Input { input, .. } = self.graph[array] else { return None };
        self.inputs.is_paged(input).then_some(input)
    }

    fn load_from_page(&mut self, array: Id, input: Input, at: &[Id]) -> Result<u64, Fault> {
        let (shape, at) = (self.indices(self.graph.shape(array))?, self.indices(at)?);
        let offset =
            shape.iter().zip(at).fold(0, |offset, (extent, index)| offset * extent + index);
        let (first, words) = self.pages.entry(array).or_default();
        if !(*first..*first + words.len()).contains(&offset) {
            (*first, *words) = (offset, self.inputs.page(input, offset)?);
        }
        Ok(words[offset - *first])
    }

    fn compute_array(&mut self, id: Id) -> Result<Value, Fault> {
        let graph = self.graph;
        let shape = self.indices(graph.shape(id))?;
        match &graph[id] {
            Node::Input { .. } if let Some(input) = self.paged(id) => {
                let mut words = Vec::new();
                while words.len() < shape.iter().product() {
                    words.extend(self.inputs.page(input, words.len())?);
                }
                Ok(Value { shape, words })
            }
            Node::Input { input, .. } => Ok(Value { shape, words: self.inputs.input(*input)? }),
            Node::Coordinates { offset, .. } => {
                let (offset, length) = (self.word(*offset)? as usize, shape.iter().product());
                Ok(Value::of_reals(shape, &self.inputs.position()[offset..][..length]))
            }
            Node::Collect(collect) => self.collect(id, collect.fill, &collect.parts),
            Node::Matrix(op, arguments) => self.matrix(*op, arguments, shape),
            Node::Ode(ode) => self.shadowing(&ode.variables(), |this| this.solve(ode, shape)),
            _ => unreachable!("the rest are scalars"),
        }
    }

    /// An array with the type of `like`, filled by `parts`.
    fn collect(&mut self, like: Id, fill: Fill, parts: &[Part]) -> Result<Value, Fault> {
        let kind = self.graph.kind(like);
        let initial = fill.identity(kind).unwrap_or(0);
        let mut array = Value::filled(self.indices(self.graph.shape(like))?, initial)?;
        self.each_write(parts, |at, word| put(&mut array, kind, fill, &at, word))?;
        Ok(array)
    }

    fn each_write(
        &mut self,
        parts: &[Part],
        mut write: impl FnMut(Vec<usize>, u64),
    ) -> Result<(), Fault> {
        for part in parts {
            let _ = self.each(&part.scopes, &mut |this| {
                write(this.indices(&part.at)?, this.word(part.value)?);
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(())
    }

    fn recurrence(&mut self, recurrence: &Recurrence) -> Result<Memo, Fault> {
        let Recurrence { counter, backward, fill, ref tracks } = *recurrence;
        for track in tracks {
            let array = self.collect(track.past, fill, &track.start)?;
            self.assign(track.past, Memo::Array(Rc::new(array)));
        }
        let steps = self.word(self.graph.extent(counter))?;
        for step in 0..steps {
            self.assign(counter, Memo::Word(if backward { steps - 1 - step } else { step }));
            for track in tracks {
                let mut writes = Vec::new();
                self.each_write(&track.step, |at, word| writes.push((at, word)))?;
                if let Some((Memo::Array(array), _)) = self.memos.get_mut(&track.past) {
                    for (at, word) in writes {
                        put(Rc::make_mut(array), self.graph.kind(track.past), fill, &at, word);
                    }
                }
            }
        }
        let arrays = tracks.iter().map(|track| self.value(track.past));
        Ok(Memo::Arrays(arrays.collect::<Result<_, _>>()?))
    }

    fn matrix(&mut self, op: Matrix, arguments: &[Id], shape: Vec<usize>) -> Result<Value, Fault> {
        let a = self.value(arguments[0])?;
        let b = arguments.get(1).map(|&b| self.value(b)).transpose()?;
        let columns = |array: &Value| array.shape.get(1).copied().unwrap_or(1);
        let sizes = match op {
            Matrix::TransposedMultiply => [shape[0], a.shape[0], shape[1]],
            _ => [a.shape[0], columns(&a), if b.is_some() { shape[1] } else { 0 }],
        };
        let mut out = Value::filled(shape.clone(), 0)?.reals();
        let b = b.map(|b| b.reals()).unwrap_or_default();
        op.apply(sizes, &a.reals(), &b, &mut out, &mut MatrixScratch::new(self.kernels));
        Ok(Value::of_reals(shape, &out))
    }

    fn solve(&mut self, ode: &Ode, shape: Vec<usize>) -> Result<Value, Fault> {
        let mut out = Value::filled(shape.clone(), 0)?.reals();
        if self.word(ode.is_needed)? == 0 {
            return Ok(Value::of_reals(shape, &out));
        }
        let (start, times) = (self.value(ode.start)?.reals(), self.value(ode.times)?.reals());
        let problem = Problem {
            start: &start,
            states: self.word(ode.states)? as usize,
            start_time: self.real(ode.start_time)?,
            times: &times,
            rtol: self.real(ode.tolerances[0])?,
            atol: self.real(ode.tolerances[1])?,
        };
        let (mut solver, mut point) = (Solver::default(), vec![0.0; Query::WORDS + start.len()]);
        let mut status = solver.begin(&problem, &mut point, &mut out);
        while status == Status::Evaluate {
            let (query, state) = point.split_at(Query::WORDS);
            self.assign(ode.time, Memo::Word(query[Query::Time as usize].to_bits()));
            for (variable, reals) in [(ode.query, query), (ode.state, state)] {
                let value = Value::of_reals(vec![reals.len()], reals);
                self.assign(variable, Memo::Array(Rc::new(value)));
            }
            let [slope, switches, rounding, gradient] =
                ode.answer().map(|id| self.value(id).map(|value| value.reals()));
            let answer = Answer {
                slope: &slope?,
                switches: &switches?,
                rounding: &rounding?,
                gradient: &gradient?,
            };
            status = solver.advance(&mut point, &answer, &mut out);
        }
        Ok(Value::of_reals(shape, &out))
    }
}

fn put(array: &mut Value, kind: Kind, fill: Fill, at: &[usize], word: u64) {
    let Some(position) = array.position(at) else { return };
    let element = &mut array.words[position];
    *element = match fill {
        Fill::Set => word,
        Fill::Combine(combine) => {
            arithmetic::binary(combine.into(), kind, *element, word).expect("a cheap operation")
        }
    };
}
