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
    /// With the seconds that a message is shown to take, whatever the fleet's growth has added.
    Proven(f64),
    Unproven,
    /// With the slots that may be at work.
    Crowding(f64),
}

/// A duration that is to be judged, beside the one that is known. Both are in seconds.
#[derive(Debug, Clone, Copy)]
pub struct Claim {
    pub proven: f64,
    pub measured: f64,
    /// See [`evidence::spread`].
    pub spread: f64,
}

impl Claim {
    /// `entries` lead up to the present; `ceiling` is that of an earlier finding.
    pub fn judge(self, entries: &[Entry], ceiling: Option<f64>) -> Rise {
        let job = (self.measured / 60.0).ceil() as usize;
        let window = &entries[..entries.len().min((LOOK_BACK + 10.0 * self.measured / 60.0) as usize)];
        let Some(newest) = window.first() else { return ceiling.map_or(Rise::Unproven, Rise::Crowding) };
        let pressed: Vec<_> = window.iter().copied().filter(Entry::is_pressed).collect();
        let run = window.iter().take_while(|entry| entry.is_pressed()).count();
        let slow = if ceiling.is_some() { &pressed[..] } else { self.since_onset(&pressed[..run]) };
        let response = self.response(slow);

        // A ceiling is a little above what the bottleneck can feed, and the fleet is cut to it by halves.
        let each_minute = |entry: &Entry| Tally { count: entry.completed, exposure: 60.0, weight: entry.completed };
        let pace = evidence::pool(slow.iter().map(each_minute), job);
        let halved = (newest.busy() / 2.0).min(ceiling.unwrap_or(f64::MAX));
        let lowered = (pace.count > 0.0).then(|| (ALIKE * pace.rate() * self.proven).max(halved));
        let is_crowded = self.measured > LEEWAY * self.proven;
        if let Some(Response::Follows(smaller)) = response {
            return Rise::Proven(smaller.duration());
        } else if let Some(ceiling) = ceiling {
            // Work that waits beside idle workers has not shown what they could do.
            let is_calm = |it: &Entry| !(it.is_pressed() || it.has_idle && it.waiting[1] > 0.0);
            let is_over = window.get(..LASTING).is_some_and(|minutes| minutes.iter().all(is_calm));
            // Once workers are near their pace, a further cut would only starve the bottleneck and call for the next.
            let slots = lowered.filter(|&slots| is_crowded || slots > ceiling).unwrap_or(ceiling);
            return if is_over { Rise::Unproven } else { Rise::Crowding(slots) };
        }

        // Minutes from before the rise may be of quicker jobs. They count only if the fleet has since doubled and lost no pace.
        let after = self.completions(slow);
        let before = self.completions(&window[slow.len()..window.len().min(slow.len() + job.max(LASTING))]);
        let brought_little = slow.len() >= LASTING
            && after.size >= 2.0 * before.size
            && after.rate + after.error >= before.rate
            && after.against(before) == Some(Response::Level);
        // No growth can make completions fall.
        let size = before.size.min(after.size);
        let has_fallen = before.rate * size / before.size - after.rate > after.error.hypot(before.error);
        match lowered {
            Some(slots) if is_crowded && (response.is_some() || brought_little) => Rise::Crowding(slots),
            _ if has_fallen => Rise::Proven(Block { size, ..after }.duration()),
            _ => Rise::Unproven,
        }
    }

    /// Any minutes may show that completions are level, but only steady ones that they follow the size.
    fn response(self, entries: &[Entry]) -> Option<Response> {
        let of = |minutes: &[Entry]| evidence::response(minutes, |block| self.completions(block));
        if of(entries)? == Response::Level { Some(Response::Level) } else { of(&steady(entries)) }
    }

    pub fn completions(self, entries: &[Entry]) -> Block {
        let (minutes, count) = (entries.len() as f64, total(entries, Entry::done).max(0.0));
        let slots = |entry: &Entry| entry.ready.filter(|_| entry.is_full()).unwrap_or(0.0).max(entry.busy());
        let size = total(entries, slots) / minutes;
        // Jobs that start together end together, so each slot's count may be off by a third of one.
        let error = (chance(count) + size / 3.0) * self.spread.sqrt() / minutes;
        Block { size, minutes, rate: count / minutes, error, is_whole: count >= LEEWAY * size }
    }

    /// The newest minutes that, taken together, fall furthest short of the proven pace.
    pub fn since_onset(self, entries: &[Entry]) -> &[Entry] {
        // Halfway to the slower pace, so that sound minutes do not pass for slow ones.
        let halfway = self.proven * (self.measured / self.proven).clamp(ALIKE, LEEWAY).sqrt();
        let shortfalls = entries.iter().scan(0.0, |sum, entry| {
            *sum += 60.0 * entry.busy() / halfway - entry.completed;
            Some(*sum)
        });
        let furthest = (1..).zip(shortfalls).filter(|&(_, sum)| sum > 0.0).max_by(|a, b| a.1.total_cmp(&b.1));
        &entries[..furthest.map_or(0, |(minutes, _)| minutes)]
    }
}

/// Without the minutes in which the fleet was booting. In those, completions follow its size whatever lies beyond.
pub fn steady(entries: &[Entry]) -> Vec<Entry> {
    let is_steady = |&Entry { working: [start, end], .. }: &Entry| start.max(end) < 2.0 * start.min(end);
    entries.iter().copied().filter(is_steady).collect()
}

/// The newest minutes, if in them the fleet kept up with its arrivals, with room to spare at some time, and kept the
/// promise. Whatever a message then took, no bottleneck was in the way.
pub fn calm(entries: &[Entry], duration: f64, latency: f64) -> Option<&[Entry]> {
    let run = entries.get(..WINDOW.max((2.0 * duration / 60.0) as usize))?;
    let (arrived, completed) = (total(run, |entry| entry.arrived), total(run, |entry| entry.completed));
    let time_in_system = 60.0 * total(run, |entry| entry.waiting[1] + entry.in_flight[1]) / completed;
    let keeps_up = (arrived / ALIKE..ALIKE * arrived).contains(&completed) && !run.iter().all(Entry::is_full);
    (keeps_up && time_in_system < latency).then_some(run)
}
