//! One self-contained page: for each scaler its ages, its workers and its late spells.

use maud::{Markup, html};

use super::Review;
use crate::chart::{self, Chart};
use crate::model::{Points, timestamp};
use crate::simulate::percent;

pub fn page(reviews: &[Review]) -> String {
    chart::page("backlog-scaler report", html! { @for review in reviews { (chapter(review)) } })
}

fn chapter(review: &Review) -> Markup {
    let recording = &review.recording;
    let end = recording.to - recording.from;
    // A minute with no value is drawn as empty.
    let drawn = |points: &Points| -> Vec<(f64, f64)> {
        let value =
            |start: f64| points.binary_search_by(|point| point.0.total_cmp(&start)).map_or(0.0, |at| points[at].1);
        let minutes = (0..=review.minutes).filter(|_| !points.is_empty()).map(|minute| minute as f64 * 60.0);
        minutes.map(|at| (at, value(recording.from + at))).collect()
    };
    let facts = [
        review.on_time.map(|share| format!("{} of minutes in time", percent(share))),
        review.worker_minutes.map(|minutes| format!("{minutes:.0} worker-minutes")),
        review.money.map(|money| format!("costing {money:.2}")),
        review.shadow.as_ref().map(|shadow| format!("{:.0} wanted", shadow.wanted_minutes)),
    ];
    let workers = if review.shadow.is_some() { "Workers, and as a line those wanted" } else { "Workers" };
    html! {
        h1 { (review.name) }
        p { "From " (timestamp(recording.from)) ": " (facts.into_iter().flatten().collect::<Vec<_>>().join(", ")) }
        section.configured {
            @for (queue, (_, ages)) in review.queues.iter().zip(&recording.ages).filter(|(_, (_, ages))| !ages.is_empty()) {
                @let caption = format!("Oldest message of {}, in seconds", queue.queue);
                (Chart { caption: &caption, area: drawn(ages), end, promise: Some(queue.latency), ..Chart::default() }.figure())
            }
            (Chart {
                caption: workers,
                area: drawn(&recording.workers),
                line: review.shadow.as_ref().map(|_| drawn(&recording.wanted)).unwrap_or_default(),
                end,
                marks: recording.held.iter().map(|(start, _)| start - recording.from).collect(),
                ..Chart::default()
            }.figure())
            (Chart { caption: "The published metric", area: drawn(&recording.backlog), end, ..Chart::default() }.figure())
        }
        @if review.held_minutes > 0 { p { "Red marks show the " (review.held_minutes) " minutes under a hold." } }
        @if !review.late_spells.is_empty() {
            table {
                tr { th { "Late from" } th { "Minutes" } th { "Queue" } th { "Oldest, in seconds" } }
                @for spell in &review.late_spells {
                    tr { td { (spell.from) } td { (spell.minutes) } td { (spell.queue) } td { (spell.worst_seconds.round()) } }
                }
            }
        }
        @for caveat in &review.unknown { p { (caveat) } }
    }
}
