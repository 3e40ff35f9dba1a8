//! Text to typed settings, and every rule across fields.

mod cluster;
mod control;
mod document;
mod fleet;
mod gauge;
mod plain;
mod problem;
mod queue;
mod rules;
mod scaler;
mod seconds;
mod secret;
mod series;
mod source;
#[cfg(test)]
pub mod tests;
mod typing;

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

pub use self::document::Node;
pub use self::problem::Problem;
use self::problem::require;
pub use self::{cluster::*, control::*, fleet::*, gauge::*, queue::Queue, scaler::*};
pub use self::{seconds::*, secret::*, series::*, source::*};

/// Scalers, clusters and gauges together.
pub const MOST_ENTRIES: usize = 1000;
pub const MOST_BYTES: usize = 1024 * 1024;

const SECTIONS: [&str; 3] = ["scalers", "clusters", "gauges"];

/// The configuration of backlog-scaler.
#[derive(Debug, Clone, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Config {
    /// Where the metrics are published. BacklogScaler if left out.
    #[schemars(with = "Option<String>")]
    pub namespace: String,
    /// The time between ticks: 60s, 30s or 10s.
    #[schemars(with = "Option<Seconds>")]
    pub interval: f64,
    #[schemars(with = "Option<Vec<Scaler>>")]
    pub scalers: Vec<Scaler>,
    #[schemars(with = "Option<Vec<Cluster>>")]
    pub clusters: Vec<Cluster>,
    #[schemars(with = "Option<Vec<Gauge>>")]
    pub gauges: Vec<Gauge>,
    /// Entries that were refused, by name. The others are unaffected.
    #[schemars(skip)]
    pub rejected: Vec<(String, Problem)>,
    #[schemars(skip)]
    pub entries: Vec<Entry>,
}

/// A scaler, cluster or gauge as it was written.
#[derive(Debug, Clone)]
pub struct Entry {
    pub section: &'static str,
    pub name: String,
    pub node: Node,
    origin: String,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    namespace: Option<String>,
    interval: Option<Seconds>,
    #[serde(rename = "scalers")]
    _scalers: Option<IgnoredAny>,
    #[serde(rename = "clusters")]
    _clusters: Option<IgnoredAny>,
    #[serde(rename = "gauges")]
    _gauges: Option<IgnoredAny>,
}

impl Config {
    /// One document. `origin` names it in errors.
    pub fn parse(origin: &str, text: &str) -> Result<Self, Problem> {
        check_size(text.len()).map_err(|problem| problem.within(origin))?;
        let mut draft = Draft::default();
        draft.add_document(origin, &Node::parse(text).map_err(|problem| problem.within(origin))?)?;
        draft.finish().map_err(|problem| problem.within(origin))
    }

    /// Named texts, each of them one scaler or a document.
    pub fn from_parts(parts: &[(String, String)]) -> Result<Self, Problem> {
        check_size(parts.iter().map(|(_, text)| text.len()).sum())?;
        let mut draft = Draft::default();
        for (origin, text) in parts {
            match Node::parse(text) {
                Ok(node)
                    if ["namespace", "interval"].iter().chain(&SECTIONS).any(|key| node.get(key).is_some())
                        && node.get("sources").is_none() =>
                {
                    draft.add_document(origin, &node)?;
                }
                Ok(node) => draft.add_entry("scalers", origin, node),
                Err(problem) => draft.rejected.push((origin.clone(), problem.within(origin))),
            }
        }
        draft.finish()
    }

    /// Fails, naming them all, if any entry was refused.
    pub fn strict(mut self) -> Result<Self, Problem> {
        match self.rejected.len() {
            0 => Ok(self),
            1 => Err(self.rejected.remove(0).1),
            _ => {
                let problems: Vec<_> = self.rejected.iter().map(|(_, problem)| problem.to_string()).collect();
                Err(Problem::new(problems.join("\n")))
            }
        }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let of_sources = self.scalers.iter().flat_map(|scaler| &scaler.sources).flat_map(Source::secrets);
        of_sources.chain(self.gauges.iter().map(|gauge| &gauge.new_relic.key))
    }

