//! How busy a web application is, by New Relic.

use schemars::JsonSchema;
use serde::Deserialize;

use super::problem::{Problem, require};
use super::series::check_label;
use super::source::check_reference;
use super::{EcsName, EcsService, Latest, Secret, Series, dimension};

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gauge {
    pub name: String,
    pub new_relic: NewRelic,
    /// Published while New Relic gives no answer.
    pub fallback: Option<Fallback>,
    /// The service for which `stack` writes alarms and step policies.
    pub scales: Option<Scales>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRelic {
    pub account: u32,
    pub app: String,
    /// A user key: ssm:/path or env:NAME.
    pub key: Secret,
    #[serde(default)]
    pub region: NewRelicRegion,
    /// NerdGraph's URL, in place of the region's.
    pub url: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NewRelicRegion {
    #[default]
    Us,
    Eu,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fallback {
    pub metric: Latest,
    /// The metric's value when the application is 100 % busy.
    pub full_at: f64,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scales {
    pub cluster: EcsName,
    pub service: EcsName,
    pub min: u32,
    /// Keep tasks times connections per task within what the database takes.
    pub max: u32,
    /// In percent busy.
    pub scale_out_above: f64,
    /// In percent busy.
    pub scale_in_below: f64,
}

impl NewRelic {
    pub fn url(&self) -> &str {
        self.url.as_deref().unwrap_or(match self.region {
            NewRelicRegion::Us => "https://api.newrelic.com/graphql",
            NewRelicRegion::Eu => "https://api.eu.newrelic.com/graphql",
        })
    }
}

impl Scales {
    pub fn service(&self) -> EcsService {
        EcsService { cluster: self.cluster.clone(), name: self.service.clone() }
    }
}

impl Gauge {
    pub fn series(&self, namespace: &str) -> Series {
        Series::new(namespace, "AppInstanceBusyPercent", dimension("Gauge", &self.name))
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        check_label("name", &self.name, 255)?;
        check_reference("new_relic.key", &self.new_relic.key)?;
        require(url::Url::parse(self.new_relic.url()).is_ok(), "new_relic.url", "expected a URL")?;
        if let Some(fallback) = &self.fallback {
            fallback.metric.check().map_err(|problem| problem.under("fallback.metric"))?;
            require(fallback.full_at >= 1e-6, "fallback.full_at", "must be above 0")?;
        }
        self.scales.iter().try_for_each(|scales| {
            require(scales.min <= scales.max, "scales.min", "cannot be above `max`")?;
            let ordered = scales.scale_in_below < scales.scale_out_above;
            require(ordered, "scales.scale_in_below", "must be below `scale_out_above`")
        })
    }
}
