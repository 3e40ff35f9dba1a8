//! Any CloudWatch metric as the number of waiting jobs.

use super::Reading;
use crate::config::Latest;
use crate::model::failure::Result;
use crate::model::observation::{Counts, Time};
use crate::tick::services::Services;

pub async fn read(services: &Services, metric: &Latest, now: Time) -> Result<Reading> {
    let waiting = services.aws.latest(metric, now).await?.ceil() as u64;
    let counts = Counts { waiting, ..Counts::default() };
    Ok(Reading { identity: metric.series().to_string(), counts, ..Reading::default() })
}
