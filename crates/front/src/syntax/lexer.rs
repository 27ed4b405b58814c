//! Text to tokens. Lexing never fails: what is not of the language is a [`Token::Foreign`].

use logos::Logos;

/// Declares the tokens, given those that have one spelling.
macro_rules! tokens {
    ($($variant:ident = $spelling:tt,)*) => {
        #[derive(Logos, Clone, Copy, Debug, PartialEq)]
        #[logos(skip r"[ \t\x0C]+")]
        #[logos(skip(r"#[^\r\n]*", allow_greedy = true))]
        pub enum Token {
            #[regex(r"[\p{L}_][\p{L}\p{M}\p{N}_]*")]
            Name,
            #[regex("[0-9]+", |lexer| lexer.slice().parse().ok())]
            Int(i64),
            #[regex(r"([0-9]+\.[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+", real)]
            Real(f64),
            #[token("\"", text)]
            Text,
            #[regex(r"\r\n?|\n")]
            Newline,
            /// Other languages' operators are lexed whole, so that the error can translate them.
            #[regex(r"\*\*|\.[*/^]|%[*/]?%|[-*/]=")]
            #[token("/*", block_comment)]
            Foreign,
            /// Stands in for a statement whose error has been reported, by its number.
            Broken(usize),
            /// A keyword only at the start of a line and before a name, where no name could stand.
            Antisymmetric,
            $(#[token($spelling)] $variant,)*
        }
    };
}

tokens! {
    Data = "data",
    Param = "param",
    Walker = "walker",
    Let = "let",
    Output = "output",
    Target = "target",
    Fn = "fn",
    Dist = "dist",
    Export = "export",
    Use = "use",
    For = "for",
    In = "in",
    If = "if",
    Else = "else",
    Scan = "scan",
    From = "from",
    Wavefunction = "wavefunction",
    Potential = "potential",
    Shard = "shard",
    Replicate = "replicate",

    OpenRound = "(",
    CloseRound = ")",
    OpenSquare = "[",
    CloseSquare = "]",
    OpenCurly = "{",
    CloseCurly = "}",
    Comma = ",",
    Colon = ":",
    Assign = "=",
    PlusAssign = "+=",
    Tilde = "~",
    Bar = "|",
    Or = "||",
    And = "&&",
    Equal = "==",
    NotEqual = "!=",
    Less = "<",
    LessEqual = "<=",
    Greater = ">",
    GreaterEqual = ">=",
    Plus = "+",
    Minus = "-",
    Star = "*",
    Slash = "/",
    DoubleSlash = "//",
    Percent = "%",
    At = "@",
    Bang = "!",
    Caret = "^",
}

fn real(lexer: &mut logos::Lexer<Token>) -> Option<f64> {
    lexer.slice().parse().ok().filter(|value: &f64| value.is_finite())
}

/// Takes the rest of a string, and says whether it is closed and its escapes are known.
fn text(lexer: &mut logos::Lexer<Token>) -> bool {
    let rest = lexer.remainder().as_bytes();
    let (mut length, mut known) = (0, true);
    loop {
        match rest[length..] {
            [b'\\', b'\\' | b'"', ..] => length += 2,
            [b'"', ..] => break lexer.bump(length + 1),
            [] | [b'\r' | b'\n', ..] => {
                lexer.bump(length);
                return false;
            }
            [byte, ..] => {
                known &= byte != b'\\';
                length += 1;
            }
        }
    }
    known
}

fn block_comment(lexer: &mut logos::Lexer<Token>) {
    let rest = lexer.remainder();
    lexer.bump(rest.find("*/").map_or(rest.len(), |at| at + 2));
}

impl Token {
    /// Whether this keyword starts a statement that stands only at the top level.
    pub fn is_top_level(self) -> bool {
        use Token::*;
        matches!(self, Data | Param | Walker | Output | Fn | Dist | Export | Use)
            || matches!(self, Wavefunction | Potential | Antisymmetric | Shard | Replicate)
    }

    pub fn is_keyword(self) -> bool {
        use Token::*;
        self.is_top_level() || matches!(self, Let | Target | For | In | If | Else | Scan | From)
    }

    pub fn is_comparison(self) -> bool {
        use Token::*;
        matches!(self, Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual)
    }

    pub fn is_infix(self) -> bool {
        use Token::*;
        self.is_comparison()
            || matches!(self, Or | And | Plus | Minus | Caret)
            || matches!(self, Star | Slash | DoubleSlash | Percent | At)
    }

    /// The bracket that closes this one, if it opens one.
    pub fn closer(self) -> Option<Token> {
        match self {
            Token::OpenRound => Some(Token::CloseRound),
            Token::OpenSquare => Some(Token::CloseSquare),
            Token::OpenCurly => Some(Token::CloseCurly),
            _ => None,
        }
    }

    pub fn is_closer(self) -> bool {
        matches!(self, Token::CloseRound | Token::CloseSquare | Token::CloseCurly)
    }

    /// What it adds to the number of open brackets.
    pub fn nesting(self) -> i32 {
        i32::from(self.closer().is_some()) - i32::from(self.is_closer())
    }

    pub fn ends_value(self) -> bool {
        self.is_closer() || matches!(self, Token::Name | Token::Int(_) | Token::Real(_))
    }
}

/// A token and the bytes that it covers.
#[derive(Clone, Copy, Debug)]
pub struct Lexeme {
    pub token: Token,
    pub start: usize,
    pub end: usize,
}

/// The tokens of `text`, with one `Newline` for each run of line breaks after a token.
pub fn lex(text: &str) -> Vec<Lexeme> {
    let mut lexer = Token::lexer(text);
    if text.starts_with('\u{feff}') {
        lexer.bump('\u{feff}'.len_utf8());
    }
    let mut lexemes: Vec<Lexeme> = Vec::with_capacity(text.len() / 3);
    for (token, span) in lexer.spanned() {
        let token = token.unwrap_or(Token::Foreign);
        if matches!(token, Token::Name | Token::OpenSquare)
            && let [before @ .., first] = &mut lexemes[..]
            && ends_line(before)
            && &text[first.start..first.end] == "antisymmetric"
            && (token == Token::Name || has_walker_but_no_such_name(text, before))
        {
            first.token = Token::Antisymmetric;
        }
        if !(token == Token::Newline && ends_line(&lexemes)) {
            lexemes.push(Lexeme { token, start: span.start, end: span.end });
        }
    }
    lexemes
}

/// Whether `antisymmetric [a, b]` after these lexemes lists particles, and is not an element of a variable.
fn has_walker_but_no_such_name(text: &str, lexemes: &[Lexeme]) -> bool {
    let has = |word| lexemes.iter().any(|lexeme| &text[lexeme.start..lexeme.end] == word);
    has("walker") && !has("antisymmetric")
}

fn ends_line(lexemes: &[Lexeme]) -> bool {
    lexemes.last().is_none_or(|last| last.token == Token::Newline)
}
