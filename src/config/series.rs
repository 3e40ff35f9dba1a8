//! Names of CloudWatch metrics, and CloudWatch's rules for them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::problem::{Problem, require};
use super::seconds::Seconds;

pub type Dimensions = BTreeMap<String, String>;

/// One CloudWatch metric.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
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

impl std::fmt::Display for Series {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}/{} {:?}", self.namespace, self.name, self.dimensions)
    }
}

pub fn dimension(name: &str, value: &str) -> Dimensions {
    Dimensions::from([(name.to_owned(), value.to_owned())])
}

/// The newest value of a CloudWatch metric.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Latest {
    pub namespace: String,
    #[serde(alias = "metric")]
    pub name: String,
    #[serde(default)]
    pub dimensions: Dimensions,
    /// How one minute's data become one value.
    #[serde(default)]
    pub statistic: Statistic,
    /// An older value is unknown. Five minutes if left out.
    pub max_age: Option<Seconds>,
}

impl Latest {
    pub fn series(&self) -> Series {
        Series::new(&self.namespace, &self.name, self.dimensions.clone())
    }

    pub fn max_age(&self) -> Seconds {
        self.max_age.unwrap_or(Seconds(300.0))
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        // One GetMetricStatistics call returns 1440 minutes at most.
        require((60.0..=82_800.0).contains(&self.max_age().0), "max_age", "must be from 1m to 23h")?;
        check_metric(&self.name, &self.dimensions)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Statistic {
    #[default]
    Maximum,
    Minimum,
    Average,
    Sum,
}

pub(super) fn check_label(key: &str, text: &str, longest: usize) -> Result<(), Problem> {
    let printable = text.bytes().all(|b| (b' '..=b'~').contains(&b));
    require(
        printable && !text.trim().is_empty() && text.len() <= longest,
        key,
        format!("CloudWatch takes 1 to {longest} printable ASCII characters here, not all blank"),
    )
}

pub(super) fn check_metric(name: &str, dimensions: &Dimensions) -> Result<(), Problem> {
    check_label("name", name, 255)?;
    require(dimensions.len() <= 30, "dimensions", "CloudWatch takes 30 at most")?;
    dimensions.iter().try_for_each(|(name, value)| {
        let key = format!("dimensions.{name}");
        require(!name.starts_with(':'), &key, "a dimension's name cannot start with a colon")?;
        check_label(&key, name, 255)?;
        check_label(&key, value, 1024)
    })
}

pub(super) fn check_namespace(namespace: &str) -> Result<(), Problem> {
    check_label("namespace", namespace, 255)?;
    let allowed = namespace.chars().all(|c| c.is_ascii_alphanumeric() || ".-_/#: ".contains(c));
    require(
        allowed && !namespace.starts_with("AWS/") && !namespace.starts_with(':'),
        "namespace",
        "use letters, digits, spaces and . - _ / # : and do not start with AWS/ or a colon",
    )
}
