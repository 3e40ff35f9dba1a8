//! The yardstick, and whether the scaler lost to it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Feature, Scenario};
use backlog_scaler_core::model::{Queue, Scaler, Stage};
use backlog_scaler_core::simulate::rivals::Keda;
use backlog_scaler_core::simulate::world::{self, Instruction, Rule, View};
use backlog_scaler_core::simulate::{GOOD_ENOUGH, Score, percent, sight};

/// Parts of the queue length that are tried, in turn, where the whole is late.
const SHORTER: [f64; 4] = [2.0 / 3.0, 1.0 / 2.0, 1.0 / 3.0, 1.0 / 6.0];

/// The share on time that the scaler must reach; or, where the yardstick is late itself, how far it may fall behind.
const PUNCTUAL: f64 = 0.95;
const BEHIND: f64 = 0.06;

/// The most that the scaler may cost, in yardsticks; and the most where it is `AHEAD` in its share on time.
const DEAR: f64 = 1.25;
const DEAR_IF_AHEAD: f64 = 2.0;
const AHEAD: f64 = 0.03;

/// What is kept of one rule's run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Figures {
    /// The share on time, by queue.
    pub on_time: Vec<f64>,
    /// In minutes of the first fleet's workers; one at least, so that a ratio is always a number.
    pub bill: f64,
    /// Jobs that the rule's own scale-in cut short.
    pub killed: u64,
    pub peak: u32,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Verdict {
    #[serde(skip)]
    pub features: Vec<Feature>,
    pub ours: Figures,
    pub yardstick: Figures,
    /// The yardstick's queue length is shorter than the settings give, since only a shorter one was on time.
    pub has_hindsight: bool,
}

impl Figures {
    fn least_on_time(&self) -> f64 {
        self.on_time.iter().copied().fold(1.0, f64::min)
    }
}

impl Scenario {
    /// Sets a run's score beside the yardstick's: KEDA's rule with the queue length that follows from the settings,
    /// or with a shorter one where only that is on time.
    pub fn judge(&self, ours: Score) -> Verdict {
        let plain = queue_length(&self.scaler, &self.scaler.queues[0]);
        let attempt = |part: f64| {
            let mut rule = Yardstick { scaler: &self.scaler, keda: Keda::new(plain * part) };
            world::run(&self.messages, &self.conditions, &mut rule).0
        };
        let is_on_time = |score: &Score| score.on_time >= GOOD_ENOUGH;
        let whole = attempt(1.0);
        let shorter = if is_on_time(&whole) { None } else { SHORTER.into_iter().map(attempt).find(is_on_time) };
        Verdict {
            features: self.features.clone(),
            ours: self.figures(&ours),
            has_hindsight: shorter.is_some(),
            yardstick: self.figures(&shorter.unwrap_or(whole)),
        }
    }

    /// The same, with the yardstick's figures from an earlier verdict on this world.
    pub fn judge_as_before(&self, ours: Score, before: &Verdict) -> Verdict {
        let (features, yardstick) = (self.features.clone(), before.yardstick.clone());
        Verdict { features, ours: self.figures(&ours), yardstick, has_hindsight: before.has_hindsight }
    }

    fn figures(&self, score: &Score) -> Figures {
        let dear = self.scaler.fallback.as_ref().and_then(|fallback| fallback.price);
        let premium = dear.zip(self.scaler.price).map_or(1.0, |(dear, cheap)| dear / cheap);
        Figures {
            on_time: score.queues.iter().map(|queue| queue.on_time).collect(),
            bill: (score.instance_minutes + (premium - 1.0) * score.fallback_minutes).max(1.0),
            killed: score.killed,
            peak: score.peak,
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
    /// In yardsticks.
    pub fn cost(&self) -> f64 {
        self.ours.bill / self.yardstick.bill
    }

    /// Queue by queue, so that one that nobody could serve excuses no other.
    pub fn is_late(&self) -> bool {
        let least = |theirs: f64| if theirs >= GOOD_ENOUGH { PUNCTUAL } else { theirs - BEHIND };
        self.ours.on_time.iter().zip(&self.yardstick.on_time).any(|(&ours, &theirs)| ours < least(theirs))
    }

    pub fn is_dear(&self) -> bool {
        self.cost() > if self.is_ahead() { DEAR_IF_AHEAD } else { DEAR }
    }

    pub fn is_ahead(&self) -> bool {
        self.ours.least_on_time() >= self.yardstick.least_on_time() + AHEAD
    }

    pub fn is_lost(&self) -> bool {
        self.is_late() || self.is_dear()
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { features, ours, yardstick, .. } = self;
        let outcome = match (self.is_late(), self.is_dear()) {
            (true, true) => "BOTH",
            (true, false) => "LATE",
            (false, true) => "DEAR",
            (false, false) => "held",
        };
        let on_time = |it: &Figures| it.on_time.iter().copied().map(percent).collect::<Vec<_>>().join("/");
        write!(out, "{outcome} on time {} against {}, cost {:.2}", on_time(ours), on_time(yardstick), self.cost())?;
        write!(out, " ({:.0} min against {:.0}", ours.bill, yardstick.bill)?;
        write!(out, "), jobs killed {} against {} |", ours.killed, yardstick.killed)?;
        features.iter().try_for_each(|feature| write!(out, " {feature}"))
    }
}
