//! The columns that a formula reads, and the variables that it makes of them.

use forge_front::check::analyse;
use forge_front::model::{DataId, DataKind};
use itertools::Itertools;

use super::fault;
use super::parse::Node;
use super::text::{Names, in_words, literal, rounded};
use crate::data::{ColumnKind, DataSource, Dataset, Missing, quote};
use crate::program::accepted;
use crate::{Error, Silent, check};

/// What makes labels of a column.
const FACTORS: [&str; 4] = ["factor", "as.factor", "ordered", "C"];
type Function = fn(f64) -> f64;
const FUNCTIONS: [(&str, Function); 9] = [
    ("log", f64::ln),
    ("log2", f64::log2),
    ("log10", f64::log10),
    ("log1p", f64::ln_1p),
    ("exp", f64::exp),
    ("sqrt", f64::sqrt),
    ("abs", f64::abs),
    ("sin", f64::sin),
    ("cos", f64::cos),
];

/// A `data` line.
pub struct Column {
    pub heading: String,
    pub name: String,
    pub is_int: bool,
    /// Of each row. For a factor, its position among the labels, from 0.
    pub values: Vec<f64>,
    pub factor: Option<Factor>,
}

pub struct Factor {
    pub size: String,
    pub labels: Vec<String>,
    /// Whether the declaration lists them, so that other data cannot shift their meaning.
    pub is_listed: bool,
    pub has_order: bool,
}

/// Something that a coefficient multiplies.
#[derive(Clone)]
pub struct Values {
    /// What it adds to the coefficient's name.
    pub name: String,
    /// It needs no brackets in a product.
    pub code: String,
    pub rows: Vec<f64>,
    pub is_indicator: bool,
}

pub struct Table {
    pub columns: Vec<Column>,
    /// Its name, where another has some of its columns.
    pub name: Option<String>,
    pub rows: usize,
    pub lacks_values: bool,
}

/// The column of `factor(x)`, and any levels that it lists.
pub fn as_factor(node: &Node) -> Result<Option<(&str, Vec<String>)>, Error> {
    let Node::Call(name, arguments) = node else { return Ok(None) };
    let level = |(_, level): &(_, Node)| match level {
        Node::Text(text) => text.clone(),
        other => other.to_string(),
    };
    match &arguments[..] {
        _ if !FACTORS.contains(&&name[..]) => Ok(None),
        [(None, Node::Name(column))] => Ok(Some((column, Vec::new()))),
        [(None, Node::Name(column)), (key, Node::Call(c, levels))]
            if c == "c" && key.as_deref().is_none_or(|key| key == "levels") =>
        {
            Ok(Some((column, levels.iter().map(level).collect())))
        }
        _ => Err(fault(format!(
            "`{node}` should be `{name}(x)` or `{name}(x, levels = c(\"a\", \"b\"))`"
        ))),
    }
}

impl Table {
    /// Declares a column as numbers, or as labels with any that are `listed`, unless it has been.
    pub fn declare(
        &mut self,
        heading: &str,
        listed: Option<Vec<String>>,
        kind: ColumnKind,
        names: &mut Names,
    ) {
        if self.find(heading, listed.is_some()).is_some() {
            return;
        }
        let name = names.fresh(heading);
        let factor = listed.map(|labels| {
            let mut letters = name.chars();
            let size = String::from_iter(
                letters.next().into_iter().flat_map(char::to_uppercase).chain(letters),
            );
            let (size, is_listed) = (
                names.fresh(&if size == name { size + "_levels" } else { size }),
                !labels.is_empty(),
            );
            Factor { size, labels, is_listed, has_order: is_listed || kind != ColumnKind::Labels }
        });
        self.columns.push(Column {
            heading: heading.into(),
            name,
            is_int: false,
            values: Vec::new(),
            factor,
        });
    }

    fn find(&self, heading: &str, is_factor: bool) -> Option<usize> {
        self.columns
            .iter()
            .position(|one| one.heading == heading && one.factor.is_some() == is_factor)
    }

    pub fn declarations(&self) -> String {
        let lines = self.columns.iter().map(|Column { heading, name, is_int, factor, .. }| {
            let kind = match factor {
                Some(Factor { size, labels, is_listed: true, .. }) => {
                    format!(
                        "index({size} = [{}])",
                        labels.iter().map(|one| literal(one)).join(", ")
                    )
                }
                Some(factor) => format!("index({})", factor.size),
                None => if *is_int { "int" } else { "real" }.into(),
            };
            let from =
                if heading == name { String::new() } else { format!(" from {}", literal(heading)) };
            let table =
                self.name.as_ref().map_or(String::new(), |name| format!(" in {}", literal(name)));
            format!("data {name}: {kind}[N]{from}{table}\n")
        });
        lines.collect()
    }

