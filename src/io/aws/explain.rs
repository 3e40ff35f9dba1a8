//! An SDK error as a failure that names the call, the resource and the likely fix.

use std::error::Error;
use std::fmt::Display;

use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};

use crate::model::{Failure, Result, causes};

pub trait Explain<T> {
    /// `action` is the call's name in IAM.
    fn explain(self, action: &str, resource: impl Display) -> Result<T>;
}

impl<T, E: ProvideErrorMetadata + Error + 'static> Explain<T> for Result<T, SdkError<E>> {
    fn explain(self, action: &str, resource: impl Display) -> Result<T> {
        self.map_err(|error| match error.code() {
            Some(code) => refusal(action, resource, code, error.message()),
            None => Failure::new(action, resource, causes(&error), UNREACHED),
        })
    }
}

pub fn refusal(action: &str, resource: impl Display, code: &str, message: Option<&str>) -> Failure {
    let says = |words: &[&str]| words.iter().any(|word| code.contains(word));
    let denied = says(&["AccessDenied", "Unauthorized"]);
    let fix = if denied {
        &format!("Allow {action} on it in IAM")
    } else if says(&["NotFound", "NonExistent", "DoesNotExist"]) {
        "Check its name, region and account, and that this role may see it"
    } else if says(&["Throttl", "RateExceeded"]) {
        "The next tick tries again; if this lasts, find what else is calling this API"
    } else if says(&["Token", "Signature"]) {
        "Renew the credentials"
    } else {
        "The next tick tries again; `backlog-scaler doctor` may find the cause"
    };
    let cause = format!("{code}: {}", message.unwrap_or("no message"));
    Failure { denied, ..Failure::new(action, resource, cause, fix) }
}

pub const UNREACHED: &str =
    "Check the credentials, the region and the route to the service (in a VPC, NAT or an endpoint)";
