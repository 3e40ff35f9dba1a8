//! Each mishap, under a rule that only follows a script.

pub mod aws;
mod fleet;
mod jobs;
mod sight;

use super::{Instruction, Rule, View, run};
use crate::simulate::trace::Message;
use crate::simulate::{Conditions, Incident, Mishaps, Score};

/// Workers are up at 100 s, when the usual messages arrive. The promise is 60 s, and the run ends at 2000 s.
fn with(mishaps: Mishaps) -> Conditions {
    Conditions {
        queues: vec![("q".into(), 60.0)],
        startup: 100.0,
        concurrency: 1,
        max: 1000,
        is_lifelike: true,
        end: Some(2000.0),
        mishaps: Mishaps { visibility: 120.0, ..mishaps },
        ..Conditions::default()
    }
}

fn calm() -> Conditions {
    with(Mishaps::default())
}

fn suffering(at: f64, incident: Incident) -> Conditions {
    with(Mishaps { incidents: vec![(at, incident)], ..Mishaps::default() })
}

fn messages(count: usize, duration: f64) -> Vec<Message> {
    vec![Message { arrival: 100.0, duration, ..Message::default() }; count]
}

/// Orders each size at its time, and looks at the world every second.
struct Script<'a, F> {
    sizes: &'a [(f64, u32)],
    look: F,
}

impl<F: FnMut(&View)> Rule for Script<'_, F> {
    fn period(&self) -> f64 {
        1.0
    }

    fn tick(&mut self, view: &View) -> Instruction {
        (self.look)(view);
        self.sizes.iter().find(|&&(at, _)| at == view.now).map(|&(_, size)| size).into()
    }
}

/// The score, and what `look` saw at each second.
fn watch<T>(
    conditions: &Conditions,
    messages: &[Message],
    sizes: &[(f64, u32)],
    look: impl Fn(&View) -> T,
) -> (Score, Vec<T>) {
    let mut seen = Vec::new();
    let (score, _) = run(messages, conditions, &mut Script { sizes, look: |view: &View| seen.push(look(view)) });
    (score, seen)
}

fn score(conditions: &Conditions, messages: &[Message], workers: u32) -> Score {
    watch(conditions, messages, &[(0.0, workers)], |_| ()).0
}

/// The longest that a message took, to the second.
fn worst(conditions: &Conditions, messages: &[Message], workers: u32) -> f64 {
    score(conditions, messages, workers).worst_seconds.round()
}

/// Waiting, in flight, and being worked on.
fn stages(view: &View) -> [usize; 3] {
    [view.waiting() as usize, view.in_flight() as usize, view.working]
}
