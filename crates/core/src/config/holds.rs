//! Where holds are kept, and their text: a line for each held scaler, which may also be typed in the console.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Config;
use super::document::{self, Node};
use super::problem::{Problem, Under, nearest, require};
use super::schedule::moment;
use crate::model::{Fleet, Hold, HoldKind, Scaler, Time, is_plain_name, stable_hash, timestamp};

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
    /// The same whatever `holds` names. Parameter Store has no conditional write, so no two scalers share what `hold` sets.
    pub fn own_holds(&self) -> Option<String> {
        self.holds.as_ref().map(|_| usual_path(&self.namespace))
    }

    /// The parameter that `holds` names, with lines for any scaler.
    pub fn shared_holds(&self) -> Option<&str> {
        self.holds.as_deref().filter(|name| !name.ends_with('/'))
    }

    /// The scaler's own parameter, if it looks for a hold. It is named after its fleet too, since two deployments may
    /// each have a scaler of one name; and after no other scaler, so that edits leave a hold in place.
    pub fn hold_parameter(&self, scaler: &Scaler) -> Option<String> {
        let (fleet, path) = (scaler.fleet()?, self.own_holds()?);
        let fleet = match fleet {
            // One that only publishes is spared the call.
            _ if scaler.mode.is_publish() && self.shared_holds().is_none() => return None,
            Fleet::Asg(name) => level(name),
            Fleet::EcsService(service) => format!("{}/{}", level(&service.cluster.0), level(&service.name.0)),
            Fleet::EcsTasks(tasks) => level(&tasks.cluster.0),
        };
        Some(format!("{path}{fleet}/{}", level(&scaler.name)))
    }
}

/// The scalers that a hold may be for.
#[derive(Default)]
pub struct HoldLookup {
    /// Of those that look for a hold.
    pub parameters: BTreeMap<String, String>,
    /// Those that were set aside or refused, whose holds are no mistake.
    others: Vec<String>,
}

/// What one place has.
#[derive(Default)]
pub struct Found {
    pub holds: Holds,
    /// Holds that no scaler obeys, each with the scaler that was likeliest meant.
    pub strays: Vec<(String, Problem)>,
}

impl HoldLookup {
    pub fn of(config: &Config) -> Self {
        let own = config.scalers.iter().filter_map(|it| Some((it.name.clone(), config.hold_parameter(it)?)));
        let refused = config.rejected.iter().map(|(name, _)| name.clone());
        let others = config.set_aside.iter().map(|scaler| scaler.name.clone()).chain(refused);
        Self { parameters: own.collect(), others: others.collect() }
    }

    /// Among the names and values `listed` under the path, where other deployments keep theirs too.
    pub fn in_own(&self, listed: &[(String, String)], now: Time) -> Found {
        let exact: HashMap<_, _> = self.parameters.iter().map(|(scaler, parameter)| (parameter, scaler)).collect();
        let folded: HashMap<_, _> = exact.iter().map(|(parameter, it)| (parameter.to_lowercase(), *it)).collect();
        let mut found = Found::default();
        for (parameter, text) in listed {
            if let Some(&scaler) = exact.get(parameter) {
                found.holds.extend(parse_own(parameter, text, scaler).transpose().map(|hold| (scaler.clone(), hold)));
            } else if let Some(&scaler) = folded.get(&parameter.to_lowercase())
                && !self.others.iter().any(|other| parameter.ends_with(&format!("/{}", level(other))))
                && !parse(parameter, text).is_ok_and(|holds| holds.values().all(|hold| has_ended(hold, now)))
            {
                let why = format!("no scaler reads this parameter; did you mean {}?", self.parameters[scaler]);
                found.strays.push((scaler.clone(), Problem::new(why).within(parameter)));
            }
        }
        found
    }

    /// In the text of the parameter that `holds` names.
    pub fn in_shared(&self, parameter: &str, text: &str, now: Time) -> Result<Found, Problem> {
        let (holds, unclaimed): (Holds, Holds) =
            parse(parameter, text)?.into_iter().partition(|(name, _)| self.parameters.contains_key(name));
        let strays = unclaimed.iter().filter(|(name, hold)| !self.others.contains(name) && !has_ended(hold, now));
        let strays = strays.filter_map(|(name, _)| {
            let (_, nearest) = nearest(name, self.parameters.keys())?;
            let why = format!(
                "no scaler with a fleet is named {name:?}, so that hold has no effect; the nearest is {nearest:?}"
            );
            Some((nearest.clone(), Problem::new(why).within(parameter)))
        });
        Ok(Found { holds, strays: strays.collect() })
    }
}

pub fn has_ended(hold: &Result<Hold, Problem>, now: Time) -> bool {
    hold.as_ref().is_ok_and(|hold| hold.until <= now)
}

fn parse_own(origin: &str, text: &str, scaler: &str) -> Result<Option<Hold>, Problem> {
    let mut holds = parse(origin, text)?;
    let own = holds.remove(scaler);
    let expected = || Problem::new(format!("expected one line, such as `{scaler}: {{size: 5, until: TIME}}`"));
    if holds.is_empty() { own.transpose() } else { Err(expected().within(origin)) }
}

