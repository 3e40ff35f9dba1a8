//! What `on_time` prepares for: a reserve where the promise cannot wait for a boot, and work that is known to be coming.

use super::calendar::Calendar;
use super::margin::{Margin, Terms};
use crate::control::beliefs::{Ahead, FleetEstimate, PACE, QueueEstimate, Wave, lead};
use crate::model::{Due, Scaler, Snapshot, Time};

#[derive(Debug, Clone, Default)]
pub struct Forecast {
    pub calendar: Calendar,
    margin: Option<Margin>,
}

impl Forecast {
    pub fn look_ahead(
        &mut self,
        scaler: &Scaler,
        seen: &Snapshot,
        fleet: &FleetEstimate,
        queue: &QueueEstimate,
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
        Ahead { reserve: Some(margin.slots(&calendar.counts, duration)), shortfall: margin.shortfall, wave }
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
