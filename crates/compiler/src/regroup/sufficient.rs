//! Sums over sufficient statistics: far fewer rows that add up to the same.
//!
//! Rows with the same *keys* form a group. Within one, a term of the keys alone is that of any row
//! times their count. A square, such as a normal density has, may also be linear in further columns,
//! its *values*: with those as the rows of a matrix `D`, the squares add up to `‖D p‖²`. That is
//! `‖R p‖²` for the QR decomposition `D = Q R`, so the few rows of `R` stand in for all of the group's.

use super::columns::{Columns, DataColumn, place_in};
use super::sums::Sums;
use super::{Rewrite, TableColumns, entry, table_rows};
use crate::ir::{Binary, Field, Fill, Graph, Id, Input, Kind, Map, Node, Part, Scope, Unary};

/// Multiplying out products of sums could otherwise give exponentially many.
const MOST_VALUES: usize = 256;

pub fn rewrite(graph: &mut Graph, sums: &Sums, table: usize) -> Option<Rewrite> {
    let (rows, one) = (table_rows(graph, table, 1), graph.real(1.0));
    let (row, mut columns) = (graph.counter(rows), Columns::new(sums.row));
    let mut attempt = |keys| {
        let mut summariser = Summariser {
            graph,
            columns: &mut columns,
            table,
            row,
            one,
            mask: None,
            known_keys: keys,
            needed: TableColumns::default(),
            by_keys: Map::default(),
            keyed: Map::default(),
            squared: Map::default(),
            done: Map::default(),
        };
        let replacements = sums.replace(|body| {
            let part = summariser.part(body, Degree::Two, one)?;
            Some(vec![part.within(&[Scope::Loop(row)])])
        })?;
        Some((summariser.needed, replacements))
    };
    // A column that must be a key for one term need not be a value for another.
    let (first, _) = attempt(Vec::new())?;
    attempt(first.keys)
}

/// How an expression depends on the values.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Degree {
    One,
    Two,
}

struct Summariser<'a> {
    graph: &'a mut Graph,
    columns: &'a mut Columns,
    table: usize,
    /// The table's counter.
    row: Id,
    one: Id,
    /// A column that is true in the rows that take the branch at hand.
    mask: Option<Id>,
    known_keys: Vec<Id>,
    needed: TableColumns,
    /// The memo tables of `by_keys`, `is_keyed`, `has_square` and `homogeneous`.
    by_keys: Map<Id, Id>,
    keyed: Map<Id, bool>,
    squared: Map<Id, bool>,
    done: Map<(Id, Degree, Id, Option<Id>), Id>,
}

