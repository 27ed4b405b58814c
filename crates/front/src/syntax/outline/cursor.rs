//! What stands at one place in a file, and what could.

use std::ops::Range;

use super::Outline;
use crate::syntax::lexer::Token;

/// What the grammar takes at some place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    Statement,
    Expression,
    Distribution,
    Type,
    /// A new name, or the inside of a comment, string or number.
    Nothing,
}

/// A call whose brackets are around some place.
pub struct OpenCall {
    pub name: Range<usize>,
    /// From 0.
    pub argument: usize,
    /// The name of that argument, if it is given one.
    pub named: Option<Range<usize>>,
}

impl Outline {
    /// How many tokens end by `offset`, leaving out closers that the text lacks.
    fn count_before(&self, offset: usize) -> usize {
        let ended = &self.lexemes[..self.lexemes.partition_point(|lexeme| lexeme.end <= offset)];
        ended.iter().rposition(|lexeme| lexeme.start < lexeme.end).map_or(0, |last| last + 1)
    }

    /// The name or keyword that holds or ends at `offset`.
    pub fn word_at(&self, offset: usize) -> Option<Range<usize>> {
        let next = self.lexemes.partition_point(|lexeme| lexeme.end < offset);
        let mut near = self.lexemes[next..].iter().take_while(|lexeme| lexeme.start <= offset);
        let word = near.find(|lexeme| lexeme.token == Token::Name || lexeme.token.is_keyword())?;
        Some(word.start..word.end)
    }

    /// The token that follows a word.
    fn after(&self, word: &Range<usize>) -> Option<Token> {
        self.token(self.count_before(word.end))
    }

    pub fn is_called(&self, word: &Range<usize>) -> bool {
        self.after(word) == Some(Token::OpenRound)
    }

    /// Whether a word is the `lower` of `f(lower = 0)`.
    pub fn names_argument(&self, word: &Range<usize>) -> bool {
        let before = self.count_before(word.start).checked_sub(1).and_then(|at| self.token(at));
        self.after(word) == Some(Token::Assign)
            && matches!(before, Some(Token::OpenRound | Token::Comma))
    }

    /// What a word that starts at `offset` may be.
    pub fn expected(&self, text: &str, offset: usize) -> Expected {
        use Token::*;
        let count = self.count_before(offset);
        let gap = &text[count.checked_sub(1).map_or(0, |last| self.lexemes[last].end)..offset];
        let within = self.lexemes[count..].iter().find(|next| next.end > offset);
        let within = within.filter(|next| next.start < offset);
        if within.is_some() || gap.rsplit(['\r', '\n']).next().is_some_and(|own| own.contains('#'))
        {
            return Expected::Nothing;
        }
        let Some(last) = count.checked_sub(1) else { return Expected::Statement };
        let is_formal = |at: usize| {
            let keyword = self.parents[at].and_then(|list| self.token(list.checked_sub(2)?));
            matches!(keyword, Some(Fn | Dist))
        };
        match self.lexemes[last].token {
            Tilde => Expected::Distribution,
            Colon if is_formal(last) => Expected::Type,
            Colon if last >= 2 && matches!(self.token(last - 2), Some(Data | Param | Walker)) => {
                Expected::Type
            }
            Data | Param | Walker | Let | Output | Fn | Dist | For | Scan | Use => {
                Expected::Nothing
            }
            Int(_) | Real(_) | Foreign if gap.is_empty() => Expected::Nothing,
            Newline | OpenCurly => Expected::Statement,
            // The last line break of a file or block is not among the tokens.
            token if gap.contains(['\r', '\n']) && (token.ends_value() || token == Text) => {
                Expected::Statement
            }
            _ => Expected::Expression,
        }
    }

    pub fn call_at(&self, offset: usize) -> Option<OpenCall> {
        let count = self.count_before(offset);
        let mut around =
            std::iter::successors(*self.parents.get(count)?, |&open| self.parents[open]);
        let is = |at: usize, token| self.token(at) == Some(token);
        let list = around
            .find(|&open| open > 0 && is(open - 1, Token::Name) && is(open, Token::OpenRound))?;
        let passed = self.siblings(list + 1).take_while(|&at| at < count);
        let commas: Vec<_> = passed.filter(|&at| is(at, Token::Comma)).collect();
        let first = commas.last().unwrap_or(&list) + 1;
        let named = is(first + 1, Token::Assign).then(|| self.bytes(first));
        Some(OpenCall { name: self.bytes(list - 1), argument: commas.len(), named })
    }
}
