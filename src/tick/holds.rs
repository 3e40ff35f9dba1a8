//! The `holds` parameter, read once a tick. If it cannot be read, the last known holds stand.

use std::cell::RefCell;
use std::collections::BTreeMap;

use tokio::sync::OnceCell;

use crate::config::holds::{self, Holds};
use crate::io::aws::Aws;
use crate::io::clock::Deadline;
use crate::model::{Failure, Hold, Result, Time};

/// Every scaler waits for this read, so it gets no longer than this, in seconds.
const PATIENCE: f64 = 2.0;

#[derive(Default)]
pub struct HoldBook {
    /// Absent until the parameter has been read once.
    known: RefCell<Option<BTreeMap<String, Hold>>>,
    this_tick: OnceCell<Result<Holds>>,
}

/// What is known of one scaler's hold.
#[derive(Default)]
pub struct HoldStatus {
    pub hold: Option<Hold>,
    /// There may be one that has never been read.
    pub is_unknown: bool,
    pub mistake: Option<Failure>,
}

impl HoldBook {
    pub fn open(&mut self) {
        self.this_tick.take();
    }

    pub fn failure(&self) -> Option<Failure> {
        self.this_tick.get()?.as_ref().err().cloned()
    }

    pub async fn look_up(&self, aws: &Aws, parameter: &str, scaler: &str, now: Time, deadline: Deadline) -> HoldStatus {
        let read = self.this_tick.get_or_init(|| Box::pin(self.read(aws, parameter, deadline))).await;
        let mistake = read.as_ref().ok().and_then(|holds| holds.get(scaler)?.clone().err()).map(Failure::from);
        let known = self.known.borrow();
        let hold = known.as_ref().and_then(|known| known.get(scaler)).filter(|hold| now < hold.until).cloned();
        HoldStatus { is_unknown: known.is_none() || (mistake.is_some() && hold.is_none()), hold, mistake }
    }

    async fn read(&self, aws: &Aws, parameter: &str, deadline: Deadline) -> Result<Holds> {
        // With nothing to fall back on, it is worth waiting for.
        let deadline = if self.known.borrow().is_some() { deadline.within(PATIENCE) } else { deadline.halfway() };
        let text = deadline.limit("ssm:GetParameter", parameter, aws.parameter_if_any(parameter)).await?;
        let holds = holds::parse(parameter, text.as_deref().unwrap_or("{}"))?;
        let mut before = self.known.take().unwrap_or_default();
        let usable =
            holds.iter().filter_map(|(name, hold)| Some((name.clone(), hold.clone().ok().or(before.remove(name))?)));
        self.known.replace(Some(usable.collect()));
        Ok(holds)
    }
}
