//! Worlds drawn from seeds, in which the scaler is judged beside KEDA's rule.
//!
//! `Scenario::draw(seed)` gives a world. Its fields may be changed before it is run or judged.

mod draft;
mod jobs;
mod report;
mod settings;
#[cfg(test)]
mod tests;
mod traffic;
mod troubles;
mod verdict;

use std::fmt;

use anyhow::{Context, Result, ensure};

use self::draft::Draft;
pub use self::report::{Goals, Report};
pub use self::verdict::{Figures, Verdict};
use backlog_scaler_core::model::{FleetState, Hold, Reason, Scaler, Time};
use backlog_scaler_core::simulate::trace::Message;
use backlog_scaler_core::simulate::world::{self, Instruction, Rule, View};
use backlog_scaler_core::simulate::{Conditions, Configured, Score};

/// The date at which every run starts. It is on the minute.
pub const ORIGIN: Time = 1_800_000_000.0;

#[derive(Debug, Clone)]
pub struct Scenario {
    /// What the scaler and the yardstick are told.
    pub scaler: Scaler,
    /// What is true.
    pub conditions: Conditions,
    /// In order of arrival.
    pub messages: Vec<Message>,
    /// The function loses its memory at its first invocation from each of these times on, in seconds.
    pub cold_starts: Vec<f64>,
    /// Each from its date on.
    pub holds: Vec<(Time, Hold)>,
    /// What was drawn, in words. It does not follow changes to the other fields.
    pub features: Vec<Feature>,
}

/// One thing that was drawn.
#[derive(Debug, Clone, PartialEq)]
pub struct Feature {
    pub aspect: Aspect,
    pub name: &'static str,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Aspect {
    Source,
    Fleet,
    Promise,
    Jobs,
    Traffic,
    Setting,
    Memory,
    Trouble,
}

/// How the scaler did in a world.
#[derive(Debug)]
pub struct Run {
    pub score: Score,
    pub ticks: Vec<Tick>,
}

/// The truth at one tick, and what the scaler made of what it saw.
#[derive(Debug, Clone, PartialEq)]
pub struct Tick {
    /// Seconds from the start.
    pub at: f64,
    pub waiting: u64,
    pub in_flight: u64,
    /// Those in flight that a slot is working on.
    pub working: u64,
    /// Before the decision.
    pub fleet: FleetState,
    /// The desired size after it.
    pub size: u32,
    /// Before the decision.
    pub fallback: Option<FleetState>,
    pub reasons: Vec<Reason>,
}

impl Scenario {
    /// A world built by hand, with no cold start but the first.
    pub fn new(scaler: Scaler, conditions: Conditions, messages: Vec<Message>) -> Self {
        Self { scaler, conditions, messages, cold_starts: Vec::new(), holds: Vec::new(), features: Vec::new() }
    }

    pub fn draw(seed: u64) -> Result<Self> {
        Self::draw_as(seed, false)
    }

    /// The same world, with `scale_in` left out where it would be `gradual`.
    pub fn draw_by_default(seed: u64) -> Result<Self> {
        Self::draw_as(seed, true)
    }

    fn draw_as(seed: u64, leaves_out_scale_in: bool) -> Result<Self> {
        let mut draft = Draft::new(seed);
        draft.told.leaves_out_scale_in = leaves_out_scale_in;
        draft.vary();
        troubles::add_some(&mut draft);
        draft.finish().with_context(|| format!("seed {seed}"))
    }

    /// The seed's world with exactly these troubles, and with settings that are right unless one of them says not.
    pub fn draw_with(seed: u64, troubles: &[&str]) -> Result<Self> {
        let mut draft = Draft::new(seed);
        for name in troubles {
            let trouble = troubles::all().find(|trouble| trouble.name == *name);
            let trouble = trouble.with_context(|| format!("no trouble is named {name:?}"))?;
            ensure!(trouble.add_to(&mut draft), "{name} cannot happen in the world of seed {seed}");
        }
        draft.finish()
    }

    pub fn run(&self) -> Run {
        let mut recorder = Recorder { scaler: Configured::new(&self.scaler, ORIGIN, None), ticks: Vec::new() };
        recorder.scaler.cold_starts = &self.cold_starts;
        recorder.scaler.holds = &self.holds;
        let (score, _) = world::run(&self.messages, &self.conditions, &mut recorder);
        Run { score, ticks: recorder.ticks }
    }
}

struct Recorder<'a> {
    scaler: Configured<'a>,
    ticks: Vec<Tick>,
}

impl Rule for Recorder<'_> {
    fn period(&self) -> f64 {
        self.scaler.period()
    }

    fn tick(&mut self, view: &View) -> Instruction {
        let (instruction, Conditions { min, max, .. }) = (self.scaler.tick(view), view.conditions);
        self.ticks.push(Tick {
            at: view.now,
            waiting: view.waiting() as u64,
            in_flight: view.in_flight() as u64,
            working: view.working as u64,
            fleet: view.fleet,
            fallback: view.fallback,
            size: instruction.size.map_or(view.fleet.desired, |size| size.clamp(*min, *max)),
            reasons: std::mem::take(&mut self.scaler.reasons),
        });
        instruction
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.detail.is_empty() { out.write_str(self.name) } else { write!(out, "{} ({})", self.name, self.detail) }
    }
}

impl fmt::Display for Tick {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { at, waiting, in_flight, working, fleet: FleetState { desired, serving, all, .. }, size, .. } = self;
        write!(
            out,
            "{:3}:{:02} waiting {waiting:4} in flight {in_flight:3} working {working:3}",
            *at as u32 / 60,
            at % 60.0
        )?;
        write!(out, " fleet {desired:3} -> {size:3} ({serving} of {all} serving) |")?;
        self.fallback.iter().try_for_each(|it| write!(out, " fallback {} ({} serving) |", it.desired, it.serving))?;
        self.reasons.iter().try_for_each(|reason| write!(out, " [{}] {}", reason.code.name(), reason.text))
    }
}
