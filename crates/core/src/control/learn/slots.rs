//! How many messages one ready worker takes, whatever `concurrency` says; and whether some cannot be taken at all.
//!
//! Only a tick at which work waits shows that. Fewer in flight than there are slots may mean that workers have fewer
//! slots, or that the queue gives out no more. In the one case the number follows the fleet's size.

use super::evidence::{self, ALIKE, Block, LASTING, Response};
use crate::control::beliefs::LEEWAY;
use crate::model::Time;

/// The seconds for which a sample counts.
const KEPT: f64 = 900.0;

/// The share by which a count of messages in flight may be off.
const NOISE: f64 = 0.2;

/// While nothing waits, too low a belief would never be found out. So it rises by this share each minute, until work
/// waits again or the setting is reached.
const RECOVERY: f64 = 0.02;

#[derive(Debug, Clone, Default)]
pub struct Intake {
    /// Messages for each worker, where that is seen to differ from the setting; and as far as that is proven.
    pub slots: Option<f64>,
    pub proven: Option<f64>,
    /// While work waits beside idle workers: the most that they have lately taken.
    pub untaken: Option<f64>,
    /// Ticks at which there was work for every worker, a minute apart, newest first.
    samples: Vec<Sample>,
    /// How many of those follow each other up to now.
    run: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct Sample {
    pub at: Time,
    pub waiting: f64,
    pub in_flight: f64,
    /// Workers that should have started, and those that have even if boots are far slower than was thought.
    pub ready: f64,
    pub surely_ready: f64,
    /// The slots that each worker needs for what it lately completed, at the configured duration.
    pub earned: Option<f64>,
}

impl Intake {
    pub fn known(slots: Option<f64>) -> Self {
        Self { slots, proven: slots, ..Self::default() }
    }

    /// `interval` is the seconds since the last tick.
    pub fn seeing(&self, sample: Sample, configured: f64, interval: f64) -> Self {
        let has_work_for_all =
            sample.waiting + sample.in_flight > (sample.ready - 1.0) * self.slots.unwrap_or(configured);
        let is_pressed =
            sample.waiting > 0.0 && (has_work_for_all || self.run > 0 && sample.waiting > sample.in_flight);
        let is_new =
            is_pressed && sample.ready > 0.0 && self.samples.first().is_none_or(|last| sample.at - last.at > 55.0);
        let earlier = self.samples.iter().copied().filter(|earlier| sample.at - earlier.at <= KEPT);
        let samples: Vec<_> = is_new.then_some(sample).into_iter().chain(earlier).collect();
        let run = if is_pressed { self.run + usize::from(is_new) } else { 0 };

        let known = self.proven.unwrap_or(configured);
        let response = evidence::response(&samples, in_flight);
        // A cut proves nothing: it may itself have followed a queue that gave out less.
        let follows = matches!(response, Some(Response::Follows(smaller)) if smaller.size < samples[0].ready);
        // More in flight than slots may be prefetched or parked, so only completions prove more slots.
        let backed = |held: f64| {
            sample.earned.map(|earned| earned.min(held)).filter(|&it| it > configured && held > ALIKE * configured)
        };
        let (slots, is_proven) = match held(&samples) {
            Some(held) if held > configured => (backed(held).unwrap_or(configured).max(known.min(held)), true),
            Some(held) if follows => (held, true),
            Some(_) if self.untaken.is_some() => (known, true),
            Some(held) if held >= known.min(configured / LEEWAY) => (held, true),
            Some(held) if response.is_none() && is_pressed => (held, false),
            Some(_) => (known, true),
            // They do more than was thought, and nothing waits: how much more shows only once something does.
            None => match backed(sample.in_flight / sample.ready.max(1.0)).filter(|&more| ALIKE * more > known) {
                Some(more) => (LEEWAY * more, true),
                None if is_pressed || sample.ready == 0.0 => (known, true),
                None => ((known * (1.0 + RECOVERY * interval / 60.0)).min(configured).max(known), true),
            },
        };

        let lately = &samples[..run.min(samples.len()).min(LASTING)];
        let is_idle = |sample: &Sample| sample.in_flight < sample.surely_ready * slots / 2.0;
        let is_untaken = match self.untaken {
            Some(_) => is_pressed && slots >= known / LEEWAY,
            None => lately.len() == LASTING && lately.iter().all(is_idle),
        };
        let taken = lately.iter().map(|sample| sample.in_flight).fold(sample.in_flight, f64::max);
        let [slots, proven] = [slots, if is_proven { slots } else { known }].map(|it| (it != configured).then_some(it));
        // Where nothing at all is taken, the workers are stalled.
        Self { slots, proven, untaken: (is_untaken && taken > 0.0).then_some(taken), samples, run }
    }
}

/// Messages for each worker. Slow boots and a queue that gives out no more both lower it, so the higher samples are
/// the truer. Far below one, most workers take nothing, which is no matter of slots.
fn held(samples: &[Sample]) -> Option<f64> {
    let mut held: Vec<_> = samples.iter().map(|sample| sample.in_flight / sample.ready).collect();
    held.sort_by(f64::total_cmp);
    held.get(held.len() * 2 / 3).copied().filter(|&held| held > 0.6 && samples.len() >= LASTING)
}

fn in_flight(samples: &[Sample]) -> Block {
    let minutes = samples.len() as f64;
    let mean = |of: fn(&Sample) -> f64| samples.iter().map(of).sum::<f64>() / minutes;
    let (size, rate) = (mean(|sample| sample.ready), mean(|sample| sample.in_flight));
    Block { size, minutes, rate, error: NOISE * rate / minutes.sqrt(), is_whole: true }
}
