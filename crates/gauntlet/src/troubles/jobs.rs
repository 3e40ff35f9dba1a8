//! Jobs that fail, hang, crowd each other or change.

use super::{Draft, Trouble, minute, minutes, only_if, share};
use crate::draft::USUAL_VISIBILITY;
use crate::settings::SourceKind;
use backlog_scaler_core::model::HOUR;
use backlog_scaler_core::simulate::dice::Draws;
use backlog_scaler_core::simulate::trace::Message;

pub const ALL: &[Trouble] = &[
    Trouble::new("outage", outage),
    Trouble::new("one-queue-fails", one_queue_fails).weighing(6),
    Trouble::new("hang", hang),
    Trouble::new("poison", poison),
    Trouble::new("poison-batch", poison_batch),
    Trouble::new("flaky", flaky),
    Trouble::new("snoozing", snoozing),
    Trouble::new("bottleneck", bottleneck),
    Trouble::new("overload", |draft| ceiling(draft, 0.6, 0.9)),
    Trouble::new("passing-bottleneck", passing_bottleneck),
    Trouble::new("slower-jobs", |draft| change_pace(draft, 1.5, 4.0)),
    Trouble::new("faster-jobs", |draft| change_pace(draft, 0.2, 0.6)),
    Trouble::new("straggler", straggler),
    Trouble::new("fan-out", fan_out),
];

fn outage(draft: &mut Draft) -> Option<String> {
    only_if(draft.mishaps().outage.is_none())?;
    let span = draft.span(8.0, 30.0);
    draft.mishaps().outage = Some(span);
    Some(format!("{}, {}", minutes(span), retry_after(draft, &[30.0, 120.0, 300.0])))
}

fn one_queue_fails(draft: &mut Draft) -> Option<String> {
    let queues = draft.told.latencies.len() as u16;
    only_if(queues > 1)?;
    let (detail, queue) = (outage(draft)?, draft.luck.u16(..queues));
    draft.mishaps().failing_queue = Some(queue);
    Some(format!("q{queue}, {detail}"))
}

fn hang(draft: &mut Draft) -> Option<String> {
    let span = draft.span(10.0, 35.0);
    draft.mishaps().hang = Some(span);
    Some(minutes(span))
}

fn poison(draft: &mut Draft) -> Option<String> {
    let poison = draft.luck.scale(0.01, 0.1);
    draft.mishaps().poison = poison;
    Some(format!("{}, {}", share(poison), give_up_slowly(draft)))
}

fn poison_batch(draft: &mut Draft) -> Option<String> {
    let at = draft.moment() + 0.5;
    let count = draft.traffic.burst(&mut draft.luck, at).len();
    draft.send(vec![at; count], |message| message);
    draft.mishaps().bad_batch = Some((at, at.next_up()));
    Some(format!("{count} at {}, {}", minute(at), give_up_slowly(draft)))
}

fn flaky(draft: &mut Draft) -> Option<String> {
    let flaky = draft.luck.between(0.05, 0.35);
    draft.mishaps().flaky = flaky;
    draft.unavoidable += draft.jobs.mean.max(30.0);
    Some(format!("{}, {}", share(flaky), retry_soon(draft, 30.0)))
}

fn snoozing(draft: &mut Draft) -> Option<String> {
    only_if(draft.is_sqs())?;
    let snoozes = draft.luck.u8(1..=4);
    draft.mishaps().snoozes = snoozes;
    draft.unavoidable += 30.0 * f64::from(snoozes);
    Some(format!("{snoozes} times, {}", retry_soon(draft, 30.0)))
}

/// Where sound messages fail as a matter of course, the queue is set up to try them again soon and often.
pub fn retry_soon(draft: &mut Draft, seconds: f64) -> String {
    let mishaps = draft.mishaps();
    (mishaps.visibility, mishaps.dead_letter) = (mishaps.visibility.min(seconds), Some(20));
    format!("back after {} s", mishaps.visibility)
}

/// Picks a visibility timeout, unless another trouble has.
fn retry_after(draft: &mut Draft, choices: &[f64]) -> String {
    if draft.mishaps().visibility == USUAL_VISIBILITY {
        draft.mishaps().visibility = draft.luck.one_of(choices);
    }
    format!("back after {} s", draft.mishaps().visibility)
}

fn give_up_slowly(draft: &mut Draft) -> String {
    // In a stream, the function would take what is pending for longer as abandoned, which the model does not show.
    let is_stream = draft.told.source == SourceKind::Stream;
    let back = retry_after(draft, if is_stream { &[120.0, 300.0] } else { &[120.0, 300.0, 900.0, HOUR] });
    let receipts = draft.luck.one_of(&[3, 5, 5, 10]);
    format!("{back}, {} receipts", draft.mishaps().dead_letter.get_or_insert(receipts))
}

/// Between these multiples of the usual load.
fn ceiling(draft: &mut Draft, low: f64, high: f64) -> Option<String> {
    only_if(draft.mishaps().ceiling.is_none() && draft.traffic.load() >= 2.0)?;
    let slots = (draft.traffic.load() * draft.luck.between(low, high)).round();
    draft.mishaps().ceiling = Some(slots);
    Some(format!("{slots} slots"))
}

/// There is room for the usual load, and a burst finds the limit.
fn bottleneck(draft: &mut Draft) -> Option<String> {
    let (detail, at) = (ceiling(draft, 1.3, 2.2)?, draft.moment());
    let burst = draft.traffic.burst(&mut draft.luck, at);
    draft.send(burst, |message| message);
    Some(format!("{detail}, a burst at {}", minute(at)))
}

fn passing_bottleneck(draft: &mut Draft) -> Option<String> {
    let detail = ceiling(draft, 0.4, 0.9)?;
    let spans = [draft.span(8.0, 25.0), draft.span(8.0, 25.0)];
    draft.mishaps().ceiling_spans = spans.to_vec();
    Some(format!("{detail}, {}", spans.map(minutes).join(" and ")))
}

/// From some moment on, jobs take between these multiples of what they took.
fn change_pace(draft: &mut Draft, low: f64, high: f64) -> Option<String> {
    let (at, factor) = (draft.moment(), draft.luck.scale(low, high));
    let first = draft.messages.partition_point(|message| message.arrival < at);
    only_if(first < draft.messages.len() && draft.jobs.slowest() * factor < HOUR)?;
    draft.messages[first..].iter_mut().for_each(|message| message.duration *= factor);
    draft.unavoidable += draft.jobs.slowest() * (factor - 1.0).max(0.0);
    Some(format!("{factor:.1} times from {}", minute(at)))
}

/// The first job of all, and so for a while the only evidence, is far slower than the rest.
fn straggler(draft: &mut Draft) -> Option<String> {
    only_if(draft.jobs.mean <= 60.0 && draft.messages.len() >= 200)?;
    let duration = draft.luck.between(700.0, 3000.0).round();
    draft.send(vec![0.0], |message| Message { duration, ..message });
    Some(format!("{duration} s"))
}

/// The trace is thinned, so that the work stays the same.
fn fan_out(draft: &mut Draft) -> Option<String> {
    only_if(draft.messages.len() >= 200 && draft.jobs.mean <= 300.0)?;
    let each = draft.luck.one_of(&[2, 5, 20]);
    draft.messages = draft.messages.iter().copied().step_by(each + 1).collect();
    draft.mishaps().fan_out = each;
    Some(format!("{each} from each"))
}
