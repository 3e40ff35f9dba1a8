//! A world in the making. Its ordinary day is drawn first, troubles then change it, and the promise comes last.

use anyhow::Result;
use fastrand::Rng;

use super::jobs::Jobs;
use super::settings::{Settings, SourceKind};
use super::traffic::{Pattern, Traffic};
use super::{Aspect, Feature, Scenario};
use backlog_scaler_core::model::{DAY, HOUR};
use backlog_scaler_core::simulate::dice::{Dice, Draws, Throw};
use backlog_scaler_core::simulate::trace::Message;
use backlog_scaler_core::simulate::{Conditions, Fallback, Mishaps, Span};

pub const USUAL_VISIBILITY: f64 = 120.0;

/// The group's own maximum is far above the need, so that it saves no rule from itself.
const USUAL_MAX: u32 = 1000;

/// The run goes on for at least this long after the last message or trouble, in seconds.
const TAIL: f64 = 1800.0;

/// The share of worlds whose fleet is an ECS service, whose source shows only what waits, and whose mix of jobs changes.
const ON_ECS: f64 = 0.2;
const SHOWS_ONLY_WAITING: f64 = 0.05;
const MIX_CHANGES: f64 = 0.08;

/// Each part of a world has luck of its own, so that drawing one differently leaves the others as they were.
pub enum Stream {
    Day,
    Troubles,
    Spot,
    Variety,
}

impl From<Stream> for Throw {
    fn from(stream: Stream) -> Self {
        Self::World(stream as u64)
    }
}

pub struct Draft {
    /// For troubles. The rest has luck of its own, so that a seed's world can be had with other troubles.
    pub luck: Rng,
    own_luck: Rng,
    pub jobs: Jobs,
    pub traffic: Traffic,
    pub told: Settings,
    pub truth: Conditions,
    pub messages: Vec<Message>,
    /// Seconds that a trouble adds to every message's time, however many workers there are.
    pub unavoidable: f64,
    /// When the last trouble is over.
    troubled_until: f64,
    pub features: Vec<Feature>,
}

impl Draft {
    pub fn new(seed: u64) -> Self {
        let dice = Dice(seed);
        let mut luck = dice.throw(Stream::Day.into());
        let (source, jobs) = (SourceKind::draw(&mut luck), Jobs::draw(&mut luck));
        let slots = if source == SourceKind::Rq { 1 } else { luck.weighted(&[(14, 1), (1, 2), (3, 4), (2, 8)]) };
        let traffic = Traffic::draw(&mut luck, jobs.mean, slots);
        let startup = luck.weighted(&[(1, 20.0), (1, 45.0), (2, 60.0), (4, 90.0), (2, 120.0), (1, 180.0)]);
        let queues = luck.weighted(&[(17, 1), (2, 2), (1, 3)]);
        let told = Settings {
            source,
            latencies: vec![0.0; queues],
            interval: luck.weighted(&[(7, 60.0), (2, 30.0), (1, 10.0)]),
            duration: jobs.mean,
            longest: jobs.has_tail().then(|| jobs.slowest().ceil()),
            startup,
            concurrency: slots,
            on_time: luck.weighted(&[(10, None), (9, Some(0.99)), (1, Some(0.999))]),
            min: luck.weighted(&[(8, 0), (1, 1), (1, 2)]),
            max: None,
            drains: source.can_drain() && luck.bool(),
            leaves_out_scale_in: false,
            grace: None,
            has_fallback: false,
            is_on_ecs: false,
        };
        let truth = Conditions {
            startup,
            concurrency: slots,
            grace: luck.chance(0.7).then(|| jobs.slowest().max(120.0).ceil()),
            is_lifelike: true,
            phase: luck.u8(..60).into(),
            dice,
            mishaps: Mishaps { visibility: USUAL_VISIBILITY, ..Mishaps::default() },
            ..Conditions::default()
        };
        let arrivals = traffic.arrivals(&mut luck);
        let (messages, features, unavoidable, troubled_until) = Default::default();
        let (own_luck, luck) = (luck, dice.throw(Stream::Troubles.into()));
        let mut draft =
            Self { luck, own_luck, jobs, traffic, told, truth, messages, unavoidable, troubled_until, features };
        draft.send(arrivals, |message| message);
        draft
    }

