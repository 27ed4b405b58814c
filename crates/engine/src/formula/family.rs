//! The outcome of a formula, and its distribution.

use super::fault;
use super::parse::Node;
use super::table::{Table, moments};
use super::text::{Names, literal, scale};
use crate::data::quote;
use crate::{Error, Observer};

forge_runtime::named_enum! {
    Family {
        Normal = "normal",
        StudentT = "student_t",
        Bernoulli = "bernoulli",
        Binomial = "binomial",
        Poisson = "poisson",
        NegBinomial = "neg_binomial",
        Gamma = "gamma",
        Lognormal = "lognormal",
        Ordinal = "ordinal",
    }
}

impl Family {
    /// By forge's name or R's, in any case.
    pub fn named(name: &str) -> Result<Family, Error> {
        let own = match &name.to_lowercase()[..] {
            "gaussian" => "normal".into(),
            "student" => "student_t".into(),
            "negbinomial" => "neg_binomial".into(),
            "cumulative" => "ordinal".into(),
            other => other.to_owned(),
        };
        Family::ALL.into_iter().find(|family| family.name() == own).ok_or_else(|| {
            Error::usage(format!("⟨family⟩ is one of {}", Family::ALL.map(Family::name).join(", ")))
        })
    }

    /// What the linear predictor is.
    pub fn link(self) -> &'static str {
        match self {
            Family::Normal | Family::StudentT => "the outcome's own scale",
            Family::Bernoulli | Family::Binomial | Family::Ordinal => "the scale of log odds",
            _ => "the log scale",
        }
    }
}

/// The left side of a formula, with brms's additions to it.
pub struct Response {
    pub value: Node,
    pub trials: Option<Node>,
    pub weights: Option<Node>,
    /// 1 where the true value is above the given one.
    pub censored: Option<Node>,
}

impl Response {
    pub fn of(side: Node) -> Result<Response, Error> {
        let (value, additions) = match side {
            Node::Binary("|", value, additions) => (*value, Some(*additions)),
            value => (value, None),
        };
        let mut response = match value {
            Node::Call(ref name, ref sides)
                if name == "cbind"
                    && let [(_, hits), (_, misses)] = &sides[..] =>
            {
                let trials = match misses {
                    Node::Binary("-", all, taken) if **taken == *hits => (**all).clone(),
                    _ => Node::Binary("+", hits.clone().into(), misses.clone().into()),
                };
                Response {
                    value: hits.clone(),
                    trials: Some(trials),
                    weights: None,
                    censored: None,
                }
            }
            value => Response { value, trials: None, weights: None, censored: None },
        };
        additions.map_or(Ok(()), |additions| response.add(additions))?;
        Ok(response)
    }

    fn add(&mut self, addition: Node) -> Result<(), Error> {
        match &addition {
            Node::Binary("+", left, right) => {
                return self.add((**left).clone()).and(self.add((**right).clone()));
            }
            Node::Call(name, arguments) if let [(None, value)] = &arguments[..] => {
                let slots = [
                    ("trials", &mut self.trials),
                    ("weights", &mut self.weights),
                    ("cens", &mut self.censored),
                ];
                if let Some((_, slot)) =
                    slots.into_iter().find(|slot| slot.0 == name && slot.1.is_none())
                {
                    *slot = Some(value.clone());
                    return Ok(());
                }
            }
            _ => {}
        }
        Err(fault(format!("`{addition}` should be `trials(n)`, `weights(w)` or `cens(flag)`")))
    }

    pub fn variables(&self) -> Vec<&Node> {
        [&self.trials, &self.weights, &self.censored]
            .into_iter()
            .flatten()
            .chain([&self.value])
            .collect()
    }
}

/// What the outcome says of the linear predictor.
pub struct Outcome {
    pub code: String,
    /// Where the predictor is likely to be, and by how much it may change.
    pub location: f64,
    pub spread: f64,
    /// The size of an ordinal outcome.
    pub levels: Option<String>,
}

