//! Whom `status` speaks of, and what is known of their ticks.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::config::Config;
use crate::model::{Code, Scaler, Series, Time, timestamp};

/// A scaler, cluster or gauge.
pub struct Subject<'a> {
    pub kind: &'static str,
    pub name: &'a str,
    /// Its main metric.
    pub series: &'a Series,
    pub scaler: Option<&'a Scaler>,
    /// Oldest first.
    pub ticks: Vec<Tick>,
    /// In the last hour, the workers that were removed while jobs may have been on them.
    pub unsafe_removals: f64,
}

impl<'a> Subject<'a> {
    pub fn all_in(config: &'a Config) -> Vec<Self> {
        let new =
            |kind, name, series, scaler| Self { kind, name, series, scaler, ticks: Vec::new(), unsafe_removals: 0.0 };
        let scalers = config.scalers.iter().map(|it| new("scaler", it.name.as_str(), &it.metric.series, Some(it)));
        let clusters = config.clusters.iter().map(|it| new("cluster", it.name.as_str(), &it.series, None));
        let gauges = config.gauges.iter().map(|it| new("gauge", it.name.as_str(), &it.series, None));
        scalers.chain(clusters).chain(gauges).collect()
    }

    pub fn fleet(&self) -> Option<String> {
        Some(self.scaler?.fleet()?.to_string())
    }

    /// An age of 0 beside messages is from before they came. SQS gives theirs minutes later, and counts those in flight.
    pub fn add(&mut self, mut tick: Tick) {
        if tick.waiting > Some(0) || (tick.running > Some(0) && self.scaler.is_some_and(Scaler::is_on_sqs)) {
            tick.age.take_if(|age| *age == 0.0);
            tick.oldest_seconds.take_if(|age| *age == 0.0);
        }
        self.ticks.push(tick);
    }

    pub fn has_ticked_since(&self, time: Time) -> bool {
        self.ticks.last().is_some_and(|tick| tick.at >= time)
    }
}

/// As the function logs it. The metrics hold a part of it. What is absent is unknown.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Tick {
    #[serde(skip_deserializing, serialize_with = "as_timestamp")]
    pub at: Time,
    #[serde(skip_deserializing, rename = "from_log")]
    pub is_logged: bool,
    #[serde(skip_deserializing, rename = "failed")]
    pub has_failed: bool,
    #[serde(skip_deserializing, rename = "unhealthy")]
    pub is_unhealthy: bool,
    pub waiting: Option<u64>,
    pub running: Option<u64>,
    pub oldest_seconds: Option<f64>,
    /// The queue that has used most of its promise, with its age and that promise, in seconds.
    pub queue: Option<String>,
    pub age: Option<f64>,
    pub promise: Option<f64>,
    /// Of the first fleet.
    pub workers: Option<u64>,
    pub wanted: Option<u64>,
    pub fallback_workers: Option<u64>,
    #[serde(rename(deserialize = "fallback"))]
    pub fallback_wanted: Option<u64>,
    pub spent: Option<f64>,
    /// Of its main metric.
    pub value: Option<f64>,
    pub bound_by: Option<String>,
    /// Text, since a newer function may know more of them.
    #[serde(deserialize_with = "from_commas")]
    pub codes: Vec<String>,
    pub hold: Option<String>,
    pub draining: Option<String>,
    pub beliefs: Option<String>,
    pub message: Option<String>,
    /// The function's.
    pub version: Option<String>,
}

impl Tick {
    pub fn known_codes(&self) -> impl Iterator<Item = Code> {
        self.codes.iter().filter_map(|name| serde_json::from_value(name.as_str().into()).ok())
    }

    pub fn troubles(&self) -> impl Iterator<Item = Code> {
        self.known_codes().filter(|code| code.is_trouble())
    }

    pub fn is_held(&self) -> bool {
        self.hold.is_some() || self.known_codes().any(|code| code == Code::Hold)
    }

    /// In size or health. The backlog differs at every tick.
    pub fn differs_from(&self, other: &Self) -> bool {
        let sizes = |tick: &Self| [tick.workers, tick.wanted, tick.fallback_workers, tick.fallback_wanted];
        let flags = |tick: &Self| [tick.has_failed, tick.is_unhealthy, tick.is_held()];
        sizes(self) != sizes(other) || flags(self) != flags(other) || !self.troubles().eq(other.troubles())
    }
}

fn as_timestamp<S: Serializer>(time: &Time, out: S) -> Result<S::Ok, S::Error> {
    timestamp(*time).serialize(out)
}

fn from_commas<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    Ok(String::deserialize(input)?.split_terminator(',').map(str::to_owned).collect())
}
