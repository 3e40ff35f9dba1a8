//! A call that went wrong: which, on what, why, and what to do about it.

use std::error::Error;
use std::fmt::Display;

use itertools::Itertools;
use serde::{Serialize, Serializer};

/// Services echo requests and pages of HTML in their errors; this many characters name the cause.
const LONGEST_CAUSE: usize = 400;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{}", [what.as_str(), fix].join(" ").trim_end())]
pub struct Failure {
    pub what: String,
    /// Empty where `what` already says it.
    pub fix: String,
    /// IAM refused the call, so trying again will not help.
    pub denied: bool,
}

impl Serialize for Failure {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    pub fn new(call: &str, resource: impl Display, cause: impl Display, fix: impl Display) -> Self {
        let cause = cause.to_string().replace(char::is_control, " ");
        let cause: String = cause.chars().take(LONGEST_CAUSE).collect();
        let what = format!("{call} on {resource}: {}.", cause.trim_end_matches(['.', ' ']));
        Self { what, fix: format!("{fix}."), denied: false }
    }

    /// A reply that succeeded, but cannot be true.
    pub fn nonsense(call: &str, resource: impl Display, cause: impl Display) -> Self {
        Self::new(call, resource, cause, "The next tick reads it again; if this lasts, check the endpoint")
    }
}

/// The start of a text that may be of any length.
pub fn excerpt(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// An error and its causes, on one line.
pub fn causes(error: impl Error) -> String {
    std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).join(": ")
}
