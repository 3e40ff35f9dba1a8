//! The yardstick, and whether the scaler lost to it.

use std::fmt;

use super::{Feature, Scenario};
use crate::model::{Queue, Scaler, Stage};
use crate::simulate::rivals::Keda;
use crate::simulate::world::{self, Instruction, Rule, View};
use crate::simulate::{GOOD_ENOUGH, Score, percent, sight};

/// Parts of the queue length that are tried, in turn, where the whole is late.
const SHORTER: [f64; 4] = [2.0 / 3.0, 1.0 / 2.0, 1.0 / 3.0, 1.0 / 6.0];

/// The share on time that the scaler must reach; or, where the yardstick is late itself, how far it may fall behind.
const PUNCTUAL: f64 = 0.95;
const BEHIND: f64 = 0.06;

/// The most that the scaler may cost, in yardsticks; and the most where it is `AHEAD` in its share on time.
const DEAR: f64 = 1.25;
const DEAR_IF_AHEAD: f64 = 2.0;
const AHEAD: f64 = 0.03;

#[derive(Debug)]
pub struct Verdict {
    pub features: Vec<Feature>,
    pub ours: Score,
    pub yardstick: Score,
    /// The yardstick's, for the first queue.
    pub queue_length: f64,
    /// That is shorter than the settings give, since only a shorter one was on time.
    pub has_hindsight: bool,
    /// How many of the first fleet's minutes one of the fallback's costs.
    pub premium: f64,
}

impl Scenario {
    /// Sets a run's score beside the yardstick's: KEDA's rule with the queue length that follows from the settings,
    /// or with a shorter one where only that is on time.
    pub fn judge(&self, ours: Score) -> Verdict {
        let plain = queue_length(&self.scaler, &self.scaler.queues[0]);
        let attempt = |length| {
            let mut rule = Yardstick { scaler: &self.scaler, keda: Keda::new(length) };
            (length, world::run(&self.messages, &self.conditions, &mut rule).0)
        };
        let is_on_time = |(_, score): &(f64, Score)| score.on_time >= GOOD_ENOUGH;
        let mut chosen = attempt(plain);
        if !is_on_time(&chosen) {
            chosen = SHORTER.iter().map(|part| attempt(plain * part)).find(is_on_time).unwrap_or(chosen);
        }
        let dear = self.scaler.fallback.as_ref().and_then(|fallback| fallback.price);
        Verdict {
            features: self.features.clone(),
            ours,
            yardstick: chosen.1,
            queue_length: chosen.0,
            has_hindsight: chosen.0 < plain,
            premium: dear.zip(self.scaler.price).map_or(1.0, |(dear, cheap)| dear / cheap),
        }
    }
}

/// What one worker finishes in the time that the promise leaves after a start-up and a minute to spare.
fn queue_length(scaler: &Scaler, queue: &Queue) -> f64 {
    let time = queue.latency.unwrap_or(0.0) - scaler.startup.unwrap_or(0.0) - 60.0;
    (scaler.slots * queue.duration.map_or(1.0, |duration| time / duration).max(1.0)).round()
}

/// KEDA's rule on the counts that the scaler is shown. Each queue has its own length, and their workers add up.
struct Yardstick<'a> {
    scaler: &'a Scaler,
    keda: Keda,
}

impl Rule for Yardstick<'_> {
    fn period(&self) -> f64 {
        self.keda.period()
    }

    fn tick(&mut self, view: &View) -> Instruction {
        if view.conditions.mishaps.is_unreadable(view.now) {
            return Instruction::default();
        }
        let length = |queue| queue_length(self.scaler, queue);
        let weighed = self.scaler.queues.iter().enumerate().map(|(place, queue)| {
            let messages = sight::counts(&queue.source, place, view).total(&[Stage::Waiting, Stage::Running]);
            messages * length(&self.scaler.queues[0]) / length(queue)
        });
        self.keda.size_for(weighed.sum(), view)
    }
}

impl Verdict {
    /// In yardsticks. A bill counts as a minute at least, so that the ratio is always a number.
    pub fn cost(&self) -> f64 {
        let bill = |score: &Score| (score.instance_minutes + (self.premium - 1.0) * score.fallback_minutes).max(1.0);
        bill(&self.ours) / bill(&self.yardstick)
    }

    /// Queue by queue, so that one that nobody could serve excuses no other.
    pub fn is_late(&self) -> bool {
        let least = |theirs: f64| if theirs >= GOOD_ENOUGH { PUNCTUAL } else { theirs - BEHIND };
        self.ours.queues.iter().zip(&self.yardstick.queues).any(|(ours, theirs)| ours.on_time < least(theirs.on_time))
    }

    pub fn is_dear(&self) -> bool {
        self.cost() > if self.is_ahead() { DEAR_IF_AHEAD } else { DEAR }
    }

    pub fn is_ahead(&self) -> bool {
        self.ours.on_time >= self.yardstick.on_time + AHEAD
    }

    pub fn is_lost(&self) -> bool {
        self.is_late() || self.is_dear()
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { features, ours, yardstick, queue_length, .. } = self;
        let outcome = match (self.is_late(), self.is_dear()) {
            (true, true) => "BOTH",
            (true, false) => "LATE",
            (false, true) => "DEAR",
            (false, false) => "held",
        };
        let on_time =
            |score: &Score| score.queues.iter().map(|queue| percent(queue.on_time)).collect::<Vec<_>>().join("/");
        write!(out, "{outcome} on time {} against {}, cost {:.2}", on_time(ours), on_time(yardstick), self.cost())?;
        write!(out, " ({:.0} min against {:.0}", ours.instance_minutes, yardstick.instance_minutes)?;
        write!(out, " at length {queue_length:.1}), jobs killed {} against {} |", ours.killed, yardstick.killed)?;
        features.iter().try_for_each(|feature| write!(out, " {feature}"))
    }
}
