//! One self-contained page: backlog, capacity and latency over time, for each rule.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Trial;
use super::world::Sample;

const WIDTH: f64 = 380.0;
const HEIGHT: f64 = 110.0;

/// Samples are merged, keeping their highest, down to about this many points in a chart.
const POINTS: usize = 400;

const STYLE: &str = "
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1320px; margin: 24px auto; padding: 0 20px }
h1 { font-size: 22px; margin: 28px 0 4px } h2 { font-size: 17px; margin: 18px 0 2px }
h2 span, p, figcaption { color: #566070; font-weight: normal } h2 span { font-size: 15px; margin-left: 12px }
p { margin: 4px 0 } figcaption { font-size: 13px; margin-left: 11% } figure { margin: 0 }
section { display: grid; grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)); gap: 8px }
text { font-size: 11px; fill: #566070 } line { stroke: #dde1e7 } polygon { fill: var(--ink); fill-opacity: .75 }
.promise { stroke: #c62828; stroke-dasharray: 5 3 } text.promise { stroke: none; fill: #c62828 }
.configured { --ink: #1565c0 } .recipe { --ink: #d9730d } .keda { --ink: #6b7686 }";

pub struct Chapter<'a> {
    pub title: &'a str,
    pub latency: f64,
    pub runs: &'a [Trial],
}

type Reader = fn(&Sample) -> f64;

pub fn page(chapters: &[Chapter], note: &str) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { "backlog-scaler simulate" }
            style { (PreEscaped(STYLE)) }
            @for one in chapters { (chapter(one)) }
            p { "Each column has one scale. " (note) }
        }
    };
    page.into_string()
}

fn chapter(chapter: &Chapter) -> Markup {
    let samples = || chapter.runs.iter().flat_map(|run| &run.samples);
    let end = samples().map(|sample| sample.at).fold(1.0, f64::max);
    let columns: [(_, Reader, _); 3] = [
        ("Backlog, in messages", |sample| sample.backlog, None),
        ("Capacity, in workers", |sample| sample.capacity, None),
        ("Worst latency, in seconds", |sample| sample.latency, Some(chapter.latency)),
    ];
    html! {
        h1 { (chapter.title) }
        @for run in chapter.runs {
            h2 { (run.label()) span {
                (format!("{} on time, {:.0} instance-minutes, {} launches", run.percent_on_time(), run.outcome.instance_minutes, run.outcome.launches))
            } }
            section class=(run.rule) {
                @for (caption, read, promise) in columns {
                    @let top = samples().map(read).chain(promise).fold(1.0, f64::max);
                    figure { figcaption { (caption) } (chart(&run.samples, read, end, top, promise, caption)) }
                }
            }
        }
    }
}

fn chart(samples: &[Sample], read: Reader, end: f64, highest: f64, promise: Option<f64>, caption: &str) -> Markup {
    let step = round_step(highest / 3.0);
    let top = (highest / step).ceil() * step;
    let (x, y) = (|at: f64| at / end * WIDTH, |value: f64| HEIGHT - value / top * HEIGHT);
    let mut outline = format!("0,{HEIGHT}");
    let mut level = HEIGHT;
    for bucket in samples.chunks(samples.len().div_ceil(POINTS)) {
        let (left, next) = (x(bucket[0].at), y(bucket.iter().map(read).fold(0.0, f64::max)));
        outline += &format!(" {left:.1},{level:.1} {left:.1},{next:.1}");
        level = next;
    }
    let right = x(samples.last().map_or(0.0, |sample| sample.at));
    outline += &format!(" {right:.1},{level:.1} {right:.1},{HEIGHT}");

    let (unit, seconds) = if end > 3.0 * 3600.0 { ("h", 3600.0) } else { ("min", 60.0) };
    let marks = |step: f64, last: f64| (0..=(last / step) as u32).map(move |n| f64::from(n) * step);
    html! {
        svg viewBox=(format!("-50 -8 {} {}", WIDTH + 66.0, HEIGHT + 26.0)) role="img" aria-label=(caption) {
            @for value in marks(step, top) {
                line x2=(WIDTH) y1=(y(value)) y2=(y(value)) {}
                text x="-6" y=(y(value) + 4.0) text-anchor="end" { (value) }
            }
            @for time in marks(round_step(end / seconds / 6.0), end / seconds) {
                text x=(x(time * seconds)) y=(HEIGHT + 14.0) text-anchor="middle" { (time) " " (unit) }
            }
            polygon points=(outline) {}
            @if let Some(promise) = promise {
                line.promise x2=(WIDTH) y1=(y(promise)) y2=(y(promise)) {}
                text.promise x=(WIDTH) y=(y(promise) - 4.0) text-anchor="end" { "promise" }
            }
        }
    }
}

/// The least of 1, 2, 5, 10, 20 and so on that is `at_least`.
fn round_step(at_least: f64) -> f64 {
    let decade = 10f64.powf(at_least.max(1.0).log10().floor());
    [1.0, 2.0, 5.0].map(|digit| digit * decade).into_iter().find(|&step| step >= at_least).unwrap_or(10.0 * decade)
}
