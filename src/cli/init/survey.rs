//! Which queues the account's policies and alarms tie to which fleets, and what is known of each.

use std::collections::{BTreeMap, HashMap, HashSet};

use aws_sdk_cloudwatch::types::MetricAlarm;

use super::draft::{Drafted, Queue, Sample};
use super::today;
use crate::cli::output::quoted;
use crate::fleet::policy::{self, Metrics, Policy};
use crate::io::aws::{Aws, Explain};
use crate::io::{Services, clock};
use crate::model::{DAY, Fleet, Minute, Result, Sqs, SqsAddress};
use crate::source::sqs;

/// Receipts for each deletion, above which the messages that wait for a retry make jobs look long.
const FEW_RETRIES: f64 = 1.02;

/// With no queue, a fleet is left out.
pub struct Pair {
    pub fleet: Fleet,
    pub queues: Vec<SqsAddress>,
    /// On the queues that were left out.
    pub notes: Vec<String>,
}

/// A value of a dimension that a policy or its alarm watches.
struct Watched {
    dimension: String,
    value: String,
    /// Where the alarm names one.
    account: Option<String>,
}

impl Watched {
    fn is_queue(&self) -> bool {
        self.dimension.to_lowercase().contains("queue")
    }
}

/// Those that have this queue and this fleet, where either is given.
pub async fn pairs(aws: &Aws, queue: Option<&SqsAddress>, fleet: Option<&Fleet>) -> Result<Vec<Pair>> {
    let urls = aws.sqs().list_queues().max_results(1000).into_paginator().items().send();
    let (urls, alarms, policies) = tokio::join!(urls.try_collect(), aws.alarms(), policy::list_all(aws));
    let urls = urls.explain("sqs:ListQueues", "the account")?;
    let queues: HashSet<_> = urls.iter().filter_map(|url| url.rsplit('/').next()).collect();
    let (alarms, _) = alarms?;

    let own_account = aws.account().await;
    let mut pairs = BTreeMap::new();
    for (fleet, policy) in policies? {
        let pair = pairs.entry(fleet.to_string()).or_insert(Pair { fleet, queues: Vec::new(), notes: Vec::new() });
        for watched in watched(&policy, &alarms) {
            let (is_queue, Watched { value, account, .. }) = (watched.is_queue(), watched);
            let other = account.filter(|account| Some(account.as_str()) != own_account);
            if other.is_none() && queues.contains(value.as_str()) {
                let queue = value.parse().ok().filter(|queue| !pair.queues.contains(queue));
                pair.queues.extend(queue);
            } else if is_queue {
                let place = other
                    .map_or("no SQS queue of this account and region".to_owned(), |id| format!("in the account {id}"));
                let note = format!(
                    "The queue {value:?} is left out, since it is {place}. To read it there, add a source with its ARN and a `role`."
                );
                pair.notes.extend(Some(note).filter(|note| !pair.notes.contains(note)));
            }
        }
    }
    let mut pairs = Vec::from_iter(pairs.into_values());
    let has_queue = |pair: &Pair| queue.is_none_or(|queue| pair.queues.iter().any(|known| known.name == queue.name));
    pairs.retain(|pair| has_queue(pair) && fleet.is_none_or(|fleet| pair.fleet == *fleet));
    each_queue_once(&mut pairs);
    Ok(pairs)
}

/// Two scalers on one queue would each order workers for all of it, so it stays with the first fleet.
fn each_queue_once(pairs: &mut [Pair]) {
    let mut owners = HashMap::new();
    for Pair { fleet, queues, notes } in pairs {
        queues.retain(|queue| {
            let owner = owners.entry(queue.clone()).or_insert_with(|| fleet.clone());
            if owner != fleet {
                notes.push(format!(
                    "The queue {:?} is drafted for the {owner} alone, since two scalers would each order workers for \
                         all of it. One fleet can be the other's `fallback`.",
                    queue.name
                ));
            }
            owner == fleet
        });
    }
}

/// The values of the dimensions that a policy or its alarms watch. One that names a queue outright comes alone, and
/// one that names a fleet is left out, since a queue may share its name.
fn watched(policy: &Policy, alarms: &[MetricAlarm]) -> Vec<Watched> {
    let of_alarms = policy.alarms(alarms).flat_map(|alarm| {
        let queries = alarm.metrics().iter().filter(|query| query.metric_stat.is_some());
        Metrics::of(alarm).series.into_iter().zip(queries.map(|query| query.account_id.clone()).chain([None]))
    });
    let series = policy.metrics.series.iter().map(|series| (series.clone(), None)).chain(of_alarms);
    let all = series.flat_map(|(series, account)| {
        series.dimensions.into_iter().map(move |(dimension, value)| Watched {
            dimension,
            value,
            account: account.clone(),
        })
    });
    let (queues, mut others): (Vec<_>, Vec<_>) = all.partition(Watched::is_queue);
    others.retain(|it| !["AutoScalingGroupName", "ClusterName", "ServiceName"].contains(&it.dimension.as_str()));
    if queues.is_empty() { others } else { queues }
}

pub async fn measure(services: &Services, pair: &Pair) -> Result<Drafted> {
    let (mut queues, now) = (Vec::new(), clock::now());
    for queue in &pair.queues {
        let source = Sqs { queue: queue.clone(), ..Sqs::default() };
        let aws = services.aws.for_queue(&source).await;
        sqs::locate(&aws, &source).await?;
        let history = sqs::history(&services.aws, &source, now - DAY, now).await?;
        let sum = |of: fn(&Minute) -> Option<f64>| history.iter().filter_map(of).sum::<f64>();
        let (running, received, completed) = (sum(|it| it.running), sum(|it| it.received), sum(|it| it.completed));
        // Jobs that were never seen running are too short to measure.
        let sample = Sample::of(60.0 * running / completed, completed).filter(|_| running > 0.0);
        let address = match (&queue.url, &queue.region, &queue.account) {
            (Some(url), ..) => url.clone(),
            (None, Some(region), Some(account)) => format!("arn:aws:sqs:{region}:{account}:{}", queue.name),
            _ => queue.name.clone(),
        };
        queues.push(Queue {
            name: queue.name.clone(),
            kind: "sqs",
            can_drain: false,
            keys: format!("queue: {}", quoted(&address)),
            sample: sample.map(|it| Sample { has_retries: received > FEW_RETRIES * completed, ..it }),
        });
    }
    let today = Some(today::read(services, &pair.fleet).await?);
    Ok(Drafted { name: pair.queues[0].name.clone(), queues, today, concurrency: None, notes: pair.notes.clone() })
}
