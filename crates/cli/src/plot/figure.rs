//! A figure as geometry alone. A template turns it into SVG, and so escapes every text in it.

use std::fmt::Write;

use forge_engine::explain::shortened;
use serde::Serialize;

use super::Scale;

const TOP: f64 = 8.0;
const RIGHT: f64 = 14.0;
/// The room that a character of a label, a row of labels and an axis's title take.
const CHARACTER: f64 = 6.6;
const LABELS: f64 = 20.0;
const TITLE: f64 = 17.0;

#[derive(Serialize)]
pub struct Figure {
    width: f64,
    height: f64,
    /// The edges of the plotting area.
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
    /// The place and label of each tick.
    across: Vec<(f64, String)>,
    up: Vec<(f64, String)>,
    titles: [String; 2],
    marks: Vec<Mark>,
    #[serde(skip)]
    scales: [Scale; 2],
}

#[derive(Serialize)]
struct Mark {
    /// The style sheet's classes.
    class: String,
    path: String,
}

/// What stands beside the vertical axis.
pub enum Side {
    Nothing,
    Numbers,
    /// A name at each of 0, 1, …, with room for so many characters.
    Names(Vec<String>, usize),
}

impl Figure {
    /// `scales` and `titles` are across, then up. An empty title takes no room.
    pub fn new(
        [width, height]: [f64; 2],
        scales: [Scale; 2],
        titles: [&str; 2],
        side: Side,
    ) -> Figure {
        let room = |title: &str| if title.is_empty() { 0.0 } else { TITLE };
        let bottom = height - LABELS - room(titles[0]);
        let (up, margin) = match side {
            Side::Nothing => (Vec::new(), RIGHT),
            Side::Numbers => {
                let ticks = scales[1].ticks((bottom / 21.0).clamp(3.0, 7.0) as usize);
                let longest = ticks.iter().map(|(_, label)| label.len()).max().unwrap_or(0);
                (ticks, 10.0 + CHARACTER * longest.max(4) as f64)
            }
            Side::Names(names, room) => {
                let fitted = names.iter().map(|name| shortened(name, room));
                ((0..).map(f64::from).zip(fitted).collect(), 10.0 + CHARACTER * room as f64)
            }
        };
        let (left, right) = (margin + room(titles[1]), width - RIGHT);
        let mut figure = Figure {
            width,
            height,
            left,
            right,
            top: TOP,
            bottom,
            across: Vec::new(),
            up: Vec::new(),
            titles: titles.map(|title| shortened(title, 36)),
            marks: Vec::new(),
            scales,
        };
        let across = scales[0].ticks(((right - left) / 46.0).clamp(3.0, 9.0) as usize).into_iter();
        figure.across = across.map(|(x, label)| (figure.place((x, 0.0)).0, label)).collect();
        figure.up = up.into_iter().map(|(y, label)| (figure.place((0.0, y)).1, label)).collect();
        figure
    }

    /// For an axis that counts, or that has no meaning.
    pub fn keep_ticks_across(&mut self, keep: impl Fn(&str) -> bool) {
        self.across.retain(|(_, label)| keep(label));
    }

    pub fn line(&mut self, class: &str, points: impl IntoIterator<Item = (f64, f64)>) {
        self.lines(class, [points], "");
    }

    /// A line whose ends drop to 0, filled in.
    pub fn area(&mut self, class: &str, points: &[(f64, f64)]) {
        let feet = [points.last(), points.first()].into_iter().flatten().map(|&(x, _)| (x, 0.0));
        self.lines(class, [points.iter().copied().chain(feet)], "Z");
    }

    pub fn segments(&mut self, class: &str, segments: impl IntoIterator<Item = [(f64, f64); 2]>) {
        self.lines(class, segments, "");
    }

    /// Each is given by two opposite corners.
    pub fn boxes(&mut self, class: &str, boxes: impl IntoIterator<Item = [(f64, f64); 2]>) {
        let corners = |[a, b]: [(f64, f64); 2]| [a, (a.0, b.1), b, (b.0, a.1)];
        self.lines(class, boxes.into_iter().map(corners), "Z");
    }

    pub fn dots(&mut self, class: &str, points: impl IntoIterator<Item = (f64, f64)>) {
        self.lines(class, points.into_iter().map(|point| [point]), "h0");
    }

    /// A line across the whole figure, if `y` is in it.
    pub fn level(&mut self, class: &str, y: f64) {
        let [Scale { low, high }, up] = self.scales;
        self.segments(class, up.covers(y).then_some([(low, y), (high, y)]));
    }

    /// A line up the whole figure, if `x` is in it.
    pub fn upright(&mut self, class: &str, x: f64) {
        let [across, Scale { low, high }] = self.scales;
        self.segments(class, across.covers(x).then_some([(x, low), (x, high)]));
    }

    /// Points that are not finite are left out.
    fn lines<L: IntoIterator<Item = (f64, f64)>>(
        &mut self,
        class: &str,
        lines: impl IntoIterator<Item = L>,
        end: &str,
    ) {
        let mut path = String::new();
        for line in lines {
            let mut command = 'M';
            for point in line.into_iter().filter(|(x, y)| x.is_finite() && y.is_finite()) {
                let (x, y) = self.place(point);
                let _ = write!(path, "{}{x} {y}", std::mem::replace(&mut command, ' '));
            }
            path += if command == 'M' { "" } else { end };
        }
        self.marks.extend((!path.is_empty()).then(|| Mark { class: class.into(), path }));
    }

    /// To a tenth of a pixel. What lies outside the figure is drawn at its edge.
    fn place(&self, (x, y): (f64, f64)) -> (f64, f64) {
        let along = |scale: Scale, value, from: f64, to: f64| {
            ((from + scale.fraction(value).clamp(0.0, 1.0) * (to - from)) * 10.0).round() / 10.0
        };
        let [across, up] = self.scales;
        (along(across, x, self.left, self.right), along(up, y, self.bottom, self.top))
    }
}