    /// Draws the kind of fleet, and whether the source is a plain list or the mix of jobs changes.
    pub fn vary(&mut self) {
        let mut luck = self.truth.dice.throw(Stream::Variety.into());
        let [is_on_ecs, is_list, has_mixes] = [ON_ECS, SHOWS_ONLY_WAITING, MIX_CHANGES].map(|share| luck.chance(share));
        if is_on_ecs {
            self.told.is_on_ecs = true;
            self.truth.grace = Some(luck.one_of(&[30.0, 120.0]));
            self.note(Aspect::Fleet, "ecs-service", String::new());
        }
        if is_list {
            (self.told.source, self.told.drains) = (SourceKind::List, false);
        }
        if has_mixes && self.jobs.mean <= 120.0 {
            // Spells of jobs that are all shorter or all longer, as when one customer's work follows another's.
            let minutes = luck.between(10.0, 45.0).round();
            let factors = [0.0; 7].map(|_| luck.one_of(&[0.3, 1.0, 1.0, 2.0, 4.0]));
            for message in &mut self.messages {
                message.duration *= factors[(message.arrival / 60.0 / minutes) as usize % factors.len()];
            }
            self.unavoidable += self.jobs.slowest() * (factors.into_iter().fold(1.0, f64::max) - 1.0);
            self.note(Aspect::Trouble, "changing-mix", format!("{factors:?}, each for {minutes} min"));
        }
    }

    pub fn mishaps(&mut self) -> &mut Mishaps {
        &mut self.truth.mishaps
    }

    pub fn is_sqs(&self) -> bool {
        self.told.source == SourceKind::Sqs
    }

    /// The workers that the usual traffic keeps busy.
    pub fn workers(&self) -> f64 {
        self.traffic.load() / self.truth.concurrency as f64
    }

    /// Adds ordinary messages, each as `alter` leaves it.
    pub fn send(&mut self, arrivals: Vec<f64>, alter: impl Fn(Message) -> Message) {
        let (luck, queues) = (&mut self.own_luck, self.told.latencies.len() as u16);
        let message = |arrival| Message {
            arrival,
            duration: self.jobs.one(luck),
            queue: luck.u16(..queues),
            ..Message::default()
        };
        self.messages.extend(arrivals.into_iter().map(message).map(alter));
        self.messages.sort_by(|a, b| a.arrival.total_cmp(&b.arrival));
    }

    /// A whole second at which there is work about, and more to come.
    pub fn moment(&mut self) -> f64 {
        let place = self.messages.len() as f64 * self.luck.between(0.1, 0.7);
        (self.messages[place as usize].arrival + self.truth.startup * self.luck.between(0.0, 3.0)).round()
    }

    /// From such a moment, for between so many minutes.
    pub fn span(&mut self, shortest: f64, longest: f64) -> Span {
        let from = self.moment();
        let to = from + (60.0 * self.luck.between(shortest, longest)).round();
        self.troubled_until = self.troubled_until.max(to);
        (from, to)
    }

    pub fn note(&mut self, aspect: Aspect, name: &'static str, detail: String) {
        self.features.push(Feature { aspect, name, detail });
    }

    pub fn finish(mut self) -> Result<Scenario> {
        let promise = self.promise();
        self.told.grace = // The function reads a service's `stopTimeout`, so it knows that grace without being told.
            (self.told.leaves_out_scale_in || self.told.is_on_ecs).then(|| self.truth.grace.unwrap_or(DAY));
        let last = self.messages.last().map_or(0.0, |message| message.arrival).max(self.troubled_until);
        let loosest = self.told.latencies.iter().copied().fold(0.0, f64::max);
        let end = ((last + TAIL.max(loosest + 600.0)) / 60.0).ceil() * 60.0;
        let cold_starts = self.cold_starts(end);
        self.describe(promise);
        self.messages.iter_mut().for_each(|message| message.notice = self.truth.mishaps.delay as f32);

        let max = self.told.max.unwrap_or(USUAL_MAX.max(10 * self.workers() as u32));
        // ECS has no maximum of its own.
        self.told.max = self.told.max.or(self.told.is_on_ecs.then_some(max));
        let scaler = self.told.scaler()?;
        let queues = scaler.queues.iter().map(|queue| queue.label.clone()).zip(self.told.latencies.clone()).collect();
        let fallback = self.told.has_fallback.then_some(Fallback { startup: self.truth.startup, max });
        self.truth.platform.is_service = self.told.is_on_ecs;
        let conditions = Conditions { queues, min: self.told.min, max, fallback, end: Some(end), ..self.truth };
        Ok(Scenario { cold_starts, features: self.features, ..Scenario::new(scaler, conditions, self.messages) })
    }

