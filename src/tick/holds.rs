//! The holds, read once a tick. If they cannot be read, the last known ones stand.
//!
//! With `holds` left out, nobody may ever have asked for a hold, and the function may have no way to Parameter Store.
//! A failed read then fails only the scalers that are seen to be held. The others carry on, with a warning.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};

use tokio::sync::OnceCell;

use crate::config::Config;
use crate::config::holds::{self, Holds};
use crate::io::aws::Aws;
use crate::io::aws::cloudwatch::READ;
use crate::io::clock::Deadline;
use crate::model::{Code, Extra, Failure, Hold, Reason, Result, Series, Statistic, Time};

/// Every scaler waits for this read, so it gets no longer than this, in seconds.
const PATIENCE: f64 = 2.0;

/// A scaler that published `Held` within this many seconds of a cold start is taken to be held still.
const RECENTLY: f64 = 600.0;

#[derive(Default)]
pub struct HoldBook {
    /// Absent until they have been read once.
    known: RefCell<Option<BTreeMap<String, Hold>>>,
    has_tried: Cell<bool>,
    this_tick: OnceCell<Result<Holds>>,
    /// Absent where `holds` names one parameter. Otherwise by scaler, for those that look for a hold.
    own: Option<HashMap<String, OwnHold>>,
    /// By scaler, what `Held` showed when its hold could not be read.
    was_held: RefCell<HashMap<String, bool>>,
}

struct OwnHold {
    parameter: String,
    /// Its `Held` metric, if it reads its own metrics back.
    record: Option<Series>,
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
    pub fn open(&mut self, config: &Config) {
        self.this_tick.take();
        let own = config.scalers.iter().filter_map(|scaler| {
            let parameter = config.hold_parameter(scaler)?;
            let record = scaler.recalls(Extra::Workers).then(|| scaler.series(Extra::Held));
            Some((scaler.name.clone(), OwnHold { parameter, record }))
        });
        self.own = config.holds_path().map(|_| own.collect());
    }

    /// Of reading the parameter that `holds` names.
    pub fn failure(&self) -> Option<Failure> {
        self.this_tick.get().filter(|_| self.own.is_none())?.as_ref().err().cloned()
    }

    /// For a scaler whose own parameter could not be read.
    pub fn warning(&self, scaler: &str) -> Option<Reason> {
        self.own.as_ref()?.get(scaler)?;
        let failure = self.this_tick.get()?.as_ref().err()?;
        Some(
            Code::HoldsUnread
                .because(format!("A new hold would not be obeyed. {failure} To do without holds, set `holds: false`.")),
        )
    }

    /// `place` is the parameter, or the path.
    pub async fn look_up(&self, aws: &Aws, place: &str, scaler: &str, now: Time, deadline: Deadline) -> HoldStatus {
        let own = self.own.as_ref().map(|own| own.get(scaler));
        if let Some(None) = own {
            return HoldStatus::default();
        }
        let read = self.this_tick.get_or_init(|| Box::pin(self.read(aws, place, deadline))).await;
        let is_unread = self.known.borrow().is_none();
        let hold = self.known.borrow().as_ref().and_then(|known| known.get(scaler).cloned());
        let hold = hold.filter(|hold| now < hold.until);
        match (read, own.flatten()) {
            (Ok(holds), _) => {
                let mistake = holds.get(scaler).and_then(|hold| hold.clone().err()).map(Failure::from);
                HoldStatus { is_unknown: mistake.is_some() && hold.is_none(), hold, mistake }
            }
            (Err(_), None) => HoldStatus { is_unknown: is_unread, hold, mistake: None },
            (Err(failure), Some(own)) => {
                let is_unknown = is_unread && Box::pin(self.was_held(aws, scaler, own, now, deadline)).await;
                HoldStatus { mistake: (is_unknown || hold.is_some()).then(|| failure.clone()), is_unknown, hold }
            }
        }
    }

    async fn read(&self, aws: &Aws, place: &str, deadline: Deadline) -> Result<Holds> {
        // With nothing to fall back on, it is worth waiting for; but only once, unless holds were asked for.
        let has_given_up = self.has_tried.replace(true) && self.own.is_some();
        let is_brief = has_given_up || self.known.borrow().is_some();
        let deadline = if is_brief { deadline.within(PATIENCE) } else { deadline.halfway() };
        let holds = match &self.own {
            Some(own) => {
                let found = deadline.limit("ssm:GetParametersByPath", place, aws.parameters(place, usize::MAX)).await?;
                holds::among(found, own.iter().map(|(scaler, own)| (scaler.as_str(), own.parameter.clone())))
            }
            None => {
                let text = deadline.limit("ssm:GetParameter", place, aws.parameter_if_any(place)).await?;
                holds::parse(place, text.as_deref().unwrap_or("{}"))?
            }
        };
        let mut before = self.known.take().unwrap_or_default();
        let usable =
            holds.iter().filter_map(|(name, hold)| Some((name.clone(), hold.clone().ok().or(before.remove(name))?)));
        self.known.replace(Some(usable.collect()));
        Ok(holds)
    }

    /// Asked once after a cold start. `Held` is not published meanwhile, so a later cold start ends the doubt.
    async fn was_held(&self, aws: &Aws, scaler: &str, own: &OwnHold, now: Time, deadline: Deadline) -> bool {
        let Some(series) = &own.record else { return false };
        if let Some(&answer) = self.was_held.borrow().get(scaler) {
            return answer;
        }
        let read = aws.minutes(series, Statistic::Maximum, now - RECENTLY, now);
        // The scaler reads its other metrics back in the same tick, and reports it if that fails.
        let Ok(points) = deadline.within(PATIENCE).limit(READ, series, read).await else { return false };
        self.was_held.borrow_mut().insert(scaler.to_owned(), !points.is_empty());
        !points.is_empty()
    }
}
