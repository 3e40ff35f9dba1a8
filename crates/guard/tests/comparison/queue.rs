//! SQS, with a dead-letter queue. A poll stays open when its caller goes, and may still take messages.

use crate::draw::{Job, Scenario};

/// A message's index, and which of its receives this was.
pub type Receipt = (usize, u32);

#[derive(Default)]
pub struct Message {
    pub visible_at: f64,
    pub receives: u32,
    pub is_deleted: bool,
    pub is_dead: bool,
    /// What workers know of it.
    pub running: u32,
    pub failures: u32,
    pub is_done: bool,
    pub was_killed: bool,
    /// It came back on a guard's word, sooner than it would have, while that guard's worker ran it.
    pub was_taken_away: bool,
    pub delayed_until: f64,
}

pub struct Poll {
    pub host: usize,
    pub id: u64,
    pub most: usize,
    pub until: f64,
}

pub struct Queue {
    pub jobs: Vec<Job>,
    pub messages: Vec<Message>,
    /// The oldest is served first.
    pub polls: Vec<Poll>,
    pub visibility: f64,
    max_receives: u32,
    pub killed: u32,
    pub run_twice: u32,
    pub outlasted: u32,
    pub delays_cut: u32,
}

impl Queue {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            jobs: scenario.jobs.clone(),
            messages: scenario.jobs.iter().map(|job| Message { visible_at: job.sent, ..Message::default() }).collect(),
            polls: Vec::new(),
            visibility: scenario.visibility,
            max_receives: scenario.max_receives,
            killed: 0,
            run_twice: 0,
            outlasted: 0,
            delays_cut: 0,
        }
    }

    /// When a message can next be received. Infinite once none is left.
    pub fn next_visible(&self) -> f64 {
        let left = self.messages.iter().filter(|message| !message.is_deleted && !message.is_dead);
        left.fold(f64::INFINITY, |soonest, message| soonest.min(message.visible_at))
    }

    /// The first poll that has messages, or has waited long enough.
    pub fn answer(&mut self, now: f64) -> Option<(Poll, Vec<Receipt>)> {
        let (most, mut taken) = (self.polls.first()?.most, Vec::new());
        for (index, message) in self.messages.iter_mut().enumerate() {
            if message.visible_at > now || message.is_deleted || message.is_dead || taken.len() == most {
                continue;
            }
            message.is_dead = message.receives == self.max_receives;
            if !message.is_dead {
                (message.receives, message.visible_at) = (message.receives + 1, now + self.visibility);
                self.delays_cut += u32::from(now < message.delayed_until);
                taken.push((index, message.receives));
            }
        }
        let answered = self.polls.iter().position(|poll| !taken.is_empty() || poll.until <= now)?;
        Some((self.polls.remove(answered), taken))
    }

    /// Hides a message for so long, or else deletes it. Returns whether SQS accepts that.
    pub fn change(&mut self, (index, receive): Receipt, seconds: Option<f64>, now: f64) -> bool {
        let message = &mut self.messages[index];
        let is_in_flight = message.receives == receive && message.visible_at > now;
        match seconds {
            None => message.is_deleted = true,
            Some(seconds) if is_in_flight => message.visible_at = now + seconds,
            Some(_) => return false,
        }
        true
    }

    /// Deleted, though the run that had it was cut off.
    pub fn lost(&self) -> u32 {
        self.messages.iter().filter(|it| it.is_deleted && it.was_killed && !it.is_done).count() as u32
    }

    /// Those that are, and those whose receives will not last for the runs that they still need.
    pub fn dead_lettered(&self) -> u32 {
        let is_doomed = |(message, job): &(&Message, &Job)| {
            let needed = job.failures.saturating_sub(message.failures) + 1;
            !message.is_done && !message.is_deleted && message.receives + needed > self.max_receives
        };
        self.messages.iter().zip(&self.jobs).filter(is_doomed).count() as u32
    }
}