    /// Sets the promises, and names their kind. Most leave time for a tick, a start-up and a slow job.
    fn promise(&mut self) -> &'static str {
        let work = self.jobs.slowest() + self.unavoidable;
        let reaction = self.told.interval + self.truth.startup;
        let short_wait = (reaction * self.own_luck.between(0.3, 0.9)).max(15.0);
        let is_tight = self.own_luck.chance(0.15) && self.make_ready(short_wait);
        let latency = if is_tight {
            work + short_wait
        } else {
            (work + reaction) * self.own_luck.scale(1.15, if work > 600.0 { 1.6 } else { 3.5 })
        };
        // The configuration refuses a promise that is shorter than the duration it is told.
        let latency = (latency.max(1.2 * self.told.duration) / 10.0).ceil() * 10.0;
        let looser = self.own_luck.one_of(&[1.0, 1.0, 2.0, 4.0]);
        for (place, promise) in self.told.latencies.iter_mut().enumerate() {
            *promise = if place == 0 { latency } else { latency * looser };
        }
        match (is_tight, self.told.on_time) {
            (true, _) => "tight",
            (false, Some(_)) => "with-on-time",
            (false, None) => "plain",
        }
    }

    /// A promise that new workers are too late for needs workers that are there already. False if none can be.
    fn make_ready(&mut self, wait: f64) -> bool {
        match self.traffic.pattern {
            Pattern::Steady | Pattern::Wave => {
                self.told.on_time.get_or_insert(0.99);
            }
            // Nothing foretells the first batches, so they are only history, for both rules.
            Pattern::Batches => {
                self.told.on_time.get_or_insert(0.99);
                self.truth.scored_from = self.traffic.after_three_batches();
            }
            Pattern::Trickle => self.told.min = self.told.min.max(self.workers().ceil() as u32),
            // Nothing foretells a burst, so the minimum is what works it off in time.
            Pattern::Burst => {
                let work: f64 = self.messages.iter().map(|message| message.duration).sum();
                let workers = work / self.truth.concurrency as f64 / wait.max(self.jobs.mean);
                self.told.min = (workers.ceil() as u32).min(self.told.max.unwrap_or(USUAL_MAX));
            }
            Pattern::WaveAndBurst | Pattern::Steps | Pattern::Bursts => return false,
        }
        true
    }

    /// Lambda replaces a busy function's process every two hours or so, and sometimes far more often.
    fn cold_starts(&mut self, end: f64) -> Vec<f64> {
        let (name, shortest, longest) = self.own_luck.weighted(&[
            (14, ("rarely-cold", 2.0 * HOUR, 2.0 * HOUR)),
            (4, ("sometimes-cold", 600.0, HOUR)),
            (2, ("often-cold", 60.0, 600.0)),
        ]);
        let every = (self.own_luck.scale(shortest, longest) / 60.0).round() * 60.0;
        self.note(Aspect::Memory, name, format!("every {} min", every / 60.0));
        let first = self.own_luck.between(0.0, every);
        std::iter::successors(Some(first), |at| Some(at + every)).take_while(|&at| at < end).collect()
    }

    fn describe(&mut self, promise: &'static str) {
        let latencies = self.told.latencies.iter().map(f64::to_string).collect::<Vec<_>>().join("/");
        let settings = format!("latency: {latencies}, interval: {}, {}", self.told.interval, self.told.keys());
        let grace = self.truth.grace.map_or("no end to grace".to_owned(), |grace| format!("grace {grace} s"));
        let mut traffic = format!("{} messages, work for {:.1} workers", self.messages.len(), self.workers());
        if self.truth.scored_from > 0.0 {
            traffic += &format!(", scored from minute {}", self.truth.scored_from / 60.0);
        }
        self.note(Aspect::Source, self.told.source.name(), String::new());
        if self.told.latencies.len() > 1 {
            self.note(Aspect::Source, "several-queues", String::new());
        }
        self.note(Aspect::Promise, promise, settings);
        self.note(Aspect::Jobs, self.jobs.name(), format!("{} s, {grace}", self.jobs.mean));
        self.note(Aspect::Traffic, self.traffic.name(), traffic);
        self.features.sort_by_key(|feature| feature.aspect);
    }
}
