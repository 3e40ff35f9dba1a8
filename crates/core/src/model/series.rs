//! CloudWatch metrics, and values for them.

use std::collections::BTreeMap;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::time::{Seconds, Time};

pub type Dimensions = BTreeMap<String, String>;

/// The start of each minute that has a value, with the value, oldest first.
pub type Points = Vec<(Time, f64)>;

/// One CloudWatch metric.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema, Display)]
#[serde(deny_unknown_fields)]
#[display("{namespace}/{name} {dimensions:?}")]
pub struct Series {
    pub namespace: String,
    pub name: String,
    #[serde(default)]
    pub dimensions: Dimensions,
}

impl Series {
    pub fn new(namespace: &str, name: &str, dimensions: Dimensions) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned(), dimensions }
    }
}

pub fn dimension(name: &str, value: &str) -> Dimensions {
    Dimensions::from([(name.to_owned(), value.to_owned())])
}

/// The newest value of a metric.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Latest {
    pub series: Series,
    pub statistic: Statistic,
    /// An older value is unknown.
    pub max_age: Seconds,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Statistic {
    #[default]
    Maximum,
    Minimum,
    Average,
    Sum,
    #[serde(skip)]
    SampleCount,
}

/// A value to publish.
#[derive(Debug, Clone, Serialize)]
pub struct Datum {
    pub name: String,
    pub dimensions: Dimensions,
    pub value: f64,
    pub unit: &'static str,
}

impl Datum {
    pub fn new(series: Series, value: f64, unit: &'static str) -> Self {
        Self { name: series.name, dimensions: series.dimensions, value, unit }
    }
}

pub fn sum(points: &Points) -> f64 {
    points.iter().fold(0.0, |sum, (_, value)| sum + value)
}

/// The value at exactly that time, among points in the order of time.
pub fn value_at(points: &Points, at: Time) -> Option<f64> {
    Some(points[points.binary_search_by(|point| point.0.total_cmp(&at)).ok()?].1)
}
