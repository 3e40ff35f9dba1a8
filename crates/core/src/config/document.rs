//! YAML or JSON text as a tree that remembers its lines.
//!
//! Entries are typed one by one from this tree, so that a mistake in one leaves the others usable.

use std::fmt;

use itertools::Itertools;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_saphyr::{Location, Spanned};

use super::Problem;
use super::problem::Under;
use super::reference::Values;
use crate::model::is_plain_name;

#[derive(Debug, Clone)]
pub struct Node {
    pub line: u64,
    pub value: Value,
}

/// Scalars stay text until a field asks for a type, so `5` and `"5"` cannot differ.
#[derive(Debug, Clone)]
pub enum Value {
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let text = text.trim_start_matches('\u{feff}');
        // A snippet could quote a password.
        // Many scalers may merge one anchor; the other limits still bound what aliases expand to.
        let budget = serde_saphyr::budget! { enforce_alias_anchor_ratio: false };
        let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true, budget: budget };
        match serde_saphyr::from_str_with_options::<Spanned<Parsed>>(text, options) {
            Ok(root) => Ok(Self::build(root.referenced, root, text)),
            Err(error) => {
                let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                Err(Problem::new(format!("not valid YAML or JSON: {cause}")))
            }
        }
    }

    fn build(at: Location, parsed: Spanned<Parsed>, source: &str) -> Self {
        let value = match parsed.value {
            Parsed::Null => Value::Null,
            Parsed::Text(text) => Value::Text(text),
            // As it was spelled: a queue may be called 007 or 1.10.
            Parsed::Number => {
                let span = parsed.defined.span();
                let [start, length] = [span.byte_offset(), span.byte_len()].map(|bytes| bytes.unwrap_or(0) as usize);
                Value::Text(source.get(start..start + length).unwrap_or_default().to_owned())
            }
            Parsed::List(items) => {
                Value::List(items.into_iter().map(|i| Self::build(i.referenced, i, source)).collect())
            }
            Parsed::Map(entries) => Value::Map(
                entries
                    .into_iter()
                    .map(|(key, value)| (key.value, Self::build(key.referenced, value, source)))
                    .collect(),
            ),
        };
        Self { line: at.line(), value }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        match &self.value {
            Value::Map(entries) => entries.iter().find(|(k, _)| k == key).map(|(_, node)| node),
            _ => None,
        }
    }

    /// Adds the keys of `defaults` that are left out or blank here.
    pub fn fill_from(&mut self, defaults: &Node) {
        let (Value::Map(entries), Value::Map(defaults)) = (&mut self.value, &defaults.value) else { return };
        for (key, default) in defaults {
            match entries.iter_mut().find(|(known, _)| known == key) {
                Some((_, blank @ Node { value: Value::Null, .. })) => *blank = default.clone(),
                Some(_) => {}
                None => entries.push((key.clone(), default.clone())),
            }
        }
    }

    /// A single item stands for a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::Null => &[],
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The line of a dotted path such as `sources.0.redis`, or of as much of it as exists.
    pub fn line_of(&self, path: &str) -> u64 {
        let (head, rest) = path.split_once('.').unwrap_or((path, ""));
        let child = match head.parse::<usize>() {
            Ok(index) => self.items().get(index),
            Err(_) => self.get(head),
        };
        child.map_or(self.line, |child| child.line_of(rest))
    }
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match &self.value {
            Value::Null => out.serialize_none(),
            Value::Text(text) => match (text.parse::<u32>(), text.parse::<bool>()) {
                (Ok(number), _) if number.to_string() == *text => out.serialize_u32(number),
                (_, Ok(flag)) => out.serialize_bool(flag),
                _ => out.serialize_str(text),
            },
            Value::List(items) => out.collect_seq(items),
            Value::Map(entries) => out.collect_map(entries.iter().map(|(key, node)| (key, node))),
        }
    }
}

enum Parsed {
    Null,
    Number,
    Text(String),
    List(Vec<Spanned<Parsed>>),
    Map(Vec<(Spanned<String>, Spanned<Parsed>)>),
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Parsed;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("text, a number, a list or a mapping")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Parsed, E> {
        Ok(Parsed::Null)
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Parsed, E> {
        Ok(Parsed::Text(flag.to_string()))
    }

    fn visit_i64<E: de::Error>(self, _: i64) -> Result<Parsed, E> {
        Ok(Parsed::Number)
    }

    fn visit_u64<E: de::Error>(self, _: u64) -> Result<Parsed, E> {
        Ok(Parsed::Number)
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Parsed, E> {
        Ok(Parsed::Number)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Parsed, E> {
        Ok(Parsed::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Parsed, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).try_collect().map(Parsed::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Parsed, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).try_collect().map(Parsed::Map)
    }
}

impl Problem {
    pub(super) fn located(self, origin: &str, node: &Node) -> Self {
        let mut problem = self.within(origin);
        problem.line = Some(node.line_of(&problem.key));
        problem
    }
}

/// The keys that hold names. Under any other, `${` is only text.
const NAME_KEYS: [&str; 6] = ["queue", "role", "fleet", "cluster", "asg", "service"];

impl Node {
    pub(super) fn fill_names(&mut self, is_name: bool, values: Values) -> Result<(), Problem> {
        match &mut self.value {
            // With a space or a quote in it, a group's or a broker's name is meant as it stands.
            Value::Text(text) if is_name && text.chars().all(|c| c.is_alphanumeric() || "-_.:/${}".contains(c)) => {
                for rest in text.clone().split("${").skip(1) {
                    let Some((name, _)) = rest.split_once('}').filter(|(name, _)| is_plain_name(name)) else {
                        continue;
                    };
                    let unset = format!("`${{{name}}}` has no value; set the environment variable {name}");
                    *text = text.replace(&format!("${{{name}}}"), &values(name).ok_or(Problem::new(unset))?);
                }
            }
            Value::List(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    item.fill_names(is_name, values).under(index)?;
                }
            }
            Value::Map(entries) => {
                for (key, node) in entries {
                    let is_name = is_name || NAME_KEYS.contains(&key.as_str());
                    node.fill_names(is_name, values).under(key)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}
