//! `${Name}` in the name of a queue or a fleet: a parameter of a template, or else an environment variable.
//!
//! Until its value is known, a reference is replaced by a stand-in, which passes every check that a name must.

use super::Problem;
use super::document::{Node, Value};
use crate::model::is_plain_name;

/// The keys that hold names. Under any other, `${` is only text.
const NAME_KEYS: [&str; 6] = ["queue", "role", "fleet", "cluster", "asg", "service"];

/// Around a stand-in. They have no letter or digit, so that logical ids leave them out.
const OPEN: &str = "_-__-_";
const CLOSE: &str = "-___-";

/// Gives a reference's value, if it has one.
pub type Values<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) const STAND_INS: Values = &|reference| Some(stand_in(reference));

pub fn stand_in(reference: &str) -> String {
    format!("{OPEN}{reference}{CLOSE}")
}

/// The references whose stand-ins are in the text.
pub fn references(text: &str) -> impl Iterator<Item = &str> {
    text.split(OPEN).skip(1).filter_map(|rest| Some(rest.split_once(CLOSE)?.0))
}

/// With each stand-in written as `${...}`, around what `spell` makes of its reference.
pub fn spelled(text: &str, spell: impl Fn(&str) -> String) -> String {
    references(text).fold(text.to_owned(), |text, name| text.replace(&stand_in(name), &format!("${{{}}}", spell(name))))
}

pub fn as_typed(text: &str) -> String {
    spelled(text, str::to_owned)
}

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
                    item.fill_names(is_name, values).map_err(|problem| problem.under(index))?;
                }
            }
            Value::Map(entries) => {
                for (key, node) in entries {
                    let is_name = is_name || NAME_KEYS.contains(&key.as_str());
                    node.fill_names(is_name, values).map_err(|problem| problem.under(key))?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}
