//! One self-contained page: the verdict and the saving first, then each scaler's charts and late spells.

use maud::{Markup, html};

use super::{Review, words};
use crate::chart::{self, Chart};
use crate::model::{Points, value_at};

/// `unread` names the scalers whose records could not be read.
pub fn page(reviews: &[Review], unread: &[&str], span: &str, is_estimate: bool) -> String {
    let title = if is_estimate { "what a scaler would have saved" } else { "the promise and the cost" };
    let count = |word| reviews.iter().filter(|review| words::verdict(review.messages) == word).count();
    let [kept, missed, unknown] = ["kept", "missed", "unknown"].map(count);
    let body = html! {
        h1 { "Queue workers: " (title) }
        p { (span) }
        @for name in unread { p.missed { "The records of " (name) " could not be read, so it is left out." } }
        section {
            @for (headline, text) in words::totals(reviews) {
                (card("", &headline, &text))
            }
            (card("", &format!("{kept} of {} promises were kept", reviews.len()), &format!("This judges the fleets as they really ran. {missed} were missed, and {unknown} are unknown.")))
        }
        table { @for row in words::table(reviews, is_estimate) { tr { @for cell in row { td { (cell) } } } } }
        @for (title, lines) in words::notes(reviews).iter().filter(|it| !it.1.is_empty()) {
            h2 { (title) }
            ul { @for line in lines { li { (prose(line)) } } }
        }
        @for review in reviews { article { (chapter(review)) } }
    };
    chart::page(&format!("backlog-scaler: {title}"), body)
}

fn card(class: &str, headline: &str, text: &str) -> Markup {
    html! { div.card { strong class=(class) { (headline) } p { (prose(text)) } } }
}

/// With what is between backticks as code.
fn prose(text: &str) -> Markup {
    html! { @for (place, part) in text.split('`').enumerate() { @if place % 2 == 1 { code { (part) } } @else { (part) } } }
}

fn chapter(review: &Review) -> Markup {
    let (verdict, saving) = (words::verdict(review.messages), review.saving.as_ref());
    let share = review.messages.map_or("The records do not show what became of the messages.".to_owned(), words::share);
    let gain = saving.and_then(|saving| Some(words::gain(saving.money?, saving.predicted)));
    html! {
        h2 { (review.name) @if review.is_shadow { span { "The verdict is on the fleet as it ran, without this scaler." } } }
        section {
            (card(verdict, &format!("Promise {verdict}"), &share))
            (card("", gain.as_deref().unwrap_or("Saving unknown"), &saving.map_or("The notes above say why.".to_owned(), words::saving)))
        }
        (charts(review))
        @for line in words::details(review) { p { (prose(&line)) } }
    }
}

fn charts(review: &Review) -> Markup {
    let recording = &review.recording;
    let (from, end) = (recording.from, recording.to - recording.from);
    // A minute with no value is drawn as empty.
    let drawn = |points: &Points| -> Vec<(f64, f64)> {
        (0..=review.minutes)
            .map(|minute| minute as f64 * 60.0)
            .map(|at| (at, value_at(points, from + at).unwrap_or(0.0)))
            .collect()
    };
    let (area, whose) = review
        .policy
        .as_ref()
        .map_or_else(|| (drawn(&recording.workers), ""), |it| (it.sizes.clone(), " by today's policies"));
    let (line, meaning) = match (&review.prediction, &review.saving) {
        (Some(replay), _) => (replay.sizes.clone(), "; the line is the scaler's replay"),
        (_, Some(saving)) => ([0.0, end].map(|at| (at, saving.baseline_workers)).into(), "; the line is the baseline"),
        _ => (Vec::new(), ""),
    };
    let holds = if review.held_minutes > 0 { "; red marks are holds" } else { "" };
    html! { section.configured {
        @for (queue, (_, ages)) in review.queues.iter().zip(&recording.ages).filter(|(_, (_, ages))| !ages.is_empty()) {
            @let caption = format!("Oldest message of {}, in seconds; the promise is {}", queue.queue, queue.latency);
            (Chart { caption: &caption, area: drawn(ages), end, promise: Some(queue.latency), ..Chart::default() }.dated(from))
        }
        @if !recording.workers.is_empty() || !line.is_empty() {
            (Chart {
                caption: &format!("Workers{whose}{meaning}{holds}"),
                area,
                line,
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
