//! Runs the grammar on one statement at a time, with panic-mode recovery at the ends of lines.

use std::ops::Range;

use lalrpop_util::ParseError;

use super::ast::{Expr, ExprKind, Name, Statement, StatementKind, Text};
use super::bfm::TopLevelParser;
use super::errors::{self, ParseFailure};
use super::lexer::{Lexeme, Token, lex};
use super::{habits, limits, lines};
use crate::diagnostic::{Diagnostic, MOST_SHOWN};
use crate::source::{FileId, Span};

/// Each repair parses its top-level statement again, so their number is bounded.
const MAX_REPAIRS: usize = 100;

/// Parses a file. A statement that does not parse gives one error and a `Broken` in its place.
pub fn parse(file: FileId, text: &str) -> (Vec<Statement>, Vec<Diagnostic>) {
    let lines = lines::lines(&lex(text), text);
    let mut cx = Context { file, source: text, unclosed: &lines.unclosed, broken: Vec::new() };
    let mut errors = Vec::new();
    let mut statements = Vec::new();
    let mut rest = &lines.lexemes[..];
    while !rest.is_empty() && errors.len() <= MOST_SHOWN {
        let length = statement_end(rest, 0);
        statements.push(cx.statement(&rest[..length], &mut errors));
        rest = rest.get(length + 1..).unwrap_or_default();
    }
    (statements, errors)
}

/// What the grammar's actions and the error messages need of the file.
pub struct Context<'a> {
    file: FileId,
    source: &'a str,
    /// The offsets of the brackets that are never closed, in order.
    unclosed: &'a [usize],
    /// The names that each `Token::Broken` declares.
    broken: Vec<Vec<Name>>,
}

impl<'a> Context<'a> {
    pub fn span(&self, start: usize, end: usize) -> Span {
        Span { file: self.file, start, end }
    }

    pub fn span_of(&self, lexeme: &Lexeme) -> Span {
        self.span(lexeme.start, lexeme.end)
    }

    pub fn spelling(&self, lexeme: &Lexeme) -> &'a str {
        &self.source[lexeme.start..lexeme.end]
    }

    pub fn expr(&self, start: usize, kind: ExprKind, end: usize) -> Box<Expr> {
        Box::new(Expr { kind, span: self.span(start, end) })
    }

    pub fn name(&self, start: usize, end: usize) -> Name {
        Name { text: self.source[start..end].to_owned(), span: self.span(start, end) }
    }

    pub fn text(&self, start: usize, end: usize) -> Text {
        let mut chars = self.source[start + 1..end - 1].chars();
        let mut value = String::new();
        while let Some(c) = chars.next() {
            value.extend(if c == '\\' { chars.next() } else { Some(c) });
        }
        Text { value, span: self.span(start, end) }
    }

    pub fn is_unclosed(&self, lexeme: &Lexeme) -> bool {
        lexeme.token.closer().is_some() && self.unclosed.binary_search(&lexeme.start).is_ok()
    }

    pub fn broken(&self, number: usize) -> StatementKind {
        StatementKind::Broken { declares: self.broken[number].clone() }
    }

    /// Parses a top-level statement. The innermost line at fault is replaced by a `Broken` token
    /// until the rest parses; where the grammar takes no such token, the line around it is next.
    fn statement(&mut self, original: &[Lexeme], errors: &mut Vec<Diagnostic>) -> Statement {
        let mut lexemes = std::borrow::Cow::Borrowed(original);
        if let Some(error) = limits::fault(self, original) {
            errors.push(error);
        } else {
            for _ in 0..MAX_REPAIRS {
                let (at, expected) = match self.attempt(&lexemes) {
                    Ok(statement) => return *statement,
                    Err(failure) => failure,
                };
                let line = if let Some(Lexeme { token: Token::Broken(_), .. }) = lexemes.get(at) {
                    line_around(&lexemes, opener_before(&lexemes, at).unwrap_or(0))
                } else {
                    errors.push(self.explain(&lexemes, at, &expected));
                    line_around(&lexemes, at)
                };
                if line.len() == lexemes.len() {
                    break;
                }
                let (start, end) = (lexemes[line.start].start, lexemes[line.end - 1].end);
                let token = Token::Broken(self.broken.len());
                self.broken.push(habits::declared_names(self, &lexemes[line.clone()]));
                lexemes.to_mut().splice(line, [Lexeme { token, start, end }]);
            }
        }
        let declares = habits::declared_names(self, original);
        let span = self.span(original[0].start, original[original.len() - 1].end);
        Statement { kind: StatementKind::Broken { declares }, span }
    }

    /// The statement, or the position of the token at fault and what could have stood there.
    fn attempt(&self, lexemes: &[Lexeme]) -> Result<Box<Statement>, (usize, Vec<String>)> {
        let mut taken = 0;
        let tokens = lexemes.iter().map(|lexeme| {
            taken += 1;
            let open = self.is_unclosed(lexeme);
            (lexeme.start, if open { Token::Foreign } else { lexeme.token }, lexeme.end)
        });
        TopLevelParser::new().parse(self, tokens).map_err(|error| match error {
            ParseError::UnrecognizedEof { expected, .. } => (lexemes.len(), expected),
            ParseError::UnrecognizedToken { expected, .. } => (taken - 1, expected),
            _ => (taken - 1, Vec::new()),
        })
    }

    fn explain(&self, lexemes: &[Lexeme], at: usize, expected: &[String]) -> Diagnostic {
        if let Some(opener) = body_taken_for_value(lexemes, at) {
            return Diagnostic::error("syntax::unexpected", "expected a value, but found `{`")
                .label(self.span_of(&lexemes[opener]), "something is missing before this");
        }
        let line = line_around(lexemes, at);
        let nested = line.len() < lexemes.len();
        let (line, at) = (&lexemes[line.clone()], at - line.start);
        if line.get(at).is_some_and(|found| self.is_unclosed(found)) {
            return errors::unclosed(self, &line[at..]);
        }
        errors::explain(&ParseFailure { cx: self, line, at, expected, nested })
    }
}

