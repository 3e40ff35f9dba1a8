//! What is wrong with a configuration, where, and how to mend it.

use std::fmt::{self, Display};

use itertools::Itertools;

use super::reference::as_typed;
use crate::model::{Failure, excerpt};

/// In characters. Both may repeat what was typed.
const LONGEST_MESSAGE: usize = 700;
const LONGEST_KEY: usize = 200;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub struct Problem {
    /// The file or parameter.
    origin: Option<String>,
    pub(super) line: Option<u64>,
    /// A dotted path, such as `sources.0.sqs.queue`.
    pub(super) key: String,
    message: String,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            origin: None,
            line: None,
            key: String::new(),
            message: excerpt(&as_typed(&message.into()), LONGEST_MESSAGE),
        }
    }

    /// Several as one, a line each.
    pub(super) fn all<'a>(mut problems: impl Iterator<Item = &'a Self>) -> Self {
        Self { message: problems.join("\n"), ..Self::new("") }
    }

    pub fn under(mut self, parent: impl Display) -> Self {
        self.key = if self.key.is_empty() { parent.to_string() } else { format!("{parent}.{}", self.key) };
        self
    }

    /// For settings that came from flags, where a line means nothing.
    pub fn unplaced(self) -> Self {
        Self { origin: None, line: None, ..self }
    }

    pub(super) fn within(self, origin: &str) -> Self {
        Self { origin: Some(origin.to_owned()), line: None, ..self }
    }

    pub fn origin(&self) -> Option<&str> {
        self.origin.as_deref()
    }
}

pub fn missing(key: &str, why: &str) -> Problem {
    Problem::new(format!("missing; {why}")).under(key)
}

/// Refuses `key` with `message` unless the rule holds.
pub fn require(holds: bool, key: &str, message: impl Into<String>) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err(Problem::new(message).under(key)) }
}

impl Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (&self.origin, self.line) {
            (Some(origin), Some(line)) => write!(out, "{origin}, line {line}: ")?,
            (Some(origin), None) => write!(out, "{origin}: ")?,
            (None, _) => {}
        }
        if !self.key.is_empty() {
            write!(out, "`{}`: ", excerpt(&self.key, LONGEST_KEY).escape_debug())?;
        }
        out.write_str(&self.message)
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self { what: problem.to_string(), fix: String::new(), denied: false }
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
        missing(key, "add it")
    }
}

pub fn suggestion(typed: &str, known: &[&str]) -> String {
    match nearest(typed, known) {
        Some((score, word)) if score > 0.8 => format!("did you mean `{word}`?"),
        _ => format!("use one of {}", known.join(", ")),
    }
}

/// [`Problem::under`], for a result.
pub trait Under {
    fn under(self, parent: impl Display) -> Self;
}

impl<T> Under for Result<T, Problem> {
    fn under(self, parent: impl Display) -> Self {
        self.map_err(|problem| problem.under(parent))
    }
}

/// The known name that is most like `typed`, whatever their case, and its likeness from 0 to 1.
pub fn nearest<T: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = T>) -> Option<(f64, T)> {
    let likeness = |name: T| (strsim::jaro_winkler(&typed.to_lowercase(), &name.as_ref().to_lowercase()), name);
    known.into_iter().map(likeness).max_by(|a, b| a.0.total_cmp(&b.0))
}
