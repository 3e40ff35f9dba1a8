//! Where holds are kept, and their text: a line for each held scaler, which may also be typed in the console.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Config;
use super::document::{self, Node};
use super::problem::{Problem, require};
use super::schedule::moment;
use crate::model::{Fleet, Hold, HoldKind, Mode, Scaler, is_plain_name, stable_hash, timestamp};

/// By scaler. A mistake in one hold leaves the others usable.
pub type Holds = BTreeMap<String, Result<Hold, Problem>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HoldKeys {
    size: Option<u32>,
    min: Option<u32>,
    max: Option<u32>,
    #[serde(default)]
    freeze: bool,
    until: String,
    note: Option<String>,
}

/// Apart from /backlog-scaler/, where configurations are read by path.
pub(super) fn usual_path(namespace: &str) -> String {
    format!("/backlog-scaler-holds/{}/", level(namespace))
}

/// A name as one level of a parameter's. Five of them fit Parameter Store's limit of 1,011 characters.
fn level(name: &str) -> String {
    if is_plain_name(name) && name.len() <= 128 {
        return name.to_owned();
    }
    let plain: String = name.chars().take(100).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    format!("{plain}.{:08x}", stable_hash(name))
}

impl Config {
    /// The path under which each scaler has a parameter of its own, if `holds` is left out.
    pub fn holds_path(&self) -> Option<&str> {
        self.holds.as_deref().filter(|name| name.ends_with('/'))
    }

    /// The parameter that has the scaler's hold, if it looks for one. Its own is named after its fleet too, since two
    /// deployments may each have a scaler of one name; and after no other scaler, so that edits leave a hold in place.
    pub fn hold_parameter(&self, scaler: &Scaler) -> Option<String> {
        let fleet = scaler.fleet()?;
        let Some(path) = self.holds_path() else { return self.holds.clone() };
        let fleet = match fleet {
            // One that only publishes is spared the call.
            _ if matches!(scaler.mode, Mode::Publish { .. }) => return None,
            Fleet::Asg(name) => level(name),
            Fleet::EcsService(service) => format!("{}/{}", level(&service.cluster.0), level(&service.name.0)),
            Fleet::EcsTasks(tasks) => level(&tasks.cluster.0),
        };
        Some(format!("{path}{fleet}/{}", level(&scaler.name)))
    }
}

/// The holds of scalers that each have their own parameter, among the names and values `found` under the path.
pub fn among<'a>(found: Vec<(String, String)>, scalers: impl Iterator<Item = (&'a str, String)>) -> Holds {
    let found = BTreeMap::from_iter(found);
    let holds = scalers.filter_map(|(scaler, parameter)| {
        Some((scaler.to_owned(), parse_own(&parameter, found.get(&parameter)?, scaler).transpose()?))
    });
    holds.collect()
}

fn parse_own(origin: &str, text: &str, scaler: &str) -> Result<Option<Hold>, Problem> {
    let mut holds = parse(origin, text)?;
    let own = holds.remove(scaler);
    let expected = || Problem::new(format!("expected one line, such as `{scaler}: {{size: 5, until: TIME}}`"));
    if holds.is_empty() { own.transpose() } else { Err(expected().within(origin)) }
}

pub fn parse(origin: &str, text: &str) -> Result<Holds, Problem> {
    let node = Node::parse(text).map_err(|problem| problem.within(origin))?;
    let entries = match &node.value {
        document::Value::Map(entries) => &entries[..],
        document::Value::Null => &[],
        _ => return Err(Problem::new("expected lines such as `NAME: {size: 5, until: TIME}`, or {}").within(origin)),
    };
    let hold = |name: &String, keys| {
        let hold = HoldKeys::deserialize(keys).and_then(HoldKeys::resolve);
        hold.map_err(|problem| problem.under(name).located(origin, &node))
    };
    Ok(entries.iter().map(|(name, keys)| (name.clone(), hold(name, keys))).collect())
}

/// Text that [`parse`] reads back. A parameter cannot be empty.
pub fn render(holds: &BTreeMap<String, Hold>) -> String {
    let lines = holds.iter().map(|(name, hold)| {
        let (size, min, max) = match hold.kind {
            HoldKind::Between { min, max } if min == max => (min, None, None),
            HoldKind::Between { min, max } => (None, min, max),
            HoldKind::Freeze => (None, None, None),
        };
        let keys = [
            ("size", json!(size)),
            ("min", json!(min)),
            ("max", json!(max)),
            ("freeze", json!((hold.kind == HoldKind::Freeze).then_some(true))),
            ("until", json!(timestamp(hold.until))),
            ("note", json!(hold.note)),
        ];
        let given = keys.iter().filter(|(_, value)| !value.is_null());
        let given: Vec<_> = given.map(|(key, value)| format!("{key}: {}", inert(value))).collect();
        format!("{}: {{{}}}\n", inert(&json!(name)), given.join(", "))
    });
    if holds.is_empty() { "{}".to_owned() } else { lines.collect() }
}

/// Parameter Store refuses `{{`, and YAML some characters that JSON leaves bare.
fn inert(value: &Value) -> String {
    let escape = |c: char| if c == '{' || c.is_control() { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    value.to_string().chars().map(escape).collect()
}

impl HoldKeys {
    fn resolve(self) -> Result<Hold, Problem> {
        let Self { size, min, max, freeze, until, note } = self;
        let kinds = [size.is_some(), min.or(max).is_some(), freeze].into_iter().filter(|&given| given).count();
        require(kinds == 1, "size", "give one of `size`, `min` with or without `max`, `max`, or `freeze: true`")?;
        require(max.is_none() || min <= max, "min", "cannot be above `max`")?;
        let kind = if freeze { HoldKind::Freeze } else { HoldKind::Between { min: size.or(min), max: size.or(max) } };
        Ok(Hold { kind, until: moment(&until, None).map_err(|problem| problem.under("until"))?, note })
    }
}
