//! What the operator writes down. It goes through the real configuration, so a world has only what a user can have.

use anyhow::Result;
use fastrand::Rng;

use backlog_scaler_core::config::Config;
use backlog_scaler_core::model::Scaler;
use backlog_scaler_core::simulate::dice::Draws;

#[derive(Clone, Copy, PartialEq)]
pub enum SourceKind {
    Sqs,
    Sidekiq,
    Rq,
    Bullmq,
    Rabbitmq,
    Stream,
    Table,
    /// It shows no finished work.
    Laravel,
    /// Nor does it show running jobs.
    List,
}

impl SourceKind {
    pub fn draw(luck: &mut Rng) -> Self {
        use SourceKind::*;
        if luck.chance(0.58) { Sqs } else { luck.one_of(&[Sidekiq, Rq, Bullmq, Rabbitmq, Stream, Table, Laravel]) }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Sqs => "sqs",
            Self::Sidekiq => "sidekiq",
            Self::Rq => "rq",
            Self::Bullmq => "bullmq",
            Self::Rabbitmq => "rabbitmq",
            Self::Stream => "stream",
            Self::Table => "table",
            Self::Laravel => "laravel",
            Self::List => "list",
        }
    }

    /// True if a worker can hold more than it works on, and a failed message stays in flight.
    pub fn is_broker(self) -> bool {
        matches!(self, Self::Sqs | Self::Rabbitmq | Self::Stream)
    }

    pub fn can_drain(self) -> bool {
        matches!(self, Self::Sidekiq | Self::Rq)
    }

    fn item(self, place: usize, latency: f64) -> String {
        let (kind, keys) = match self {
            Self::Sqs => ("sqs", String::new()),
            Self::Rabbitmq => ("rabbitmq", "url: 'https://broker', ".to_owned()),
            Self::Table => ("postgres", "url: 'postgres://database/jobs', layout: oban, ".to_owned()),
            Self::Stream => ("redis", "url: 'redis://broker', layout: stream, group: workers, ".to_owned()),
            layout => ("redis", format!("url: 'redis://broker', layout: {}, ", layout.name())),
        };
        format!("{{{kind}: {{{keys}queue: q{place}, latency: {latency}}}}}")
    }
}

/// Times are in seconds.
pub struct Settings {
    pub source: SourceKind,
    /// Each queue's promise, the tightest first.
    pub latencies: Vec<f64>,
    pub interval: f64,
    pub duration: f64,
    pub longest: Option<f64>,
    pub startup: f64,
    pub concurrency: usize,
    pub on_time: Option<f64>,
    pub min: u32,
    pub max: Option<u32>,
    pub drains: bool,
    /// Unless it drains, it has no `scale_in`. Otherwise that is `gradual`.
    pub leaves_out_scale_in: bool,
    pub grace: Option<f64>,
    pub has_fallback: bool,
    pub is_on_ecs: bool,
}

impl Settings {
    /// Those of the scaler's keys that differ from world to world, but for its sources.
    pub fn keys(&self) -> String {
        let Self { duration, startup, concurrency, .. } = self;
        let keys = [
            Some(format!("duration: {duration}, startup: {startup}, concurrency: {concurrency}")),
            self.longest.map(|longest| format!("longest: {}", longest.max(*duration))),
            self.grace.map(|grace| format!("grace: {grace}")),
            self.on_time.map(|share| format!("on_time: {share}")),
            (self.min > 0).then(|| format!("min: {}", self.min)),
            self.max.map(|max| format!("max: {max}")),
            self.has_fallback.then(|| format!("price: 0.3, fallback: {{fleet: {}, price: 1}}", self.fleet("dear"))),
            self.drains
                .then_some("drain")
                .or((!self.leaves_out_scale_in).then_some("gradual"))
                .map(|it| format!("scale_in: {it}")),
        ];
        keys.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    fn fleet(&self, name: &str) -> String {
        let kind = if self.is_on_ecs { "ecs_service: {cluster: jobs," } else { "asg: {" };
        format!("{{{kind} name: {name}}}}}")
    }

    pub fn scaler(&self) -> Result<Scaler> {
        let sources = self.latencies.iter().enumerate().map(|(place, &latency)| self.source.item(place, latency));
        let (sources, keys, interval) = (sources.collect::<Vec<_>>().join(", "), self.keys(), self.interval);
        let fixed = format!("name: jobs, fleet: {}, control: direct, health: true", self.fleet("workers"));
        let text = format!("{{interval: {interval}, scalers: [{{{fixed}, sources: [{sources}], {keys}}}]}}");
        Ok(Config::parse("the gauntlet", &text)?.strict()?.scalers.remove(0))
    }
}
