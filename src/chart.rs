//! Self-contained pages of small charts, for `simulate` and `report`.

use maud::{DOCTYPE, Markup, PreEscaped, html};

const WIDTH: f64 = 380.0;
const HEIGHT: f64 = 110.0;

/// Points are merged, keeping their highest, down to about this many in a chart.
const POINTS: usize = 400;

const STYLE: &str = "
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1320px; margin: 24px auto; padding: 0 20px }
h1 { font-size: 22px; margin: 28px 0 4px } h2 { font-size: 17px; margin: 18px 0 2px }
h2 span, p, figcaption { color: #566070; font-weight: normal } h2 span { font-size: 15px; margin-left: 12px }
p { margin: 4px 0 } figcaption { font-size: 13px; margin-left: 11% } figure { margin: 0 }
section { display: grid; grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)); gap: 8px }
text { font-size: 11px; fill: #566070 } line { stroke: #dde1e7 } polygon { fill: var(--ink); fill-opacity: .75 }
.promise { stroke: #c62828; stroke-dasharray: 5 3 } text.promise { stroke: none; fill: #c62828 }
.mark { stroke: #c62828; stroke-width: 2 } polyline { fill: none; stroke: #1c2430; stroke-width: 1.2 }
table { border-collapse: collapse; margin: 8px 0 } td, th { padding: 2px 24px 2px 0; text-align: left }
.configured { --ink: #1565c0 } .recipe { --ink: #d9730d } .keda { --ink: #6b7686 }";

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
    pub fn figure(&self) -> Markup {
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

        let (unit, seconds) = if end > 3.0 * 3600.0 { ("h", 3600.0) } else { ("min", 60.0) };
        let ticks = |step: f64, last: f64| (0..=(last / step) as u32).map(move |n| f64::from(n) * step);
        html! { figure {
            figcaption { (self.caption) }
            svg viewBox=(format!("-50 -8 {} {}", WIDTH + 66.0, HEIGHT + 26.0)) role="img" aria-label=(self.caption) {
                @for value in ticks(step, top) {
                    line x2=(WIDTH) y1=(y(value)) y2=(y(value)) {}
                    text x="-6" y=(y(value) + 4.0) text-anchor="end" { (value) }
                }
                @for time in ticks(round_step(end / seconds / 6.0), end / seconds) {
                    text x=(x(time * seconds)) y=(HEIGHT + 14.0) text-anchor="middle" { (time) " " (unit) }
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

/// The least of 1, 2, 5, 10, 20 and so on that is `at_least`.
fn round_step(at_least: f64) -> f64 {
    let decade = 10f64.powf(at_least.max(1.0).log10().floor());
    [1.0, 2.0, 5.0].map(|digit| digit * decade).into_iter().find(|&step| step >= at_least).unwrap_or(10.0 * decade)
}