impl Outcome {
    /// `offset` is the sum of the offsets in each row.
    pub fn new(
        response: &Response,
        family: Family,
        offset: &[f64],
        table: &mut Table,
        observer: &dyn Observer,
    ) -> Result<Outcome, Error> {
        let Response { value, trials, .. } = response;
        let wrong = |needs: &str| {
            Err(fault(format!("under the family `{}`, `{value}` must be {needs}", family.name())))
        };
        if trials.is_some() != (family == Family::Binomial) {
            return Err(fault(
                "only the family `binomial` takes `cbind(hits, misses)` or `hits | trials(n)`",
            ));
        }
        let values = match (table.factor_of(value)?, family) {
            (Some(at), Family::Ordinal) => {
                table.indicators(at);
                let column = &table.columns[at];
                let factor = column.factor.as_ref().expect("it is a factor");
                if !factor.has_order || factor.labels.len() < 2 {
                    let example = factor
                        .labels
                        .iter()
                        .take(6)
                        .map(|label| literal(label))
                        .collect::<Vec<_>>()
                        .join(", ");
                    return wrong(&format!(
                        "two or more labels in a known order; list them in it, as in `ordered({}, levels = c({example}))`",
                        Node::Name(column.heading.clone())
                    ));
                }
                let (code, levels) = (column.name.clone(), Some(factor.size.clone()));
                return Ok(Outcome { code, location: 0.0, spread: 1.0, levels });
            }
            (Some(at), Family::Bernoulli) => {
                let factor = table.columns[at].factor.as_ref().expect("it is a factor");
                let [first, second] = &factor.labels[..] else {
                    return wrong("0 and 1, or two labels");
                };
                // Capitals sort first, which must not make `no` the success beside `Yes`.
                let is_swapped = !factor.has_order
                    && first < second
                    && first.to_lowercase() > second.to_lowercase();
                observer.note(format_args!(
                    "the model is of the chance that `{value}` is {}",
                    quote(if is_swapped { first } else { second })
                ));
                table.indicators(at).swap_remove(usize::from(!is_swapped))
            }
            (None, Family::Ordinal) => return wrong("a column"),
            _ => table.number(value)?,
        };
        let (y, count) = (&values.rows, values.rows.len() as f64);
        let all = |holds: fn(f64) -> bool| y.iter().all(|&value| holds(value));
        let net = |link: fn(f64) -> f64| {
            moments(&Vec::from_iter(y.iter().zip(offset).map(|(&y, own)| link(y) - own)))
        };
        let total = y.iter().sum::<f64>() + 0.5;
        let (location, spread) = match family {
            Family::Normal | Family::StudentT => net(|value| value),
            Family::Lognormal | Family::Gamma if !all(|value| value > 0.0) => {
                return wrong("above 0");
            }
            Family::Lognormal => net(f64::ln),
            Family::Gamma => (net(f64::ln).0, net(f64::ln).1.max(1.0)),
            Family::Bernoulli if !values.is_indicator => {
                return wrong(
                    "0 and 1, or two labels; for counts, give `binomial` the outcome `hits | trials(n)`",
                );
            }
            _ if !all(|value| value >= 0.0 && value.fract() == 0.0) => return wrong("a count"),
            Family::Poisson | Family::NegBinomial => {
                ((total / offset.iter().map(|own| own.exp()).sum::<f64>()).ln(), 1.0)
            }
            _ => {
                let tries = trials.as_ref().map(|trials| table.number(trials)).transpose()?;
                let tries = tries.map_or(count, |tries| tries.rows.iter().sum());
                ((total / (tries + 1.0 - total)).ln() - moments(offset).0, 1.0)
            }
        };
        if spread == 0.0 || !location.is_finite() {
            return wrong(
                "a variable, within any trials and with any offset on the scale of the predictor",
            );
        }
        Ok(Outcome { code: values.code, location, spread, levels: None })
    }

    /// The lines that declare any further parameters, and the distribution given the predictor `eta`.
    pub fn distribution(
        &self,
        family: Family,
        eta: &str,
        trials: &str,
        cuts: &str,
        names: &mut Names,
    ) -> (String, String) {
        let mut lines = String::new();
        let mut param = |name: &str, rest: &str| {
            let name = names.fresh(name);
            lines += &format!("param {name}{rest}\n");
            name
        };
        let noise = format!(" ~ half_student_t(3, {})", scale(self.spread));
        let distribution = match family {
            Family::Normal | Family::Lognormal => {
                format!("{}({eta}, {})", family.name(), param("sigma", &noise))
            }
            Family::StudentT => {
                let nu = param("nu", ": real(lower = 1) ~ gamma(2, 0.1)");
                format!("student_t({nu}, {eta}, {})", param("sigma", &noise))
            }
            Family::Bernoulli => format!("bernoulli_logit({eta})"),
            Family::Binomial => format!("binomial_logit({trials}, {eta})"),
            Family::Poisson => format!("poisson_log({eta})"),
            Family::NegBinomial => {
                format!("neg_binomial_log({eta}, {})", param("phi", " ~ lognormal(1, 2)"))
            }
            Family::Gamma => {
                let shape = param("shape", " ~ lognormal(1, 2.5)");
                format!("gamma({shape}, {shape} / exp({eta}))")
            }
            Family::Ordinal => format!("ordered_logistic({eta}, {cuts})"),
        };
        (lines, distribution)
    }
}
