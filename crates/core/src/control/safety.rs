//! With `scale_in` left out, a busy worker may go only if its jobs are short, or something is seen to protect them.

use crate::model::{Code, HOUR, Minute, Reason, SHORT_JOB, Safeguards, ScaleIn, Seconds, Timing};

/// Fewer finished jobs than this are no measurement.
const FEWEST_JOBS: f64 = 20.0;

/// Jobs may have got longer, so the newest minutes are also judged by themselves.
const NEWEST_MINUTES: usize = 5;

/// Counts of jobs and of protected workers are not of the same moment, so protection need only cover this share.
const COVERED: f64 = 0.8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Safety {
    /// With the seconds that a job takes.
    Short(f64),
    Protected,
    /// A removed worker is given time to finish.
    Awaited,
    /// With the seconds that a job takes, if that is known.
    Exposed(Option<f64>),
    /// They would be safe at their usual length.
    HeldUp,
}

impl Safety {
    /// `busy` is the workers that the running jobs would fill. A job of unknown length is allowed an hour.
    pub fn of(job: Option<f64>, safeguards: Safeguards, busy: f64) -> Self {
        match job {
            Some(seconds) if seconds <= SHORT_JOB => Self::Short(seconds),
            _ if safeguards.protected > 0 && f64::from(safeguards.protected) >= COVERED * busy.ceil() => {
                Self::Protected
            }
            _ if safeguards.time_to_finish >= job.unwrap_or(HOUR) => Self::Awaited,
            _ => Self::Exposed(job),
        }
    }

    pub fn scale_in(self) -> ScaleIn {
        if matches!(self, Self::Exposed(_) | Self::HeldUp) { ScaleIn::WhenIdle } else { ScaleIn::Gradual }
    }

    pub fn finding(self) -> String {
        let (grounds, may_go) = match self {
            Self::Short(seconds) => (format!("jobs take only {}", Seconds(seconds)), true),
            Self::Protected => ("busy workers are protected".to_owned(), true),
            Self::Awaited => ("a removed worker is given time to finish".to_owned(), true),
            Self::Exposed(Some(seconds)) => (format!("nothing is seen to protect jobs of {}", Seconds(seconds)), false),
            Self::Exposed(None) => ("jobs are not known to be short or protected".to_owned(), false),
            Self::HeldUp => ("jobs seem held up for longer than a removed worker would get".to_owned(), false),
        };
        let when = if may_go { "also while jobs run (`gradual`)" } else { "only while nothing runs (`when-idle`)" };
        format!("`scale_in` is left out and {grounds}, so the fleet shrinks {when}.")
    }

    pub fn advice(self) -> Option<&'static str> {
        match self {
            Self::Exposed(Some(_)) => Some(
                "To shrink sooner, protect the jobs (on SQS, with `guard`), or set `scale_in` to `drain` or `gradual`.",
            ),
            Self::Exposed(None) => Some("To shrink sooner, give their `duration`, protect them, or set `scale_in`."),
            _ => None,
        }
    }

    pub fn reason(self) -> Reason {
        let sentences = [Some(self.finding()), self.advice().map(str::to_owned)];
        Code::ScaleInAssumed.because(sentences.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

/// The seconds that a queue's jobs take: as the framework timed them, or else running jobs over completions.
pub fn measured(timing: Option<Timing>, history: &[Minute]) -> Option<f64> {
    let sums = |minutes: &[Minute]| {
        let known = minutes.iter().filter_map(|minute| minute.running.zip(minute.completed));
        known.fold((0.0, 0.0), |(seconds, jobs), (running, completed)| (seconds + 60.0 * running, jobs + completed))
    };
    let (all, newest) = (sums(history), sums(&history[history.len().saturating_sub(NEWEST_MINUTES)..]));
    let timed = timing.map(|timing| (timing.total_seconds, timing.messages));
    let (seconds, jobs) = timed.into_iter().chain([all]).find(|&(_, jobs)| jobs >= FEWEST_JOBS)?;
    Some((seconds / jobs).max(newest.0 / (newest.1 + 1.0)))
}
