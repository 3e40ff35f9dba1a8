//! Messages that come back. A receipt that was neither completed nor is still in flight has failed.

use super::evidence::Capacity;
use crate::control::history::is_fresh;
use crate::model::{Minute, Time};

/// Fewer new messages than this are too few to say that most fail.
const FEW: f64 = 10.0;

/// Failures are summed over this many minutes, since one alone is lost in the sampling.
const PARKED_MINUTES: usize = 30;

/// Parked messages matter once they are this share of those in flight.
const PARKED_SHARE: f64 = 0.15;

/// Failure is over once the number in flight has fallen to this share of what history last showed.
const RECOVERED: f64 = 0.7;

/// One minute, with the number in flight at its start and at its end.
#[derive(Clone, Copy)]
struct Flow {
    start: Time,
    arrived: f64,
    received: f64,
    completed: f64,
    before: f64,
    after: f64,
    waiting: Option<f64>,
}

/// The unbroken run of minutes that ends with the newest fresh one, newest first.
fn flows(history: &[Minute], now: Time) -> Vec<Flow> {
    let flow = |pair: &[Minute]| {
        let [earlier, minute] = [pair[0], pair[1]];
        let (before, after) = earlier.running.zip(minute.running).filter(|_| minute.start - earlier.start == 60.0)?;
        let (received, completed) = minute.received.zip(minute.completed)?;
        let (arrived, waiting) = (minute.arrived.unwrap_or(0.0), minute.waiting);
        Some(Flow { start: minute.start, arrived, received, completed, before, after, waiting })
    };
    let known = history.windows(2).rev().map(flow).skip_while(Option::is_none);
    let flows: Vec<_> = known.map_while(|flow| flow).collect();
    if flows.first().is_some_and(|newest| is_fresh(newest.start, now)) { flows } else { Vec::new() }
}

fn lost(flows: &[Flow]) -> f64 {
    flows.iter().map(|flow| flow.received - flow.completed - (flow.after - flow.before)).sum()
}

/// How messages have lately passed through a queue.
pub struct Passage {
    /// The most that one can have stood in line, in seconds.
    pub longest_wait: f64,
    pub has_failures: bool,
}

/// Over the last `span` seconds of history. A message is still in line until as many have been taken as were waiting.
pub fn passage(history: &[Minute], now: Time, span: f64) -> Option<Passage> {
    let flows = flows(history, now);
    let lately = &flows[..flows.len().min((span / 60.0).ceil() as usize)];
    let minutes_in_line = |end: usize| {
        let mut taken = 0.0;
        let is_still_in_line = |pair: &&[Flow]| {
            taken += pair[0].received;
            pair[1].waiting.is_none_or(|waiting| waiting > taken)
        };
        1 + flows[end..].windows(2).take_while(is_still_in_line).count()
    };
    let longest = (0..lately.len()).map(minutes_in_line).max()?;
    Some(Passage { longest_wait: 60.0 * longest as f64, has_failures: lost(lately) >= 1.0 })
}

/// True if most messages that are taken come back, new ones included. A few that keep coming back do not count.
pub fn is_failing(history: &[Minute], now: Time, capacity: &Capacity, waiting: f64, in_flight: f64) -> bool {
    let flows = flows(history, now);
    let Some(&newest) = flows.first() else { return false };
    let slots = |flow: Flow| capacity.during(flow.start, 0.0).map_or(capacity.present, |(_, most)| most);
    let has_recovered = newest.after > slots(newest) && in_flight < RECOVERED * newest.after && waiting > 0.0;
    // Workers that take nothing while work waits are stalled, which is another matter.
    if has_recovered || newest.completed > newest.received / 2.0 || (newest.received == 0.0 && waiting > 0.0) {
        return false;
    }
    let mut offered = waiting.min(newest.received);
    let enough = flows.iter().enumerate().position(|(age, flow)| {
        offered += flow.arrived;
        age > 0 && offered >= FEW
    });
    let Some(window) = enough.map(|oldest| &flows[..=oldest]) else { return false };
    let (received, completed) = window.iter().fold((0.0, 0.0), |sum, f| (sum.0 + f.received, sum.1 + f.completed));
    // Until their time in flight ends, failed messages show only as more in flight than there are slots for.
    // So do prefetched ones, but then some are completed.
    let oldest = window[window.len() - 1];
    let piled_up = (newest.after - slots(newest)).max(0.0) - (oldest.before - slots(oldest)).max(0.0);
    let came_back = lost(window) + if completed < received / FEW { piled_up } else { 0.0 };
    received >= FEW && came_back >= received / 2.0 && completed < received.min(offered) / 2.0
}

/// True if enough messages fail that, each staying in flight for `retry_after`, they swell the number running.
pub fn is_parked(history: &[Minute], now: Time, retry_after: f64) -> bool {
    let flows = flows(history, now);
    (2..=flows.len().min(PARKED_MINUTES)).any(|minutes| {
        let (newest, oldest) = (flows[0], flows[minutes - 1]);
        // The number in flight is sampled at some moment of its minute, which blurs both ends.
        let blur = |flow: Flow| (flow.after - flow.before).abs() + flow.completed.min(flow.after).sqrt();
        let failed = lost(&flows[..minutes]) - blur(newest) - blur(oldest) - 2.0;
        let is_recent = minutes as f64 * 60.0 <= 2.0 * retry_after + 300.0;
        is_recent
            && failed > 0.0
            && failed * (retry_after / 60.0 / minutes as f64).min(1.0) > PARKED_SHARE * newest.after
    })
}

/// True if, while more has been in flight than there are slots, the slots have been seen to stand half idle.
/// Prefetched messages would have kept them busy.
pub fn is_unworked(history: &[Minute], now: Time, capacity: &Capacity, duration: f64) -> bool {
    let known = history.iter().rev().skip_while(|minute| minute.running.is_none());
    let slots =
        |minute: &Minute| capacity.during(minute.start, duration).unwrap_or((capacity.present, capacity.present));
    let mut overfull = known.take_while(|minute| minute.running > Some(slots(minute).1)).peekable();
    let is_half_idle = |minute: &Minute| {
        let expected = slots(minute).0 * 60.0 / duration;
        expected >= FEW && minute.waiting == Some(0.0) && minute.completed.is_some_and(|done| done < expected / 2.0)
    };
    !capacity.is_shared
        && overfull.peek().is_some_and(|newest| is_fresh(newest.start, now))
        && overfull.any(is_half_idle)
}
