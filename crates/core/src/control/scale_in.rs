//! May a busy worker go? It may if it is drained, or protected, or has time to finish a slow job at the present pace.

use crate::model::{Code, Fleet, HOUR, Minute, Reason, Safeguards, ScaleIn, Scaler, Seconds, Term, Timing, brief};

/// Fewer finished jobs than this are no measurement.
const FEWEST_JOBS: f64 = 20.0;

/// Jobs may have got longer, so the newest minutes are also judged by themselves.
const NEWEST_MINUTES: usize = 5;

/// Counts of jobs and of protected workers are not of the same moment, so protection need only cover this share.
const PROTECTED_SHARE: f64 = 0.8;

/// The seconds that `guard` gives a job without showing any protection. It is also Fargate's longest `stopTimeout`.
const TWO_MINUTES: f64 = 120.0;

/// What a job stands to lose if its worker is removed. Times are in seconds.
#[derive(Clone, Copy)]
pub struct Risk {
    /// A slow job at the usual pace, if that is known.
    pub slow_job: Option<f64>,
    /// How many times as long jobs take now, behind a bottleneck or in a hang.
    pub slowdown: f64,
    /// A removed worker's time to finish.
    pub grace: f64,
    /// Busy workers are drained before they go, or AWS will not pick them.
    pub is_protected: bool,
    /// Jobs came back after the scaler's own scale-in.
    pub has_killed: bool,
}

impl Risk {
    /// `busy` is the workers that the running jobs would fill.
    pub fn of(scaler: &Scaler, safeguards: Safeguards, slow_job: Option<f64>, busy: f64) -> Self {
        let is_covered = f64::from(safeguards.protected) >= PROTECTED_SHARE * busy.ceil().max(1.0);
        Self {
            slow_job,
            slowdown: 1.0,
            grace: grace(scaler, safeguards),
            is_protected: is_covered || scaler.scale_in == ScaleIn::Drain,
            has_killed: false,
        }
    }

    /// A job of unknown length is allowed an hour.
    pub fn job(self) -> f64 {
        self.slow_job.unwrap_or(HOUR) * self.slowdown
    }

    pub fn may_busy_worker_go(self) -> bool {
        !self.has_killed && (self.is_protected || self.job() <= self.grace)
    }

    pub fn at_usual_pace(self) -> Self {
        Self { slowdown: 1.0, ..self }
    }

    /// AWS chooses who goes, so one running job then keeps every worker. `gradual` accepts the risk until it kills.
    pub fn keeps_whole_fleet(self, scaler: &Scaler) -> bool {
        match scaler.scale_in {
            ScaleIn::Never | ScaleIn::WhenIdle => true,
            ScaleIn::Gradual => self.has_killed,
            ScaleIn::WhenSafe | ScaleIn::Drain => !self.may_busy_worker_go(),
        }
    }

    /// Of the `present` workers, those that stay while `busy` of them may hold a job.
    pub fn kept(self, scaler: &Scaler, busy: u32, present: u32) -> Term {
        let (workers, code, why) = match scaler.scale_in {
            ScaleIn::Never => (present, Code::ScaleInNever, "`scale_in` is `never`"),
            _ if busy == 0 || !self.keeps_whole_fleet(scaler) => {
                (busy.min(present), Code::Busy, "that many hold a job")
            }
            _ if self.has_killed => (present, Code::KillingJobs, "scale-in has killed jobs"),
            _ => (present, Code::Busy, "AWS might remove a busy one"),
        };
        Term::new(workers, code, format!("{workers} workers are kept because {why}."))
    }

    /// Why a busy worker may or may not go, as a clause.
    pub fn grounds(self) -> String {
        let grace = Seconds(self.grace);
        match self.slow_job.map(Seconds) {
            _ if self.is_protected => "busy workers are protected".to_owned(),
            None if self.job() > self.grace => "jobs are not known to be short or protected".to_owned(),
            None => format!("a removed worker gets {grace}"),
            Some(_) if self.may_busy_worker_go() != self.at_usual_pace().may_busy_worker_go() => {
                format!("jobs seem held up for longer than the {grace} that a removed worker gets")
            }
            Some(job) => format!("a job may take {job} and a removed worker gets {grace}"),
        }
    }

    /// The least that would let a busy worker go.
    pub fn cure(self, scaler: &Scaler) -> String {
        let Some(job) = self.slow_job.map(|job| Seconds(job.ceil())) else {
            return "Set `longest` to the time that a slow job takes.".to_owned();
        };
        let is_on_ecs = !scaler.fleet().is_some_and(Fleet::is_asg);
        if self.at_usual_pace().may_busy_worker_go() {
            "The fleet shrinks again once jobs are back to their usual pace.".to_owned()
        } else if is_on_ecs && job.0 <= TWO_MINUTES && scaler.grace.is_none() {
            format!("Set `stopTimeout` to {job} on each essential container of the task definition.")
        } else if scaler.can_drain() {
            "Set `scale_in: drain`.".to_owned()
        } else if scaler.is_on_sqs() && !scaler.runs_tasks() {
            "Run the workers under `backlog-scaler guard`, and set `guard: true`.".to_owned()
        } else if self.slow_job <= scaler.guards_wait() {
            "If the workers finish their jobs on a signal, run them under `backlog-scaler guard`, and set `guard: true`.".to_owned()
        } else if scaler.runs_tasks() {
            format!("Give a stopped task {job} to finish, and set `grace` to that.")
        } else {
            format!("Run the workers under `backlog-scaler guard --max-wait`, with {job} for that and for `grace`.")
        }
    }

    /// Which way a scaler with no `scale_in` shrinks.
    pub fn assumption(self) -> Reason {
        let when = match self.may_busy_worker_go() {
            true => "also while jobs run (`gradual`)",
            false => "only while nothing runs (`when-idle`)",
        };
        let text = format!("With `scale_in` left out, the fleet shrinks {when}, because {}.", self.grounds());
        Code::ScaleInAssumed.because(text)
    }
}

/// A removed worker's seconds to finish.
pub fn grace(scaler: &Scaler, safeguards: Safeguards) -> f64 {
    let grace = scaler.grace.or(safeguards.stop_timeout).unwrap_or(scaler.usual_grace());
    if scaler.guard && !scaler.runs_tasks() { grace.max(TWO_MINUTES) } else { grace }
}

/// What spare workers cost, as a sentence.
pub fn cost_of_spare(scaler: &Scaler, spare: u32) -> String {
    match scaler.price {
        Some(price) => format!("The {spare} spare workers cost {} an hour.", brief(price * f64::from(spare))),
        None => format!("The {spare} spare workers cost {} worker-hours a day.", 24 * u64::from(spare)),
    }
}

/// The mean seconds that a queue's jobs take: as the framework timed them, or else running jobs over completions.
/// Jobs that were never seen running give no measurement.
pub fn measured(timing: Option<Timing>, history: &[Minute]) -> Option<f64> {
    let sums = |minutes: &[Minute]| {
        let known = minutes.iter().filter_map(|minute| minute.running.zip(minute.completed));
        known.fold((0.0, 0.0), |(seconds, jobs), (running, completed)| (seconds + 60.0 * running, jobs + completed))
    };
    let (all, newest) = (sums(history), sums(&history[history.len().saturating_sub(NEWEST_MINUTES)..]));
    let timed = timing.map(|timing| (timing.total_seconds, timing.messages));
    let (seconds, jobs) =
        timed.into_iter().chain([all]).find(|&(seconds, jobs)| jobs >= FEWEST_JOBS && seconds > 0.0)?;
    Some((seconds / jobs).max(newest.0 / (newest.1 + 1.0)))
}
