//! What a scaler needs from AWS. This one list feeds the tick, the IAM policy, the cost and the simulator.

use strum::{EnumTryAs, IntoStaticStr};

use super::fleet::Fleet;
use super::scaler::{DurationFrom, Mode, QueueGroup, ScaleIn, Scaler, Steps};
use super::series::{Series, dimension};
use super::source::{Record, Source, Sqs};
use super::time::Time;

/// A number beside a queue is its place among the scaler's.
#[derive(Debug, Clone, Copy, PartialEq, EnumTryAs)]
pub enum Need<'a> {
    Counts(&'a Source),
    /// The last hour or so of traffic.
    History(usize, &'a Sqs),
    Age(usize, &'a Sqs),
    /// Two weeks of arrivals, after a cold start.
    Calendar(usize),
    Timings(&'a Series),
    /// What it published itself, after a cold start.
    Recall(Extra),
    Publish(Extra),
    Parameter(&'a str),
    Size(&'a Fleet),
    /// Each member, with its host names.
    Members(&'a Fleet),
    /// What protects running jobs from scale-in.
    Safeguards(&'a Fleet),
    LastResize(&'a Fleet),
    /// Why workers did not come.
    Refusals(&'a Fleet),
    Policy(&'a Fleet, &'a str),
    Resize(&'a Fleet),
    Remove(&'a Fleet),
    Retarget(&'a Fleet),
}

/// The metric that is 1 for each trouble that keeps a scaler `Unhealthy`, and its dimensions.
pub const ALERT: &str = "Alert";
pub const ALERT_DIMENSIONS: [&str; 4] = ["FunctionName", "Scaler", "Reason", "Queue"];

/// What a scaler may publish beside its backlog. A number is the place of a queue group or a queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, IntoStaticStr)]
pub enum Extra {
    #[strum(serialize = "WorkersInDemand")]
    Demand,
    #[strum(serialize = "WantedCapacity")]
    Wanted,
    Workers,
    Target,
    Unhealthy,
    /// Only once it is found to differ from `startup`.
    Startup,
    /// Only while a hold is in force.
    Held,
    /// Only once it is found to differ from `concurrency`.
    Concurrency,
    /// Only while work waits beside idle workers.
    #[strum(serialize = "TakenAtOnce")]
    Untaken,
    /// Those of `Workers` that are the fallback's.
    #[strum(serialize = "FallbackWorkers")]
    Fallback,
    /// Since midnight, under a budget.
    Spent,
    /// Only when workers are removed while jobs may be on them.
    UnsafeRemovals,
    Duration(usize),
    /// Only while the group is saturated.
    Ceiling(usize),
    /// Only while the group's jobs fail (1) or are stalled (2), on sources whose past AWS does not keep.
    Trouble(usize),
    #[strum(serialize = "AgeOfOldestMessage")]
    Age(usize),
    Arrivals(usize),
}

impl Extra {
    pub fn unit(self) -> &'static str {
        match self {
            Self::Duration(_) | Self::Startup | Self::Age(_) => "Seconds",
            Self::Spent => "None",
            _ => "Count",
        }
    }
}

/// Published, and read back after a cold start.
fn remembered<'a>(extra: Extra) -> [Need<'a>; 2] {
    [Need::Publish(extra), Need::Recall(extra)]
}

impl Scaler {
    pub fn needs(&self) -> Vec<Need<'_>> {
        let mut needs: Vec<_> = self.sources().map(Need::Counts).collect();
        self.add_mode_needs(&mut needs);
        for (index, group) in self.groups().iter().enumerate() {
            self.add_group_needs(index, group, &mut needs);
        }
        for (place, queue) in self.queues.iter().enumerate().filter(|(_, queue)| queue.latency.is_some()) {
            match &queue.source {
                Source::Sqs(sqs) => needs.push(Need::Age(place, sqs)),
                source if source.offers().age => needs.push(Need::Publish(Extra::Age(place))),
                _ => {}
            }
        }
        needs.extend(self.health.then_some(Need::Publish(Extra::Unhealthy)));
        needs
    }

    fn add_mode_needs<'a>(&'a self, needs: &mut Vec<Need<'a>>) {
        let Some(fleet) = self.fleet() else { return };
        needs.extend(self.fleets().map(Need::Size).chain([Need::Publish(Extra::Held)]));
        match &self.mode {
            Mode::Count | Mode::Publish { .. } => {}
            Mode::Direct { .. } => {
                needs.extend([Extra::Demand, Extra::Workers, Extra::Startup].map(remembered).concat());
                needs.extend(self.fallback.iter().flat_map(|_| remembered(Extra::Fallback)));
                needs.extend(self.budget.iter().flat_map(|_| remembered(Extra::Spent)));
                needs.extend(self.fleets().map(Need::Refusals));
                if self.sources().all(|source| source.offers().running) {
                    needs.extend([Extra::Concurrency, Extra::Untaken].map(remembered).concat());
                }
            }
            Mode::Retarget { retarget, .. } => {
                needs.extend([Need::Policy(fleet, &retarget.policy), Need::Publish(Extra::Target)]);
                needs.extend((!self.shadow).then_some(Need::Retarget(fleet)));
            }
            Mode::Steps { steps, .. } => {
                needs.push(Need::LastResize(fleet));
                if let Steps::Live { parameter, .. } = steps {
                    needs.push(Need::Parameter(parameter));
                }
            }
        }
        if self.can_keep_workers() && !matches!(self.scale_in, ScaleIn::Drain | ScaleIn::Never) {
            needs.extend(self.fleets().map(Need::Safeguards).chain([Need::Publish(Extra::UnsafeRemovals)]));
        }
        if self.remembers_unseen_jobs() && !needs.contains(&Need::Recall(Extra::Demand)) {
            needs.extend(remembered(Extra::Demand));
        }
        for (place, source) in self.sources().enumerate().filter(|&(place, _)| self.times_for_safety(place)) {
            needs.extend(source.sqs().map(|sqs| Need::History(place, sqs)));
        }
        let drains = self.scale_in == ScaleIn::Drain;
        needs.extend(self.fleets().filter(|_| drains).map(Need::Members));
        if self.shadow {
            needs.push(Need::Publish(Extra::Wanted));
            needs.extend((!needs.contains(&Need::Publish(Extra::Workers))).then_some(Need::Publish(Extra::Workers)));
        } else if self.sets_size() {
            needs.extend(self.fleets().map(Need::Resize));
            needs.extend(self.fleets().filter(|_| drains).map(Need::Remove));
            // ECS keeps no desired count for standalone tasks.
            needs.extend(remembered(Extra::Wanted).into_iter().filter(|_| self.runs_tasks()));
        }
    }

    fn add_group_needs<'a>(&'a self, index: usize, group: &'a QueueGroup, needs: &mut Vec<Need<'a>>) {
        let from_queue = group.duration_from.is_queue();
        let mut learns = false;
        for &place in &group.places {
            let source = &self.queues[place].source;
            learns |= from_queue && source.offers().record != Record::Nothing;
            // Direct needs arrivals and completions even where the duration comes from elsewhere.
            needs.extend(source.sqs().filter(|_| from_queue || self.sets_size()).map(|sqs| Need::History(place, sqs)));
            if self.on_time().is_some() {
                needs.push(Need::Calendar(place));
            }
            // In shadow, `report` replays them.
            let is_replayed = self.shadow && self.sets_size() && source.offers().record > Record::Metrics;
            if !source.is_sqs() && (self.on_time().is_some() || is_replayed) {
                needs.push(Need::Publish(Extra::Arrivals(place)));
            }
        }
        needs.push(Need::Publish(Extra::Duration(index)));
        needs.extend(learns.then_some(Need::Recall(Extra::Duration(index))));
        if self.sets_size() {
            needs.extend(remembered(Extra::Ceiling(index)));
            let is_counted = |&place: &usize| self.queues[place].source.offers().record > Record::Metrics;
            if group.places.iter().any(is_counted) {
                needs.extend(remembered(Extra::Trouble(index)));
            }
        }
        if let (DurationFrom::Metric(series), 0) = (&group.duration_from, index) {
            needs.push(Need::Timings(series));
        }
    }

    /// True if jobs may run unseen and keep the fleet, so that a cold start must know when work was last taken.
    pub fn remembers_unseen_jobs(&self) -> bool {
        let waits_for_them = match self.scale_in {
            ScaleIn::WhenSafe => !self.has_time_for_slow_job(),
            scale_in => scale_in == ScaleIn::WhenIdle && self.can_keep_workers(),
        };
        waits_for_them && self.sources().map(Source::offers).any(|offers| offers.acks_early || !offers.running)
    }

    pub fn publishes(&self, extra: Extra) -> bool {
        self.needs().contains(&Need::Publish(extra))
    }

    pub fn recalls(&self, extra: Extra) -> bool {
        self.needs().contains(&Need::Recall(extra))
    }

    /// How far back it is read after a cold start.
    pub fn recalls_from(&self, extra: Extra, now: Time) -> Time {
        self.budget.as_ref().filter(|_| extra == Extra::Spent).map_or(now - self.horizon(), |budget| budget.day(now).0)
    }

    pub fn extras(&self) -> impl Iterator<Item = Extra> {
        self.needs().into_iter().filter_map(Need::try_as_publish)
    }

    /// What belongs to one of several groups or queues also has the dimension `Queue`.
    pub fn series(&self, extra: Extra) -> Series {
        let label = match extra {
            Extra::Duration(group) | Extra::Ceiling(group) | Extra::Trouble(group) if self.groups().len() > 1 => {
                Some(&self.groups()[group].label)
            }
            Extra::Age(place) | Extra::Arrivals(place) if self.queues.len() > 1 => Some(&self.queues[place].label),
            _ => None,
        };
        let mut dimensions = dimension("Scaler", &self.name);
        dimensions.extend(label.map(|label| ("Queue".to_owned(), label.clone())));
        Series::new(&self.metric.series.namespace, extra.into(), dimensions)
    }
}
