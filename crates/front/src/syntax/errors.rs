//! Words a parse failure for someone who is writing a model.

use super::habits;
use super::lexer::{Lexeme, Token};
use super::parser::Context;
use crate::diagnostic::{Diagnostic, Literal};
use crate::source::Span;

/// A line that does not parse.
pub struct ParseFailure<'a> {
    pub cx: &'a Context<'a>,
    /// Never empty.
    pub line: &'a [Lexeme],
    /// The position of the token that does not fit, or the line's length if it ends too soon.
    pub at: usize,
    /// The grammar's terminals that would have fitted, in quotes.
    pub expected: &'a [String],
    /// Whether the line stands within `{ }`.
    pub nested: bool,
}

impl ParseFailure<'_> {
    pub fn token(&self, at: usize) -> Option<Token> {
        self.line.get(at).map(|lexeme| lexeme.token)
    }

    pub fn spelling(&self, at: usize) -> &str {
        self.line.get(at).map_or("", |lexeme| self.cx.spelling(lexeme))
    }

    /// The span of a token, or of the last one where the line has ended.
    pub fn span(&self, at: usize) -> Span {
        let at = at.min(self.line.len() - 1);
        let at = at - usize::from(at > 0 && self.line[at].token == Token::Newline);
        self.cx.span_of(&self.line[at])
    }

    pub fn expects(&self, terminal: &str) -> bool {
        self.expected.iter().any(|quoted| quoted.trim_matches('"') == terminal)
    }

    /// Whether a `{` is due as part of a construct, and not just as one way to start a value.
    pub fn expects_body(&self) -> bool {
        self.expects("{") && !self.expects("int")
    }

    /// The position of the innermost bracket that is open at the fault.
    pub fn open_bracket(&self) -> Option<usize> {
        let mut depth = 0;
        self.line[..self.at].iter().rposition(|lexeme| {
            depth += lexeme.token.nesting();
            depth > 0
        })
    }

    /// The token before the fault.
    pub fn previous(&self) -> Option<Token> {
        self.token(self.at.checked_sub(1)?)
    }

    /// An error at the token at `at`.
    pub fn error(&self, code: Literal, at: usize, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(code, message).label(self.span(at), "here")
    }
}

pub fn explain(fault: &ParseFailure) -> Diagnostic {
    literal(fault)
        .or_else(|| habits::recognise(fault))
        .or_else(|| keyword(fault))
        .or_else(|| misplaced(fault))
        .unwrap_or_else(|| unexpected(fault))
}

/// `rest` starts at a bracket that is never closed.
pub fn unclosed(cx: &Context, rest: &[Lexeme]) -> Diagnostic {
    let innermost = rest.iter().take_while(|lexeme| lexeme.token.closer().is_some());
    let opener = innermost.filter(|lexeme| cx.is_unclosed(lexeme)).last().unwrap_or(&rest[0]);
    let closer = match opener.token {
        Token::OpenRound => ")",
        Token::OpenSquare => "]",
        _ => "}",
    };
    let message = format!("this `{}` is never closed", cx.spelling(opener));
    let error =
        Diagnostic::error("syntax::bracket", message).label(cx.span_of(opener), "opened here");
    let is_stray = |lexeme: &&Lexeme| {
        lexeme.token == Token::Foreign && matches!(cx.spelling(lexeme), ")" | "]" | "}")
    };
    match rest.iter().find(is_stray) {
        Some(stray) => error.label(cx.span_of(stray), format!("should this be `{closer}`?")),
        None => error.help(format!("add a `{closer}` where it should end")),
    }
}

