//! The items of `gauges`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::problem::{Problem, Under, require};
use super::series::{LatestKeys, check_label};
use super::source_rules::check_reference;
use crate::model::{EcsName, EcsService, Fallback, Gauge, NewRelic, Scales, Secret, Series, dimension};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Gauge")]
pub struct GaugeKeys {
    name: String,
    new_relic: NewRelicKeys,
    /// Published while New Relic gives no answer.
    fallback: Option<FallbackKeys>,
    /// The service for which `stack` writes alarms and step policies.
    scales: Option<ScalesKeys>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NewRelic")]
struct NewRelicKeys {
    account: u32,
    app: String,
    /// A user key: ssm:/path or env:NAME.
    key: Secret,
    /// us if left out.
    region: Option<NewRelicRegion>,
    /// NerdGraph's URL, in place of the region's.
    url: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum NewRelicRegion {
    Us,
    Eu,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Fallback")]
struct FallbackKeys {
    metric: LatestKeys,
    /// The metric's value when the application is 100 % busy.
    full_at: f64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Scales")]
struct ScalesKeys {
    cluster: EcsName,
    service: EcsName,
    min: u32,
    /// Keep tasks times connections per task within what the database takes.
    max: u32,
    /// In percent busy.
    scale_out_above: f64,
    /// In percent busy.
    scale_in_below: f64,
}

impl GaugeKeys {
    pub fn resolve(self, namespace: &str) -> Result<Gauge, Problem> {
        check_label("name", &self.name, 255)?;
        Ok(Gauge {
            series: Series::new(namespace, "AppInstanceBusyPercent", dimension("Gauge", &self.name)),
            name: self.name,
            new_relic: self.new_relic.resolve()?,
            fallback: self.fallback.map(FallbackKeys::resolve).transpose()?,
            scales: self.scales.map(ScalesKeys::resolve).transpose()?,
        })
    }
}

impl NewRelicKeys {
    fn resolve(self) -> Result<NewRelic, Problem> {
        let Self { account, app, key, region, url } = self;
        let url = url.unwrap_or_else(|| match region {
            None | Some(NewRelicRegion::Us) => "https://api.newrelic.com/graphql".to_owned(),
            Some(NewRelicRegion::Eu) => "https://api.eu.newrelic.com/graphql".to_owned(),
        });
        check_reference("new_relic.key", &key)?;
        let is_bare = |url: url::Url| !url.authority().contains('@') && url.query().is_none();
        require(
            url::Url::parse(&url).is_ok_and(is_bare),
            "new_relic.url",
            "expected a URL with no login and no parameters",
        )?;
        Ok(NewRelic { account, app, key, url })
    }
}

impl FallbackKeys {
    fn resolve(self) -> Result<Fallback, Problem> {
        let metric = self.metric.resolve().under("fallback.metric")?;
        require(self.full_at >= 1e-6, "fallback.full_at", "must be above 0")?;
        Ok(Fallback { metric, full_at: self.full_at })
    }
}

impl ScalesKeys {
    fn resolve(self) -> Result<Scales, Problem> {
        let Self { cluster, service, min, max, scale_out_above, scale_in_below } = self;
        require(min <= max, "scales.min", "cannot be above `max`")?;
        require(scale_in_below < scale_out_above, "scales.scale_in_below", "must be below `scale_out_above`")?;
        Ok(Scales { service: EcsService { cluster, name: service }, min, max, scale_out_above, scale_in_below })
    }
}
