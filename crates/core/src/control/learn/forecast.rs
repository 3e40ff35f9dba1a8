//! What `on_time` prepares for: a reserve where the promise cannot wait for a boot, and work that is known to be coming.

use super::calendar::Calendar;
use super::margin::{Margin, Terms};
use crate::control::beliefs::{Ahead, FleetEstimate, LEEWAY, PACE, QueueEstimate, Wave, lead};
use crate::model::{Due, Scaler, Snapshot, Time};

/// A backlog that used up this share of a message's patience in one minute is a surge.
const SUDDEN: f64 = 0.3;

/// A surge may grow by as much again, and up to this factor is allowed for.
const SURGE: f64 = 2.0;

/// More than this many reserves at once is a batch, which will not go on.
const LARGEST_SURGE: f64 = 10.0;

#[derive(Debug, Clone, Default)]
pub struct Forecast {
    pub calendar: Calendar,
    margin: Option<Margin>,
    /// The slots for a load that has jumped past the reserve, and until when. History will not show it for minutes.
    surge: (f64, Time),
    /// Until then a backlog is the work that was expected.
    foreseen_until: Time,
}

impl Forecast {
    /// `growth` is how many more messages wait than a minute ago.
    pub fn look_ahead(
        &mut self,
        scaler: &Scaler,
        seen: &Snapshot,
        fleet: &FleetEstimate,
        queue: &QueueEstimate,
        growth: f64,
    ) -> Ahead {
        let Some(share) = scaler.on_time() else { return Ahead::default() };
        let (now, duration, calendar) = (seen.now, queue.pace.proven.seconds, &mut self.calendar);
        calendar.extend(queue.history.iter().filter_map(|minute| Some((minute.start, minute.arrived?))));
        let mut due = Due::default();
        seen.queues.iter().flat_map(|it| &it.reading.due.0).for_each(|&(at, jobs)| due.add(now, at, jobs));

        // A broker's minutes are not on the clock's, so its spike may come a minute later than it is noted.
        let (since, until) = (now - if scaler.is_on_sqs() { 59.0 } else { 119.0 }, now + lead(fleet.startup, scaler));
        let (patience, help_after) = (queue.group.patience(duration), fleet.startup + scaler.interval);
        let repeats: Vec<_> = calendar.repeats(since, until).collect();
        let waves = [(&repeats, "as they came at this time before"), (&due.0, "since they are scheduled")]
            .map(|(coming, grounds)| wave(coming, until, patience, duration, grounds));
        // Workers that come early stand idle. That pays only where those that came late would miss half of the time.
        let wave = waves.into_iter().flatten().max_by(|a, b| a.slots.total_cmp(&b.slots));
        let wave = wave.filter(|_| patience < 2.0 * help_after);
        if patience >= help_after {
            return Ahead { wave, ..Ahead::default() };
        }

        let terms = Terms { share, duration, slots: fleet.slots, patience, help_after };
        let margin = self.margin.filter(|it| it.is_current(now));
        let margin = *self.margin.insert(margin.unwrap_or_else(|| Margin::choose(&calendar.counts, terms, now)));
        let usual = margin.slots(&calendar.counts, duration);
        if repeats.iter().any(|&(at, _)| at <= now) || due.0.first().is_some_and(|&(at, _)| at < now + 60.0) {
            self.foreseen_until = now + 2.0 * help_after;
        }
        // A backlog that creeps up is no surge: it may be a bottleneck's.
        let load = queue.working + queue.waiting * (duration / 60.0).min(1.0);
        let is_sudden = growth * duration > SUDDEN * queue.working * patience;
        let is_news = now > self.foreseen_until && queue.pace.likely_ceiling.is_none();
        let is_surge = is_sudden && is_news && load > LEEWAY * usual;
        let slots = if is_surge { (load * (load / usual).min(SURGE)).min(LARGEST_SURGE * usual) } else { 0.0 };
        if slots > self.surge.0 || now > self.surge.1 {
            self.surge = (slots, now + 2.0 * help_after);
        }
        Ahead { reserve: Some(usual.max(self.surge.0)), shortfall: margin.shortfall, wave }
    }
}

/// The run of `coming` messages that takes the most slots, among those that begin by `until`.
fn wave(coming: &[(Time, f64)], until: Time, patience: f64, duration: f64, grounds: &'static str) -> Option<Wave> {
    let runs = coming.iter().enumerate().take_while(|(_, (at, _))| *at <= until).flat_map(|(first, &(from, _))| {
        // What comes later can still be ordered for.
        let run = coming[first..].iter().take_while(move |(at, _)| *at <= until + patience);
        run.scan(0.0, move |messages, &(at, more)| {
            *messages += more;
            let starts_each = 1.0 + (PACE * (at - from + patience) / duration).floor();
            Some(Wave { from, messages: *messages, slots: *messages / starts_each, grounds })
        })
    });
    runs.max_by(|a, b| a.slots.total_cmp(&b.slots))
}
