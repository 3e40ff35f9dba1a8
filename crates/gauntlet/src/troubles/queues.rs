//! Queues that hold work back, and that are seen badly.

use super::{Draft, Trouble, minute, minutes, only_if};
use backlog_scaler_core::simulate::Incident;
use backlog_scaler_core::simulate::dice::Draws;
use backlog_scaler_core::simulate::trace::Message;

pub const ALL: &[Trouble] = &[
    Trouble::new("fifo-few", fifo_few).weighing(2),
    Trouble::new("fifo-hot", fifo_hot),
    Trouble::new("delayed", delayed),
    Trouble::new("purge", purge),
    Trouble::new("late-metrics", late_metrics).weighing(2),
    Trouble::new("missing-metrics", missing_metrics),
    Trouble::new("noisy-counts", noisy_counts).weighing(2),
    Trouble::new("failed-reads", failed_reads),
];

/// Puts each message in one of so many FIFO groups.
fn group(draft: &mut Draft, groups: u16) -> Option<()> {
    only_if(draft.is_sqs() && draft.messages.iter().all(|message| message.group == 0))?;
    draft.messages.iter_mut().for_each(|message| message.group = draft.luck.u16(1..=groups));
    Some(())
}

fn fifo_few(draft: &mut Draft) -> Option<String> {
    let (low, high) = if draft.traffic.is_flow() { (1.5, 4.0) } else { (0.2, 2.0) };
    let groups = (draft.traffic.load() * draft.luck.scale(low, high)).max(3.0) as u16;
    group(draft, groups)?;
    Some(format!("{groups} groups"))
}

/// Among many groups, one gets a burst that only one slot can work on.
fn fifo_hot(draft: &mut Draft) -> Option<String> {
    let groups = (30.0 * draft.traffic.load()).clamp(100.0, 10_000.0) as u16;
    only_if(draft.jobs.mean <= 120.0)?;
    group(draft, groups)?;
    let (from, to) = draft.span(20.0, 100.0);
    let count = ((to - from) / draft.jobs.mean).min(4000.0) as usize;
    draft.send(vec![from; count], |message| Message { group: groups + 1, queue: 0, ..message });
    Some(format!("{count} at {}", minute(from)))
}

/// The promise runs from the end of the delay. What falls due sooner than that was sent before the run.
fn delayed(draft: &mut Draft) -> Option<String> {
    only_if(draft.is_sqs() || !draft.told.source.is_broker())?;
    let delay = draft.luck.one_of(&[60.0, 300.0, 900.0]);
    draft.mishaps().delay = delay;
    Some(format!("by {delay} s"))
}

/// Far too much is sent by mistake, and thrown away some minutes later.
fn purge(draft: &mut Draft) -> Option<String> {
    only_if(draft.traffic.is_flow() && draft.told.max.is_none() && draft.jobs.mean >= 2.0)?;
    let (from, to) = draft.span(3.0, 10.0);
    let count = (draft.traffic.rate * 60.0 * draft.luck.between(100.0, 250.0)).min(20_000.0) as usize;
    draft.send(vec![from; count], |message| message);
    draft.told.max = Some((10.0 * draft.workers()).ceil().max(2.0) as u32);
    draft.mishaps().incidents.push((to, Incident::Purge));
    Some(format!("{count} there in {}", minutes((from, to))))
}

fn late_metrics(draft: &mut Draft) -> Option<String> {
    only_if(draft.is_sqs())?;
    let lag = draft.luck.one_of(&[60.0, 180.0, 180.0, 480.0]);
    draft.mishaps().extra_lag = lag;
    Some(format!("by {lag} s more"))
}

fn missing_metrics(draft: &mut Draft) -> Option<String> {
    only_if(draft.is_sqs())?;
    let from = draft.moment() * draft.luck.f64();
    let span = (from, from + 60.0 * draft.luck.between(20.0, 120.0));
    draft.mishaps().no_metrics = Some(span);
    Some(minutes(span))
}

fn noisy_counts(draft: &mut Draft) -> Option<String> {
    only_if(draft.is_sqs())?;
    draft.mishaps().is_noisy = true;
    // Work may not show for a minute, to any rule.
    draft.unavoidable += 60.0;
    Some(String::new())
}

fn failed_reads(draft: &mut Draft) -> Option<String> {
    let spans = [draft.span(1.0, 3.0), draft.span(1.0, 15.0)];
    draft.mishaps().failed_reads = spans.to_vec();
    Some(spans.map(minutes).join(" and "))
}
