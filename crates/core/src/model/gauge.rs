//! How busy a web application is, by New Relic.

use derive_more::Display;

use super::fleet::EcsService;
use super::secret::Secret;
use super::series::{Latest, Series};

#[derive(Debug, Clone, PartialEq)]
pub struct Gauge {
    pub name: String,
    pub series: Series,
    pub new_relic: NewRelic,
    pub fallback: Option<Fallback>,
    pub scales: Option<Scales>,
}

#[derive(Debug, Clone, PartialEq, Display)]
#[display("New Relic app {app:?}")]
pub struct NewRelic {
    pub account: u32,
    pub app: String,
    pub key: Secret,
    pub url: String,
}

/// Published while New Relic gives no answer.
#[derive(Debug, Clone, PartialEq)]
pub struct Fallback {
    pub metric: Latest,
    /// The metric's value when the application is 100 % busy.
    pub full_at: f64,
}

/// The service that step policies size. Thresholds are in percent busy.
#[derive(Debug, Clone, PartialEq)]
pub struct Scales {
    pub service: EcsService,
    pub min: u32,
    pub max: u32,
    pub scale_out_above: f64,
    pub scale_in_below: f64,
}
