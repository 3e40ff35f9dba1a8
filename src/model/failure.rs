//! A call that went wrong: which, on what, why, and what to do about it.

use std::error::Error;
use std::fmt::Display;

use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use serde::{Serialize, Serializer};

/// Services echo requests and pages of HTML in their errors; this many characters name the cause.
const LONGEST_CAUSE: usize = 400;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{}", [what.as_str(), fix].join(" ").trim_end())]
pub struct Failure {
    pub what: String,
    /// Empty where `what` already says it.
    pub fix: String,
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
        Self { what: format!("{call} on {resource}: {}.", cause.trim_end_matches(['.', ' '])), fix: format!("{fix}.") }
    }

    /// A reply that succeeded, but cannot be true.
    pub fn nonsense(call: &str, resource: impl Display, cause: impl Display) -> Self {
        Self::new(call, resource, cause, "The next tick reads it again; if this lasts, check the endpoint")
    }
}

impl From<crate::config::Problem> for Failure {
    fn from(problem: crate::config::Problem) -> Self {
        Self { what: problem.to_string(), fix: String::new() }
    }
}

/// An error and its causes, on one line.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

pub trait Explain<T> {
    /// `action` is the call's name in IAM.
    fn explain(self, action: &str, resource: impl Display) -> Result<T>;
}

impl<T, E: ProvideErrorMetadata + Error + 'static> Explain<T> for Result<T, SdkError<E>> {
    fn explain(self, action: &str, resource: impl Display) -> Result<T> {
        self.map_err(|error| match error.code() {
            Some(code) => {
                let cause = format!("{code}: {}", error.message().unwrap_or("no message"));
                Failure::new(action, resource, cause, fix_for(code, action))
            }
            None => Failure::new(action, resource, causes(&error), UNREACHED),
        })
    }
}

const UNREACHED: &str = "Check the credentials, the region and the route to the service (in a VPC, NAT or an endpoint)";

fn fix_for(code: &str, action: &str) -> String {
    let says = |words: &[&str]| words.iter().any(|word| code.contains(word));
    if says(&["AccessDenied", "Unauthorized"]) {
        format!("Allow {action} on it in IAM")
    } else if says(&["NotFound", "NonExistent", "DoesNotExist"]) {
        "Check its name, region and account, and that this role may see it".to_owned()
    } else if says(&["Throttl", "RateExceeded"]) {
        "The next tick tries again; if this lasts, find what else is calling this API".to_owned()
    } else if says(&["Token", "Signature"]) {
        "Renew the credentials".to_owned()
    } else {
        "The next tick tries again; `backlog-scaler doctor` may find the cause".to_owned()
    }
}
