//! What the right side of a formula stands for, by Wilkinson and Rogers's rules and lme4's.

use itertools::Itertools;

use super::fault;
use super::parse::Node;
use crate::Error;

const MOST_TERMS: usize = 200;

/// The variables that interact.
pub type Term = Vec<Node>;

#[derive(Default)]
pub struct Terms {
    pub has_intercept: bool,
    /// Those of fewer variables first.
    pub fixed: Vec<Term>,
    pub varying: Vec<Varying>,
    /// Each variable, with its number of wiggles.
    pub smooths: Vec<(Node, usize)>,
    pub offsets: Vec<Node>,
}

/// Effects that vary by the combinations of some factors.
pub struct Varying {
    pub effects: Terms,
    pub by: Term,
    pub are_correlated: bool,
}

pub fn is_same(a: &[Node], b: &[Node]) -> bool {
    a.len() == b.len() && a.iter().all(|variable| b.contains(variable))
}

impl Terms {
    /// `others` are the columns that `.` stands for.
    pub fn of(side: &Node, others: &[String]) -> Result<Terms, Error> {
        let mut terms = Terms { has_intercept: true, ..Terms::default() };
        terms.add(side, true, others)?;
        terms.fixed.sort_by_key(Vec::len);
        Ok(terms)
    }

    fn add(&mut self, node: &Node, is_added: bool, others: &[String]) -> Result<(), Error> {
        match node {
            Node::Binary(sign @ ("+" | "-"), left, right) => {
                self.add(left, is_added, others)?;
                self.add(right, is_added == (*sign == "+"), others)?;
            }
            Node::Negate(inner) => self.add(inner, !is_added, others)?,
            Node::Number(number @ (0.0 | 1.0)) => self.has_intercept = is_added == (*number == 1.0),
            Node::Brackets(inner)
                if is_added && let Node::Binary(bar @ ("|" | "||"), effects, by) = &**inner =>
            {
                if node.columns().contains(&".") {
                    return Err(fault(format!("`{node}` must name its columns, with no `.`")));
                }
                for by in expand(by, &[])? {
                    let effects = Terms::of(effects, &[])?;
                    if !effects.has_intercept && effects.fixed.is_empty() {
                        return Err(fault(format!("`{node}` has no effect that could vary")));
                    }
                    let mut earlier = self.varying.iter().filter(|one| is_same(&one.by, &by));
                    if earlier.any(|one| one.effects.overlaps(&effects)) {
                        return Err(fault(format!(
                            "`{node}` repeats an effect; a slope alone is written `(0 + x | g)`"
                        )));
                    }
                    if !(effects.varying.is_empty()
                        && effects.smooths.is_empty()
                        && effects.offsets.is_empty())
                    {
                        return Err(fault(format!("`{node}` may hold only plain terms")));
                    }
                    self.varying.push(Varying { effects, by, are_correlated: *bar == "|" });
                }
            }
            Node::Call(name, arguments) if is_added && name == "offset" => match &arguments[..] {
                [(None, value)] if self.offsets.contains(value) => {}
                [(None, value)] => self.offsets.push(value.clone()),
                _ => return Err(fault("`offset` takes one argument")),
            },
            Node::Call(name, arguments) if is_added && name == "s" => {
                let wiggles = match &arguments[..] {
                    [(None, _)] => 10,
                    [(None, _), (Some(k), Node::Number(count @ 2.0..=200.0))] if k == "k" => {
                        *count as usize
                    }
                    _ => {
                        return Err(fault(format!(
                            "`{node}` should be `s(x)`, or `s(x, k = 20)` with `k` from 2 to 200"
                        )));
                    }
                };
                if self.smooths.iter().any(|(variable, _)| *variable == arguments[0].1) {
                    return Err(fault(format!("`{}` has two smooths", arguments[0].1)));
                }
                self.smooths.push((arguments[0].1.clone(), wiggles));
                // Its straight part is not penalised.
                self.fixed = distinct(self.fixed.drain(..).chain([vec![arguments[0].1.clone()]]))?;
            }
            _ if is_added => {
                self.fixed = distinct(self.fixed.drain(..).chain(expand(node, others)?))?
            }
            _ => {
                let removed = expand(node, others)?;
                self.fixed.retain(|term| !removed.iter().any(|other| is_same(term, other)));
            }
        }
        Ok(())
    }

    fn overlaps(&self, other: &Terms) -> bool {
        let mut pairs = self.fixed.iter().cartesian_product(&other.fixed);
        (self.has_intercept && other.has_intercept) || pairs.any(|(a, b)| is_same(a, b))
    }

    /// Every variable but those that effects vary by.
    pub fn variables(&self) -> Vec<&Node> {
        let varying = self.varying.iter().flat_map(|varying| varying.effects.variables());
        self.fixed.iter().flatten().chain(&self.offsets).chain(varying).collect()
    }
}

fn distinct(terms: impl Iterator<Item = Term>) -> Result<Vec<Term>, Error> {
    let mut all: Vec<Term> = Vec::new();
    for term in terms {
        if !all.iter().any(|other| is_same(other, &term)) {
            all.push(term);
        }
        if all.len() > MOST_TERMS {
            return Err(fault(format!("it has more than {MOST_TERMS} terms")));
        }
    }
    Ok(all)
}

fn joined(a: &[Node], b: &[Node]) -> Term {
    a.iter().chain(b.iter().filter(|variable| !a.contains(variable))).cloned().collect()
}

fn products(left: &[Term], right: &[Term]) -> Vec<Term> {
    left.iter().cartesian_product(right).map(|(a, b)| joined(a, b)).collect()
}

fn expand(node: &Node, others: &[String]) -> Result<Vec<Term>, Error> {
    let terms = match node {
        Node::Name(name) if name == "." => {
            others.iter().map(|name| vec![Node::Name(name.clone())]).collect()
        }
        Node::Brackets(inner) => expand(inner, others)?,
        Node::Binary("^", base, power) if let Node::Number(power @ 1.0..=20.0) = **power => {
            let base = expand(base, others)?;
            if base.len() == 1 {
                return Err(fault(format!("in a formula `{node}` is no power; write `I({node})`")));
            }
            let cross =
                |all: Vec<Term>, _| distinct(all.iter().cloned().chain(products(&all, &base)));
            (1..power as usize).try_fold(base.clone(), cross)?
        }
        Node::Binary(operator @ ("+" | "-" | ":" | "*" | "/"), left, right) => {
            let (mut left, right) = (expand(left, others)?, expand(right, others)?);
            match *operator {
                "+" => left.extend(right),
                "-" => left.retain(|term| !right.iter().any(|other| is_same(term, other))),
                ":" => left = products(&left, &right),
                "*" => left.extend([right.clone(), products(&left, &right)].concat()),
                _ => left.extend(products(
                    &[left.iter().fold(Vec::new(), |all, one| joined(&all, one))],
                    &right,
                )),
            }
            left
        }
        Node::Call(name, _) if name == "s" || name == "offset" => {
            return Err(fault(format!("`{node}` can only be added to the other terms")));
        }
        Node::Binary("|" | "||", ..) => {
            return Err(fault(format!(
                "`{node}` must stand in brackets, added to the other terms"
            )));
        }
        Node::Name(_) | Node::Call(..) => vec![vec![node.clone()]],
        _ => return Err(fault(format!("`{node}` is no term; put arithmetic inside `I( )`"))),
    };
    distinct(terms.into_iter())
}