    fn admit(&mut self, entry: &Entry, claims: &mut Claims) -> Result<(), Problem> {
        let metric = |series| format!("publishes {series}");
        let name = ("name", format!("is named {:?} in `{}`", entry.name, entry.section));
        match entry.section {
            "scalers" => {
                let scaler = Scaler::deserialize(&entry.node)?;
                scaler.check(self.interval)?;
                let mut wanted = vec![name, ("metric", metric(scaler.series(&self.namespace)))];
                // Standalone tasks belong to the scaler that started them, so they are never shared.
                if scaler.control != Control::Publish && !scaler.shadow && !scaler.runs_tasks() {
                    wanted.extend(scaler.fleet.iter().map(|fleet| ("fleet", format!("controls {fleet}"))));
                }
                claims.take(&entry.name, wanted)?;
                self.scalers.push(scaler);
            }
            "clusters" => {
                let cluster = Cluster::deserialize(&entry.node)?;
                cluster.check()?;
                let group = format!("controls {}", Fleet::Asg(Asg { name: cluster.asg.clone() }));
                claims.take(
                    &entry.name,
                    vec![name, ("asg", group), ("cluster", metric(cluster.series(&self.namespace)))],
                )?;
                self.clusters.push(cluster);
            }
            _ => {
                let gauge = Gauge::deserialize(&entry.node)?;
                gauge.check()?;
                let mut wanted = vec![name];
                let service = gauge.scales.iter().map(|scales| Fleet::EcsService(scales.service()));
                wanted.extend(service.map(|fleet| ("scales", format!("controls {fleet}"))));
                claims.take(&entry.name, wanted)?;
                self.gauges.push(gauge);
            }
        }
        Ok(())
    }
}

fn check_size(bytes: usize) -> Result<(), Problem> {
    require(bytes <= MOST_BYTES, "", "the configuration is larger than the limit of 1 MiB; split it between functions")
}

/// What only one entry may have (a name, a metric, a fleet), and which entry has it.
#[derive(Default)]
struct Claims(HashMap<String, String>);

impl Claims {
    fn take(&mut self, name: &str, wanted: Vec<(&str, String)>) -> Result<(), Problem> {
        if let Some((key, claim, owner)) = wanted.iter().find_map(|(key, c)| Some((key, c, self.0.get(c)?))) {
            return Err(Problem::new(format!("the earlier entry {owner:?} already {claim}; only one may")).under(key));
        }
        self.0.extend(wanted.into_iter().map(|(_, claim)| (claim, name.to_owned())));
        Ok(())
    }
}

#[derive(Default)]
struct Draft {
    header: Header,
    entries: Vec<Entry>,
    rejected: Vec<(String, Problem)>,
}

impl Draft {
    fn add_document(&mut self, origin: &str, document: &Node) -> Result<(), Problem> {
        self.add_header(document).map_err(|problem| problem.located(origin, document))?;
        for section in SECTIONS {
            for node in document.get(section).map_or(&[][..], Node::items) {
                self.add_entry(section, origin, node.clone());
            }
        }
        Ok(())
    }

    fn add_header(&mut self, document: &Node) -> Result<(), Problem> {
        let Header { namespace, interval, .. } = Header::deserialize(document)?;
        let differs = "another parameter gives a different value; keep one";
        if let Some(namespace) = namespace {
            series::check_namespace(&namespace)?;
            require(*self.header.namespace.get_or_insert(namespace.clone()) == namespace, "namespace", differs)?;
        }
        if let Some(interval) = interval {
            require([60.0, 30.0, 10.0].contains(&interval.0), "interval", "must be 60s, 30s or 10s")?;
            require(*self.header.interval.get_or_insert(interval) == interval, "interval", differs)?;
        }
        Ok(())
    }

    fn add_entry(&mut self, section: &'static str, origin: &str, node: Node) {
        let name = node.get("name").and_then(Node::text);
        let name = name.map_or_else(|| format!("{origin}, line {}", node.line), str::to_owned);
        self.entries.push(Entry { section, name, node, origin: origin.to_owned() });
    }

    fn finish(self) -> Result<Config, Problem> {
        let count = self.entries.len() + self.rejected.len();
        require(count > 0, "scalers", "there is nothing to do; list at least one scaler, cluster or gauge")?;
        let too_many =
            format!("{count} entries are more than the limit of {MOST_ENTRIES}; split them between functions");
        require(count <= MOST_ENTRIES, "scalers", too_many)?;
        let mut config = Config {
            namespace: self.header.namespace.unwrap_or_else(|| "BacklogScaler".to_owned()),
            interval: self.header.interval.map_or(60.0, |interval| interval.0),
            scalers: Vec::new(),
            clusters: Vec::new(),
            gauges: Vec::new(),
            rejected: self.rejected,
            entries: Vec::new(),
        };
        let mut claims = Claims::default();
        for entry in self.entries {
            match config.admit(&entry, &mut claims) {
                Ok(()) => config.entries.push(entry),
                Err(problem) => config.rejected.push((entry.name, problem.located(&entry.origin, &entry.node))),
            }
        }
        Ok(config)
    }
}
