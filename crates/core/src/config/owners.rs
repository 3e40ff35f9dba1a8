//! What only one entry may have: a name, a metric, the say over a fleet.

use std::collections::HashMap;

use super::problem::Problem;
use crate::model::{Cluster, Fleet, Gauge, Scaler};

/// Each claim, as words that follow an entry's name, with the entry that made it.
#[derive(Default)]
pub struct Owners(HashMap<String, String>);

impl Owners {
    pub fn for_scaler(&mut self, scaler: &Scaler) -> Result<(), Problem> {
        let name = &scaler.name;
        let mut sole = vec![named(name, "scalers"), ("metric", format!("publishes {}", scaler.metric.series))];
        // Standalone tasks belong to the scaler that started them, so they are never shared.
        let fleets = scaler.fleets().filter(|fleet| !scaler.shadow && fleet.abilities().keeps_size);
        let mut shared = Vec::new();
        for fleet in fleets {
            let key = if Some(fleet) == scaler.fleet() { "fleet" } else { "fallback" };
            sole.extend((!scaler.mode.is_publish()).then(|| (key, controls(fleet))));
            // Several policies may size one fleet, but none beside a scaler that sets the size.
            let (by_policy, by_scaler) = (format!("has a policy size {fleet}"), format!("sets the size of {fleet}"));
            let (ours, rival) = match scaler.sets_size() {
                true => (by_scaler, by_policy),
                false if scaler.metric.target.is_some() => (by_policy, by_scaler),
                false => continue,
            };
            self.refuse(key, &rival, "the two would undo each other, so put one in `shadow`")?;
            shared.push((ours, name.clone()));
        }
        self.take(name, sole)?;
        self.0.extend(shared);
        Ok(())
    }

    pub fn for_cluster(&mut self, cluster: &Cluster) -> Result<(), Problem> {
        let (group, metric) = (controls(&Fleet::Asg(cluster.asg.clone())), format!("publishes {}", cluster.series));
        self.take(&cluster.name, vec![named(&cluster.name, "clusters"), ("asg", group), ("cluster", metric)])
    }

    pub fn for_gauge(&mut self, gauge: &Gauge) -> Result<(), Problem> {
        let service =
            gauge.scales.iter().map(|scales| ("scales", controls(&Fleet::EcsService(scales.service.clone()))));
        self.take(&gauge.name, [named(&gauge.name, "gauges")].into_iter().chain(service).collect())
    }

    /// Each claim comes with the key to blame if it is taken.
    fn take(&mut self, name: &str, wanted: Vec<(&str, String)>) -> Result<(), Problem> {
        wanted.iter().try_for_each(|(key, claim)| self.refuse(key, claim, "only one may"))?;
        self.0.extend(wanted.into_iter().map(|(_, claim)| (claim, name.to_owned())));
        Ok(())
    }

    fn refuse(&self, key: &str, claim: &str, why: &str) -> Result<(), Problem> {
        let Some(owner) = self.0.get(claim) else { return Ok(()) };
        Err(Problem::new(format!("the earlier entry {owner:?} already {claim}; {why}")).under(key))
    }
}

fn named(name: &str, section: &str) -> (&'static str, String) {
    ("name", format!("is named {name:?} in `{section}`"))
}

fn controls(fleet: &Fleet) -> String {
    format!("controls {fleet}")
}
