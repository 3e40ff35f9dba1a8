//! What the world shows a rule, and what a rule may tell it.

use crate::model::FleetState;
use crate::simulate::conditions::Conditions;
use crate::simulate::machines::Machines;
use crate::simulate::queues::ModelQueue;
use crate::simulate::trace::Message;

/// What a rule may look at. The configured scaler is shown only part of it.
pub struct View<'a> {
    pub now: f64,
    pub queues: &'a [ModelQueue],
    pub machines: &'a Machines,
    pub fleet: FleetState,
    pub fallback: Option<FleetState>,
    /// Jobs that a slot is working on.
    pub working: usize,
    pub messages: &'a [Message],
    /// The first message that has not arrived.
    pub next: usize,
    pub conditions: &'a Conditions,
}

impl View<'_> {
    pub fn waiting(&self) -> f64 {
        self.queues.iter().map(|queue| queue.waiting() as f64).sum()
    }

    pub fn in_flight(&self) -> f64 {
        self.queues.iter().map(|queue| queue.in_flight() as f64).sum()
    }
}

/// As a plan's departures, with machines and their processes named by their places.
#[derive(Clone, Default)]
pub struct Instruction {
    pub size: Option<u32>,
    pub remove: Vec<usize>,
    pub quieten: Vec<usize>,
    pub protect: Vec<usize>,
    pub release: Vec<usize>,
    pub idle: Vec<usize>,
    pub found: Vec<usize>,
    pub forget: Vec<String>,
    pub sheds: bool,
    pub fallback: Option<Box<Instruction>>,
}

impl From<Option<u32>> for Instruction {
    fn from(size: Option<u32>) -> Self {
        Self { size, ..Self::default() }
    }
}

pub trait Rule {
    /// Seconds until the next tick; it divides a minute.
    fn period(&self) -> f64;
    fn tick(&mut self, view: &View) -> Instruction;
}
