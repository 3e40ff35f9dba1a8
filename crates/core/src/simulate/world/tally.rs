//! Keeping the score.

use super::{FINISHED, PURGED, World};
use crate::model::Side;
use crate::simulate::score::{Sample, Score};
use crate::simulate::trace::Message;

impl World<'_> {
    pub(super) fn is_scored(&self) -> bool {
        self.now >= self.conditions.scored_from
    }

    pub(super) fn score_finish(&mut self, message: usize) {
        let Message { arrival, queue, .. } = self.messages[message];
        let (latency, promise) = (self.now - arrival, self.conditions.queues[usize::from(queue)].1);
        self.sample.latency = self.sample.latency.max(latency * self.conditions.tightest() / promise);
        if arrival >= self.conditions.scored_from {
            let score = &mut self.score.queues[usize::from(queue)];
            score.in_time += u64::from(latency <= promise);
            score.worst_seconds = score.worst_seconds.max(latency);
        }
    }

    /// `None` while the run is only history.
    pub(super) fn take_sample(&mut self, backlog: f64) -> Option<Sample> {
        let (size, sample) = (self.machines.everyone().count() as u32, std::mem::take(&mut self.sample));
        self.is_scored().then(|| {
            self.score.peak = self.score.peak.max(size);
            Sample { at: self.now - self.conditions.scored_from, backlog, capacity: size.into(), ..sample }
        })
    }

    /// Ends its bill, if it has left the fleet and holds nothing.
    pub(super) fn pay_off(&mut self, id: usize) {
        let machine = &self.machines.all[id];
        if machine.is_dismissed && machine.running.is_empty() {
            self.machines.leaving.remove(&id);
            self.bill(id);
        }
    }

    fn bill(&mut self, id: usize) {
        let machine = &mut self.machines.all[id];
        if !std::mem::replace(&mut machine.is_paid_off, true) {
            let minutes = (self.now - machine.launched.max(self.conditions.scored_from)).max(0.0) / 60.0;
            self.score.instance_minutes += minutes;
            self.score.fallback_minutes += if machine.side == Side::Fallback { minutes } else { 0.0 };
        }
    }

    /// Nobody can be blamed for poison, for what was purged, or for what those would have sent.
    fn is_owed(&self, message: usize) -> bool {
        let is_sound = |message| !self.is_poison(message) && self.receipts[message] != PURGED;
        let parent = message.checked_sub(self.trace.len()).map(|child| child / self.conditions.mishaps.fan_out);
        self.messages[message].arrival >= self.conditions.scored_from
            && is_sound(message)
            && parent.is_none_or(is_sound)
    }

    pub(super) fn close(mut self) -> Score {
        for id in &(&self.machines.fleet | &self.machines.fallback) | &self.machines.leaving {
            self.bill(id);
        }
        let (conditions, mut score) = (self.conditions, std::mem::take(&mut self.score));
        score.final_capacity = self.machines.everyone().count() as u32;
        for (place, message) in self.messages.iter().enumerate().filter(|&(place, _)| self.is_owed(place)) {
            let queue = &mut score.queues[usize::from(message.queue)];
            queue.messages += 1;
            score.impossible += f64::from(message.duration > conditions.queues[usize::from(message.queue)].1);
            if self.receipts[place] != FINISHED {
                score.stranded += 1;
                queue.worst_seconds = queue.worst_seconds.max(self.now - message.arrival);
            }
        }
        for queue in &mut score.queues {
            queue.on_time = if queue.messages > 0 { queue.in_time as f64 / queue.messages as f64 } else { 1.0 };
        }
        Score {
            on_time: score.queues.iter().map(|queue| queue.on_time).fold(1.0, f64::min),
            worst_seconds: score.queues.iter().map(|queue| queue.worst_seconds).fold(0.0, f64::max),
            impossible: score.impossible / score.queues.iter().map(|queue| queue.messages).sum::<u64>().max(1) as f64,

            ..score
        }
    }
}
