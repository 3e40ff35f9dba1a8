//! Any CloudWatch metric as the number of waiting jobs.

use super::Round;
use crate::model::{Counts, Latest, Reading, Result};

pub async fn read(round: &Round<'_>, metric: &Latest) -> Result<Reading> {
    let waiting = round.services.aws.latest(metric, round.now).await?.ceil() as u64;
    Ok(Reading { identity: metric.series.to_string(), ..Reading::of(Counts::only_waiting(waiting)) })
}
