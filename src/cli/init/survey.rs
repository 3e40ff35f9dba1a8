//! Which queues the account's policies and alarms tie to which fleets, and what is known of each.

use std::collections::{HashMap, HashSet};

use aws_sdk_cloudwatch::types::MetricAlarm;

use super::draft::{Drafted, Queue, Sample, quoted};
use super::today;
use crate::control::replayed;
use crate::fleet::policy::{self, Policy};
use crate::io::Services;
use crate::io::aws::{Aws, Explain};
use crate::io::clock;
use crate::model::{Basis, DurationFrom, Fleet, HOUR, QueueGroup, Result, Sqs, SqsAddress};
use crate::source::sqs;

pub struct Pair {
    pub fleet: Fleet,
    pub queues: Vec<SqsAddress>,
    /// On the queues that were left out.
    pub notes: Vec<String>,
}

#[derive(Default)]
pub struct Survey {
    /// With no queue, a fleet is left out.
    pub pairs: Vec<Pair>,
}

/// A value of a dimension that a policy or its alarm watches.
struct Watched {
    value: String,
    /// The dimension is named after queues.
    is_queue: bool,
    /// Where the alarm names one.
    account: Option<String>,
}

impl Survey {
    pub fn of(pair: Pair) -> Self {
        Self { pairs: vec![pair] }
    }

    pub async fn take(aws: &Aws) -> Result<Self> {
        let urls = aws.sqs().list_queues().max_results(1000).into_paginator().items().send();
        let alarms = aws.cloudwatch().describe_alarms().into_paginator().send();
        let (urls, alarms, policies) = tokio::join!(urls.try_collect(), alarms.try_collect(), policy::list_all(aws));
        let urls = urls.explain("sqs:ListQueues", "the account")?;
        let queues: HashSet<_> = urls.iter().filter_map(|url| url.rsplit('/').next()).collect();
        let alarms = alarms.explain("cloudwatch:DescribeAlarms", "the account")?;
        let alarms: Vec<_> = alarms.iter().flat_map(|page| page.metric_alarms()).collect();

        let own_account = aws.account().await;
        let mut pairs: Vec<Pair> = Vec::new();
        for (fleet, policy) in policies? {
            let place = pairs.iter().position(|pair| pair.fleet == fleet).unwrap_or_else(|| {
                pairs.push(Pair { fleet, queues: Vec::new(), notes: Vec::new() });
                pairs.len() - 1
            });
            let pair = &mut pairs[place];
            for Watched { value, is_queue, account } in watched(&policy, &alarms) {
                let other = account.filter(|account| Some(account.as_str()) != own_account);
                if other.is_none() && queues.contains(value.as_str()) {
                    let queue = value.parse().ok().filter(|queue| !pair.queues.contains(queue));
                    pair.queues.extend(queue);
                } else if is_queue {
                    let place = other.map_or("no SQS queue of this account and region".to_owned(), |id| {
                        format!("in the account {id}")
                    });
                    let note = format!(
                        "The queue {value:?} is left out, since it is {place}. To read it there, add a source with its ARN and a `role`."
                    );
                    pair.notes.extend(Some(note).filter(|note| !pair.notes.contains(note)));
                }
            }
        }
        pairs.sort_by_key(|pair| pair.fleet.to_string());
        Ok(Self { pairs })
    }

    /// Two scalers on one queue would each order workers for all of it, so it stays with the first fleet.
    pub fn each_queue_once(mut self) -> Self {
        let mut owners = HashMap::new();
        for Pair { fleet, queues, notes } in &mut self.pairs {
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
        self
    }

    pub fn narrowed(mut self, queue: Option<&SqsAddress>, fleet: Option<&Fleet>) -> Self {
        let has_queue =
            |pair: &Pair| queue.is_none_or(|queue| pair.queues.iter().any(|known| known.name == queue.name));
        self.pairs.retain(|pair| has_queue(pair) && fleet.is_none_or(|fleet| pair.fleet == *fleet));
        self
    }
}

/// The values of the dimensions that a policy or its alarms watch. One that names a queue outright comes alone, and
/// one that names a fleet is left out, since a queue may share its name.
fn watched(policy: &Policy, alarms: &[&MetricAlarm]) -> Vec<Watched> {
    let mut dimensions: Vec<_> = policy.dimensions().into_iter().map(|(name, value)| (name, value, None)).collect();
    let is_its =
        |alarm: &&&MetricAlarm| alarm.alarm_actions().iter().any(|action| Some(action.as_str()) == policy.arn());
    for alarm in alarms.iter().filter(is_its) {
        let of_queries = alarm
            .metrics()
            .iter()
            .filter_map(|query| Some((query.metric_stat()?.metric()?.dimensions(), query.account_id.clone())));
        for (pairs, account) in of_queries.chain([(alarm.dimensions(), None)]) {
            dimensions
                .extend(pairs.iter().filter_map(|it| Some((it.name.clone()?, it.value.clone()?, account.clone()))));
        }
    }
    let names_queue = |name: &str| name.to_lowercase().contains("queue");
    let is_queue = dimensions.iter().any(|(name, ..)| names_queue(name));
    let names_fleet = |name: &str| ["AutoScalingGroupName", "ClusterName", "ServiceName"].contains(&name);
    let kept =
        dimensions.into_iter().filter(|(name, ..)| if is_queue { names_queue(name) } else { !names_fleet(name) });
    kept.map(|(_, value, account)| Watched { value, is_queue, account }).collect()
}

pub async fn measure(services: &Services, pair: &Pair) -> Result<Drafted> {
    let (mut queues, now) = (Vec::new(), clock::now());
    for queue in &pair.queues {
        let source = Sqs { queue: queue.clone(), ..Sqs::default() };
        let aws = services.aws.for_queue(&source).await;
        sqs::locate(&aws, &source).await?;
        let history = sqs::history(&services.aws, &source, now - 23.0 * HOUR, now).await?;
        // The first pass finds the order of magnitude, which the second then takes for its guess.
        let believed = |guess| {
            let (places, label, duration_from) = (Vec::new(), String::new(), DurationFrom::Queue);
            replayed(&QueueGroup { places, label, latency: 0.0, guess, longest: None, duration_from }, &history)
        };
        let belief = Some(believed(believed(30.0).seconds)).filter(|belief| belief.basis != Basis::Guess);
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
            sample: belief.and_then(|belief| Sample::of(belief.seconds, belief.messages)),
        });
    }
    let today = Some(today::read(services, &pair.fleet).await?);
    Ok(Drafted { name: pair.queues[0].name.clone(), queues, today, notes: pair.notes.clone() })
}
