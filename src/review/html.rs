//! One self-contained page: the verdict and the saving first, then each scaler's charts and late spells.

use maud::{Markup, html};

use super::{Review, words};
use crate::chart::{self, Chart};
use crate::model::{Points, Time};
use crate::simulate::percent;

/// The page lists this many late spells of each scaler. JSON has all.
const MOST_SPELLS: usize = 10;

/// `unread` names the scalers whose records could not be read.
pub fn page(reviews: &[Review], unread: &[&str], from: Time, to: Time) -> String {
    let body = html! {
        h1 { "Queue workers: the promise and the cost" }
        p { (words::clock(from)) " to " (words::clock(to)) ". All times are UTC." }
        @for name in unread { p.missed { "The records of " (name) " could not be read, so it is left out." } }
        @if reviews.len() > 1 { (summary(reviews)) }
        @for review in reviews { article { (chapter(review)) } }
    };
    chart::page("backlog-scaler report", body)
}

fn card(class: &str, headline: &str, text: &str) -> Markup {
    html! { div.card { strong class=(class) { (headline) } p { (prose(text)) } } }
}

/// With what is between backticks as code.
fn prose(text: &str) -> Markup {
    html! { @for (place, part) in text.split('`').enumerate() { @if place % 2 == 1 { code { (part) } } @else { (part) } } }
}

fn summary(reviews: &[Review]) -> Markup {
    let count = |word| reviews.iter().filter(|review| words::verdict(review.messages) == word).count();
    let [kept, missed, unknown] = ["kept", "missed", "unknown"].map(count);
    let class = match (missed, unknown) {
        (0, 0) => "kept",
        (0, _) => "unknown",
        _ => "missed",
    };
    let total = |is_predicted| {
        let savings = reviews.iter().filter_map(|review| review.saving.as_ref());
        let money: Vec<_> = savings.filter(|it| it.predicted == is_predicted).filter_map(|it| it.money).collect();
        let text = format!("By {} of the {} scalers, net of their own cost.", money.len(), reviews.len());
        (!money.is_empty()).then(|| card("", &words::gain(money.iter().sum(), is_predicted), &text))
    };
    html! {
        section {
            (card(class, &format!("{kept} of {} promises kept", reviews.len()), &format!("{missed} missed, and {unknown} unknown.")))
            @for card in [false, true].into_iter().filter_map(total) { (card) }
        }
        table {
            tr { th { "Scaler" } th { "Promise" } th { "On time" } th { "Saving" } }
            @for review in reviews { tr {
                td { (review.name) }
                td class=(words::verdict(review.messages)) { (words::verdict(review.messages)) }
                td { @if let Some(it) = review.messages { (percent(it.tally.on_time)) " (" (words::method(it)) ")" } }
                td { (gain(review).unwrap_or_default()) }
            } }
        }
    }
}

fn gain(review: &Review) -> Option<String> {
    review.saving.as_ref().and_then(|saving| Some(words::gain(saving.money?, saving.predicted)))
}

fn chapter(review: &Review) -> Markup {
    let verdict = words::verdict(review.messages);
    let share = review.messages.map_or("The records do not show what became of the messages.".to_owned(), words::share);
    let saving = review.saving.as_ref().map_or("The notes below say what is missing.".to_owned(), words::saving);
    let (spells, shorter) = review.longest_spells(MOST_SPELLS);
    html! {
        h2 { (review.name) @if review.is_shadow { span { "in shadow: the verdict is on the real fleet" } } }
        section {
            (card(verdict, &format!("Promise {verdict}"), &share))
            (card("", &gain(review).unwrap_or("Saving unknown".to_owned()), &saving))
        }
        @for line in words::details(review) { p { (line) } }
        (charts(review))
        @if !spells.is_empty() {
            table {
                tr { th { "Late from" } th { "Minutes" } th { "Queue" } th { "Oldest, in seconds" } }
                @for spell in spells { tr {
                    td { (words::clock(spell.from.as_second() as f64)) }
                    td { (spell.minutes) } td { (spell.queue) } td { (spell.worst_seconds.round()) }
                } }
            }
            @if shorter > 0 { p { "And " (shorter) " shorter spells." } }
        }
        ul { @for caveat in &review.unknown { li { (prose(caveat)) } } }
    }
}

fn charts(review: &Review) -> Markup {
    let recording = &review.recording;
    let (from, end) = (recording.from, recording.to - recording.from);
    // A minute with no value is drawn as empty.
    let drawn = |points: &Points| -> Vec<(f64, f64)> {
        let value =
            |start: f64| points.binary_search_by(|point| point.0.total_cmp(&start)).map_or(0.0, |at| points[at].1);
        (0..=review.minutes).map(|minute| minute as f64 * 60.0).map(|at| (at, value(from + at))).collect()
    };
    let baseline = review.saving.as_ref().filter(|saving| !saving.predicted).map(|saving| saving.baseline_workers);
    let workers = [
        Some("Workers"),
        baseline.map(|_| "the line is the baseline"),
        (review.held_minutes > 0).then_some("red marks are holds"),
    ];
    html! { section.configured {
        @for (queue, (_, ages)) in review.queues.iter().zip(&recording.ages).filter(|(_, (_, ages))| !ages.is_empty()) {
            @let caption = format!("Oldest message of {}, in seconds; the promise is {}", queue.queue, queue.latency);
            (Chart { caption: &caption, area: drawn(ages), end, promise: Some(queue.latency), ..Chart::default() }.dated(from))
        }
        @if !recording.workers.is_empty() {
            (Chart {
                caption: &workers.into_iter().flatten().collect::<Vec<_>>().join("; "),
                area: drawn(&recording.workers),
                line: baseline.map(|workers| vec![(0.0, workers), (end, workers)]).unwrap_or_default(),
                end,
                marks: recording.held.iter().map(|(start, _)| start - from).collect(),
                ..Chart::default()
            }.dated(from))
        }
        @if !recording.backlog.is_empty() {
            (Chart { caption: "The backlog, as published", area: drawn(&recording.backlog), end, ..Chart::default() }.dated(from))
        }
    } }
}