/// A number or string that is malformed.
fn literal(fault: &ParseFailure) -> Option<Diagnostic> {
    let text = fault.spelling(fault.at);
    if fault.token(fault.at) != Some(Token::Foreign) {
        return None;
    }
    let (message, help) = if text.bytes().all(|byte| byte.is_ascii_digit()) {
        let help = "an `int` has 64 bits; add `.0` to make it a real";
        ("this number is too large for an `int`", help)
    } else if text.parse::<f64>().is_ok() {
        ("this number is too large for a `real`", "reals end near 1.8e308; infinity is `inf`")
    } else if !text.starts_with('"') {
        return None;
    } else if text.replace("\\\\", "").replace("\\\"", "").contains('\\') {
        ("this string has an unknown escape", r#"write `\\` for a backslash and `\"` for a quote"#)
    } else {
        ("this string is never closed", "a string ends with `\"` on the line where it starts")
    };
    Some(fault.error("syntax::literal", fault.at, message).help(help))
}

/// A keyword where a name was meant.
fn keyword(fault: &ParseFailure) -> Option<Diagnostic> {
    use Token::*;
    let follows_name = |token: Token| {
        token.is_infix() || token.is_closer() || matches!(token, Tilde | Comma | OpenSquare)
    };
    let found = fault.token(fault.at);
    let at = if found.is_some_and(Token::is_keyword) && fault.expects("name") {
        let starts_statement = fault.at == 0 && !fault.token(1).is_none_or(follows_name);
        let goes_on = fault.expects("int") && fault.token(fault.at + 1) == Some(Name);
        (!starts_statement && !goes_on).then_some(fault.at)?
    } else if fault.at == 1 && fault.line[0].token.is_keyword() {
        (matches!(found, Some(Tilde | OpenSquare))).then_some(0)?
    } else if fault.previous() == Some(Scan) {
        fault.at - 1
    } else {
        return None;
    };
    let word = fault.spelling(at);
    let help = if fault.line[0].token == Data && at == 1 {
        format!(
            "choose another name and say where it comes from: `data {word}_: TYPE from \"{word}\"`"
        )
    } else {
        format!("choose another name, such as `{word}_`")
    };
    let message = format!("`{word}` is a keyword, so it cannot be a name");
    let error = Diagnostic::error("syntax::keyword", message);
    Some(error.label(fault.span(at), "a keyword").help(help))
}

/// Pieces of the language in a place where they cannot stand.
fn misplaced(fault: &ParseFailure) -> Option<Diagnostic> {
    use Token::*;
    let (first, found) = (fault.line[0].token, fault.token(fault.at));
    let (previous, word) = (fault.previous(), fault.spelling(fault.at));
    let after_value = previous.is_some_and(Token::ends_value);
    let gives_value = fault.expects("+") || (fault.at > 3 && matches!(first, Let | Output));
    let go_on = "to go on from the line before, end that line with the operator";
    let in_block = "a block is any number of `let` lines and then one expression, its value";
    let (message, help): (String, &str) = match found {
        Some(Foreign) if matches!(word, ")" | "]" | "}") => {
            let error =
                Diagnostic::error("syntax::bracket", format!("this `{word}` closes nothing"));
            return Some(error.label(fault.span(fault.at), "no bracket of this kind is open"));
        }
        Some(token) if fault.at == 0 && token.is_top_level() => (
            format!("`{word}` stands only at the top level of a file"),
            "move it out of the braces; an array takes the place of one declaration per iteration",
        ),
        Some(For | Target) if fault.at == 0 => {
            (format!("`{word}` cannot stand in a block that gives a value"), in_block)
        }
        Some(Tilde) if fault.nested && fault.expects("}") => {
            ("`~` cannot stand in a block that gives a value".into(), in_block)
        }
        Some(Else) if !fault.expects_body() => {
            ("this `else` follows no `if`".into(), "write `if COND { … } else { … }`")
        }
        Some(token) if token.is_comparison() && after_value && fault.expects("+") => {
            ("comparisons do not chain".into(), "write `a < b && b < c`")
        }
        Some(token) if fault.at == 0 && token.is_infix() => {
            (format!("a line cannot start with `{word}`"), go_on)
        }
        Some(Newline) if fault.expects_body() => {
            ("the `{` is on the next line".into(), "move it up to the end of this line")
        }
        Some(Colon) if after_value && gives_value && !fault.expects_body() => (
            "a range stands only in a loop or a subscript".into(),
            "for an array of the numbers, write `[i for i in A:B]`",
        ),
        Some(Assign) if fault.expects("==") && fault.expects_body() => {
            ("`=` does not compare".into(), "write `==`")
        }
        Some(CloseSquare) if previous == Some(Colon) => {
            ("this range has no end".into(), "give both ends, as in `a[2:N]`")
        }
        Some(OpenRound) if first == Output && fault.at == 1 => (
            "an `output` has one name".into(),
            "take the tuple apart with `let (a, b) = …`, and give each part an `output` of its own",
        ),
        Some(Comma) if fault.nested && fault.expects("}") && fault.open_bracket().is_none() => {
            ("a block has only one value".into(), "an array is written `[a, b]`")
        }
        None if fault.nested && first == Let && fault.expects("newline") => {
            ("this block ends without a value".into(), in_block)
        }
        None if fault.nested && fault.expects("}") => {
            ("this expression is not the last line of its block".into(), in_block)
        }
        None if fault.expects("~") && fault.expects("+") => {
            let help =
                "give it a distribution with `~`, name it with `let`, or add it with `target +=`";
            ("this expression is not a statement".into(), if first == Minus { go_on } else { help })
        }
        _ if fault.expected.len() == 1 && fault.expects("else") => (
            "an `if` that gives a value needs an `else`".into(),
            "write `if COND { A } else { B }`",
        ),
        _ => return None,
    };
    Some(fault.error("syntax::unexpected", fault.at, message).help(help))
}

fn unexpected(fault: &ParseFailure) -> Diagnostic {
    let wanted = wanted(fault);
    let span = fault.span(fault.at);
    let error = |message: String| Diagnostic::error("syntax::unexpected", message);
    let word = fault.spelling(fault.at);
    match fault.token(fault.at) {
        None | Some(Token::Newline) => error(format!("this line ends too soon: expected {wanted}"))
            .label(span, "something is missing after this"),
        Some(Token::Foreign) => {
            let code = word.chars().next().map_or(0, u32::from);
            let shown = if word.bytes().all(|byte| byte.is_ascii_graphic()) {
                format!("`{word}`")
            } else {
                format!("the character `{}` (U+{code:04X})", word.escape_debug())
            };
            error(format!("{shown} has no meaning in a model"))
                .label(span, format!("expected {wanted}"))
        }
        Some(_) if word.is_empty() => error(format!("expected {wanted}")).label(span, "here"),
        Some(_) => error(format!("expected {wanted}, but found `{word}`")).label(span, "here"),
    }
}

/// What should have stood at the fault, as one phrase.
fn wanted(fault: &ParseFailure) -> &'static str {
    let bracket = fault.open_bracket().and_then(|at| fault.token(at));
    let (first, previous) = (fault.line[0].token, fault.previous());
    let expects = |terminal| fault.expects(terminal);
    match previous {
        _ if expects("target") => "a statement",
        _ if expects("int") => "a value",
        Some(Token::Tilde) => "a distribution, such as `normal(0, 1)`",
        Some(Token::Colon) if expects("name") => "a type, such as `real` or `int[N]`",
        Some(Token::Use) => "a file's name in double quotes",
        _ if expects("text") => "a column's name in double quotes",
        Some(Token::Export) => "`fn`",
        Some(Token::Target) => "`+=`",
        _ if expects("name") && !previous.is_some_and(Token::is_closer) => "a name",
        _ if expects("in") => "`in` and a range, such as `1:N`",
        _ if expects("|") => "`|` between the value and the arguments",
        _ if expects("+") && expects(":") && !expects("]") => "`:` and the end of the range",
        _ if expects("+") && expects("from") => "`from` and the starting state",
        _ if fault.expects_body() => "`{`",
        _ if fault.expected.len() == 1 && expects(":") => "`:` and a type, such as `real[N]`",
        _ if fault.expected.len() == 1 && expects("=") => "`=` and a value",
        _ if fault.expected.len() == 1 && expects("(") => "arguments in `( )`",
        _ if fault.expected.len() == 1 && expects(",") => "`,` and another name",
        _ if bracket == Some(Token::OpenRound) && expects("+") => "an operator, `,` or `)`",
        _ if bracket == Some(Token::OpenSquare) && expects("+") => "an operator, `,` or `]`",
        _ if bracket == Some(Token::OpenRound) => "`,` or `)`",
        _ if bracket == Some(Token::OpenSquare) => "`,` or `]`",
        _ if expects("~") && matches!(first, Token::Param | Token::Walker) => {
            "`~` and a prior, or the end of the line"
        }
        _ if expects("~") => "an operator, or `~` and a distribution",
        _ if expects("+") => "an operator or the end of the line",
        _ => "the end of the line",
    }
}
