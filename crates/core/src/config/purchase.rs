//! The `fallback` and `budget` keys.

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;

use super::fleet::FleetKeys;
use super::problem::{Problem, require};
use super::schedule::zone;
use crate::model::{Budget, FallbackFleet, Fleet, Scaler, Seconds};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "FallbackFleet")]
pub struct FallbackKeys {
    fleet: FleetKeys,
    /// Of one worker for an hour.
    price: Option<f64>,
    /// The most workers that it is given. The scaler's `max` bounds both fleets together.
    max: Option<u32>,
    /// The first fleet's if left out.
    startup: Option<Seconds>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Budget")]
pub struct BudgetKeys {
    /// For the workers of both fleets, in the unit of `price`.
    per_day: f64,
    /// Whose midnight starts a day, such as Europe/Paris. UTC if left out.
    zone: Option<String>,
}

impl FallbackKeys {
    pub fn resolve(self, scaler: &str, first: Option<&Fleet>) -> Result<FallbackFleet, Problem> {
        let mut fleet = self.fleet.resolve(scaler)?;
        require(Some(&fleet) != first, "fleet", "must differ from `fleet`")?;
        if let Fleet::EcsTasks(tasks) = &mut fleet {
            tasks.started_by.push_str("/fallback");
        }
        require(self.max != Some(0), "max", "must be 1 or more")?;
        Ok(FallbackFleet { fleet, price: self.price, max: self.max, startup: self.startup.map(|startup| startup.0) })
    }
}

impl BudgetKeys {
    pub fn resolve(self) -> Result<Budget, Problem> {
        require(self.per_day > 0.0 && self.per_day.is_finite(), "per_day", "must be above 0")?;
        Ok(Budget { per_day: self.per_day, zone: self.zone.as_deref().map(zone).transpose()?.unwrap_or(TimeZone::UTC) })
    }
}

pub fn check(scaler: &Scaler) -> Result<(), Problem> {
    for (key, is_given) in [
        ("fallback", scaler.fallback.is_some()),
        ("budget", scaler.budget.is_some()),
        ("warm_startup", scaler.warm_startup.is_some()),
    ] {
        require(scaler.mode.is_direct() || !is_given, key, "only `control: direct` can use it")?;
    }
    let has_pool = scaler.fleet().is_some_and(|fleet| fleet.abilities().has_warm_pool);
    require(has_pool || scaler.warm_startup.is_none(), "warm_startup", "only an Auto Scaling group has a warm pool")?;
    if scaler.budget.is_some() {
        let why = "a `budget` needs the price of one worker for an hour, above 0";
        require(scaler.price > Some(0.0), "price", why)?;
        require(scaler.fallback.iter().all(|it| it.price > Some(0.0)), "fallback.price", why)?;
    }
    Ok(())
}
