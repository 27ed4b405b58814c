//! What the tokens alone say of some text, which may be a line that is being typed.

use std::ops::Range;

use super::lexer::{Token, lex};
use super::limits::MOST_OPEN;

/// The keywords that start a statement, and the rest, separated by spaces.
pub const STATEMENT_WORDS: &str = "data param let output target for fn dist use shard replicate \
                                   export walker wavefunction potential antisymmetric";
pub const OTHER_WORDS: &str = "if else scan in from";

/// How a stretch of text is coloured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Plain,
    Keyword,
    Call,
    Literal,
    Comment,
}

/// All of `text`, in pieces.
pub fn classify(text: &str) -> Vec<(Class, &str)> {
    let (lexemes, mut pieces, mut done) = (lex(text), Vec::new(), 0);
    let gap = |bytes: Range<usize>| {
        let gap = &text[bytes];
        (if gap.contains('#') { Class::Comment } else { Class::Plain }, gap)
    };
    for (at, lexeme) in lexemes.iter().enumerate() {
        let is_called = lexemes.get(at + 1).is_some_and(|next| next.token == Token::OpenRound);
        let class = match lexeme.token {
            Token::Name if is_called => Class::Call,
            Token::Int(_) | Token::Real(_) | Token::Text => Class::Literal,
            token if token.is_keyword() || token == Token::Tilde => Class::Keyword,
            _ => Class::Plain,
        };
        pieces.extend([gap(done..lexeme.start), (class, &text[lexeme.start..lexeme.end])]);
        done = lexeme.end;
    }
    pieces.push(gap(done..text.len()));
    pieces
}

/// Each token as it is spelt, apart from line breaks.
pub fn words(text: &str) -> Vec<&str> {
    let lexemes = lex(text).into_iter().filter(|lexeme| lexeme.token != Token::Newline);
    lexemes.map(|lexeme| &text[lexeme.start..lexeme.end]).collect()
}

/// Whether the text stops in a bracket, after an operator, or before an `else` that must come.
pub fn is_unfinished(text: &str) -> bool {
    use Token::*;
    let mut tokens: Vec<_> = lex(text).iter().map(|lexeme| lexeme.token).collect();
    tokens.retain(|&token| token != Newline);
    let count = |is: fn(Token) -> bool| tokens.iter().filter(|&&token| is(token)).count();
    let open = count(|token| token.closer().is_some()).saturating_sub(count(Token::is_closer));
    match tokens[..] {
        [] => false,
        // Nothing that follows could mend a statement that is too deep.
        _ if open > 0 => open <= MOST_OPEN,
        [Let | Output | Target, .., CloseCurly] => {
            count(|token| token == If) > count(|token| token == Else)
        }
        [.., last] => last.is_infix() || matches!(last, Comma | Assign | PlusAssign | Tilde | Else),
    }
}

/// Whether the text, sound or not, is meant as a statement and not as an expression.
pub fn looks_like_statement(text: &str) -> bool {
    use Token::*;
    let (lexemes, mut depth) = (lex(text), 0);
    lexemes.iter().enumerate().any(|(at, lexeme)| {
        let token = lexeme.token;
        depth += token.nesting();
        matches!(token, Tilde | Target)
            || (at == 0 && token.is_keyword() && !matches!(token, If | Scan))
            || (depth == 0 && matches!(token, Assign | PlusAssign) && lexemes[0].token != Scan)
    })
}

/// Whether a whole text is one name.
pub fn is_name(text: &str) -> bool {
    matches!(&lex(text)[..], [only] if only.token == Token::Name && only.end - only.start == text.len())
}
