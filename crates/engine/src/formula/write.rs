//! The text of a formula's model.

use itertools::Itertools;

use super::design::{Design, Predictor};
use super::family::{Family, Outcome, Response};
use super::fault;
use super::parse::Node;
use super::table::Table;
use super::terms::{Terms, Varying};
use super::text::{Names, less, literal, number, rounded, scale};
use crate::{Error, Observer};

/// A prior's scale, in units of what would account for all of the outcome's spread.
const WEAK: f64 = 2.5;
/// Of effects by the combinations of several factors.
const MOST_CELLS: usize = 100_000;
const LONGEST_LINE: usize = 96;

pub struct Writer<'a> {
    table: &'a mut Table,
    names: Names,
    outcome: Outcome,
    /// Each is some lines.
    paragraphs: Vec<String>,
    /// What the linear predictor adds up.
    addends: Vec<String>,
    outputs: String,
}

/// All but the first comment and the `data` lines, which depend on it.
pub fn body(
    response: &Response,
    terms: &Terms,
    family: Family,
    table: &mut Table,
    names: Names,
    observer: &dyn Observer,
) -> Result<String, Error> {
    let offsets: Vec<_> = terms.offsets.iter().map(|offset| table.number(offset)).try_collect()?;
    let offset =
        Vec::from_iter((0..table.rows).map(|row| offsets.iter().map(|one| one.rows[row]).sum()));
    let outcome = Outcome::new(response, family, &offset, table, observer)?;
    let mut writer = Writer {
        table,
        names,
        outcome,
        paragraphs: vec![],
        addends: vec![],
        outputs: String::new(),
    };
    let cuts = writer.fixed(terms, family, observer)?;
    terms.smooths.iter().try_for_each(|(variable, wiggles)| writer.smooth(variable, *wiggles))?;
    terms.varying.iter().try_for_each(|varying| writer.varying(varying))?;
    writer.addends.extend(offsets.into_iter().map(|offset| offset.code));
    writer.likelihood(response, family, &cuts)?;
    let Writer { mut paragraphs, outputs, .. } = writer;
    paragraphs.extend((!outputs.is_empty()).then_some(outputs));
    Ok(paragraphs.join("\n"))
}

