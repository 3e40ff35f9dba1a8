//! One self-contained page: backlog, capacity and latency over time, for each rule.

use maud::{Markup, html};

use super::results::Results;
use crate::chart::{self, Chart};
use crate::simulate::{Sample, Trial, percent};

type Reader = fn(&Sample) -> f64;

pub fn page(chapters: &[Results], note: &str) -> String {
    let body = html! {
        @for one in chapters { (chapter(one)) }
        p { "Each column has one scale. Red marks show where a busy worker was removed. " (note) }
    };
    chart::page("backlog-scaler simulate", body)
}

fn chapter(chapter: &Results) -> Markup {
    let samples = || chapter.trials.iter().flat_map(|trial| &trial.samples);
    let end = samples().map(|sample| sample.at).fold(1.0, f64::max);
    let has_several = chapter.trials.iter().any(|trial| trial.score.queues.len() > 1);
    let latency =
        if has_several { "Worst latency, scaled to the tightest promise" } else { "Worst latency, in seconds" };
    let columns: [(_, Reader, _, _); 3] = [
        ("Backlog, in messages", |sample| sample.backlog, None, false),
        ("Capacity, in workers", |sample| sample.capacity, None, true),
        (latency, |sample| sample.latency, Some(chapter.latency), false),
    ];
    html! {
        h1 { (chapter.title) }
        @for trial in &chapter.trials {
            h2 { (trial.label()) span { (summary(trial)) } }
            // Every run of the user's scaler has one colour.
            section class=(if trial.codes.is_some() { "configured" } else { trial.rule }) {
                @for (caption, read, promise, is_marked) in columns {
                    (Chart {
                        caption,
                        area: trial.samples.iter().map(|sample| (sample.at, read(sample))).collect(),
                        line: Vec::new(),
                        end,
                        highest: samples().map(read).fold(0.0, f64::max),
                        promise,
                        marks: trial.samples.iter().filter(|s| is_marked && s.has_interrupted).map(|s| s.at).collect(),
                    }.figure())
                }
            }
        }
    }
}

fn summary(Trial { score, money, .. }: &Trial) -> String {
    let money = money.map(|money| format!(" costing {money:.2}")).unwrap_or_default();
    format!(
        "{} on time, {:.0} instance-minutes{money}, {} launches, {} interrupted, {} lost",
        percent(score.on_time),
        score.instance_minutes,
        score.launches,
        score.interrupted,
        score.lost
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_stays_text_in_the_page() {
        let page = page(&[Results { title: "<script>".into(), latency: 1.0, trials: Vec::new(), actual: None }], "");
        assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
    }
}
