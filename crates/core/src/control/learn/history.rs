//! Minutes summed across queues, and which of them still describe the present.

use crate::model::{Minute, Time};

/// History shows the first minutes of a change this many seconds after it.
pub const LAG: f64 = 240.0;

/// History that ends longer ago than this says nothing about the present, in seconds.
pub const FRESH: f64 = 360.0;

/// A state must be seen in this many minutes running, since one or two may be a wave of jobs.
pub const LASTING: usize = 3;

/// What one of two queues does not know, their sum does not either.
pub fn sum(ours: Vec<Minute>, theirs: Vec<Minute>) -> Vec<Minute> {
    let both = |a: Minute| {
        let b = theirs[theirs.binary_search_by(|it| it.start.total_cmp(&a.start)).ok()?];
        let add = |of: fn(Minute) -> Option<f64>| Some(of(a)? + of(b)?);
        Some(Minute {
            start: a.start,
            arrived: add(|it| it.arrived),
            received: add(|it| it.received),
            completed: add(|it| it.completed),
            waiting: add(|it| it.waiting),
            running: add(|it| it.running),
        })
    };
    ours.into_iter().filter_map(both).collect()
}

pub fn is_fresh(start: Time, now: Time) -> bool {
    now - (start + 60.0) <= FRESH
}

/// The last so many minutes. There are none unless history leads up to the present, and goes back that far.
pub fn latest(history: &[Minute], now: Time, minutes: usize) -> &[Minute] {
    match history.last() {
        Some(newest) if is_fresh(newest.start, now) && history.len() >= minutes => &history[history.len() - minutes..],
        _ => &[],
    }
}

/// What is unknown counts as 0.
pub fn least(minutes: &[Minute], of: fn(&Minute) -> Option<f64>) -> f64 {
    minutes.iter().map(|minute| of(minute).unwrap_or(0.0)).reduce(f64::min).unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_knows_only_what_every_queue_knows() {
        let minute =
            |start, arrived, completed| Minute { start, arrived: Some(arrived), completed, ..Minute::default() };
        let total = sum(vec![minute(0.0, 1.0, Some(1.0)), minute(60.0, 1.0, Some(2.0))], vec![minute(60.0, 1.0, None)]);
        assert_eq!(total, [minute(60.0, 2.0, None)]);
    }
}
