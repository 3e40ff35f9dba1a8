//! A Kafka consumer group's lag, as MSK publishes it. There is none during a rebalance, which is not a lag of 0.

use super::{Round, cloudwatch};
use crate::model::{Limit, Msk, Reading, Result};

pub async fn read(round: &Round<'_>, source: &Msk) -> Result<Reading> {
    let mut lag = cloudwatch::read(round, &source.lag).await;
    if let Err(failure) = &mut lag
        && failure.what.contains("has no value")
    {
        failure.fix = "Check the three names, and that the group has committed an offset.".to_owned();
    }
    let limit = source.partitions.map(|partitions| Limit { at_once: Some(partitions.into()), per_second: None });
    Ok(Reading { limit, ..lag? })
}
