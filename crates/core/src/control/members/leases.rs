//! The protection that the scaler gives a service's tasks. ECS does not say who protected a task, only until when.

use std::collections::HashMap;

use crate::model::{Departures, Member, Time};

/// The lengths that people choose are round ones. What ends later than this, in seconds, yet within
/// [`Departures::LEASE`], was most likely given by the scaler a moment ago.
const ROUND_LENGTH: f64 = 600.0;

/// A call is made within this many seconds of its tick.
const SLACK: f64 = 60.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Protection {
    Absent,
    Ours,
    Theirs,
}

/// By task, when each protection that was asked for ends. Unknown after a cold start.
#[derive(Debug, Clone, Default)]
pub struct Leases(Option<HashMap<String, Vec<Time>>>);

impl Leases {
    /// For a cold start that can tell that the scaler has had no cause to protect anything.
    pub fn or_none(&self) -> Self {
        Self(Some(self.0.clone().unwrap_or_default()))
    }

    pub fn of(&self, member: &Member, now: Time) -> Protection {
        let Some(until) = member.protected_until.filter(|&until| until > now) else { return Protection::Absent };
        let is_ours = match &self.0 {
            Some(known) => {
                known.get(&member.id).is_some_and(|ends| ends.iter().any(|end| (end - until).abs() <= SLACK))
            }
            None => until - now > ROUND_LENGTH + SLACK / 2.0 && until - now <= Departures::LEASE + SLACK / 2.0,
        };
        if is_ours { Protection::Ours } else { Protection::Theirs }
    }

    /// With those that were found to be the scaler's, and those that it asks for now.
    pub fn with<'a>(
        self,
        found: impl Iterator<Item = &'a Member>,
        asked: impl Iterator<Item = &'a String>,
        now: Time,
    ) -> Self {
        let mut known = self.0.unwrap_or_default();
        for member in found {
            known.insert(member.id.clone(), Vec::from_iter(member.protected_until));
        }
        for id in asked {
            known.entry(id.clone()).or_default().push(now + Departures::LEASE);
        }
        known.retain(|_, ends| ends.iter().any(|&end| end > now));
        Self(Some(known))
    }
}