impl Summariser<'_> {
    fn varies(&self, id: Id) -> bool {
        self.graph.uses(id, self.columns.row)
    }

    /// Whether a node depends on the row through known keys alone.
    fn is_keyed(&mut self, id: Id) -> bool {
        if !self.varies(id) || id == self.columns.row {
            return !self.varies(id);
        }
        if let Some(&is_keyed) = self.keyed.get(&id) {
            return is_keyed;
        }
        let is_keyed = if self.columns.is_column(self.graph, id) {
            let column = self.columns.column(self.graph, id);
            column.is_some_and(|column| self.known_keys.contains(&column.array))
        } else {
            self.graph.operands(id).to_vec().into_iter().all(|operand| self.is_keyed(operand))
        };
        self.keyed.insert(id, is_keyed);
        is_keyed
    }

    /// Whether it is data that could be among the values.
    fn is_value(&mut self, id: Id) -> bool {
        !self.graph.uses_parameters(id) && !self.is_keyed(id)
    }

    /// Whether a node has, among what it adds up and scales, a square that is worth taking apart.
    fn has_square(&mut self, id: Id) -> bool {
        if let Some(&has_square) = self.squared.get(&id) {
            return has_square;
        }
        let has_square = self.graph.uses_parameters(id)
            && !self.is_keyed(id)
            && match self.graph[id].clone() {
                Node::Binary(Binary::Multiply, a, b) if a == b => true,
                Node::Binary(Binary::Add | Binary::Subtract | Binary::Multiply, a, b)
                | Node::Select(_, a, b) => self.has_square(a) || self.has_square(b),
                Node::Binary(Binary::Divide | Binary::Ratio, a, _)
                | Node::Unary(Unary::Negate, a) => self.has_square(a),
                Node::Collect(sum) => sum.parts.iter().any(|part| self.has_square(part.value)),
                _ => false,
            };
        self.squared.insert(id, has_square);
        has_square
    }

    /// A node in the table's row, with all of its columns as keys.
    fn by_keys(&mut self, id: Id) -> Option<Id> {
        let (table, row, keys) = (self.table, self.row, &mut self.needed.keys);
        let mut read = |graph: &mut Graph, id, DataColumn { array, inner }| {
            let field = Field::Key(place_in(keys, array));
            entry(graph, Input::Table(table, field), graph.kind(id), &[&[row], &inner[..]].concat())
        };
        self.columns.rebuild(self.graph, id, &mut self.by_keys, &mut read)
    }

    /// Some data as a value of the table.
    fn value(&mut self, data: Id) -> Option<Id> {
        let (field, inner) = if data == self.one {
            self.needed.has_intercept = true;
            (Field::Intercept, Vec::new())
        } else {
            // A branch is often there to keep out the rows in which a quotient or root is undefined.
            let mask = self.mask.filter(|_| !matches!(self.graph[data], Node::Load(..)));
            let data = mask.map_or(data, |mask| self.graph.masked(mask, data));
            let DataColumn { array, inner } = self.columns.column(self.graph, data)?;
            (Field::Value(place_in(&mut self.needed.values, array)), inner)
        };
        let at = [&[self.row], &inner[..]].concat();
        (self.needed.values.len() <= MOST_VALUES)
            .then(|| entry(self.graph, Input::Table(self.table, field), Kind::Real, &at))
    }

    /// What stands for `data` in a term of some degree.
    fn factor(&mut self, data: Id, degree: Degree) -> Option<Id> {
        match degree {
            Degree::One => self.value(data),
            Degree::Two if data == self.one => Some(entry(
                self.graph,
                Input::Table(self.table, Field::Count),
                Kind::Real,
                &[self.row],
            )),
            Degree::Two => {
                let root = self.graph.unary(Unary::Sqrt, data);
                self.value(root).map(|root| self.graph.times(root, root))
            }
        }
    }

    fn part(&mut self, part: &Part, degree: Degree, data: Id) -> Option<Part> {
        let scopes = part.scopes.iter().map(|&scope| match scope {
            Scope::Loop(counter) => self.by_keys(counter).map(Scope::Loop),
            Scope::When(condition) => self.by_keys(condition).map(Scope::When),
        });
        let scopes = scopes.collect::<Option<_>>()?;
        let outer = self.mask;
        for scope in &part.scopes {
            if let Scope::When(condition) = *scope
                && self.graph.free(condition) == [self.columns.row]
                && self.columns.is_column(self.graph, condition)
            {
                self.mask =
                    Some(self.mask.map_or(condition, |mask| self.graph.and(mask, condition)));
            }
        }
        let value = self.homogeneous(part.value, degree, data);
        self.mask = outer;
        Some(Part::scalar(scopes, value?))
    }

    /// `id × data`, as a homogeneous polynomial of that degree in the values.
    fn homogeneous(&mut self, id: Id, degree: Degree, data: Id) -> Option<Id> {
        if let Some(&done) = self.done.get(&(id, degree, data, self.mask)) {
            return Some(done);
        }
        let comes_apart = match degree {
            Degree::One => !self.is_keyed(id),
            Degree::Two => self.has_square(id),
        };
        let new = match self.graph[id].clone() {
            _ if !comes_apart => self.scaled(id, degree, data)?,
            _ if self.is_value(id) => {
                let data = self.graph.times(id, data);
                self.value(data)?
            }
            Node::Binary(Binary::Multiply, a, b) if a == b && degree == Degree::Two => {
                let root = self.graph.unary(Unary::Sqrt, data);
                let root = if data == self.one { data } else { root };
                let base = self.homogeneous(a, Degree::One, root)?;
                self.graph.times(base, base)
            }
            Node::Binary(Binary::Multiply, a, b) => {
                let [rest, factor] = self.rest_and_factor([a, b], degree);
                self.product(Binary::Multiply, rest, factor, degree, data)?
            }
            Node::Binary(op @ (Binary::Divide | Binary::Ratio), a, b) => {
                self.product(op, a, b, degree, data)?
            }
            Node::Binary(op @ (Binary::Add | Binary::Subtract), a, b) => {
                let (a, b) =
                    (self.homogeneous(a, degree, data)?, self.homogeneous(b, degree, data)?);
                self.graph.binary(op, a, b)
            }
            Node::Unary(Unary::Negate, a) => {
                let a = self.homogeneous(a, degree, data)?;
                self.graph.negate(a)
            }
            Node::Select(condition, a, b) => {
                let condition = self.by_keys(condition)?;
                let (a, b) =
                    (self.homogeneous(a, degree, data)?, self.homogeneous(b, degree, data)?);
                self.graph.select(condition, a, b)
            }
            Node::Collect(sum) if matches!(sum.fill, Fill::Set | Fill::SUM) => {
                let parts = sum.parts.iter().map(|part| self.part(part, degree, data));
                let parts = parts.collect::<Option<_>>()?;
                self.graph.collect(Kind::Real, &[], sum.fill, parts)
            }
            _ => self.scaled(id, degree, data)?,
        };
        self.done.insert((id, degree, data, self.mask), new);
        Some(new)
    }

    /// `id × data`, where `id` is left whole.
    fn scaled(&mut self, id: Id, degree: Degree, data: Id) -> Option<Id> {
        let (coefficient, factor) = (self.by_keys(id)?, self.factor(data, degree)?);
        Some(self.graph.times(coefficient, factor))
    }

    /// Of two operands, the one to take apart, then the one that is data or is left whole.
    fn rest_and_factor(&mut self, mut operands: [Id; 2], degree: Degree) -> [Id; 2] {
        operands.sort_by_cached_key(|&id| {
            let reals = |this: &Self| {
                let columns = this.columns.under(this.graph, &[id]).into_iter();
                columns.filter(|&column| this.graph.kind(column) == Kind::Real).count()
            };
            match degree {
                Degree::Two => usize::from(!self.has_square(id)),
                Degree::One if self.is_keyed(id) || self.is_value(id) => usize::MAX,
                // Reals make poor keys, since they seldom repeat.
                Degree::One => usize::MAX - 1 - reals(self),
            }
        });
        // Data joins the values only through the other operand.
        if self.is_value(operands[0]) { [operands[1], operands[0]] } else { operands }
    }

    fn product(&mut self, op: Binary, a: Id, b: Id, degree: Degree, data: Id) -> Option<Id> {
        if self.is_value(b) {
            let data = self.graph.binary(op, data, b);
            return self.homogeneous(a, degree, data);
        }
        let (a, b) = (self.homogeneous(a, degree, data)?, self.by_keys(b)?);
        Some(self.graph.binary(op, a, b))
    }
}
