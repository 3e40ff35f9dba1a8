//! Text to the model, and every rule across fields. The types that mirror the text stay in here.

mod cluster;
mod control;
mod database;
mod document;
mod draft;
mod fleet;
mod gauge;
pub mod holds;
mod http;
mod one_or_more;
mod owners;
mod plain;
mod problem;
mod purchase;
pub mod reference;
mod scaler;
mod schedule;
mod series;
mod source;
mod source_rules;
#[cfg(test)]
pub mod tests;
mod typing;

pub use self::control::step_rule;
use self::document::Node;
pub use self::problem::{Problem, nearest, suggestion};
use self::reference::{STAND_INS, Values};
pub use self::schedule::moment;
#[cfg(feature = "simulate")]
pub use self::schedule::schedule;
use crate::model::{Cluster, Fleet, Gauge, ScaleIn, Scaler, Secret, Source};

/// Scalers, clusters and gauges together.
pub const MOST_ENTRIES: usize = 1000;
pub const MOST_BYTES: usize = 1024 * 1024;

#[derive(Debug, Clone, Default)]
pub struct Config {
    /// The only account whose credentials the commands accept.
    pub account: Option<String>,
    pub namespace: String,
    /// Seconds between ticks.
    pub interval: f64,
    /// A parameter with lines for any scaler; or, ending in `/`, only the path with one for each. None if switched off.
    pub holds: Option<String>,
    pub scalers: Vec<Scaler>,
    pub clusters: Vec<Cluster>,
    pub gauges: Vec<Gauge>,
    /// Entries that were refused, by name. The others are unaffected.
    pub rejected: Vec<(String, Problem)>,
    pub entries: Vec<Entry>,
    /// The scalers that [`Self::only`] left out.
    pub set_aside: Vec<Scaler>,
}

/// A scaler, cluster or gauge as it was written, with its defaults, for a template to pass on.
#[derive(Debug, Clone)]
pub struct Entry {
    pub section: &'static str,
    pub name: String,
    node: Node,
    origin: String,
}

impl Entry {
    /// With a stand-in for each reference.
    pub fn as_written(&self) -> serde_json::Value {
        serde_json::json!(self.filled(STAND_INS).ok())
    }

    fn filled(&self, values: Values) -> Result<Node, Problem> {
        let mut node = self.node.clone();
        node.fill_names(false, values).map(|()| node)
    }
}

impl Config {
    /// Fails, naming them all, if any entry was refused.
    pub fn strict(mut self) -> Result<Self, Problem> {
        match self.rejected.len() {
            0 => Ok(self),
            1 => Err(self.rejected.remove(0).1),
            _ => Err(Problem::all(self.rejected.iter().map(|(_, problem)| problem))),
        }
    }

    /// Without the entries of other names, whose mistakes then do not matter.
    pub fn only(mut self, name: &str) -> Result<Self, Problem> {
        self.rejected.retain(|(rejected, _)| rejected == name);
        self = self.strict()?;
        if !self.entries.iter().any(|entry| entry.name == name) {
            let names: Vec<_> = self.entries.iter().map(|entry| entry.name.as_str()).collect();
            return Err(Problem::new(format!("no scaler is named {name:?}; {}", suggestion(name, &names))));
        }
        self.entries.retain(|entry| entry.name == name);
        self.set_aside.extend(self.scalers.extract_if(.., |scaler| scaler.name != name));
        self.clusters.retain(|cluster| cluster.name == name);
        self.gauges.retain(|gauge| gauge.name == name);
        Ok(self)
    }

    /// Those that were set aside too.
    pub fn every_scaler(&self) -> impl Iterator<Item = &Scaler> {
        self.scalers.iter().chain(&self.set_aside)
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.scalers.iter().flat_map(Scaler::sources)
    }

    /// Each whole, whichever of its keys is used.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let of_sources = self.sources().flat_map(Source::secrets);
        of_sources.chain(self.gauges.iter().map(|gauge| &gauge.new_relic.key)).map(Secret::whole)
    }

    /// The marks of the tasks in `cluster` that a scaler replaces, and that may be stopped while busy.
    pub fn movable_tasks(&self, cluster: &Cluster) -> Vec<String> {
        let may_be_stopped = |scaler: &Scaler| match scaler.scale_in {
            ScaleIn::WhenSafe => scaler.has_time_for_slow_job(),
            scale_in => scale_in == ScaleIn::Gradual,
        };
        let replacing = self.scalers.iter().filter(|scaler| scaler.writes_size() && may_be_stopped(scaler));
        let marks = replacing.flat_map(Scaler::fleets).filter_map(|fleet| match fleet {
            Fleet::EcsTasks(tasks) if tasks.cluster == cluster.cluster => Some(tasks.started_by.clone()),
            _ => None,
        });
        marks.collect()
    }
}
