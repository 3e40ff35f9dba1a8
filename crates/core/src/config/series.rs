//! Names of CloudWatch metrics, and CloudWatch's rules for them.

use schemars::JsonSchema;
use serde::Deserialize;

use super::problem::{Problem, require};
use crate::model::{Dimensions, Latest, Seconds, Series, Statistic, is_word};

/// The newest value of a CloudWatch metric.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Latest")]
pub struct LatestKeys {
    pub namespace: String,
    #[serde(alias = "metric")]
    pub name: String,
    #[serde(default)]
    pub dimensions: Dimensions,
    /// How one minute's data become one value. Maximum if left out.
    pub statistic: Option<Statistic>,
    /// An older value is unknown. Five minutes if left out.
    pub max_age: Option<Seconds>,
}

impl LatestKeys {
    pub fn resolve(self) -> Result<Latest, Problem> {
        let Self { namespace, name, dimensions, statistic, max_age } = self;
        let max_age = max_age.unwrap_or(Seconds(300.0));
        // One GetMetricStatistics call returns 1440 minutes at most.
        require((60.0..=82_800.0).contains(&max_age.0), "max_age", "must be from 1m to 23h")?;
        let series = Series { namespace, name, dimensions };
        check_metric(&series)?;
        Ok(Latest { series, statistic: statistic.unwrap_or_default(), max_age })
    }
}

pub fn check_label(key: &str, text: &str, longest: usize) -> Result<(), Problem> {
    let printable = text.bytes().all(|b| (b' '..=b'~').contains(&b));
    require(
        printable && !text.trim().is_empty() && text.len() <= longest,
        key,
        format!("CloudWatch takes 1 to {longest} printable ASCII characters here, not all blank"),
    )
}

pub fn check_metric(Series { name, dimensions, .. }: &Series) -> Result<(), Problem> {
    check_label("name", name, 255)?;
    require(dimensions.len() <= 30, "dimensions", "CloudWatch takes 30 at most")?;
    dimensions.iter().try_for_each(|(name, value)| {
        let key = format!("dimensions.{name}");
        require(!name.starts_with(':'), &key, "a dimension's name cannot start with a colon")?;
        check_label(&key, name, 255)?;
        check_label(&key, value, 1024)
    })
}

pub fn check_namespace(namespace: &str) -> Result<(), Problem> {
    check_label("namespace", namespace, 255)?;
    require(
        is_word(namespace, ".-_/#: ") && !namespace.starts_with("AWS/") && !namespace.starts_with(':'),
        "namespace",
        "use letters, digits, spaces and . - _ / # : and do not start with AWS/ or a colon",
    )
}
