//! Documents gathered into one configuration, in which each entry stands or falls alone.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::cluster::ClusterKeys;
use super::document::Node;
use super::gauge::GaugeKeys;
use super::owners::Owners;
use super::problem::{Problem, require};
use super::reference::{STAND_INS, Values};
use super::scaler::ScalerKeys;
use super::series::check_namespace;
use super::{Config, Entry, MOST_BYTES, MOST_ENTRIES, holds};
use crate::model::{Seconds, is_word};

const SECTIONS: [&str; 3] = ["scalers", "clusters", "gauges"];
const SHARED: [&str; 5] = ["account", "namespace", "interval", "holds", "defaults"];

/// Words that are meant as a switch, not as a parameter's name.
const OFF: &[&str] = &["false", "off", "no", "none"];
const ON: &[&str] = &["true", "on", "yes"];

/// The configuration of backlog-scaler.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Config")]
#[expect(dead_code, reason = "the last four keys are read from the document, and are here to be known")]
struct Header {
    /// The AWS account's 12 digits. Commands then refuse credentials for any other.
    #[schemars(extend("type" = ["string", "integer", "null"]))]
    account: Option<String>,
    /// Where the metrics are published. BacklogScaler if left out.
    namespace: Option<String>,
    /// The time between ticks: 60s, 30s or 10s.
    interval: Option<Seconds>,
    /// A parameter in which holds may be typed for any scaler; or false, for no holds. `hold` writes one for each
    /// scaler under /backlog-scaler-holds/. If this is left out, a scaler that only publishes looks for none.
    #[schemars(extend("type" = ["string", "boolean", "null"]))]
    holds: Option<String>,
    /// Any keys of a scaler, for those that leave them out.
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    defaults: Option<IgnoredAny>,
    #[schemars(with = "Option<Vec<ScalerKeys>>")]
    scalers: Option<IgnoredAny>,
    #[schemars(with = "Option<Vec<ClusterKeys>>")]
    clusters: Option<IgnoredAny>,
    #[schemars(with = "Option<Vec<GaugeKeys>>")]
    gauges: Option<IgnoredAny>,
}

#[derive(Default)]
struct Draft {
    header: Header,
    defaults: Option<Node>,
    entries: Vec<Entry>,
    rejected: Vec<(String, Problem)>,
}

impl Config {
    /// One document. `origin` names it in errors. References have stand-ins until [`Self::filled`] gives their values.
    pub fn parse(origin: &str, text: &str) -> Result<Self, Problem> {
        let mut draft = Draft::default();
        let root = check_size(text.len()).and_then(|()| Node::parse(text)).map_err(|problem| problem.within(origin))?;
        draft.add_document(origin, &root)?;
        draft.finish().map_err(|problem| problem.within(origin))
    }

    /// Named texts, each of them one scaler or a document.
    pub fn from_parts(parts: &[(String, String)]) -> Result<Self, Problem> {
        check_size(parts.iter().map(|(_, text)| text.len()).sum())?;
        let parsed: Vec<_> = parts.iter().map(|(_, text)| Node::parse(text)).collect();
        let holds = parsed.iter().flatten().find_map(|node| node.get("holds")?.text().map(parameter_name));
        let mut draft = Draft::default();
        for ((origin, text), node) in parts.iter().zip(parsed).filter(|((origin, _), _)| holds.as_ref() != Some(origin))
        {
            // A mistake in what all entries share must not leave them on other settings.
            let is_shared = !text.contains("sources") && SHARED.iter().any(|key| text.contains(key));
            match node {
                Ok(node) if is_document(&node) => draft.add_document(origin, &node)?,
                Ok(node) => draft.add_entry("scalers", origin, node),
                Err(problem) if is_shared => return Err(problem.within(origin)),
                Err(problem) => draft.rejected.push((origin.clone(), problem.within(origin))),
            }
        }
        draft.finish()
    }

    pub fn schema() -> schemars::Schema {
        schemars::schema_for!(Header)
    }

    /// Reads the entries with these values for their references. An entry that lacks one is refused.
    pub fn filled(mut self, values: Values) -> Self {
        (self.scalers, self.clusters, self.gauges) = Default::default();
        let mut owners = Owners::default();
        for entry in std::mem::take(&mut self.entries) {
            match entry.filled(values).and_then(|node| self.admit(entry.section, &node, &mut owners)) {
                Ok(()) => self.entries.push(entry),
                Err(problem) => self.rejected.push((entry.name, problem.located(&entry.origin, &entry.node))),
            }
        }
        self
    }

