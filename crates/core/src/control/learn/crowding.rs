//! What a longer duration means.
//!
//! It may be slower jobs, or only crowding at a bottleneck. In the one case completions follow the number of slots at
//! work, and in the other they stay level.

use super::account::{Entry, total};
use super::evidence::{self, ALIKE, Block, LASTING, Response, Tally, WINDOW, chance};
use crate::control::beliefs::LEEWAY;

/// Minutes are compared from this many back, and ten jobs' lengths more.
pub const LOOK_BACK: f64 = 15.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rise {
    /// Less was completed by no fewer workers, which no growth can cause.
    Real,
    /// Completions followed the fleet's size.
    Followed,
    /// With the seconds that a message takes even if every added worker did nothing.
    Unproven(f64),
    /// With the slots that may be at work.
    Crowding(f64),
}

/// `entries` lead up to the present; `ceiling` is that of an earlier finding.
pub fn judge(entries: &[Entry], proven: f64, measured: f64, ceiling: Option<f64>) -> Rise {
    let job = (measured / 60.0).ceil() as usize;
    let window = &entries[..entries.len().min((LOOK_BACK + 10.0 * measured / 60.0) as usize)];
    let Some(newest) = window.first() else { return ceiling.map_or(Rise::Unproven(0.0), Rise::Crowding) };
    let pressed: Vec<_> = window.iter().copied().filter(Entry::is_pressed).collect();
    let run = window.iter().take_while(|entry| entry.is_pressed()).count();
    let slow = if ceiling.is_some() { &pressed[..] } else { &pressed[..onset(&pressed[..run], proven)] };
    let response = evidence::response(slow, completions);

    // A ceiling is a little above what the bottleneck can feed, and the fleet is cut to it by halves.
    let each_minute = |entry: &Entry| Tally { count: entry.completed, exposure: 60.0, weight: entry.completed };
    let pace = evidence::pool(slow.iter().map(each_minute), job);
    let halved = (newest.busy() / 2.0).min(ceiling.unwrap_or(f64::MAX));
    let lowered = (pace.count > 0.0).then(|| (ALIKE * pace.rate() * proven).max(halved));
    let is_crowded = measured > LEEWAY * proven;
    if response == Some(Response::Follows) && !(ceiling.is_some() && has_had_more_in_vain(&pressed)) {
        return Rise::Followed;
    } else if let Some(ceiling) = ceiling {
        let is_over = window.get(..LASTING).is_some_and(|it| !it.iter().any(|it| it.is_pressed() || it.has_idle));
        // Once workers are near their pace, a further cut would only starve the bottleneck and call for the next.
        let slots = lowered.filter(|&slots| is_crowded || slots > ceiling).unwrap_or(ceiling);
        return if is_over { Rise::Unproven(0.0) } else { Rise::Crowding(slots) };
    }

    // Minutes from before the rise may be of quicker jobs. They count only if the fleet has since doubled and lost no pace.
    let after = completions(slow);
    let before = completions(&window[slow.len()..window.len().min(slow.len() + job.max(LASTING))]);
    let brought_little = slow.len() >= LASTING
        && after.size >= 2.0 * before.size
        && after.rate + after.error >= before.rate
        && after.against(before) == Some(Response::Level);
    let has_fallen = before.rate * (after.size / before.size).min(1.0) - after.rate > after.error.hypot(before.error);
    match lowered {
        Some(slots) if is_crowded && (response.is_some() || brought_little) => Rise::Crowding(slots),
        _ if slow.is_empty() => Rise::Unproven(0.0),
        _ if has_fallen => Rise::Real,
        _ => {
            // With no smaller fleet to go by, the first slow minutes stand for it.
            let first = completions(&slow[slow.len().saturating_sub(LASTING)..]);
            let size = if before.minutes >= LASTING as f64 && before.is_whole { before.size } else { first.size };
            Rise::Unproven(60.0 * size / (after.rate + after.error))
        }
    }
}

/// A far larger fleet finished about as many as the present one. No small step between noisy minutes outweighs that.
fn has_had_more_in_vain(pressed: &[Entry]) -> bool {
    let lately = completions(&pressed[..pressed.len().min(WINDOW)]);
    let larger: Vec<_> = pressed.iter().copied().filter(|entry| entry.busy() > LEEWAY * lately.size).collect();
    let larger = completions(&larger);
    larger.minutes >= 2.0
        && lately.against(larger) == Some(Response::Level)
        && lately.rate - lately.error < ALIKE * larger.rate
}

/// Since work began to wait, a far smaller fleet has completed as many. Each step up from it may have been too small to
/// tell, but together they show that jobs are no slower.
pub fn has_grown_in_vain(entries: &[Entry], duration: f64) -> bool {
    let pressed = &entries[..entries.iter().take_while(|entry| entry.is_pressed()).count()];
    let sums = |run: &[Entry]| (total(run, Entry::busy), total(run, |entry| entry.completed));
    let mut runs = pressed.windows(WINDOW.max((2.0 * duration / 60.0) as usize)).map(sums);
    let Some((busy, completed)) = runs.next() else { return false };
    runs.any(|(fewer, then)| LEEWAY * fewer < busy && (completed / ALIKE..completed * ALIKE).contains(&then))
}

fn completions(entries: &[Entry]) -> Block {
    let (minutes, count) = (entries.len() as f64, total(entries, Entry::done).max(0.0));
    let size =
        total(entries, |entry| entry.ready.filter(|_| entry.is_full()).unwrap_or(0.0).max(entry.busy())) / minutes;
    // Jobs that start together end together, so each slot's count may be off by a third of one.
    let error = (chance(count) + size / 3.0) / minutes;
    Block { size, minutes, rate: count / minutes, error, is_whole: count >= LEEWAY * size }
}

/// How many of the newest minutes, taken together, fall furthest short of the proven pace.
fn onset(entries: &[Entry], proven: f64) -> usize {
    let shortfalls = entries.iter().scan(0.0, |sum, entry| {
        *sum += 60.0 * entry.busy() / proven / ALIKE.sqrt() - entry.completed;
        Some(*sum)
    });
    let furthest = (1..).zip(shortfalls).filter(|&(_, sum)| sum > 0.0).max_by(|a, b| a.1.total_cmp(&b.1));
    furthest.map_or(0, |(minutes, _)| minutes)
}

/// The newest minutes, if in them a steady fleet kept up with its arrivals and kept the promise. Whatever a message
/// then took, no bottleneck was in the way.
pub fn calm(entries: &[Entry], duration: f64, latency: f64) -> Option<&[Entry]> {
    let run = entries.get(..WINDOW.max((2.0 * duration / 60.0) as usize))?;
    let (arrived, completed) = (total(run, |entry| entry.arrived), total(run, |entry| entry.completed));
    let time_in_system = 60.0 * total(run, |entry| entry.waiting[1] + entry.in_flight[1]) / completed;
    // A few minutes may keep up by chance, while the backlog and the fleet creep up together.
    let longer = &entries[..entries.len().min(3 * run.len())];
    let (newest, oldest) = (longer[0], longer[longer.len() - 1]);
    let has_crept = newest.waiting[1] > oldest.waiting[0] || newest.busy() > ALIKE * run[run.len() - 1].busy();
    let keeps_up =
        (arrived / ALIKE..ALIKE * arrived).contains(&completed) && !(has_crept && run.iter().all(Entry::is_pressed));
    (keeps_up && time_in_system < latency).then_some(run)
}
