//! The formatter. It keeps every token, comment and line break, and rewrites only the space between
//! them, so it cannot change what a file means.

use super::lexer::{Lexeme, Token, lex};
use super::{Length, lines, parse};
use crate::diagnostic::Diagnostic;
use crate::source::FileId;

const INDENT: &str = "  ";
/// Comments do not line up with that of a wider line.
const WIDEST_ALIGNED: usize = 200;

/// The text laid out afresh, or its syntax errors.
pub fn format(file: FileId, text: &str) -> Result<String, Vec<Diagnostic>> {
    Length::default().add(text).map_err(|error| vec![error])?;
    let (_, errors) = parse(file, text);
    if !errors.is_empty() {
        return Err(errors);
    }
    let body = text.strip_prefix('\u{feff}').unwrap_or(text);
    let (mut formatter, mut end) = (Formatter::default(), 0);
    for Lexeme { token, start, end: next_end } in lines::lines(&lex(body), body).lexemes {
        if token == Token::Newline {
            formatter.end_statement();
        } else {
            formatter.put(&body[end..start], Some(token), &body[start..next_end]);
            end = next_end;
        }
    }
    formatter.end_statement();
    formatter.put(&body[end..], None, "");
    let has_returns = body.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
    let mark = &text[..text.len() - body.len()];
    Ok(mark.to_owned() + &render(&formatter.lines, if has_returns { "\r\n" } else { "\n" }))
}

#[derive(Default)]
struct Line<'a> {
    indent: usize,
    code: String,
    comment: &'a str,
}

/// The inside of one bracket, or the top level. Indents count levels.
#[derive(Default)]
struct Bracket {
    opener: Option<Token>,
    /// The indent of a line that starts with its closer.
    outer: usize,
    /// The indent of the line on which its present statement or item started, if one has.
    item: Option<usize>,
    /// The indent of the line that starts the construct to which a `{` here would belong.
    head: usize,
    /// Whether a `:` here is a range's, since a loop's header is under way.
    in_header: bool,
}

impl Bracket {
    fn inner(&self) -> usize {
        self.outer + usize::from(self.opener.is_some())
    }

    fn is_list(&self) -> bool {
        matches!(self.opener, Some(Token::OpenRound | Token::OpenSquare))
    }
}

#[derive(Default)]
struct Formatter<'a> {
    lines: Vec<Line<'a>>,
    level: Bracket,
    outer: Vec<Bracket>,
    /// Absent at the start of a statement, unless that follows a `{`.
    previous: Option<Token>,
    /// Whether the previous token takes no space after it.
    clings: bool,
}

impl<'a> Formatter<'a> {
    fn end_statement(&mut self) {
        (self.previous, self.level.item) = (None, None);
    }

    /// Adds the comments and line breaks in `gap`, and then a token, unless the file has ended.
    fn put(&mut self, gap: &'a str, token: Option<Token>, spelling: &str) {
        let mut pieces = gap.split("\r\n").flat_map(|piece| piece.split(['\r', '\n']));
        // The first piece ends the line before.
        if let Some(line) = self.lines.last_mut() {
            line.comment = pieces.next().unwrap_or_default().trim();
        }
        let mut pieces: Vec<_> = pieces.map(str::trim).collect();
        let Some(token) = token else { return self.comments(&pieces, 0, true) };
        // The last is the token's own indentation.
        if pieces.pop().is_some() {
            let indent = self.indent(token);
            let inside = if token.is_closer() { self.level.inner() } else { indent };
            self.comments(&pieces, inside, token.is_closer());
            self.lines.push(Line { indent, ..Line::default() });
        }
        let is_spaced = self.is_spaced(token);
        let Some(line) = self.lines.last_mut() else { return };
        if is_spaced && !line.code.is_empty() {
            line.code.push(' ');
        }
        line.code += spelling;
        let indent = line.indent;
        self.advance(token, indent);
    }

