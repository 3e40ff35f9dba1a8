//! Something to mend, and how.

use std::fmt;

use serde::Serialize;

use crate::model::Failure;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// It does not scale as configured.
    Error,
    /// It scales, at some risk.
    Warning,
    /// Nothing to mend, but worth knowing.
    Note,
}

#[derive(Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub code: &'static str,
    pub name: String,
    pub text: String,
    pub fix: String,
}

/// The findings about one scaler, cluster or gauge.
pub struct Findings {
    name: String,
    pub found: Vec<Finding>,
}

impl Findings {
    pub fn about(name: &str) -> Self {
        Self { name: name.to_owned(), found: Vec::new() }
    }

    pub fn error(&mut self, code: &'static str, text: impl ToString, fix: impl ToString) {
        self.add(Severity::Error, code, text, fix);
    }

    pub fn warning(&mut self, code: &'static str, text: impl ToString, fix: impl ToString) {
        self.add(Severity::Warning, code, text, fix);
    }

    pub fn note(&mut self, code: &'static str, text: impl ToString) {
        self.add(Severity::Note, code, text, "");
    }

    /// The value, or else the failure becomes a finding, once.
    pub fn keep<T>(&mut self, result: Result<T, Failure>) -> Option<T> {
        result.map_err(|failure| self.unreadable(failure)).ok()
    }

    pub fn unreadable(&mut self, Failure { what, fix, .. }: Failure) {
        if !self.found.iter().any(|finding| finding.text.contains(&what)) {
            self.error("unreadable", what, fix);
        }
    }

    fn add(&mut self, severity: Severity, code: &'static str, text: impl ToString, fix: impl ToString) {
        self.found.push(Finding {
            severity,
            code,
            name: self.name.clone(),
            text: text.to_string(),
            fix: fix.to_string(),
        });
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { severity, code, name, text, fix } = self;
        let severity = format!("{severity:?}").to_lowercase();
        write!(out, "{severity}: {name} ({code})\n  {text}")?;
        if fix.is_empty() { Ok(()) } else { write!(out, "\n  Fix: {fix}") }
    }
}