/// Where the text as a whole is no YAML, each scaler's lines stand or fall alone.
pub fn parse(origin: &str, text: &str) -> Result<Holds, Problem> {
    parse_whole(origin, text).or_else(|problem| {
        let mut holds = Holds::new();
        for HoldText { name, line, text } in passages(text).ok_or(problem)? {
            let own = parse_whole(origin, &("\n".repeat(line) + &text));
            for (name, hold) in own.unwrap_or_else(|problem| Holds::from([(name, Err(problem))])) {
                let twice = Problem::new("this scaler has two lines; keep one").under(&name).within(origin);
                holds.entry(name).and_modify(|first| *first = Err(twice)).or_insert(hold);
            }
        }
        Ok(holds)
    })
}

/// One scaler's lines, as typed.
struct HoldText {
    name: String,
    /// From 0.
    line: usize,
    text: String,
}

/// `None` unless each line that is not indented starts with a name.
fn passages(text: &str) -> Option<Vec<HoldText>> {
    let mut passages: Vec<HoldText> = Vec::new();
    for (line, typed) in text.lines().enumerate().filter(|(_, typed)| !typed.trim_start().starts_with('#')) {
        if typed.starts_with(|c: char| !c.is_whitespace() && c != '}') {
            let name = typed.split_once([':', '{'])?.0.trim().trim_matches(['"', '\'']);
            let name = Some(name).filter(|name| !name.is_empty() && !name.starts_with(['-', '[']))?;
            passages.push(HoldText { name: name.to_owned(), line, text: String::new() });
        } else if typed.trim().is_empty() {
            continue;
        }
        passages.last_mut()?.text += &format!("{typed}\n");
    }
    Some(passages)
}

/// The text without the holds of `scalers`. The others' stay, even those that are mistaken.
pub fn without(origin: &str, text: &str, scalers: &[&str]) -> Result<String, Problem> {
    let stays = |name: &String| !scalers.contains(&name.as_str());
    let rest: String = match Node::parse(text).map(|node| node.value) {
        Ok(document::Value::Map(entries)) => {
            let lines = entries.iter().filter(|(name, _)| stays(name));
            lines.map(|(name, keys)| format!("{}: {}\n", inert(&json!(name)), inert(&json!(keys)))).collect()
        }
        _ => {
            parse(origin, text)?;
            passages(text).into_iter().flatten().filter(|it| stays(&it.name)).map(|it| it.text).collect()
        }
    };
    Ok(if rest.is_empty() { "{}".to_owned() } else { rest })
}

fn parse_whole(origin: &str, text: &str) -> Result<Holds, Problem> {
    // YAML refuses these two, which a stored note may hold.
    let text = text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let node = Node::parse(&text).map_err(|problem| problem.within(origin))?;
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

/// A line that [`parse`] reads back.
pub fn render(name: &str, hold: &Hold) -> String {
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
    let given = given.map(|(key, value)| format!("{key}: {}", inert(value))).join(", ");
    format!("{}: {{{given}}}\n", inert(&json!(name)))
}

/// Parameter Store refuses `{{`, and YAML some characters that JSON leaves bare.
fn inert(value: &Value) -> String {
    if let Value::Object(keys) = value {
        let pairs = keys.iter().map(|(key, value)| format!("{}: {}", inert(&json!(key)), inert(value))).join(", ");
        return format!("{{{pairs}}}");
    }
    let is_unsafe = |c: char| c.is_control() || "{\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c);
    let escape = |c: char| if is_unsafe(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    value.to_string().chars().map(escape).collect()
}

impl HoldKeys {
    fn resolve(self) -> Result<Hold, Problem> {
        let Self { size, min, max, freeze, until, note } = self;
        let kinds = [size.is_some(), min.or(max).is_some(), freeze].into_iter().filter(|&given| given).count();
        require(kinds == 1, "size", "give one of `size`, `min` with or without `max`, `max`, or `freeze: true`")?;
        require(max.is_none() || min <= max, "min", "cannot be above `max`")?;
        let kind = if freeze { HoldKind::Freeze } else { HoldKind::Between { min: size.or(min), max: size.or(max) } };
        Ok(Hold { kind, until: moment(&until, None).under("until")?, note })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_character_in_a_note_is_read_back() {
        for block in Vec::from_iter('\0'..='\u{1ffff}').chunks(1000) {
            let hold = Hold { kind: HoldKind::Freeze, until: 60.0, note: Some(block.iter().collect()) };
            let text = render("a", &hold);
            assert_eq!(parse("", &text).unwrap()["a"].as_ref().ok(), Some(&hold));
        }
        let stored = "a: {freeze: true, until: 2099-01-01T00:00:00Z, note: \"\u{fffe}\"}";
        assert_eq!(parse("", stored).unwrap()["a"].as_ref().unwrap().kind, HoldKind::Freeze);
    }
}