    /// Lines with no code. A run of empty ones becomes one, or none at either end of a bracket.
    fn comments(&mut self, mut pieces: &[&'a str], indent: usize, at_end: bool) {
        while let [rest @ .., ""] = pieces
            && at_end
        {
            pieces = rest;
        }
        let mut may_skip =
            !self.lines.is_empty() && self.previous.is_none_or(|token| token.closer().is_none());
        for &comment in pieces {
            if may_skip || !comment.is_empty() {
                self.lines.push(Line { indent, code: String::new(), comment });
            }
            may_skip = !comment.is_empty();
        }
    }

    /// Of a line that starts with `token`.
    fn indent(&self, token: Token) -> usize {
        let level = &self.level;
        match (token, level.item) {
            _ if token.is_closer() => level.outer,
            (Token::Else, _) => level.head,
            (Token::For, _) | (_, None) => level.inner(),
            (_, Some(item)) => level.inner().max(item + 1),
        }
    }

    fn is_range_colon(&self, token: Token) -> bool {
        token == Token::Colon
            && (self.level.in_header || self.level.opener == Some(Token::OpenSquare))
    }

    fn is_spaced(&self, token: Token) -> bool {
        use Token::*;
        let Some(previous) = self.previous else { return false };
        match token {
            _ if self.clings => false,
            CloseRound | CloseSquare | Comma | Caret => false,
            Colon => previous == Comma,
            CloseCurly => previous != OpenCurly,
            OpenRound | OpenSquare => !previous.ends_value(),
            _ => true,
        }
    }

    /// Moves past a token that stands on a line of this indent.
    fn advance(&mut self, token: Token, indent: usize) {
        use Token::*;
        let follows_value = self.previous.is_some_and(Token::ends_value);
        let is_sign = token == Minus && !follows_value;
        // Any other `{` starts a block that stands alone.
        let opens_body = token == OpenCurly && (follows_value || self.previous == Some(Else));
        self.clings = is_sign
            || matches!(token, OpenRound | OpenSquare | Caret | Bang)
            || self.is_range_colon(token);
        self.previous = Some(token);
        let level = &mut self.level;
        level.item.get_or_insert(indent);
        match token {
            Comma if level.is_list() => level.item = None,
            Fn | Dist | If => level.head = indent,
            For | Scan => (level.head, level.in_header) = (indent, true),
            OpenRound | OpenSquare | OpenCurly => {
                level.in_header &= !opens_body;
                let outer = if opens_body { level.head } else { indent };
                let inside = Bracket { opener: Some(token), outer, ..Bracket::default() };
                self.outer.push(std::mem::replace(level, inside));
            }
            _ if token.is_closer() => *level = self.outer.pop().unwrap_or_default(),
            _ => {}
        }
    }
}

/// The comments at the ends of neighbouring lines start in one column.
fn render(lines: &[Line], line_end: &str) -> String {
    let has_both = |line: &Line| !line.code.is_empty() && !line.comment.is_empty();
    let width = |line: &Line| line.indent * INDENT.len() + line.code.chars().count();
    let mut text = String::new();
    for run in lines.chunk_by(|a, b| has_both(a) && has_both(b)) {
        let widest =
            run.iter().map(width).filter(|&width| width <= WIDEST_ALIGNED).max().unwrap_or(0);
        for line in run {
            let padding = if has_both(line) { widest.saturating_sub(width(line)) + 2 } else { 0 };
            let parts =
                [&INDENT.repeat(line.indent), &line.code, &" ".repeat(padding), line.comment];
            text += parts.concat().trim_end();
            text += line_end;
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use std::path::{Path, PathBuf};

    use proptest::prelude::*;

    use super::*;

    fn formatted(text: &str) -> String {
        format(FileId(0), text).unwrap_or_else(|errors| panic!("{text}\n{errors:?}"))
    }

    /// Everything that the parser is given, and then the comments.
    fn content(text: &str) -> (Vec<(Token, &str)>, Vec<&str>) {
        let lexemes = lines::lines(&lex(text), text).lexemes;
        let spelt = |l: &Lexeme| if l.token == Token::Newline { "" } else { &text[l.start..l.end] };
        let ends = [0].into_iter().chain(lexemes.iter().map(|lexeme| lexeme.end));
        let starts = lexemes.iter().map(|lexeme| lexeme.start).chain([text.len()]);
        let gaps = ends.zip(starts).flat_map(|(end, start)| text[end..start].split(['\r', '\n']));
        let comments = gaps.map(str::trim).filter(|piece| piece.contains('#'));
        (lexemes.iter().map(|lexeme| (lexeme.token, spelt(lexeme))).collect(), comments.collect())
    }

    #[test]
    fn a_table_s_name_starts_no_range() {
        let tidy = "data x: real[N] in census\nparam b: real[N]\n";
        assert_eq!(formatted(&tidy.replace(": ", ":")), tidy);
    }

    fn assert_sound(text: &str) -> String {
        let once = formatted(text);
        assert_eq!(content(&once), content(text), "{once}");
        assert_eq!(formatted(&once), once);
        once
    }

    const TIDY: &str = "\
# A title

use \"a # b.bfm\"
data X: real(lower = -1)[N, K - 1] from [\"a\", \"b\"]
param σ = 1. ~ exponential(1)  # a scale
param b: real[K]               ## flat

dist d(x: real | a, b) {
  # Inside.
  let (u, v) = (-a^-2, !b)
  -u * X[:, 1] @ X[1:N - 1, :] +
    v
  # Before the end.
} log_cdf { x } draw {
  [
    a,
    b - -1.^.5,
  ]
}
export fn f(
  x: real[A, 3],
) {
  sum([
    x[i]
    for i in -1:A
  ])
}
for i in 1:N {
  if i > 1 &&
    i < 3 {
    target += -1
  }
  else if (i) {} else {
    y[i] ~ normal(0 +
      1,
      2)
  }
}
let s =
  scan t in 2:T from (m, v) = (0, 1) {
    (m, v)
  }
let total = sum([{
  let d = 2 * i
  d * { d }
} for i in { 1 }:3]) + f(
  {
    1
  },
)
{
  total
} ~ normal(0, 1)
shard X,
  y
potential -2
# The end.
";

    #[test]
    fn spacing_indentation_and_empty_lines_are_mended() {
        assert_eq!(assert_sound(TIDY), TIDY);
        let messy = "\n\n  data y :real [ N ]   \n\n\n\nfor i in 1 : N{#c\n\n\ty[ i ]~normal (a ^ 2,- b*2)\n\n      }";
        let tidy = "data y: real[N]\n\nfor i in 1:N {  #c\n  y[i] ~ normal(a^2, -b * 2)\n}\n";
        assert_eq!(assert_sound(messy), tidy);
        assert_eq!(assert_sound("\u{feff}let a=1\r\n# b"), "\u{feff}let a = 1\r\n# b\r\n");
        assert_eq!(assert_sound(" \n\n"), "");
        assert_eq!(assert_sound("# a \n\n\n # b"), "# a\n\n# b\n");
    }

    #[test]
    fn a_syntax_error_is_refused() {
        assert_eq!(format(FileId(0), "let a = (1\nlet b = 2").unwrap_err().len(), 1);
    }

    fn models_in(folder: &Path) -> Vec<PathBuf> {
        let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let found =
            paths.flat_map(|path| if path.is_dir() { models_in(&path) } else { vec![path] });
        found.filter(|path| path.extension().is_some_and(|extension| extension == "bfm")).collect()
    }

    #[test]
    fn every_model_in_the_repository_keeps_its_meaning() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let folders = ["benches", "crates/cli", "examples", "stdlib", "tests"];
        let paths = folders.map(|folder| models_in(&root.join(folder))).concat();
        assert!(paths.len() > 30);
        for path in paths {
            let text = std::fs::read_to_string(&path).unwrap();
            // Some are there for their syntax errors.
            if parse(FileId(0), &text).1.is_empty() {
                assert_sound(&text);
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(100))]

        #[test]
        fn any_space_between_tokens_keeps_their_meaning(choices in prop::collection::vec(0..24_usize, 400)) {
            let (mut text, mut depth) = (String::new(), Vec::new());
            for (lexeme, choice) in lex(TIDY).iter().zip(choices.into_iter().cycle()) {
                let token = lexeme.token;
                text += &TIDY[lexeme.start..lexeme.end];
                depth.pop_if(|_| token.is_closer());
                depth.extend(token.closer());
                let may_break = token == Token::Newline
                    || token.is_infix()
                    || depth.last().is_some_and(|&closer| closer != Token::CloseCurly);
                let breaks = ["\n", " # a\n", "\r\n\r\n# é\r\n", "\n\n\n\t", "#\r"];
                text += breaks.get(choice).filter(|_| may_break).unwrap_or(&[" ", " \t "][choice % 2]);
            }
            prop_assume!(parse(FileId(0), &text).1.is_empty());
            assert_sound(&text);
        }
    }
}
