//! The syntax of a formula, with R's precedence.

use std::fmt;

use itertools::Itertools;

use super::fault;
use crate::Error;

const DEEPEST: usize = 100;
const MOST_TOKENS: usize = 2000;
/// Longer ones first, each with how tightly it binds.
const OPERATORS: [(&str, u8); 15] = [
    ("||", 2),
    ("==", 3),
    ("!=", 3),
    ("<=", 3),
    (">=", 3),
    ("~", 1),
    ("|", 2),
    ("<", 3),
    (">", 3),
    ("+", 4),
    ("-", 4),
    ("*", 5),
    ("/", 5),
    (":", 6),
    ("^", 8),
];
const NEGATION: u8 = 7;

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Name(String),
    Number(f64),
    Text(String),
    /// Each argument with any name.
    Call(String, Vec<(Option<String>, Node)>),
    Binary(&'static str, Box<Node>, Box<Node>),
    Negate(Box<Node>),
    Brackets(Box<Node>),
}

impl Node {
    /// The columns that it names, in order.
    pub fn columns(&self) -> Vec<&str> {
        match self {
            Node::Name(name) if ["TRUE", "FALSE"].contains(&&name[..]) => Vec::new(),
            Node::Name(name) => vec![name],
            Node::Number(_) | Node::Text(_) => Vec::new(),
            Node::Call(_, arguments) => arguments.iter().flat_map(|one| one.1.columns()).collect(),
            Node::Binary(_, left, right) => [left.columns(), right.columns()].concat(),
            Node::Negate(inner) | Node::Brackets(inner) => inner.columns(),
        }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Node::Name(name) => f.write_str(name),
            Node::Number(number) => number.fmt(f),
            Node::Text(text) => write!(f, "\"{text}\""),
            Node::Call(name, arguments) => {
                let each = arguments.iter().map(|(name, value)| match name {
                    Some(name) => format!("{name} = {value}"),
                    None => value.to_string(),
                });
                write!(f, "{name}({})", each.format(", "))
            }
            Node::Binary(operator @ (":" | "^"), left, right) => {
                write!(f, "{left}{operator}{right}")
            }
            Node::Binary(operator, left, right) => write!(f, "{left} {operator} {right}"),
            Node::Negate(inner) => write!(f, "-{inner}"),
            Node::Brackets(inner) => write!(f, "({inner})"),
        }
    }
}

/// The two sides of the `~`.
pub fn parse(text: &str) -> Result<(Node, Node), Error> {
    let mut parser = Parser { rest: text.trim_start(), tokens: 0 };
    let whole = parser.expression(0, 0)?;
    if !parser.rest.is_empty() {
        return Err(parser.expected("an operator such as `+`"));
    }
    match whole {
        Node::Binary("~", left, right) if !matches!(*left, Node::Binary("~", ..)) => {
            Ok((*left, *right))
        }
        _ => Err(fault("it needs one `~`, with the outcome before it, as in `y ~ x`")),
    }
}

struct Parser<'a> {
    rest: &'a str,
    tokens: usize,
}

impl<'a> Parser<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        (self.rest, self.tokens) = (rest.trim_start(), self.tokens + 1);
        taken
    }

    fn eat(&mut self, mark: &str) -> bool {
        self.rest.starts_with(mark) && !self.take(mark.len()).is_empty()
    }

    fn expected(&self, what: &str) -> Error {
        match self.rest {
            "" => fault(format!("it ends where {what} is expected")),
            rest => fault(format!("{what} is expected at {}", crate::data::quote(rest))),
        }
    }

    /// Of operators that bind more tightly than `loosest`.
    fn expression(&mut self, loosest: u8, depth: usize) -> Result<Node, Error> {
        if depth > DEEPEST || self.tokens > MOST_TOKENS {
            return Err(fault("it is too long"));
        }
        let mut left = self.operand(depth + 1)?;
        while let Some(&(operator, binding)) =
            OPERATORS.iter().find(|one| self.rest.starts_with(one.0))
            && binding > loosest
        {
            self.take(operator.len());
            let right = self.expression(binding - u8::from(operator == "^"), depth + 1)?;
            left = Node::Binary(operator, left.into(), right.into());
        }
        Ok(left)
    }

    fn operand(&mut self, depth: usize) -> Result<Node, Error> {
        if self.eat("-") {
            return Ok(Node::Negate(self.expression(NEGATION, depth)?.into()));
        }
        if self.eat("(") {
            let inner = self.expression(1, depth)?;
            return if self.eat(")") {
                Ok(Node::Brackets(inner.into()))
            } else {
                Err(self.expected("`)`"))
            };
        }
        if let Some(quote) = self.rest.chars().next().filter(|first| "`\"'".contains(*first)) {
            let length =
                self.rest[1..].find(quote).ok_or_else(|| fault("a quote is not closed"))?;
            let text = self.take(length + 2)[1..=length].to_owned();
            return Ok(if quote == '`' { Node::Name(text) } else { Node::Text(text) });
        }
        let word = self.word()?;
        if word.starts_with(|c: char| c.is_ascii_digit() || c == '.')
            && let Ok(number) = word.parse()
        {
            return Ok(Node::Number(number));
        }
        if !self.eat("(") {
            return Ok(Node::Name(word.into()));
        }
        let mut arguments = Vec::new();
        loop {
            let value = self.expression(2, depth)?;
            arguments.push(match value {
                Node::Name(name) if self.eat("=") => (Some(name), self.expression(2, depth)?),
                value => (None, value),
            });
            if self.eat(")") {
                return Ok(Node::Call(word.into(), arguments));
            }
            if !self.eat(",") {
                return Err(self.expected("`,` or `)`"));
            }
        }
    }

    fn word(&mut self) -> Result<&'a str, Error> {
        let (rest, is_part) = (self.rest, |c: char| c.is_alphanumeric() || c == '_' || c == '.');
        let end =
            |from: usize| rest[from..].find(|c| !is_part(c)).map_or(rest.len(), |at| from + at);
        let mut length = end(0);
        // The sign of an exponent.
        if rest[..length]
            .strip_suffix(['e', 'E'])
            .is_some_and(|digits| digits.parse::<f64>().is_ok())
            && rest[length..].starts_with(['-', '+'])
        {
            length = end(length + 1);
        }
        if length == 0 { Err(self.expected("a column's name")) } else { Ok(self.take(length)) }
    }
}
