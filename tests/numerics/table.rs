//! Reads `reference/table.txt`, whose layout `reference/generate.py` describes.

pub struct Formal {
    pub name: &'static str,
    pub is_int: bool,
}

pub struct Row {
    pub arguments: Vec<f64>,
    pub value: f64,
    /// One for each real formal; NaN where there is none.
    pub derivatives: Vec<f64>,
}

pub struct Section {
    pub formals: Vec<Formal>,
    pub expression: &'static str,
    pub rows: Vec<Row>,
}

impl Section {
    /// The real formals' positions and names.
    pub fn reals(&self) -> impl Iterator<Item = (usize, &'static str)> {
        let formals = self.formals.iter().enumerate();
        formals.filter(|(_, formal)| !formal.is_int).map(|(i, formal)| (i, formal.name))
    }
}

pub fn sections() -> impl Iterator<Item = Section> {
    include_str!("reference/table.txt").split("> ").skip(1).map(section)
}

fn section(text: &'static str) -> Section {
    let (heading, rows) = text.split_once('\n').unwrap();
    let (formals, expression) = heading.split_once(" | ").unwrap();
    let formals: Vec<Formal> = formals
        .split(' ')
        .map(|word| Formal { name: word.trim_end_matches('#'), is_int: word.ends_with('#') })
        .collect();
    let rows = rows.lines().map(|line| row(line, formals.len())).collect();
    Section { formals, expression, rows }
}

fn row(line: &str, arity: usize) -> Row {
    let numbers: Vec<f64> = line.split(' ').map(|word| word.parse().unwrap()).collect();
    Row {
        arguments: numbers[..arity].to_vec(),
        value: numbers[arity],
        derivatives: numbers[arity + 1..].to_vec(),
    }
}
