//! What `on_time` prepares for: a reserve where the promise cannot wait for a boot, and work that is known to be coming.

use super::calendar::Calendar;
use super::margin::{Margin, Pressure, Surge, Terms};
use super::observed::Observed;
use crate::control::beliefs::{Ahead, PACE, Wave, lead};
use crate::model::{Due, Time};

#[derive(Debug, Clone, Default)]
pub struct Foresight {
    pub calendar: Calendar,
    pub margin: Option<Margin>,
    surge: Surge,
}

impl Foresight {
    pub fn of(calendar: Calendar) -> Self {
        Self { calendar, ..Self::default() }
    }

    pub fn seeing(self, seen: &Observed, duration: f64, pressure: Pressure) -> (Ahead, Self) {
        let Some(share) = seen.scaler.on_time() else { return (Ahead::default(), self) };
        let (now, startup) = (seen.now, seen.fleet.startup);
        let calendar =
            self.calendar.with(seen.history.iter().filter_map(|minute| Some((minute.start, minute.arrived?))));
        let mut due = Due::default();
        seen.readings().flat_map(|reading| &reading.due.0).for_each(|&(at, jobs)| due.add(now, at, jobs));

        // A broker's minutes are not on the clock's, so its spike may come a minute later than it is noted.
        let is_on_the_clock = seen.queues.iter().all(|queue| seen.scaler.queues[queue.place].source.sqs().is_some());
        let (since, until) = (now - if is_on_the_clock { 59.0 } else { 119.0 }, now + lead(startup, seen.scaler));
        let repeats: Vec<_> = calendar.repeats(since, until).collect();
        let patience = seen.group.patience(duration);
        let repeating = repeats.first().and_then(|first| {
            let spikes: Vec<_> = repeats.iter().map(|repeat| (repeat.at, repeat.messages)).collect();
            let grounds = format!("as in {} of the last three {}", first.seen, first.periods);
            wave(&spikes, until, patience, duration, &grounds)
        });
        let scheduled = wave(&due.0, until, patience, duration, "since they are scheduled");
        let wave = repeating.into_iter().chain(scheduled).max_by(|a, b| a.slots.total_cmp(&b.slots));

        let terms =
            Terms { share, duration, slots: seen.fleet.slots, patience, help_after: startup + seen.scaler.interval };
        // Workers that come early stand idle. That pays only where those that came late would miss half of the time.
        let wave = wave.filter(|_| patience < 2.0 * terms.help_after);
        if !terms.is_tight() {
            return (Ahead { wave, ..Ahead::default() }, Self { calendar, ..self });
        }
        let margin =
            self.margin.filter(|it| it.is_current(now)).unwrap_or_else(|| Margin::choose(&calendar, terms, now));
        let usual = margin.reserve(calendar.counts(), duration);
        let is_foreseen =
            due.0.first().is_some_and(|&(at, _)| at < now + 60.0) || calendar.repeats(now - 60.0, now).next().is_some();
        let surge = self.surge.next(now, terms, usual, pressure, is_foreseen);
        let ahead = Ahead { reserve: Some(usual.max(surge.slots)), shortfall: margin.shortfall, wave };
        (ahead, Self { calendar, margin: Some(margin), surge })
    }
}

/// The run of `coming` messages that takes the most slots, among those that begin by `until`.
fn wave(coming: &[(Time, f64)], until: Time, patience: f64, duration: f64, grounds: &str) -> Option<Wave> {
    let runs = coming.iter().enumerate().take_while(|(_, (at, _))| *at <= until).flat_map(|(first, &(from, _))| {
        // What comes later can still be ordered for.
        let run = coming[first..].iter().take_while(move |(at, _)| *at <= until + patience);
        run.scan(0.0, move |messages, &(at, more)| {
            *messages += more;
            let starts_each = 1.0 + (PACE * (at - from + patience) / duration).floor();
            Some((from, *messages, *messages / starts_each))
        })
    });
    let (from, messages, slots) = runs.max_by(|a, b| a.2.total_cmp(&b.2))?;
    Some(Wave { from, messages, slots, grounds: grounds.to_owned() })
}
