//! The holds, read once a tick. If they cannot be read, the last known ones stand.
//!
//! Each scaler has a parameter of its own, which nobody may ever have written, and which the function may have no way
//! to read. Failing to read those stops only the scalers that may well be held. The others carry on, with a warning.
//! The parameter that `holds` names was asked for, so failing to read that is always a failure.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};

use tokio::sync::OnceCell;

use crate::config::Config;
use crate::config::holds::{Found, HoldLookup, has_ended};
use crate::io::aws::Aws;
use crate::io::aws::cloudwatch::READ;
use crate::io::aws::ssm::{LIST, Listing};
use crate::io::clock::Deadline;
use crate::model::{Code, Extra, Failure, Hold, Reason, Result, Scaler, Statistic, Time};

/// Every scaler waits for these reads, so each gets no longer than this, in seconds.
const PATIENCE: f64 = 2.0;

/// A scaler that published `Held` within this many seconds of a cold start is taken to be held still.
const RECENTLY: f64 = 600.0;

#[derive(Default)]
pub struct HoldCache {
    lookup: HoldLookup,
    /// The path with each scaler's own parameter, and the parameter that `holds` names.
    own: Place,
    shared: Place,
    has_tried: Cell<bool>,
    /// Hundreds of holds can take longer to list than a tick has. The next tick then goes on from here.
    unfinished: Cell<Listing>,
    /// The unfinished list has holds that are new, so the rest of it may have more.
    expects_more: Cell<bool>,
    /// By scaler, until when `Held` stands in for a hold that has never been read.
    held_until: RefCell<HashMap<String, Time>>,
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
    /// Of holds that may be meant for it, and are not obeyed.
    pub warnings: Vec<Reason>,
    /// It is taken to be held still, and publishes `Held` again so that the next cold start knows that too.
    pub is_held_still: bool,
}

impl HoldCache {
    pub fn open(&mut self, config: &Config) {
        self.lookup = HoldLookup::of(config);
        self.own.open(config.own_holds());
        self.shared.open(config.shared_holds().map(str::to_owned));
    }

    /// Of reading the parameter that `holds` names.
    pub fn failure(&self) -> Option<Failure> {
        self.shared.failure().cloned()
    }

    fn warnings(&self, scaler: &str) -> Vec<Reason> {
        let unread = self.own.failure().map(|failure| {
            format!("A new hold would not be obeyed. {failure} To do without holds, set `holds: false`.")
        });
        let strays = [&self.own, &self.shared].into_iter().filter_map(Place::found).flat_map(|found| &found.strays);
        let strays = strays.filter(|(nearest, _)| nearest == scaler);
        let strays = strays.map(|(_, problem)| format!("A hold is not obeyed. {problem}"));
        unread.into_iter().chain(strays).map(|text| Code::HoldsUnread.because(text)).collect()
    }

    /// A scaler's own hold comes before its line in the parameter that `holds` names.
    pub async fn look_up(&self, aws: &Aws, settings: &Scaler, now: Time, deadline: Deadline) -> HoldStatus {
        let scaler = &settings.name;
        if !self.lookup.parameters.contains_key(scaler) {
            return HoldStatus::default();
        }
        tokio::join!(
            self.own.read(|path| Box::pin(self.read_own(aws, path, now, deadline))),
            self.shared.read(|parameter| Box::pin(self.read_shared(aws, parameter, now, deadline))),
        );
        let hold = self.own.hold(scaler, now).or_else(|| self.shared.hold(scaler, now));
        let mistake = self.own.mistake(scaler).or_else(|| self.shared.mistake(scaler));
        // A line in the named parameter, even one that has ended, explains `Held`.
        if self.shared.found().is_some_and(|found| found.holds.contains_key(scaler)) {
            self.held_until.borrow_mut().insert(scaler.to_owned(), 0.0);
        }
        let unread = match self.own.failure() {
            Some(failure) if self.expects_more.get() || self.own.hold(scaler, now).is_some() => Some(failure),
            Some(failure) if self.own.is_unread() && hold.is_none() => {
                // Whoever named a parameter uses holds, and has a way to Parameter Store.
                let is_outage = self.shared.name.is_some() && !failure.denied;
                (is_outage || Box::pin(self.was_held(aws, settings, now, deadline)).await).then_some(failure)
            }
            _ => None,
        };
        let mistake = mistake.or(unread.cloned());
        let is_in_doubt = mistake.is_some() || self.shared.is_unread() || self.expects_more.get();
        HoldStatus {
            is_unknown: hold.is_none() && is_in_doubt,
            hold,
            mistake,
            warnings: self.warnings(scaler),
            is_held_still: self.own.is_unread() && self.held_until.borrow().get(scaler) == Some(&Time::MAX),
        }
    }

    async fn read_own(&self, aws: &Aws, path: &str, now: Time, deadline: Deadline) -> Result<Found> {
        // With nothing to fall back on, it is worth waiting for; but only once, unless holds were asked for.
        let has_given_up = self.has_tried.replace(true) && self.shared.name.is_none();
        let patience = if self.own.is_unread() && !has_given_up { deadline.seconds_left() } else { PATIENCE };
        let (deadline, mut listing) = (deadline.halfway(), self.unfinished.take());
        let before = listing.found.len();
        loop {
            match deadline.within(patience).limit(LIST, path, aws.list_more(path, &mut listing)).await {
                Ok(true) => {}
                Ok(false) => {
                    self.expects_more.set(false);
                    return Ok(self.lookup.in_own(&listing.found, now));
                }
                Err(failure) if listing.found.len() == before => return Err(failure),
                Err(_) => break,
            }
        }
        let (mut found, known) = (self.lookup.in_own(&listing.found, now), self.own.known.borrow());
        let has_news = known.as_ref().is_none_or(|known| {
            found.holds.iter().any(|(scaler, hold)| !has_ended(hold, now) && hold.as_ref().ok() != known.get(scaler))
        });
        self.expects_more.update(|earlier| earlier || has_news);
        for (scaler, hold) in known.iter().flatten() {
            found.holds.entry(scaler.clone()).or_insert(Ok(hold.clone()));
        }
        self.unfinished.set(listing);
        Ok(found)
    }

    async fn read_shared(&self, aws: &Aws, parameter: &str, now: Time, deadline: Deadline) -> Result<Found> {
        let read = aws.parameter_if_any(parameter);
        let deadline = if self.shared.is_unread() { deadline.halfway() } else { deadline.within(PATIENCE) };
        let text = deadline.limit("ssm:GetParameter", parameter, read).await?;
        Ok(self.lookup.in_shared(parameter, text.as_deref().unwrap_or("{}"), now)?)
    }

    /// Asked once after a cold start.
    async fn was_held(&self, aws: &Aws, scaler: &Scaler, now: Time, deadline: Deadline) -> bool {
        let (series, scaler) = (&scaler.series(Extra::Held), &scaler.name);
        if let Some(&until) = self.held_until.borrow().get(scaler) {
            return now < until;
        }
        let read = aws.minutes(series, Statistic::Maximum, now - RECENTLY, now);
        match deadline.within(PATIENCE).limit(READ, series, read).await {
            Ok(points) => {
                // Beside a named parameter, `Held` may be from a line that has since been taken out of that.
                let until = |&(at, _): &(Time, f64)| if self.shared.name.is_some() { at + RECENTLY } else { Time::MAX };
                now < *self.held_until.borrow_mut().entry(scaler.to_owned()).or_insert(points.last().map_or(0.0, until))
            }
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
