//! Why a number is what it is: a stable code for programs, and a sentence for people.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Reason {
    pub code: Code,
    pub text: String,
}

/// `docs/operating.md` explains each one.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Backlog,
    Paused,
    RunningUnknown,
    PartialRead,
    NoStartup,
    Wake,
    Busy,
    ScaleInNever,
    Minimum,
    Capped,
    OutOfTime,
    Duration,
    WildDuration,
    Grow,
    Keep,
    Shrink,
    SteadyArrivals,
    RecentDemand,
    FirstReading,
    Stalled,
    Deploying,
    Cooldown,
    Retarget,
    TargetKept,
    Shadow,
    NotDelivered,
    Load,
    Drain,
    Draining,
    DrainUndone,
    Terminate,
    HostsKept,
    NewRelic,
    Fallback,
    Late,
    Failing,
    Saturated,
    Crashing,
    Parked,
    Abandoned,
    Stranded,
    Scheduler,
    UnknownQueue,
    Limited,
    Startup,
    TooLate,
    Probe,
    Deferred,
    NoPolicy,
    Reserve,
    Unreachable,
    Expected,
    Schedule,
    Hold,
    HoldsUnread,
    Quieten,
    Remove,
    Unmatched,
    Unearned,
    Untaken,
    KillingJobs,
    WrongConcurrency,
    Stuck,
    ScaleInAssumed,
    SafeguardsUnread,
    NeverIdle,
    Refused,
    OverBudget,
    BudgetLow,
    CannotShrink,
    UnsafeRemoval,
}

impl Code {
    pub fn because(self, text: impl Into<String>) -> Reason {
        Reason { code: self, text: text.into() }
    }

    pub fn shadow() -> Reason {
        Self::Shadow.because("In shadow, so nothing is changed.")
    }

    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }

    /// Raises `Unhealthy`.
    pub fn is_trouble(self) -> bool {
        use Code::*;
        matches!(
            self,
            Capped
                | Stalled
                | NotDelivered
                | Late
                | Failing
                | Saturated
                | Crashing
                | Untaken
                | KillingJobs
                | Stuck
                | OverBudget
        )
    }

    /// Worth an operator's attention, though no call failed.
    pub fn is_warning(self) -> bool {
        use Code::*;
        self.is_trouble()
            || matches!(self, NoStartup | OutOfTime | WildDuration | DrainUndone | Fallback | SafeguardsUnread)
            || matches!(self, Abandoned | NoPolicy | Unreachable | Hold | HoldsUnread | Unmatched | WrongConcurrency)
            || matches!(self, Stranded | UnknownQueue | NeverIdle | Refused | BudgetLow | UnsafeRemoval)
    }
}

/// A number for a sentence: at most two decimals, and no trailing zeros.
pub fn brief(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_code_is_documented() {
        let manual = std::fs::read_to_string("../../docs/operating.md").unwrap();
        let schema = schemars::schema_for!(super::Code);
        for code in schema.get("enum").unwrap().as_array().unwrap() {
            assert!(manual.contains(&format!("| `{}` |", code.as_str().unwrap())), "{code}");
        }
    }
}
