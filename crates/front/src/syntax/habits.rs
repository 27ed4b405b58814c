//! Recognises Stan, R and Python in a line that does not parse, and says what to write instead.

use super::ast::Name;
use super::errors::ParseFailure;
use super::lexer::{Lexeme, Token};
use super::parser::Context;
use crate::diagnostic::Diagnostic;

const STAN_TYPES: [&str; 12] = [
    "real",
    "int",
    "vector",
    "row_vector",
    "matrix",
    "array",
    "simplex",
    "ordered",
    "positive_ordered",
    "cov_matrix",
    "corr_matrix",
    "cholesky_factor_corr",
];
const STAN_BLOCKS: [&str; 6] =
    ["data", "parameters", "model", "transformed", "generated", "functions"];

/// The position of the token to blame, the message and the help.
type Habit = (usize, String, &'static str);

pub fn recognise(fault: &ParseFailure) -> Option<Diagnostic> {
    let (at, message, help) = comment(fault)
        .or_else(|| opening(fault))
        .or_else(|| assignment(fault))
        .or_else(|| spelling(fault))?;
    Some(fault.error("syntax::foreign", at, message).help(help))
}

fn comment(fault: &ParseFailure) -> Option<Habit> {
    let help = "a comment starts with `#` and runs to the end of its line";
    if fault.spelling(fault.at).starts_with("/*") {
        return Some((fault.at, "`/*` does not start a comment".into(), help));
    }
    let seen = &fault.line[..fault.line.len().min(fault.at + 1)];
    let at = seen.iter().rposition(|lexeme| lexeme.token == Token::DoubleSlash)?;
    let is_word = |lexeme: &Lexeme| lexeme.token == Token::Name || lexeme.token.is_keyword();
    let prose = fault.at < fault.line.len() && seen[at + 1..].iter().all(is_word);
    prose.then(|| (at, "`//` divides; it does not start a comment".into(), help))
}

/// Another language's syntax, told from the first words of the line.
fn opening(fault: &ParseFailure) -> Option<Habit> {
    use Token::*;
    let (first, second) = (fault.spelling(0), fault.token(1));
    let opens_block = matches!(fault.token(fault.at), Some(OpenCurly | Newline))
        || fault.token(2) == Some(OpenCurly);
    let (message, help) = match first {
        _ if STAN_BLOCKS.contains(&first) && fault.at == 1 && opens_block => (
            "a model is not divided into blocks",
            "start each line with `data`, `param`, `let` or `output`, as in `data y: real[N]`",
        ),
        _ if is_stan_declaration(fault.cx, fault.line) => (
            "a declaration starts with what the name is for, and the type comes after the name",
            "write `data y: real[N]`, `param sigma: real(lower = 0)` or `let x = …`",
        ),
        "for" if second == Some(OpenRound) => {
            ("a loop's range takes no brackets", "write `for i in 1:N { … }`")
        }
        "for" if fault.spelling(3) == "range" => {
            ("a loop runs over a range `A:B`, with both ends", "write `for i in 1:N { … }`")
        }
        "def" | "function" if second == Some(Name) => {
            ("a function starts with `fn`", "write `fn f(a, b) { a + b }`")
        }
        "return" => ("there is no `return`", "the last line of a block is its value"),
        "while" => {
            ("there is no `while`", "use `for` for independent terms and `scan` for a recurrence")
        }
        "import" | "include" => {
            ("other files are brought in with `use`", "write `use \"other.bfm\"`")
        }
        "data" | "param" if fault.at == 2 && STAN_TYPES.contains(&fault.spelling(1)) => {
            ("the type comes after the name", "write `data y: real[N]` or `param mu: real`")
        }
        _ => return None,
    };
    Some((0, message.into(), help))
}

fn is_stan_declaration(cx: &Context, line: &[Lexeme]) -> bool {
    use Token::*;
    let [first, second, ..] = line else { return false };
    STAN_TYPES.contains(&cx.spelling(first))
        && matches!(second.token, Name | Less | OpenSquare)
        && line.iter().all(|lexeme| lexeme.token != Tilde)
}

fn arrow(line: &[Lexeme]) -> Option<usize> {
    line.windows(2).position(|pair| {
        (pair[0].token, pair[1].token) == (Token::Less, Token::Minus)
            && pair[0].end == pair[1].start
    })
}

fn assignment(fault: &ParseFailure) -> Option<Habit> {
    use Token::*;
    // `a<-1` is a comparison, so the arrow is known only by its place in a line that fails.
    let starts_with_name = fault.token(0) == Some(Name);
    let is_assignment = |&at: &usize| at == fault.at || (starts_with_name && at == 1);
    if let Some(at) = arrow(fault.line).filter(is_assignment) {
        return Some((at, "`<-` does not assign".into(), "write `let x = …`"));
    }
    let word = fault.spelling(fault.at);
    if !starts_with_name || fault.open_bracket().is_some() {
        return None;
    }
    let (message, help) = match word {
        "=" if fault.at == 1 => (
            format!("`{}` needs `let` to be given a value", fault.spelling(0)),
            "write `let x = …`; a name is given its value once and keeps it",
        ),
        "=" if fault.token(1) == Some(OpenSquare) => (
            "elements cannot be assigned one by one".into(),
            "build the whole array: `let x = [… for i in 1:N]`, or `scan` for a recurrence",
        ),
        "+=" | "-=" | "*=" | "/=" => (
            "a name keeps the value that it was given".into(),
            "use `sum` for a total, `scan` for a recurrence, or `target +=` for the log density",
        ),
        _ => return None,
    };
    Some((fault.at, message, help))
}

/// Another language's syntax, told from the token at fault.
fn spelling(fault: &ParseFailure) -> Option<Habit> {
    let word = fault.spelling(fault.at);
    let before = fault.at.checked_sub(1).map_or("", |at| fault.spelling(at));
    let help = match word {
        ";" => "a statement ends at the end of its line; remove the `;`",
        "**" | ".^" => "write `^` for a power",
        ".*" | "./" => "`*` and `/` already work element by element; `@` is the matrix product",
        "%*%" => "write `@` for the matrix product",
        "%%" => "write `%` for the remainder",
        "%/%" => "write `//` to divide and round down",
        "&" | "and" => "write `&&`",
        "or" => "write `||`",
        "|" if fault.expects("||") => {
            "write `||` for \"or\"; a log density is `logpdf(normal(0, 1), y)`"
        }
        "?" => "write `if COND { A } else { B }`",
        "'" if fault.expects("text") && before != ")" => "strings take double quotes",
        "'" => "write `transpose(M)`",
        "." | "$" => {
            "names hold letters, digits and `_`; `data x: real[N] from \"a.b\"` reads any column"
        }
        "\\" => {
            "a statement goes on after an operator or inside brackets; to solve, write `solve(A, b)`"
        }
        "elif" => "write `else if`",
        "-=" if before == "target" => "write `target += -(…)`",
        "<" if fault.expects("(") && STAN_TYPES.contains(&before) => {
            "write bounds as `real(lower = 0)`"
        }
        "T" if before == ")" => "write `truncated(DIST, lower = a, upper = b)`",
        ":" if fault.expects_body() => "a body stands in braces: `{ … }`",
        _ if before == "not" => {
            return Some((fault.at - 1, "`not` is not used here".into(), "write `!`"));
        }
        _ => return None,
    };
    Some((fault.at, format!("`{word}` is not used here"), help))
}

/// The names that a broken statement seems to declare, in this language or another.
pub fn declared_names(cx: &Context, statement: &[Lexeme]) -> Vec<Name> {
    let is_block = STAN_BLOCKS.contains(&cx.spelling(&statement[0]))
        && statement.iter().take(3).any(|lexeme| lexeme.token == Token::OpenCurly);
    let mut depth = 0_i32;
    let lines = statement.split(|lexeme| {
        depth += i32::from(lexeme.token == Token::OpenCurly);
        depth -= i32::from(lexeme.token == Token::CloseCurly);
        let separates = matches!(lexeme.token, Token::Newline | Token::OpenCurly)
            || (lexeme.token == Token::Foreign
                && matches!(cx.spelling(lexeme).as_bytes(), [b';'] | [b'/', b'*', ..]));
        separates && (depth == 0 || is_block)
    });
    let lexemes = lines.flat_map(|line| declared_by(cx, line));
    lexemes.map(|lexeme| cx.name(lexeme.start, lexeme.end)).collect()
}

fn declared_by(cx: &Context, line: &[Lexeme]) -> Vec<Lexeme> {
    use Token::*;
    let names = |lexemes: &[Lexeme]| -> Vec<Lexeme> {
        let is_name =
            |lexeme: &&Lexeme| lexeme.token == Name && !STAN_TYPES.contains(&cx.spelling(lexeme));
        lexemes.iter().filter(is_name).copied().collect()
    };
    let before_assign = &line[..line.iter().position(|l| l.token == Assign).unwrap_or(line.len())];
    let [first, second, rest @ ..] = line else { return Vec::new() };
    match (first.token, second.token) {
        (Let, OpenRound) => names(before_assign),
        (Data, _) => {
            // The bare names in a shape or in `index( )` may be new dimensions.
            let starts_item = |l: &Lexeme| matches!(l.token, OpenSquare | OpenRound | Comma);
            let bare = line.windows(2).filter(|pair| starts_item(&pair[0])).map(|pair| pair[1]);
            let bare = bare.filter(|l| !matches!(cx.spelling(l), "lower" | "upper"));
            let head = line.iter().position(|l| l.token == Colon).unwrap_or(line.len());
            let name = names(&line[..head]).into_iter().take(1);
            name.chain(bare.filter(|lexeme| lexeme.token == Name)).collect()
        }
        (Let | Param | Walker | Output | Fn | Dist, Name)
            if !STAN_TYPES.contains(&cx.spelling(second)) =>
        {
            vec![*second]
        }
        (Param, Name) | (Export, _) => names(&line[1..]).into_iter().take(1).collect(),
        _ if is_stan_declaration(cx, line) => {
            let ends_type = |l: &Lexeme| {
                matches!(l.token, Greater | CloseSquare) || STAN_TYPES.contains(&cx.spelling(l))
            };
            let after_type = line.windows(2).filter(|pair| ends_type(&pair[0])).map(|pair| pair[1]);
            names(&after_type.collect::<Vec<_>>()).into_iter().take(1).collect()
        }
        (Name, Name) if matches!(cx.spelling(first), "def" | "function") => vec![*second],
        (Name, Name) if rest.first().is_some_and(|l| matches!(l.token, Assign | Colon | Tilde)) => {
            vec![*second]
        }
        (Name, Assign | Colon) => vec![*first],
        (Name, Less) if arrow(line) == Some(1) => vec![*first],
        _ => Vec::new(),
    }
}
