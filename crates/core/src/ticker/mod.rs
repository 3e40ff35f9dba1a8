//! The one sequence of a tick, for the function and the simulator: decide, read what could change that, decide again.

pub(crate) mod ledger;

use self::ledger::Ledgers;
use crate::control::{Memory, Recalled, decide};
use crate::model::{Plan, Scaler, Snapshot, Time};

/// What a scaler can read. The function asks AWS, and the simulator its model.
#[allow(async_fn_in_trait, reason = "a tick stays on one thread")]
pub trait Senses {
    /// All that has been read so far.
    fn snapshot(&self) -> Snapshot<'_>;

    async fn look_closer(&mut self, questions: Questions) -> Answers;

    /// Before workers are removed. Returns whether the counts were so old that it took them again.
    async fn recount(&mut self) -> bool;
}

/// What costs money or quota to read, and could change this tick's plan.
#[derive(Clone, Copy)]
pub struct Questions {
    pub history: bool,
    /// What the scaler published before its memory was lost.
    pub recall: bool,
    pub safeguards: bool,
    pub changes_fleet: bool,
    /// It goes before other scalers' routine reads.
    pub is_urgent: bool,
}

#[derive(Default)]
pub struct Answers {
    pub has_history: bool,
    pub recalled: Option<Recalled>,
    /// The snapshot has changed.
    pub has_news: bool,
}

/// What one scaler keeps between ticks. A cold start loses it.
#[derive(Default)]
pub struct Ticker {
    memory: Memory,
    ledgers: Ledgers,
    history_read_at: Time,
}

impl Ticker {
    pub async fn tick(&mut self, scaler: &Scaler, senses: &mut impl Senses) -> Plan {
        let seen = senses.snapshot();
        let (now, desired) = (seen.now, seen.fleet.map(|fleet| fleet.desired));
        if desired.is_none() && scaler.fleet().is_some() {
            self.memory.mark_blind(now);
            return Plan { unhealthy: true, ..Plan::default() };
        }
        self.ledgers.update(scaler, &seen);
        let mut decided = self.decide(scaler, seen);

        let (plan, age) = (&decided.0, now - self.history_read_at);
        let history = plan.history_request.is_some_and(|request| !(0.0..=request.within).contains(&age));
        let resizes = plan.wanted.zip(desired).is_some_and(|(wanted, desired)| wanted != desired);
        let is_pressing = plan.history_request.map_or(scaler.sets_size(), |request| request.urgent);
        let questions = Questions {
            history,
            recall: self.memory.needs_recall(now),
            safeguards: plan.seeks_safeguards,
            changes_fleet: resizes || plan.departs(),
            is_urgent: is_pressing && (resizes || history),
        };
        let answers = senses.look_closer(questions).await;
        if answers.has_history {
            self.history_read_at = now;
        }
        if let Some(recalled) = answers.recalled {
            self.memory = self.memory.recalling(scaler, now, recalled);
        }
        if answers.has_news {
            decided = self.decide(scaler, senses.snapshot());
        }
        // A drain takes its own last look.
        if decided.0.shrinks(desired.unwrap_or(0)) && scaler.exit().is_none() && senses.recount().await {
            decided = self.decide(scaler, senses.snapshot());
        }
        self.memory = decided.1;
        decided.0
    }

    /// The controller gets every queue's history alike, whether AWS kept it or the ledger.
    fn decide<'a>(&'a self, scaler: &Scaler, mut seen: Snapshot<'a>) -> (Plan, Memory) {
        for queue in &mut seen.queues {
            queue.history = self.ledgers.minutes(queue.place).unwrap_or(queue.history);
        }
        decide(scaler, &seen, &self.memory)
    }
}