pub fn unboxed<T>(items: impl IntoIterator<Item = Box<T>>) -> Vec<T> {
    items.into_iter().map(|item| *item).collect()
}

/// Where the statement that begins at `start` ends. A `{` on a line of its own belongs to the
/// statement before it, so that the two give one error, unless it starts the left side of a `~`.
fn statement_end(lexemes: &[Lexeme], start: usize) -> usize {
    let mut depth = 0;
    let end = (start..lexemes.len()).find(|&at| {
        depth += lexemes[at].token.nesting();
        depth < 0 || (depth == 0 && ends_line(lexemes, at))
    });
    end.unwrap_or(lexemes.len())
}

fn ends_line(lexemes: &[Lexeme], at: usize) -> bool {
    let line = &lexemes[at + 1..];
    lexemes[at].token == Token::Newline
        && (line.first().is_none_or(|next| next.token != Token::OpenCurly) || has_own_tilde(line))
}

/// Whether the first line has a `~` outside all brackets.
fn has_own_tilde(lexemes: &[Lexeme]) -> bool {
    let mut depth = 0;
    let found = lexemes.iter().map(|lexeme| lexeme.token).find(|&token| {
        depth += token.nesting();
        depth < 0 || (depth == 0 && matches!(token, Token::Newline | Token::Tilde))
    });
    found == Some(Token::Tilde)
}

/// The `{` of a `for` or an `if` whose header ends too soon, as in `for i in 1: {`, if the token at
/// `at` shows that it was meant to hold statements.
fn body_taken_for_value(lexemes: &[Lexeme], at: usize) -> Option<usize> {
    use Token::*;
    let opener = opener_before(lexemes, at)?;
    let is_statement = matches!(lexemes.get(at)?.token, Tilde | Target | For);
    let lacks_value = matches!(lexemes[opener.checked_sub(1)?].token, Colon | In | If);
    (is_statement && lacks_value).then_some(opener)
}

/// The innermost `{` that is open just before the token at `at`.
fn opener_before(lexemes: &[Lexeme], at: usize) -> Option<usize> {
    let mut depth = 0;
    lexemes[..at].iter().rposition(|lexeme| {
        depth += i32::from(lexeme.token == Token::OpenCurly);
        depth -= i32::from(lexeme.token == Token::CloseCurly);
        depth > 0
    })
}

/// The innermost line, within `{ }` or at the top level, that holds or ends at the token at `at`.
fn line_around(lexemes: &[Lexeme], at: usize) -> Range<usize> {
    let Some(opener) = opener_before(lexemes, at) else { return 0..lexemes.len() };
    let mut line = opener + 1..statement_end(lexemes, opener + 1);
    while line.end < at {
        line = line.end + 1..statement_end(lexemes, line.end + 1);
    }
    if line.is_empty() { line_around(lexemes, opener) } else { line }
}
