//! Which queues the account's policies and alarms tie to which fleets, and what is known of each.

use std::collections::HashSet;

use aws_sdk_cloudwatch::types::MetricAlarm;

use crate::control::replayed;
use crate::fleet::policy::{self, Policy};
use crate::fleet::{FleetReading, Inspection, KnownMembers};
use crate::io::Services;
use crate::io::aws::{Aws, Explain};
use crate::io::clock::{self, Deadline};
use crate::model::{Basis, Belief, Bounds, DurationFrom, Fleet, HOUR, QueueGroup, Result, Sqs, SqsAddress};
use crate::source::sqs;

pub struct Pair {
    pub fleet: Fleet,
    pub queues: Vec<SqsAddress>,
    /// Those that size the fleet today.
    pub policies: Vec<String>,
}

#[derive(Default)]
pub struct Survey {
    pub pairs: Vec<Pair>,
    /// Fleets whose policies name no queue.
    pub unpaired: Vec<Fleet>,
}

pub struct Measured {
    pub pair: Pair,
    /// By queue; absent where too little has passed through it.
    pub durations: Vec<Option<Belief>>,
    pub bounds: Bounds,
    pub size: u32,
    pub is_all_spot: bool,
}

impl Survey {
    pub fn of(pair: Pair) -> Self {
        Self { pairs: vec![pair], unpaired: Vec::new() }
    }

    pub async fn take(aws: &Aws) -> Result<Self> {
        let urls = aws.sqs().list_queues().max_results(1000).into_paginator().items().send();
        let alarms = aws.cloudwatch().describe_alarms().into_paginator().send();
        let (urls, alarms, policies) = tokio::join!(urls.try_collect(), alarms.try_collect(), policy::list_all(aws));
        let urls = urls.explain("sqs:ListQueues", "the account")?;
        let queues: HashSet<_> = urls.iter().filter_map(|url| url.rsplit('/').next()).collect();
        let alarms = alarms.explain("cloudwatch:DescribeAlarms", "the account")?;
        let alarms: Vec<_> = alarms.iter().flat_map(|page| page.metric_alarms()).collect();

        let mut pairs: Vec<Pair> = Vec::new();
        for (fleet, policy) in policies? {
            let place = pairs.iter().position(|pair| pair.fleet == fleet).unwrap_or_else(|| {
                pairs.push(Pair { fleet, queues: Vec::new(), policies: Vec::new() });
                pairs.len() - 1
            });
            let pair = &mut pairs[place];
            for queue in watched(&policy, &alarms)
                .into_iter()
                .filter(|name| queues.contains(name.as_str()))
                .flat_map(|name| name.parse())
            {
                if !pair.queues.contains(&queue) {
                    pair.queues.push(queue);
                }
            }
            pair.policies.push(policy.name);
        }
        pairs.sort_by_key(|pair| pair.fleet.to_string());
        let (pairs, unpaired): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|pair| !pair.queues.is_empty());
        Ok(Self { pairs, unpaired: unpaired.into_iter().map(|pair| pair.fleet).collect() })
    }

    pub fn narrowed(mut self, queue: Option<&SqsAddress>, fleet: Option<&Fleet>) -> Self {
        let has_queue =
            |pair: &Pair| queue.is_none_or(|queue| pair.queues.iter().any(|known| known.name == queue.name));
        self.pairs.retain(|pair| has_queue(pair) && fleet.is_none_or(|fleet| pair.fleet == *fleet));
        self.unpaired.retain(|_| queue.is_none() && fleet.is_none());
        self
    }
}

/// The values of the dimensions that a policy or its alarms watch. One that names a queue outright comes alone, and
/// one that names a fleet is left out, since a queue may share its name.
fn watched(policy: &Policy, alarms: &[&MetricAlarm]) -> Vec<String> {
    let mut dimensions = policy.dimensions();
    let is_its =
        |alarm: &&&MetricAlarm| alarm.alarm_actions().iter().any(|action| Some(action.as_str()) == policy.arn());
    for alarm in alarms.iter().filter(is_its) {
        let of_queries = alarm
            .metrics()
            .iter()
            .filter_map(|query| query.metric_stat()?.metric())
            .flat_map(|metric| metric.dimensions());
        dimensions.extend(
            alarm.dimensions().iter().chain(of_queries).filter_map(|pair| pair.name.clone().zip(pair.value.clone())),
        );
    }
    let names_queue = |name: &str| name.to_lowercase().contains("queue");
    let is_outright = dimensions.iter().any(|(name, _)| names_queue(name));
    let names_fleet = |name: &str| ["AutoScalingGroupName", "ClusterName", "ServiceName"].contains(&name);
    let kept =
        dimensions.into_iter().filter(|(name, _)| if is_outright { names_queue(name) } else { !names_fleet(name) });
    kept.map(|(_, value)| value).collect()
}

pub async fn measure(services: &Services, pair: Pair) -> Result<Measured> {
    let (aws, now) = (&services.aws, clock::now());
    let mut durations = Vec::new();
    for queue in &pair.queues {
        let source = Sqs { queue: queue.clone(), ..Sqs::default() };
        sqs::locate(&*aws.for_queue(&source).await, &source).await?;
        let history = sqs::history(aws, &source, now - 23.0 * HOUR, now).await?;
        // The first pass finds the order of magnitude, which the second then takes for its guess.
        let believed = |guess| {
            let (places, label, duration_from) = (Vec::new(), String::new(), DurationFrom::Queue);
            replayed(&QueueGroup { places, label, latency: 0.0, guess, longest: None, duration_from }, &history)
        };
        durations.push(
            Some(believed(believed(30.0).seconds))
                .filter(|belief| belief.basis != Basis::Guess && belief.messages >= 20.0),
        );
    }
    let fleets = Inspection::of(services, [(&pair.fleet, false)], now, Deadline::after(60.0));
    let FleetReading { state, is_all_spot, .. } = fleets.read(&pair.fleet, &mut KnownMembers::default()).await?;
    let mut bounds = Bounds { min: state.min, max: state.max };
    if let Fleet::EcsService(service) = &pair.fleet {
        bounds = policy::scalable_target(aws, service).await?.map_or(bounds, |target| target.bounds);
    }
    drop(fleets);
    Ok(Measured { pair, durations, bounds, size: state.desired, is_all_spot })
}
