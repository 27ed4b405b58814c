//! Bounds the height of a statement's tree before it is built, since later passes recurse.

use super::lexer::{Lexeme, Token};

/// No syntax tree is higher than this.
pub const MAX_DEPTH: usize = 2048;

/// The levels charged for a bracket or an `else`, which cost a pass more stack than an operator.
const NESTING: usize = 4;

/// The contents of one bracket. An item's height is at most its loose operators (`+` and looser)
/// plus its highest term, and a term's is at most its tight operators plus its highest bracket.
#[derive(Default)]
struct Level {
    highest_item: usize,
    loose: usize,
    highest_term: usize,
    tight: usize,
    highest_bracket: usize,
}

impl Level {
    fn term(&self) -> usize {
        self.highest_term.max(self.tight + self.highest_bracket)
    }

    fn height(&self) -> usize {
        self.highest_item.max(self.loose + self.term())
    }
}

/// The token at which `statement` grows too deep, if it does.
pub fn too_deep(statement: &[Lexeme]) -> Option<&Lexeme> {
    use Token::*;
    let mut outer: Vec<Level> = Vec::new();
    let mut level = Level::default();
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
            Comma | Newline => level = Level { highest_item: level.height(), ..Level::default() },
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
        level.height().max(outer.len() * NESTING) > MAX_DEPTH
    })
}
