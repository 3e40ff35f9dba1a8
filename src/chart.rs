//! Self-contained pages of small charts, for `simulate`, `estimate` and `report`.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::model::{DAY, HOUR, Time, timestamp};

const WIDTH: f64 = 380.0;
const HEIGHT: f64 = 110.0;

/// Points are merged, keeping their highest, down to about this many in a chart.
const POINTS: usize = 400;

/// Between the clock times on an axis, in minutes. Beyond these it is a week.
const CLOCK_STEPS: [f64; 13] = [1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 240.0, 360.0, 720.0, 1440.0, 2880.0];

const STYLE: &str = "
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1320px; margin: 24px auto; padding: 0 20px }
h1 { font-size: 22px; margin: 28px 0 4px } h2 { font-size: 17px; margin: 18px 0 2px }
h2 span, p, figcaption { color: #566070; font-weight: normal } h2 span { font-size: 15px; margin-left: 12px }
p { margin: 4px 0 } figcaption { font-size: 13px; margin-left: 11% } figure { margin: 0 }
section { display: grid; grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)); gap: 8px }
text { font-size: 11px; fill: #566070 } line { stroke: #dde1e7 } polygon { fill: var(--ink); fill-opacity: .75 }
.promise { stroke: #c62828; stroke-dasharray: 5 3 } text.promise { stroke: #fff; stroke-width: 3; stroke-dasharray: none; paint-order: stroke; fill: #c62828 }
.mark { stroke: #c62828; stroke-width: 2 } polyline { fill: none; stroke: #1c2430; stroke-width: 1.2 }
table { border-collapse: collapse; margin: 16px 0; font-variant-numeric: tabular-nums; display: block; overflow-x: auto }
td { padding: 3px 0 3px 28px; text-align: right; white-space: nowrap; border-bottom: 1px solid #eef0f3 }
td:first-child { padding-left: 0; text-align: left } tr:first-child { font-size: 12px; font-weight: 600; color: #566070 }
h2, figcaption, p, li { overflow-wrap: anywhere } ul { color: #566070; font-size: 14px; margin: 4px 0; padding-left: 18px }
article { border-top: 1px solid #dde1e7; margin-top: 24px } article section { margin: 12px 0 } article figure { max-width: 660px }
.card { background: #f4f6f9; border-radius: 8px; padding: 14px 18px; break-inside: avoid } .card strong { font-size: 26px }
.kept { color: #1b7a3d } .missed { color: #c62828 } .unknown { color: #566070 } p + section { margin-top: 12px }
.configured { --ink: #1565c0 } article .configured { --ink: #6fa8e6 } .recipe { --ink: #d9730d } .keda { --ink: #6b7686 }";

/// Times are seconds from the left edge. Each value holds until the next.
#[derive(Default)]
pub struct Chart<'a> {
    pub caption: &'a str,
    pub area: Vec<(f64, f64)>,
    /// Drawn over the area.
    pub line: Vec<(f64, f64)>,
    pub end: f64,
    /// The scale reaches at least this, so that charts can be compared.
    pub highest: f64,
    pub promise: Option<f64>,
    /// Moments to mark in red.
    pub marks: Vec<f64>,
}

pub fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { (title) }
            style { (PreEscaped(STYLE)) }
            (body)
        }
    };
    page.into_string()
}

impl Chart<'_> {
    /// With the time since the left edge on its axis.
    pub fn figure(&self) -> Markup {
        let end = self.end.max(1.0);
        let (unit, seconds) = if end > 3.0 * HOUR { ("h", HOUR) } else { ("min", 60.0) };
        let times = ticks(round_step(end / seconds / 6.0), end / seconds);
        self.with_axis(times.map(|time| (time * seconds, format!("{time} {unit}"))))
    }

    /// With the clock in UTC on its axis, and the date at each midnight. The left edge is at `from`.
    pub fn dated(&self, from: Time) -> Markup {
        let steps = CLOCK_STEPS.map(|minutes| minutes * 60.0);
        let step = steps.into_iter().find(|&step| step >= self.end / 6.0).unwrap_or(7.0 * DAY);
        let first = (from / step).ceil() * step;
        let times = ticks(step, self.end).map(|time| first + time).filter(|time| time - from <= self.end);
        let label = |time: Time| timestamp(time).strftime(if time % DAY == 0.0 { "%-d %b" } else { "%H:%M" });
        self.with_axis(times.map(|time| (time - from, label(time).to_string())))
    }

    fn with_axis(&self, labels: impl Iterator<Item = (f64, String)>) -> Markup {
        let values = self.area.iter().chain(&self.line).map(|&(_, value)| value);
        let highest = values.chain(self.promise).fold(self.highest.max(1.0), f64::max);
        let (step, end) = (round_step(highest / 3.0), self.end.max(1.0));
        let top = (highest / step).ceil() * step;
        let (x, y) = (|at: f64| at / end * WIDTH, |value: f64| HEIGHT - value / top * HEIGHT);
        let outline = |points: &[(f64, f64)]| {
            let (mut outline, mut level) = (String::new(), HEIGHT);
            for bucket in points.chunks(points.len().div_ceil(POINTS).max(1)) {
                let (left, next) = (x(bucket[0].0), y(bucket.iter().map(|&(_, value)| value).fold(0.0, f64::max)));
                outline += &format!("{left:.1},{level:.1} {left:.1},{next:.1} ");
                level = next;
            }
            let right = x(points.last().map_or(0.0, |&(at, _)| at));
            outline + &format!("{right:.1},{level:.1} {right:.1},{HEIGHT}")
        };
        let mut marked: Vec<_> = self.marks.iter().map(|&at| x(at).round()).collect();
        marked.dedup();

        html! { figure {
            figcaption { (self.caption) }
            svg viewBox=(format!("-56 -16 {} {}", WIDTH + 80.0, HEIGHT + 36.0)) role="img" aria-label=(self.caption) {
                @for value in ticks(step, top) {
                    line x2=(WIDTH) y1=(y(value)) y2=(y(value)) {}
                    text x="-6" y=(y(value) + 4.0) text-anchor="end" { (value) }
                }
                @for (at, label) in labels {
                    line x1=(x(at)) x2=(x(at)) y2=(HEIGHT + 3.0) {}
                    text x=(x(at)) y=(HEIGHT + 15.0) text-anchor="middle" { (label) }
                }
                polygon points=(outline(&self.area)) {}
                @if !self.line.is_empty() { polyline points=(outline(&self.line)) {} }
                @for at in marked { line.mark x1=(at) x2=(at) y1="-7" y2="0" {} }
                @if let Some(promise) = self.promise {
                    line.promise x2=(WIDTH) y1=(y(promise)) y2=(y(promise)) {}
                    text.promise x=(WIDTH) y=(y(promise) - 4.0) text-anchor="end" { "promise" }
                }
            }
        } }
    }
}

fn ticks(step: f64, last: f64) -> impl Iterator<Item = f64> {
    (0..=(last / step) as u32).map(move |n| f64::from(n) * step)
}

/// The least of 1, 2, 5, 10, 20 and so on that is `at_least`.
fn round_step(at_least: f64) -> f64 {
    let decade = 10f64.powf(at_least.max(1.0).log10().floor());
    [1.0, 2.0, 5.0].map(|digit| digit * decade).into_iter().find(|&step| step >= at_least).unwrap_or(10.0 * decade)
}