    fn admit(&mut self, section: &str, node: &Node, owners: &mut Owners) -> Result<(), Problem> {
        match section {
            "scalers" => {
                let scaler = ScalerKeys::deserialize(node)?.resolve(&self.namespace, self.interval)?;
                owners.for_scaler(&scaler)?;
                self.scalers.push(scaler);
            }
            "clusters" => {
                let cluster = ClusterKeys::deserialize(node)?.resolve(&self.namespace)?;
                owners.for_cluster(&cluster)?;
                self.clusters.push(cluster);
            }
            _ => {
                let gauge = GaugeKeys::deserialize(node)?.resolve(&self.namespace)?;
                owners.for_gauge(&gauge)?;
                self.gauges.push(gauge);
            }
        }
        Ok(())
    }
}

impl Draft {
    fn add_document(&mut self, origin: &str, document: &Node) -> Result<(), Problem> {
        self.add_header(document).map_err(|problem| problem.located(origin, document))?;
        for section in SECTIONS {
            for node in document.get(section).into_iter().flat_map(Node::items) {
                self.add_entry(section, origin, node.clone());
            }
        }
        Ok(())
    }

    fn add_header(&mut self, document: &Node) -> Result<(), Problem> {
        let Header { account, namespace, interval, holds, .. } = Header::deserialize(document)?;
        // The console shows it in groups of four.
        let account = account.map(|account| account.trim().replace('-', ""));
        let is_account = |account: &String| account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit());
        require(account.iter().all(is_account), "account", "expected an AWS account's 12 digits")?;
        namespace.iter().try_for_each(|namespace| check_namespace(namespace))?;
        let is_offered = |interval: Seconds| [60.0, 30.0, 10.0].contains(&interval.0);
        require(interval.is_none_or(is_offered), "interval", "must be 60s, 30s or 10s")?;
        let holds = holds.as_deref().map(parameter_name);
        let is_name = holds.iter().all(|name| is_word(name, "_.-/") && !name.ends_with('/') && !is_one_of(name, ON));
        require(is_name, "holds", "expected a parameter's name, such as /shop/holds, or false")?;
        agree("account", &mut self.header.account, account)?;
        agree("namespace", &mut self.header.namespace, namespace)?;
        agree("interval", &mut self.header.interval, interval)?;
        agree("holds", &mut self.header.holds, holds)?;

        let Some(defaults) = document.get("defaults").filter(|node| !node.items().is_empty()) else { return Ok(()) };
        require(defaults.is_map(), "defaults", "expected keys and values, as in a scaler")?;
        require(defaults.get("name").is_none(), "defaults.name", "each scaler needs its own")?;
        require(self.defaults.replace(defaults.clone()).is_none(), "defaults", "another parameter gives them; keep one")
    }

    fn add_entry(&mut self, section: &'static str, origin: &str, node: Node) {
        let name = node.get("name").and_then(Node::text);
        let name = name.map_or_else(|| format!("{origin}, line {}", node.line), str::to_owned);
        self.entries.push(Entry { section, name, node, origin: origin.to_owned() });
    }

    fn finish(mut self) -> Result<Config, Problem> {
        let count = self.entries.len() + self.rejected.len();
        require(count > 0, "scalers", "there is nothing to do; list at least one scaler, cluster or gauge")?;
        let too_many =
            format!("{count} entries are more than the limit of {MOST_ENTRIES}; split them between functions");
        require(count <= MOST_ENTRIES, "scalers", too_many)?;
        let namespace = self.header.namespace.unwrap_or_else(|| "BacklogScaler".to_owned());
        let holds = self.header.holds.unwrap_or_else(|| holds::usual_path(&namespace));
        for entry in self.entries.iter_mut().filter(|entry| entry.section == "scalers") {
            self.defaults.iter().for_each(|defaults| entry.node.fill_from(defaults));
        }
        let config = Config {
            account: self.header.account,
            namespace,
            interval: self.header.interval.map_or(60.0, |interval| interval.0),
            holds: (!is_one_of(&holds, OFF)).then_some(holds),
            rejected: self.rejected,
            entries: self.entries,
            ..Config::default()
        };
        Ok(config.filled(STAND_INS))
    }
}

fn check_size(bytes: usize) -> Result<(), Problem> {
    require(bytes <= MOST_BYTES, "", "the configuration is larger than the limit of 1 MiB; split it between functions")
}

fn is_document(node: &Node) -> bool {
    let has = |key: &&str| node.get(key).is_some();
    node.is_map() && !has(&"sources") && (!has(&"name") || SHARED.iter().chain(&SECTIONS).any(has))
}

fn is_one_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

fn parameter_name(text: &str) -> String {
    text.trim().trim_start_matches("ssm:").to_owned()
}

fn agree<T: PartialEq>(key: &str, known: &mut Option<T>, given: Option<T>) -> Result<(), Problem> {
    let differs = known.is_some() && given.is_some() && *known != given;
    *known = known.take().or(given);
    require(!differs, key, "another parameter gives a different value; keep one")
}
