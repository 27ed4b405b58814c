//! Bounds on a text, and on each statement's tree before it is built, since later stages recurse.

use super::lexer::{Lexeme, Token};
use super::parser::Context;
use crate::diagnostic::Diagnostic;
use crate::source::MOST_BYTES;

const MOST_LINES: usize = 50_000;
/// No syntax tree is higher than this.
const MAX_DEPTH: usize = 2048;
/// Between round brackets. Arguments are compared in pairs.
const MOST_ITEMS: usize = 4096;
/// In bytes. A variable's name is repeated for each of its columns, and is also a folder's.
const LONGEST_NAME: usize = 255;

/// The levels charged for a bracket or an `else`, which cost a pass more stack than an operator.
const NESTING: usize = 4;

/// No statement has more brackets open at once.
pub const MOST_OPEN: usize = MAX_DEPTH / NESTING;

/// Of all the files of one model.
#[derive(Clone, Default)]
pub struct Length {
    bytes: usize,
    lines: usize,
}

impl Length {
    pub fn add(&mut self, text: &str) -> Result<(), Diagnostic> {
        self.bytes += text.len();
        self.lines += text.lines().count().max(text.matches('\r').count());
        if self.bytes <= MOST_BYTES && self.lines <= MOST_LINES {
            return Ok(());
        }
        let help = format!(
            "with the files that it uses, it may have {MOST_LINES} lines and {} MiB; numbers \
             belong in a data file, and a loop or an array does the work of many statements",
            MOST_BYTES >> 20
        );
        Err(Diagnostic::error("limit::source", "the model's text is too long").help(help))
    }
}

/// The error for a statement that is past a limit.
pub fn fault(cx: &Context, statement: &[Lexeme]) -> Option<Diagnostic> {
    let is_long =
        |name: &&Lexeme| name.token == Token::Name && name.end - name.start > LONGEST_NAME;
    let (error, lexeme) = if let Some(lexeme) = too_deep(statement) {
        let error =
            Diagnostic::error("syntax::too_deep", "this statement is nested or chained too deeply");
        (error.help("name its parts with `let`, or write a long sum as `sum([a, b, c])`"), lexeme)
    } else if let Some(lexeme) = too_wide(statement) {
        let message = format!("there are more than {MOST_ITEMS} items between round brackets");
        (Diagnostic::error("syntax::too_long", message).help("put them in an array"), lexeme)
    } else {
        let name = statement.iter().find(is_long)?;
        let message = format!("a name is longer than {LONGEST_NAME} bytes");
        (Diagnostic::error("syntax::too_long", message).help("shorten it"), name)
    };
    Some(error.label(cx.span_of(lexeme), "the limit is passed here"))
}

/// The comma at which a list in round brackets grows too long, if one does.
fn too_wide(statement: &[Lexeme]) -> Option<&Lexeme> {
    let mut open: Vec<(Token, usize)> = Vec::new();
    statement.iter().find(|lexeme| {
        match (lexeme.token, open.last_mut()) {
            (Token::Comma, Some((Token::OpenRound, commas))) => *commas += 1,
            (token, _) if token.closer().is_some() => open.push((token, 0)),
            (token, _) if token.is_closer() => drop(open.pop()),
            _ => {}
        }
        open.last().is_some_and(|&(_, commas)| commas >= MOST_ITEMS)
    })
}

/// The contents of one bracket. An item's height is at most its loose operators (`+` and looser)
/// plus its highest term, and a term's is at most its tight operators plus its highest bracket.
#[derive(Default)]
struct Heights {
    highest_item: usize,
    loose: usize,
    highest_term: usize,
    tight: usize,
    highest_bracket: usize,
}

impl Heights {
    fn term(&self) -> usize {
        self.highest_term.max(self.tight + self.highest_bracket)
    }

    fn height(&self) -> usize {
        self.highest_item.max(self.loose + self.term())
    }
}

/// The token at which `statement` grows too deep, if it does.
fn too_deep(statement: &[Lexeme]) -> Option<&Lexeme> {
    use Token::*;
    let mut outer: Vec<Heights> = Vec::new();
    let mut level = Heights::default();
    let mut after_value = false;
    statement.iter().find(|lexeme| {
        let token = lexeme.token;
        match token {
            OpenRound | OpenSquare | OpenCurly => {
                level.tight += 1;
                outer.push(std::mem::take(&mut level));
            }
            CloseRound | CloseSquare | CloseCurly => {
                let inner = level.height() + NESTING - 1;
                level = outer.pop().unwrap_or_default();
                level.highest_bracket = level.highest_bracket.max(inner);
            }
            Comma | Newline => {
                level = Heights { highest_item: level.height(), ..Heights::default() }
            }
            If | Scan => level.loose += NESTING,
            Star | Slash | DoubleSlash | Percent | At | Caret | Bang => level.tight += 1,
            Minus if !after_value => level.tight += 1,
            _ if token.is_infix() => {
                level.highest_term = level.term();
                (level.loose, level.tight, level.highest_bracket) = (level.loose + 1, 0, 0);
            }
            _ => {}
        }
        after_value = token.ends_value();
        level.height() > MAX_DEPTH || outer.len() > MOST_OPEN
    })
}