impl Writer<'_> {
    /// Gives the name of the intercept, or of the cuts that take its place.
    fn fixed(
        &mut self,
        terms: &Terms,
        family: Family,
        observer: &dyn Observer,
    ) -> Result<String, Error> {
        if family == Family::Ordinal && !terms.has_intercept {
            return Err(fault(
                "the cuts of an ordinal outcome are its intercept, which cannot be left out",
            ));
        }
        let Design { columns, arrays } = Design::new(terms, self.table, true)?;
        let Outcome { location, spread, .. } = self.outcome;
        // With no intercept, the effects carry the outcome's level too.
        let reach = WEAK * spread + if terms.has_intercept { 0.0 } else { location.abs() };
        let (mut lines, mut shift) = (String::new(), String::new());
        let (intercept, effects) = columns.split_at(terms.has_intercept.into());
        for column @ Predictor { values, centre, unit } in effects {
            let name = self.names.fresh(&format!("b_{}", values.name));
            let remark =
                if unit.is_none() { "  # No row tells this from the effects above." } else { "" };
            lines +=
                &format!("param {name} ~ normal(0, {}){remark}\n", scale(reach * column.size()));
            if unit.is_none() {
                observer.warn(format_args!("no row tells `{name}` from the effects before it, as where a cell is empty, so the prior alone parts them"));
            }
            self.addends.push(format!("{name} * {}", values.code));
            if *centre != 0.0 {
                shift += &format!(
                    " {} * {name}",
                    less(if family == Family::Ordinal { -centre } else { *centre })
                );
            }
        }
        for (at, has_reference) in arrays {
            let (column, prior) = (&self.table.columns[at], scale(reach * Predictor::OF_A_LEVEL));
            let (name, size) = (
                self.names.fresh(&format!("b_{}", column.name)),
                &column.factor.as_ref().expect("it is a factor").size,
            );
            lines += &if has_reference {
                let rest = self.names.fresh(&format!("{}_rest", column.name));
                format!(
                    "param {rest}: real[{size} - 1] ~ normal(0, {prior})\noutput {name} = concat(0, {rest})\n"
                )
            } else {
                format!("param {name}: real[{size}] ~ normal(0, {prior})\n")
            };
            self.addends.push(format!("{name}[{}]", column.name));
        }
        let name = intercept
            .first()
            .map(|one| self.intercept(one, &shift, &mut lines))
            .unwrap_or_default();
        let has_reference = terms.has_intercept
            && (lines.contains("concat")
                || effects.iter().any(|one| one.values.code.contains("==")));
        let reference = if has_reference {
            "# A factor's effects are differences from its first label.\n"
        } else {
            ""
        };
        let comment = format!(
            "# The effects are on {}. Their priors are weak, and scaled to the data.\n{reference}",
            family.link()
        );
        self.paragraphs.extend((!lines.is_empty()).then(|| comment + &lines));
        Ok(name)
    }

    /// `shift` moves it to where the centred predictors are 0.
    fn intercept(&mut self, column: &Predictor, shift: &str, lines: &mut String) -> String {
        let Outcome { location, spread, ref levels, .. } = self.outcome;
        let plain = self.names.fresh(if levels.is_some() { "cuts" } else { "intercept" });
        let name = if shift.is_empty() {
            plain.clone()
        } else {
            self.names.fresh(&format!("{plain}_centred"))
        };
        let prior = format!(
            "student_t(3, {}, {})",
            number(rounded(location, spread)),
            scale(WEAK * spread * column.size())
        );
        let kind = levels.as_ref().map_or(String::new(), |size| format!(": ordered[{size} - 1]"));
        lines.insert_str(0, &format!("param {name}{kind} ~ {prior}\n"));
        self.addends.splice(..0, levels.is_none().then(|| name.clone()));
        if !shift.is_empty() {
            let sum = shift.replace(" + ", "\0+ ").replace(" - ", "\0- ");
            let line = wrapped(format!("output {plain} = {name}"), sum.split('\0').skip(1));
            self.outputs +=
                &format!("# Where every predictor is 0, and not at its centre.\n{line}");
        }
        name
    }

    fn smooth(&mut self, variable: &Node, wiggles: usize) -> Result<(), Error> {
        let values = self.table.number(variable)?;
        let [sd, weights] =
            ["sd_s", "s"].map(|start| self.names.fresh(&format!("{start}_{}", values.name)));
        self.paragraphs.push(format!(
            "# How far the curve in {variable} strays from its straight part.\nparam {sd} ~ half_student_t(3, {})\nparam {weights}: real[{wiggles}] ~ normal(0, {sd})\n",
            scale(self.outcome.spread)
        ));
        self.addends.push(format!("smooth({}, k = {wiggles}) @ {weights}", values.code));
        Ok(())
    }

    fn varying(&mut self, Varying { effects, by, are_correlated }: &Varying) -> Result<(), Error> {
        let columns = Design::new(effects, self.table, false)?.columns;
        let (group, [sizes, rows]) =
            (by.iter().map(|node| node.columns()[0]).join("_"), self.cells(by)?);
        let mut lines = format!(
            "# Effects that vary by {}: {}.\n",
            by.iter().join(" and "),
            columns.iter().map(|one| &one.values.name).join(", ")
        );
        let mut sds = Vec::new();
        for column in &columns {
            let sd = sds.push_mut(self.names.fresh(&format!("sd_{group}_{}", column.values.name)));
            lines += &format!(
                "param {sd} ~ half_student_t(3, {})\n",
                scale(self.outcome.spread * column.size())
            );
        }
        let times = |effect: String, column: &Predictor| match &column.values.code[..] {
            "" => effect,
            code => format!("{effect} * {code}"),
        };
        if columns.len() < 2 || !are_correlated {
            for (column, sd) in columns.iter().zip(&sds) {
                let name = self.names.fresh(&format!("r_{group}_{}", column.values.name));
                lines += &format!("param {name}: real[{sizes}] ~ normal(0, {sd})\n");
                self.addends.push(times(format!("{name}[{rows}]"), column));
            }
        } else {
            let ([factor, name], count) = (
                ["L", "r"].map(|start| self.names.fresh(&format!("{start}_{group}"))),
                columns.len(),
            );
            lines += &format!(
                "param {factor}: corr_cholesky[{count}, {count}] ~ lkj_cholesky(2)\nparam {name}: real[{sizes}, {count}] ~\n  multi_normal_cholesky(0, columns([{}]) * {factor})\n",
                sds.join(", ")
            );
            self.addends.extend(
                columns
                    .iter()
                    .zip(1..)
                    .map(|(column, at)| times(format!("{name}[{rows}, {at}]"), column)),
            );
            for [(a, i), (b, j)] in columns.iter().zip(1..).array_combinations() {
                let name =
                    self.names.fresh(&format!("cor_{group}_{}_{}", a.values.name, b.values.name));
                lines += &format!("output {name} = correlation({factor})[{i}, {j}]\n");
            }
        }
        self.paragraphs.push(lines);
        Ok(())
    }

    /// The sizes of the axes that effects vary along, and the subscripts for the rows. A factor is
    /// left out if another settles it, as a pupil settles the school.
    fn cells(&self, by: &[Node]) -> Result<[String; 2], Error> {
        let mut factors =
            Vec::from_iter(by.iter().map(|node| &self.table.columns[self.table.group_of(node)]));
        let levels = |column: &super::table::Column| {
            column.factor.as_ref().map_or(0, |factor| factor.labels.len())
        };
        let cell =
            |row: usize| Vec::from_iter(factors.iter().map(|column| column.values[row].to_bits()));
        let cells = (0..self.table.rows).map(cell).unique().count();
        let distinct = |column: &super::table::Column| {
            column.values.iter().map(|value| value.to_bits()).unique().count()
        };
        if let Some(finest) = factors.iter().rfind(|column| distinct(column) == cells) {
            factors = vec![finest];
        }
        if factors.len() > 1
            && factors.iter().fold(1, |all: usize, one| all.saturating_mul(levels(one)))
                > MOST_CELLS
        {
            return Err(fault(format!(
                "`{}` has too many combinations; give each a label in a column of its own",
                by.iter().join(":")
            )));
        }
        let sizes =
            factors.iter().filter_map(|column| Some(&column.factor.as_ref()?.size)).join(", ");
        Ok([sizes, factors.iter().map(|column| &column.name).join(", ")])
    }

    fn likelihood(&mut self, response: &Response, family: Family, cuts: &str) -> Result<(), Error> {
        let is_count = !matches!(
            family,
            Family::Normal | Family::StudentT | Family::Gamma | Family::Lognormal
        );
        let counts = [&response.value].into_iter().chain(&response.trials).filter(|_| is_count);
        // In a comparison, a column may be any number.
        for node in counts.filter(|node| !node.to_string().contains(['<', '>', '='])) {
            let columns = self
                .table
                .columns
                .iter_mut()
                .filter(|one| node.columns().contains(&&one.heading[..]));
            columns.for_each(|column| {
                column.is_int = column.values.iter().all(|value| value.fract() == 0.0)
            });
        }
        let mut code = |node: &Option<Node>| {
            node.as_ref().map(|node| Ok::<_, Error>(self.table.number(node)?.code)).transpose()
        };
        let (trials, weights, censored) =
            (code(&response.trials)?, code(&response.weights)?, code(&response.censored)?);
        let eta = self.names.fresh(if matches!(family, Family::Normal | Family::StudentT) {
            "mu"
        } else {
            "eta"
        });
        let (mut lines, mut distribution) = self.outcome.distribution(
            family,
            &eta,
            &trials.unwrap_or_default(),
            cuts,
            &mut self.names,
        );
        if let Some(flag) = censored {
            distribution = format!("censored({distribution}, right = {flag})");
        }
        if let Some(weights) = weights {
            distribution = format!("weighted({weights}, {distribution})");
        }
        let first = self.addends.first().map_or("0", String::as_str);
        let rest = Vec::from_iter(self.addends.iter().skip(1).map(|addend| format!("+ {addend}")));
        lines += &wrapped(format!("let {eta} = {first}"), rest.iter().map(String::as_str));
        let mut outcome = self.outcome.code.clone();
        // Predictions take the name of what is observed.
        if let Some(test) = outcome
            .strip_prefix('(')
            .and_then(|code| code.strip_suffix(')'))
            .filter(|code| code.contains("=="))
        {
            let name = self.names.fresh(&test.replace("==", "is").replace(&literal(""), ""));
            lines += &format!("let {name} = {test}\n");
            outcome = name;
        }
        self.paragraphs.push(format!("{lines}{outcome} ~ {distribution}\n"));
        Ok(())
    }
}

/// A sum on as few lines as will hold it. Each of the `rest` starts with its sign and a space.
fn wrapped<'a>(mut text: String, rest: impl Iterator<Item = &'a str>) -> String {
    for addend in rest {
        let length = text.rsplit('\n').next().map_or(0, str::len) + addend.len();
        text += &if length > LONGEST_LINE {
            format!(" {}\n  {}", &addend[..1], &addend[2..])
        } else {
            format!(" {addend}")
        };
    }
    text + "\n"
}
