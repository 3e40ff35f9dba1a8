//! What is wrong with a configuration, where, and how to mend it.

use std::fmt::{self, Display};

use super::document::Node;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub struct Problem {
    /// The file or parameter, and the line in it.
    place: Option<String>,
    /// A dotted path, such as `sources.0.sqs.queue`.
    key: String,
    message: String,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { place: None, key: String::new(), message: message.into() }
    }

    pub fn under(mut self, parent: impl Display) -> Self {
        self.key = if self.key.is_empty() { parent.to_string() } else { format!("{parent}.{}", self.key) };
        self
    }

    /// For settings that came from flags, where a line means nothing.
    pub fn unplaced(self) -> Self {
        Self { place: None, ..self }
    }

    pub(super) fn located(self, origin: &str, node: &Node) -> Self {
        let line = node.line_of(&self.key);
        self.within(&format!("{origin}, line {line}"))
    }

    pub(super) fn within(self, place: &str) -> Self {
        Self { place: Some(place.to_owned()), ..self }
    }
}

/// Refuses `key` with `message` unless the rule holds.
pub fn require(holds: bool, key: &str, message: impl Into<String>) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err(Problem::new(message).under(key)) }
}

impl Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(out, "{place}: ")?;
        }
        if !self.key.is_empty() {
            write!(out, "`{}`: ", self.key.escape_debug())?;
        }
        out.write_str(&self.message)
    }
}

impl serde::de::Error for Problem {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message.to_string())
    }

    // Says nothing of the value found, which may hold a password.
    fn invalid_type(_: serde::de::Unexpected, expected: &dyn serde::de::Expected) -> Self {
        Self::new(format!("expected {expected}"))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self::new(format!("unknown key; {}", suggestion(key, known)))
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        Self::new(format!("unknown choice; {}", suggestion(word, known)))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new("missing; add it").under(key)
    }
}

fn suggestion(typed: &str, known: &[&str]) -> String {
    let typed = typed.to_lowercase();
    let likeness = known.iter().map(|word| (strsim::jaro_winkler(&typed, word), word));
    match likeness.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, word)) if score > 0.8 => format!("did you mean `{word}`?"),
        _ => format!("use one of {}", known.join(", ")),
    }
}