    /// Reads the rows that have every value.
    pub fn load(&mut self, source: &DataSource) -> Result<(), Error> {
        let analysis =
            analyse("the formula's data", self.declarations(), &mut forge_front::source::read);
        let (model, sources) = accepted(analysis, &Silent)?;
        let source = DataSource { missing: Missing::Drop, ..source.clone() };
        let dataset: Dataset = check::read_data(&model, &sources, &source)?;
        self.lacks_values = dataset.has_dropped_rows();
        for (id, column) in (0..).map(DataId).zip(&mut self.columns) {
            let words = dataset.words(id).1.iter();
            self.rows = words.len();
            let (DataKind::Index(size), Some(factor)) = (&model[id].kind, &mut column.factor)
            else {
                column.values = words.map(|&word| f64::from_bits(word)).collect();
                continue;
            };
            column.values = words.map(|&position| (position - 1) as f64).collect();
            let dimension =
                model.dimension_of(size).and_then(|id| dataset.dimensions[id.0].as_ref());
            let spelling = dimension.and_then(|dimension| dimension.spelling.as_ref());
            factor.labels = spelling.map(|spelling| spelling.texts.clone()).unwrap_or_default();
        }
        if self.rows < 2 { Err(fault("the data has fewer than two whole rows")) } else { Ok(()) }
    }

    /// The place among the columns of a variable that is a factor.
    pub fn factor_of(&self, node: &Node) -> Result<Option<usize>, Error> {
        Ok(match (node, as_factor(node)?) {
            (_, Some((heading, _))) => self.find(heading, true),
            (Node::Name(heading), _) if self.find(heading, false).is_none() => {
                self.find(heading, true)
            }
            _ => None,
        })
    }

    /// The same for a variable that effects vary by, which is a factor whatever it holds.
    pub fn group_of(&self, node: &Node) -> usize {
        self.find(node.columns()[0], true).expect("it was declared so")
    }

    /// Lists a factor's labels, and gives an indicator of each.
    pub fn indicators(&mut self, at: usize) -> Vec<Values> {
        let Column { name, values, factor, .. } = &mut self.columns[at];
        let factor = factor.as_mut().expect("it is a factor");
        factor.is_listed = true;
        let each = factor.labels.iter().enumerate().map(|(at, label)| Values {
            name: format!("{name}_{}", in_words(label)),
            code: format!("({name} == {})", literal(label)),
            rows: values.iter().map(|&own| f64::from(own == at as f64)).collect(),
            is_indicator: true,
        });
        each.collect()
    }

    /// One vector, or several for a `poly`.
    pub fn numbers(&mut self, node: &Node) -> Result<Vec<Values>, Error> {
        let Node::Call(name, arguments) = node else { return Ok(vec![self.number(node)?]) };
        let (inner, degree) = match &arguments[..] {
            _ if name != "poly" => return Ok(vec![self.number(node)?]),
            [(None, inner), (_, Node::Number(degree @ 1.0..=8.0))] => (inner, *degree as i32),
            _ => {
                return Err(fault(format!(
                    "`{node}` should be `poly(x, 2)`, with a degree from 1 to 8"
                )));
            }
        };
        let Values { name, code, rows, .. } =
            self.number(&Node::Call("scale".into(), vec![(None, inner.clone())]))?;
        let power = |power| Values {
            name: format!("{name}_{power}"),
            code: if power == 1 { code.clone() } else { format!("{code}^{power}") },
            rows: rows.iter().map(|value| value.powi(power)).collect(),
            is_indicator: false,
        };
        Ok((1..=degree).map(power).collect())
    }

