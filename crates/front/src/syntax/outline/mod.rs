//! What a file declares and where each name can be seen, from its tokens alone. A statement that is
//! being typed has no tree, and that is where an editor needs names most.

mod cursor;

use std::ops::Range;

pub use cursor::Expected;

use super::lexer::{Lexeme, Token, lex};
use super::lines;

/// Searches along a line stop after this many tokens, which keeps the outline of any text quick.
const LONGEST_HEADER: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Data,
    Dimension,
    Param,
    Walker,
    /// A `let` at the top level, or an `output`.
    Value,
    /// Any other `let`, a formal, or the counter or state of a loop.
    Local,
    Function,
    Distribution,
}

impl Sort {
    pub fn is_callable(self) -> bool {
        matches!(self, Sort::Function | Sort::Distribution)
    }
}

/// All ranges are of bytes.
#[derive(Clone, Debug)]
pub struct Declaration {
    pub sort: Sort,
    pub name: Range<usize>,
    /// What declares it, without any body.
    pub head: Range<usize>,
    /// Where it can be used, both ends included.
    pub scope: Range<usize>,
}

pub struct Outline {
    pub declarations: Vec<Declaration>,
    /// The path of each `use`, with its quotes.
    pub uses: Vec<Range<usize>>,
    /// Every bracket in them is closed.
    lexemes: Vec<Lexeme>,
    /// For each token, the innermost bracket that is open before it.
    parents: Vec<Option<usize>>,
    /// For each token, the next in the same bracket: what follows its closer, if it has one.
    nexts: Vec<usize>,
    /// For each token, the last of its `siblings`.
    lasts: Vec<usize>,
    length: usize,
}

/// Whether a token is more of the statement or bracket before it.
fn goes_on(lexeme: &Lexeme) -> bool {
    lexeme.token != Token::Newline && !lexeme.token.is_closer()
}

impl Outline {
    pub fn of(text: &str) -> Outline {
        let lexemes = lines::lines(&lex(text), text).lexemes;
        let (mut parents, mut nexts) = (Vec::new(), Vec::from_iter(1..=lexemes.len()));
        let mut open = Vec::new();
        for (at, lexeme) in lexemes.iter().enumerate() {
            parents.push(open.last().copied());
            if lexeme.token.closer().is_some() {
                open.push(at);
            } else if let Some(opener) = open.pop_if(|_| lexeme.token.is_closer()) {
                nexts[opener] = at + 1;
            }
        }
        let mut lasts = Vec::from_iter(0..lexemes.len());
        for at in (0..lexemes.len()).rev() {
            if lexemes.get(nexts[at]).is_some_and(goes_on) {
                lasts[at] = lasts[nexts[at]];
            }
        }
        let (declarations, uses, length) = (Vec::new(), Vec::new(), text.len());
        let mut outline = Outline { declarations, uses, lexemes, parents, nexts, lasts, length };
        for at in 0..outline.lexemes.len() {
            outline.visit(text, at);
        }
        outline
    }

    fn token(&self, at: usize) -> Option<Token> {
        self.lexemes.get(at).map(|lexeme| lexeme.token)
    }

    fn bytes(&self, at: usize) -> Range<usize> {
        self.lexemes[at].start..self.lexemes[at].end
    }

