//! The holds, read once a tick. If they cannot be read, the last known ones stand.
//!
//! Each scaler has a parameter of its own, which nobody may ever have written, and which the function may have no way
//! to read. Failing to read those stops only the scalers that may well be held. The others carry on, with a warning.
//! The parameter that `holds` names was asked for, so failing to read that is always a failure.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};

use tokio::sync::OnceCell;

use crate::config::Config;
use crate::config::holds::{Addressees, Found};
use crate::io::aws::Aws;
use crate::io::aws::cloudwatch::READ;
use crate::io::clock::Deadline;
use crate::model::{Code, Extra, Failure, Hold, Reason, Result, Series, Statistic, Time};

/// Every scaler waits for these reads, so they get no longer than this, in seconds.
const PATIENCE: f64 = 2.0;

/// A scaler that published `Held` within this many seconds of a cold start is taken to be held still.
const RECENTLY: f64 = 600.0;

#[derive(Default)]
pub struct HoldBook {
    addressees: Addressees,
    /// The path with each scaler's own parameter, and the parameter that `holds` names.
    own: Place,
    shared: Place,
    has_tried: Cell<bool>,
    /// The `Held` metric of each scaler that looks for a hold.
    records: HashMap<String, Series>,
    /// By scaler, what `Held` showed when its hold could not be read.
    was_held: RefCell<HashMap<String, bool>>,
}

#[derive(Default)]
struct Place {
    /// Absent if it is not in use.
    name: Option<String>,
    /// Absent until it has been read once.
    known: RefCell<Option<BTreeMap<String, Hold>>>,
    this_tick: OnceCell<Result<Found>>,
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
        self.addressees = Addressees::of(config);
        self.own.open(config.own_holds());
        self.shared.open(config.shared_holds().map(str::to_owned));
        let looking = config.scalers.iter().filter(|scaler| self.addressees.parameters.contains_key(&scaler.name));
        self.records = looking.map(|scaler| (scaler.name.clone(), scaler.series(Extra::Held))).collect();
    }

    /// Of reading the parameter that `holds` names.
    pub fn failure(&self) -> Option<Failure> {
        self.shared.failure().cloned()
    }

    /// Of holds that may be meant for the scaler, and are not obeyed.
    pub fn warning(&self, scaler: &str) -> Vec<Reason> {
        let unread = self.own.failure().filter(|_| self.addressees.parameters.contains_key(scaler));
        let unread = unread.map(|failure| {
            format!("A new hold would not be obeyed. {failure} To do without holds, set `holds: false`.")
        });
        let strays = [&self.own, &self.shared].into_iter().filter_map(Place::found).flat_map(|found| &found.strays);
        let strays = strays.filter(|(nearest, _)| nearest == scaler);
        let strays = strays.map(|(_, problem)| format!("A hold is not obeyed. {problem}"));
        unread.into_iter().chain(strays).map(|text| Code::HoldsUnread.because(text)).collect()
    }

    /// A scaler's own hold comes before its line in the parameter that `holds` names.
    pub async fn look_up(&self, aws: &Aws, scaler: &str, now: Time, deadline: Deadline) -> HoldStatus {
        if !self.addressees.parameters.contains_key(scaler) {
            return HoldStatus::default();
        }
        tokio::join!(
            self.own.read(|path| Box::pin(self.read_own(aws, path, now, deadline))),
            self.shared.read(|parameter| Box::pin(self.read_shared(aws, parameter, now, deadline))),
        );
        let hold = self.own.hold(scaler, now).or_else(|| self.shared.hold(scaler, now));
        let mistake = self.own.mistake(scaler).or_else(|| self.shared.mistake(scaler));
        let unread = match self.own.failure() {
            Some(failure) if self.own.hold(scaler, now).is_some() => Some(failure),
            Some(failure) if self.own.is_unread() && hold.is_none() => {
                // Whoever named a parameter uses holds, and has a way to Parameter Store.
                let is_outage = self.shared.name.is_some() && !failure.denied;
                (is_outage || Box::pin(self.was_held(aws, scaler, now, deadline)).await).then_some(failure)
            }
            _ => None,
        };
        let mistake = mistake.or(unread.cloned());
        HoldStatus { is_unknown: hold.is_none() && (mistake.is_some() || self.shared.is_unread()), hold, mistake }
    }

    async fn read_own(&self, aws: &Aws, path: &str, now: Time, deadline: Deadline) -> Result<Found> {
        // With nothing to fall back on, it is worth waiting for; but only once, unless holds were asked for.
        let has_given_up = self.has_tried.replace(true) && self.shared.name.is_none();
        let deadline = if has_given_up { deadline.within(PATIENCE) } else { self.own.patience(deadline) };
        let listed = deadline.limit("ssm:GetParametersByPath", path, aws.parameters(path, usize::MAX)).await?;
        Ok(self.addressees.in_own(&listed, now))
    }

    async fn read_shared(&self, aws: &Aws, parameter: &str, now: Time, deadline: Deadline) -> Result<Found> {
        let read = aws.parameter_if_any(parameter);
        let text = self.shared.patience(deadline).limit("ssm:GetParameter", parameter, read).await?;
        Ok(self.addressees.in_shared(parameter, text.as_deref().unwrap_or("{}"), now)?)
    }

    /// Asked once after a cold start. `Held` is not published meanwhile, so a later cold start ends the doubt.
    async fn was_held(&self, aws: &Aws, scaler: &str, now: Time, deadline: Deadline) -> bool {
        let Some(series) = self.records.get(scaler) else { return false };
        if let Some(&answer) = self.was_held.borrow().get(scaler) {
            return answer;
        }
        let read = aws.minutes(series, Statistic::Maximum, now - RECENTLY, now);
        match deadline.within(PATIENCE).limit(READ, series, read).await {
            Ok(points) => *self.was_held.borrow_mut().entry(scaler.to_owned()).or_insert(!points.is_empty()),
            // An outage ends, but a refusal would keep the fleet as it is for good.
            Err(failure) => !failure.denied,
        }
    }
}