    pub fn number(&mut self, node: &Node) -> Result<Values, Error> {
        let (mut code, rows) = self.evaluate(node)?;
        if let Some(at) = rows.iter().position(|value| !value.is_finite()) {
            let inputs = node.columns().into_iter().unique().filter_map(|heading| {
                Some(format!(
                    "{} is {}",
                    quote(heading),
                    self.columns[self.find(heading, false)?].values[at]
                ))
            });
            return Err(fault(format!(
                "`{node}` is {} where {}",
                rows[at],
                inputs.format(" and ")
            )));
        }
        if matches!(node, Node::Binary(..) | Node::Negate(_)) {
            code = format!("({code})");
        }
        let is_indicator = rows.iter().all(|&value| value == 0.0 || value == 1.0);
        let name = in_words(&node.to_string().replace("I(", "("));
        Ok(Values { name, code, rows, is_indicator })
    }

    /// Its code, and its value in each row.
    fn evaluate(&mut self, node: &Node) -> Result<(String, Vec<f64>), Error> {
        Ok(match node {
            Node::Number(number) => (number.to_string(), vec![*number; self.rows]),
            Node::Name(heading) => match self.find(heading, false).map(|at| &self.columns[at]) {
                Some(column) => (column.name.clone(), column.values.clone()),
                None => {
                    return Err(fault(format!(
                        "{} holds labels, where a number is needed",
                        quote(heading)
                    )));
                }
            },
            Node::Brackets(inner) => {
                self.evaluate(inner).map(|(code, rows)| (format!("({code})"), rows))?
            }
            Node::Negate(inner) => {
                let (code, rows) = self.evaluate(inner)?;
                (format!("-{code}"), rows.into_iter().map(|value| -value).collect())
            }
            Node::Binary(operator @ ("==" | "!="), left, right)
                if let (Some(at), Node::Text(label)) = (self.factor_of(left)?, &**right) =>
            {
                let code = format!("({} == {})", self.columns[at].name, literal(label));
                let found = self.indicators(at).into_iter().find(|one| one.code == code);
                let found = found
                    .ok_or_else(|| fault(format!("`{left}` has no label {}", quote(label))))?;
                let rows =
                    found.rows.iter().map(|&is| f64::from((is == 1.0) == (*operator == "==")));
                (format!("{} {operator} {}", self.columns[at].name, literal(label)), rows.collect())
            }
            Node::Binary(operator, left, right) if let Some(apply) = arithmetic(operator) => {
                let ((left, a), (right, b)) = (self.evaluate(left)?, self.evaluate(right)?);
                let code = if *operator == "^" {
                    format!("{left}^{right}")
                } else {
                    format!("{left} {operator} {right}")
                };
                (code, a.into_iter().zip(b).map(|(a, b)| apply(a, b)).collect())
            }
            Node::Call(name, arguments) if let [(None, inner)] = &arguments[..] => {
                let (code, rows) = self.evaluate(inner)?;
                match (&name[..], FUNCTIONS.iter().find(|function| function.0 == name)) {
                    (_, Some((_, apply))) => {
                        (format!("{name}({code})"), rows.into_iter().map(apply).collect())
                    }
                    ("I", _) => (format!("({code})"), rows),
                    ("scale", _) => {
                        let (mean, sd) = moments(&rows);
                        let (mean, sd) = (rounded(mean, sd / 1e4), rounded(sd, sd / 1e4));
                        let code = format!("(({code} {}) / {sd})", super::text::less(mean));
                        (code, rows.into_iter().map(|value| (value - mean) / sd).collect())
                    }
                    _ => return Err(unknown(node)),
                }
            }
            _ => return Err(unknown(node)),
        })
    }
}

fn unknown(node: &Node) -> Error {
    let known = FUNCTIONS.iter().map(|function| function.0).join(", ");
    let help = format!(
        "A formula takes {known}, I, scale, poly, factor, offset and s. For more, edit the model."
    );
    Error { help: Some(help), ..fault(format!("forge cannot compute `{node}`")) }
}

fn arithmetic(operator: &str) -> Option<fn(f64, f64) -> f64> {
    Some(match operator {
        "+" => |a, b| a + b,
        "-" => |a, b| a - b,
        "*" => |a, b| a * b,
        "/" => |a, b| a / b,
        "^" => f64::powf,
        "==" => |a, b| f64::from(a == b),
        "!=" => |a, b| f64::from(a != b),
        "<" => |a, b| f64::from(a < b),
        "<=" => |a, b| f64::from(a <= b),
        ">" => |a, b| f64::from(a > b),
        ">=" => |a, b| f64::from(a >= b),
        _ => return None,
    })
}

/// The mean and the standard deviation.
pub fn moments(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (mean, if values.iter().all_equal() { 0.0 } else { (squares / (count - 1.0)).sqrt() })
}
