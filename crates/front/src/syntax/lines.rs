//! Decides which line breaks end a statement, and which brackets were left open.

use super::lexer::{Lexeme, Token};

/// Tokens in which every `Newline` separates statements.
pub struct Lines {
    pub lexemes: Vec<Lexeme>,
    /// The offsets of the brackets that are never closed, in order. Each has been given a closer
    /// of no width where its statement seems to end, so every opener in `lexemes` has one.
    pub unclosed: Vec<usize>,
}

struct Open {
    closer: Token,
    closed: bool,
    /// The indentation of the line that it stands on.
    indent: usize,
    /// Whether a later line within it is indented further.
    indents: bool,
}

pub fn lines(raw: &[Lexeme], text: &str) -> Lines {
    let paired = pair_brackets(raw);
    let mut lexemes: Vec<Lexeme> = Vec::with_capacity(raw.len());
    let mut unclosed = Vec::new();
    let mut open: Vec<Open> = Vec::new();
    let mut indent = raw.first().map_or(0, |first| indentation(text, first));
    for (at, &lexeme) in raw.iter().enumerate() {
        if lexeme.token == Token::Newline {
            let (previous, line) = (raw[at - 1].token, &raw[at + 1..]);
            let Some(next) = line.first() else { break };
            indent = indentation(text, next);
            while let Some(left) = open.pop_if(|open| open.is_left_at(previous, line, indent)) {
                close(&mut lexemes, &left);
            }
            if let Some(innermost) = open.last_mut() {
                innermost.indents |= indent > innermost.indent;
            }
            let in_list = open.last().is_some_and(|open| open.closer != Token::CloseCurly);
            let previous = lexemes.last().map_or(previous, |last| last.token);
            if !in_list && separates(previous, line) {
                lexemes.push(lexeme);
            }
        } else if let Some(closer) = lexeme.token.closer() {
            open.push(Open { closer, closed: paired[at], indent, indents: false });
            unclosed.extend((!paired[at]).then_some(lexeme.start));
            lexemes.push(lexeme);
        } else if paired[at] {
            while let Some(left) = open.pop().filter(|open| !open.closed) {
                close(&mut lexemes, &left);
            }
            lexemes.push(lexeme);
        } else if lexeme.token.is_closer() {
            lexemes.push(Lexeme { token: Token::Foreign, ..lexeme });
        } else {
            lexemes.push(lexeme);
        }
    }
    open.iter().rev().for_each(|left| close(&mut lexemes, left));
    Lines { lexemes, unclosed }
}

impl Open {
    /// Whether this bracket is never closed, and `line` seems to lie outside it.
    fn is_left_at(&self, previous: Token, line: &[Lexeme], indent: usize) -> bool {
        let first = line[0].token;
        if self.closed {
            false
        } else if self.closer == Token::CloseCurly {
            first.is_top_level() || (self.indents && indent <= self.indent)
        } else {
            let mut tokens = line.iter().map(|l| l.token).take_while(|&t| t != Token::Newline);
            starts_statement(line)
                || tokens.any(|token| token == Token::Tilde)
                || (indent <= self.indent && previous.ends_value() && !first.is_infix())
        }
    }
}

fn close(lexemes: &mut Vec<Lexeme>, open: &Open) {
    let end = lexemes.last().map_or(0, |last| last.end);
    lexemes.push(Lexeme { token: open.closer, start: end, end });
}

fn indentation(text: &str, first: &Lexeme) -> usize {
    text[..first.start].bytes().rev().take_while(|byte| matches!(byte, b' ' | b'\t')).count()
}

/// Whether a line break outside `( )` and `[ ]` ends a statement.
fn separates(previous: Token, line: &[Lexeme]) -> bool {
    use Token::*;
    if previous == OpenCurly || matches!(line[0].token, Else | CloseCurly) {
        return false;
    }
    let goes_on = previous.is_infix()
        || matches!(previous, Bang | Comma | Colon | Assign | PlusAssign | Tilde);
    !goes_on || starts_statement(line)
}

/// Whether `line` cannot be the rest of an expression, even one that takes a keyword for a name.
fn starts_statement(line: &[Lexeme]) -> bool {
    use Token::*;
    let [first, second, ..] = line else { return false };
    match (first.token, second.token) {
        (Target, PlusAssign) | (Let, OpenRound) | (Export, Fn) | (Use, Text) => true,
        (Wavefunction, Minus) | (Potential, Minus) => true,
        (keyword, Name) => keyword == Let || keyword.is_top_level(),
        _ => false,
    }
}

/// For each token, whether it is a bracket that has a partner.
fn pair_brackets(raw: &[Lexeme]) -> Vec<bool> {
    // A closer looks this far out for its partner, which keeps the pass linear.
    const REACH: usize = 16;
    let mut paired = vec![false; raw.len()];
    let mut open: Vec<usize> = Vec::new();
    for (at, lexeme) in raw.iter().enumerate() {
        let token = lexeme.token;
        if token.closer().is_some() {
            open.push(at);
        } else if token.is_closer() {
            let mut outwards = open.iter().rev().take(REACH);
            if let Some(skipped) = outwards.position(|&o| raw[o].token.closer() == Some(token)) {
                let depth = open.len() - 1 - skipped;
                (paired[open[depth]], paired[at]) = (true, true);
                open.truncate(depth);
            }
        } else if token == Token::Newline && starts_statement(&raw[at + 1..]) {
            // No statement stands in a list, so a stray closer further on is not its partner.
            while open.pop_if(|o| raw[*o].token != Token::OpenCurly).is_some() {}
        }
    }
    paired
}
