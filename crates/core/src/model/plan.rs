//! What a scaler has decided. Adapters carry it out, and never choose.

use serde::Serialize;
use strum::EnumTryAs;

use super::needs::Extra;
use super::reason::{Code, Reason};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Plan {
    /// Absent when the backlog metric must not be published.
    #[serde(flatten)]
    pub measure: Option<Measure>,
    pub target: Option<f64>,
    /// Of the tightest group.
    pub duration: Option<Belief>,
    /// What the scaler has learned, in a line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub beliefs: Option<String>,
    /// The workers that there is work for at this tick.
    pub demand: Option<u32>,
    /// The capacity that the scaler sets, or expects its policy to set.
    pub wanted: Option<u32>,
    /// The one term that decided that capacity, where the scaler sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound_by: Option<Code>,
    pub action: Option<Action>,
    #[serde(flatten)]
    pub departures: Departures,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Order>,
    pub unhealthy: bool,
    /// Of the oldest message in any of its queues.
    pub oldest_seconds: Option<f64>,
    /// Values for the scaler's other metrics. Those that it does not publish are ignored.
    #[serde(skip)]
    pub extras: Vec<(Extra, f64)>,
    /// Absent if history could not change this plan.
    #[serde(skip)]
    pub history_request: Option<HistoryRequest>,
    /// The fleet would shrink, if something were seen to protect its jobs.
    #[serde(skip)]
    pub seeks_safeguards: bool,
    #[serde(skip)]
    pub reasons: Vec<Reason>,
}

/// What is asked of the fallback.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Order {
    pub wanted: u32,
    pub action: Option<Action>,
    #[serde(flatten)]
    pub departures: Departures,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Measure {
    pub backlog: f64,
    /// Before the guards.
    pub raw: f64,
    pub value: f64,
    /// The capacity that a policy will ask for, if its target is known.
    pub need: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, EnumTryAs)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Resize(u32),
    Retarget(f64),
}

/// Workers chosen by name.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Departures {
    /// Processes to tell to take no more.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quieten: Vec<String>,
    /// Members to remove. Those that `action` does not account for are replaced.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remove: Vec<String>,
    /// A service's tasks that ECS must not stop for [`Self::LEASE`], and those that it may stop again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub protect: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub release: Vec<String>,
    /// Those of `remove` that could still take a job. They go only after a last look.
    #[serde(skip)]
    pub idle: Vec<String>,
    /// Processes that someone else has quietened, to be noted with the time.
    #[serde(skip)]
    pub found: Vec<String>,
    /// Processes whose shutdown is over, and need be remembered no longer.
    #[serde(skip)]
    pub forget: Vec<String>,
    /// A hold has the fleet shrink even if the tasks that stay cannot be protected.
    #[serde(skip)]
    pub sheds: bool,
}

impl Departures {
    /// The seconds that a protection lasts unless a tick renews it, so that none outlives the function for long. It is
    /// no round length, which tells it from other people's after a cold start.
    pub const LEASE: f64 = 780.0;
}

/// How much a plan depends on history, which costs money to read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct HistoryRequest {
    /// History read longer ago than this should be read again, in seconds.
    pub within: f64,
    /// The fleet is about to change, so this goes before other scalers' routine reads.
    pub urgent: bool,
}

/// How long one message takes, and on what grounds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Belief {
    pub seconds: f64,
    /// Completed messages behind the measurement.
    pub messages: f64,
    pub basis: Basis,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Pinned,
    Guess,
    /// Learned earlier; nothing clean has been seen since.
    Remembered,
    Queue,
    Workers,
    /// Measured, but too far from the guess to be believed in full.
    Wild,
}

impl From<Order> for Plan {
    fn from(Order { wanted, action, departures }: Order) -> Self {
        Self { wanted: Some(wanted), action, departures, ..Self::default() }
    }
}

impl Plan {
    pub fn extra(&self, extra: Extra) -> Option<f64> {
        match extra {
            Extra::Demand => self.demand.map(f64::from),
            Extra::Wanted => self.wanted.map(f64::from),
            Extra::Target => self.target,
            Extra::Unhealthy => Some(f64::from(self.unhealthy)),
            _ => self.extras.iter().find(|(kind, _)| *kind == extra).map(|&(_, value)| value),
        }
    }

    /// The size that it leaves a fleet that has `desired`.
    pub fn size(&self, desired: u32) -> u32 {
        self.action.and_then(Action::try_as_resize).unwrap_or(desired)
    }

    pub fn departs(&self) -> bool {
        !self.departures.quieten.is_empty() || !self.departures.remove.is_empty()
    }

    /// True if it takes workers away, from a fleet that has `desired`.
    pub fn shrinks(&self, desired: u32) -> bool {
        self.size(desired) < desired || !self.departures.remove.is_empty()
    }
}
