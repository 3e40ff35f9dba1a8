//! A Kafka consumer group's lag, as MSK publishes it. There is none during a rebalance, which is not a lag of 0.

use super::{Round, cloudwatch};
use crate::model::{Failure, Limit, Msk, Reading, Result};

pub async fn read(round: &Round<'_>, source: &Msk) -> Result<Reading> {
    let explain = |failure: Failure| match failure.what.contains("has no value") {
        true => {
            Failure { fix: "Check the three names, and that the group has committed an offset.".to_owned(), ..failure }
        }
        false => failure,
    };
    let limit = source.partitions.map(|partitions| Limit { at_once: Some(partitions.into()), per_second: None });
    Ok(Reading { limit, ..cloudwatch::read(round, &source.lag).await.map_err(explain)? })
}