impl Place {
    fn open(&mut self, name: Option<String>) {
        if self.name != name {
            *self = Self { name, ..Self::default() };
        }
        self.this_tick.take();
    }

    /// Once a tick. Where a line has become a mistake, the hold that it had stands.
    async fn read<'a, F: Future<Output = Result<Found>>>(&'a self, fetch: impl FnOnce(&'a str) -> F) {
        let Some(name) = &self.name else { return };
        let read = async || {
            let found = fetch(name).await?;
            let mut before = self.known.take().unwrap_or_default();
            let usable = found
                .holds
                .iter()
                .filter_map(|(scaler, hold)| Some((scaler.clone(), hold.clone().ok().or(before.remove(scaler))?)));
            self.known.replace(Some(usable.collect()));
            Ok(found)
        };
        self.this_tick.get_or_init(read).await;
    }

    fn patience(&self, deadline: Deadline) -> Deadline {
        if self.is_unread() { deadline.halfway() } else { deadline.within(PATIENCE) }
    }

    fn is_unread(&self) -> bool {
        self.name.is_some() && self.known.borrow().is_none()
    }

    fn found(&self) -> Option<&Found> {
        self.this_tick.get()?.as_ref().ok()
    }

    fn failure(&self) -> Option<&Failure> {
        self.this_tick.get()?.as_ref().err()
    }

    fn hold(&self, scaler: &str, now: Time) -> Option<Hold> {
        self.known.borrow().as_ref()?.get(scaler).filter(|hold| now < hold.until).cloned()
    }

    fn mistake(&self, scaler: &str) -> Option<Failure> {
        self.found()?.holds.get(scaler)?.clone().err().map(Failure::from)
    }
}