    /// The tokens from `first` to the end of its statement or bracket, but not those in brackets.
    fn siblings(&self, first: usize) -> impl Iterator<Item = usize> + use<'_> {
        let later = std::iter::successors(Some(first), |&at| self.nexts.get(at).copied());
        later.take_while(|&at| self.lexemes.get(at).is_some_and(goes_on))
    }

    /// The next such token in the header that starts at `first`.
    fn find(&self, first: usize, token: Token) -> Option<usize> {
        self.siblings(first).take(LONGEST_HEADER).find(|&at| self.token(at) == Some(token))
    }

    /// The `{` of the loop whose header starts at `first`. A block in the header follows an
    /// operator, but so does the body while the header is being typed.
    fn body_of(&self, first: usize) -> Option<usize> {
        let header = self.siblings(first).take(LONGEST_HEADER);
        let mut blocks = header.filter(|&at| self.token(at) == Some(Token::OpenCurly));
        let body = blocks.find(|&at| self.lexemes[at - 1].token.ends_value());
        body.or_else(|| self.find(first, Token::OpenCurly))
    }

    /// Where the token at `at` ends, or the bracket that it opens. One that the text leaves open
    /// runs on to the next statement, since that is where the typing goes on.
    fn end_of(&self, at: usize) -> usize {
        let last = self.nexts[at] - 1;
        if !self.bytes(last).is_empty() {
            return self.lexemes[last].end;
        }
        let later = self.lexemes.partition_point(|lexeme| lexeme.end <= self.lexemes[last].end);
        let next = self.lexemes[later..].iter().find(|lexeme| lexeme.token != Token::Newline);
        next.map_or(self.length, |next| next.start - 1)
    }

    fn statement_end(&self, first: usize) -> usize {
        self.end_of(self.lasts[first])
    }

    /// Declares the name at `at`, or those in the tuple there.
    fn declare(&mut self, sort: Sort, at: usize, head: Range<usize>, scope: Range<usize>) {
        let names: Vec<_> = match self.token(at) {
            Some(Token::OpenRound) => self.siblings(at + 1).collect(),
            _ => vec![at],
        };
        for at in names {
            if self.token(at) == Some(Token::Name) {
                let (name, head, scope) = (self.bytes(at), head.clone(), scope.clone());
                self.declarations.push(Declaration { sort, name, head, scope });
            }
        }
    }

    fn visit(&mut self, text: &str, at: usize) {
        use Token::*;
        let sort = match self.lexemes[at].token {
            Use if self.token(at + 1) == Some(Text) => return self.uses.push(self.bytes(at + 1)),
            For | Scan => return self.visit_loop(at),
            Fn => return self.visit_definition(text, at, Sort::Function),
            Dist => return self.visit_definition(text, at, Sort::Distribution),
            Data => Sort::Data,
            Param => Sort::Param,
            Walker => Sort::Walker,
            Let if self.parents[at].is_some() => Sort::Local,
            Let | Output => Sort::Value,
            _ => return,
        };
        let head = self.lexemes[at].start..self.statement_end(at);
        let limit = self.parents[at].map_or(self.length, |block| self.block_end(text, block));
        self.declare(sort, at + 1, head.clone(), head.end + 1..limit);
        if sort == Sort::Data {
            self.visit_type(text, at + 3, head, limit);
        }
    }

    /// A `derivative` clause sees the names in the body before it.
    fn block_end(&self, text: &str, block: usize) -> usize {
        let mut rest =
            self.siblings(block).filter(|_| self.parents[block].is_none()).take(LONGEST_HEADER);
        let clause = rest.find(|&at| &text[self.bytes(at)] == "derivative");
        self.end_of(clause.filter(|&at| self.token(at + 1).is_some()).map_or(block, |at| at + 1))
    }

    /// Declares the bare new names in the shape or `index( )` of the type at `kind`.
    fn visit_type(&mut self, text: &str, kind: usize, head: Range<usize>, limit: usize) {
        use Token::*;
        let is_index = self.token(kind).is_some() && &text[self.bytes(kind)] == "index";
        let brackets = self.siblings(kind + 1).take_while(|&at| self.nexts[at] > at + 1);
        let lists = brackets.filter(|&at| self.token(at) == Some(OpenSquare) || is_index);
        let items: Vec<_> = lists.flat_map(|list| self.siblings(list + 1)).collect();
        for at in items {
            let is_bare = matches!(self.token(at - 1), Some(OpenRound | OpenSquare | Comma))
                && self.token(at + 1).is_some_and(|next| next == Comma || next.is_closer())
                || self.token(at + 1) == Some(Assign) && self.token(at + 2) == Some(OpenSquare);
            let name = self.bytes(at);
            let is_it = |old: &Declaration| {
                !old.sort.is_callable() && text[old.name.clone()] == text[name.clone()]
            };
            if is_bare && !self.visible(name.start).any(is_it) {
                self.declare(Sort::Dimension, at, head.clone(), name.start..limit);
            }
        }
    }

    fn visit_definition(&mut self, text: &str, at: usize, sort: Sort) {
        let (start, end, list) = (self.lexemes[at].start, self.statement_end(at), at + 2);
        if self.token(list) != Some(Token::OpenRound) {
            return;
        }
        let head = start..self.lexemes[self.nexts[list] - 1].end;
        self.declare(sort, at + 1, head.clone(), end + 1..self.length);
        let is_first = |&at: &usize| {
            at == list + 1 || matches!(self.token(at - 1), Some(Token::Comma | Token::Bar))
        };
        let formals: Vec<_> = self.siblings(list + 1).filter(is_first).collect();
        for &formal in &formals {
            self.declare(Sort::Local, formal, head.clone(), self.lexemes[list].end..end);
        }
        for formal in formals {
            if self.token(formal + 1) == Some(Token::Colon) {
                self.visit_type(text, formal + 2, head.clone(), end);
            }
        }
    }

    fn visit_loop(&mut self, at: usize) {
        let is_for = self.token(at) == Some(Token::For);
        let list =
            self.parents[at].filter(|&open| is_for && self.token(open) == Some(Token::OpenSquare));
        let Some(body) = list.or_else(|| self.body_of(at)) else { return };
        let last = if list.is_some() { self.nexts[body] - 2 } else { body - 1 };
        let head = self.lexemes[at].start..self.lexemes[last].end;
        let scope = self.lexemes[body].end..self.end_of(body);
        self.declare(Sort::Local, at + 1, head.clone(), scope.clone());
        if let Some(from) = self.find(at, Token::From).filter(|&from| !is_for && from < body) {
            self.declare(Sort::Local, from + 1, head, scope);
        }
    }

    /// What can be used at `offset`, in the order declared.
    pub fn visible(&self, offset: usize) -> impl Iterator<Item = &Declaration> {
        let all = self.declarations.iter();
        all.filter(move |found| (found.scope.start..=found.scope.end).contains(&offset))
    }
}
