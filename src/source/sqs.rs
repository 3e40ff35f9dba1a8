//! SQS: counts from the queue's attributes, and its past from CloudWatch. No message is ever received.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use aws_sdk_sqs::types::QueueAttributeName as Attribute;

use super::Reading;
use crate::config::{Queue, Series, Sqs, Statistic, dimension};
use crate::io::aws::Aws;
use crate::io::clock::minute_of;
use crate::model::failure::{Explain, Failure, Result};
use crate::model::observation::{Counts, Minute, Time};
use crate::tick::services::Services;

pub const READ: &str = "sqs:GetQueueAttributes";

/// A queue's URL never changes, even if the queue is made anew.
#[derive(Default)]
pub struct Urls(RefCell<HashMap<Sqs, Queue>>);

pub async fn read(services: &Services, source: &Sqs) -> Result<Reading> {
    let wanted = [
        Attribute::ApproximateNumberOfMessages,
        Attribute::ApproximateNumberOfMessagesNotVisible,
        Attribute::ApproximateNumberOfMessagesDelayed,
    ];
    let (identity, [waiting, running, delayed]) = numbers(services, source, wanted).await?;
    let counts = Counts { waiting, running: Some(running), delayed: Some(delayed) };
    Ok(Reading { identity, counts, ..Reading::default() })
}

/// The queue's identity, and the values of its numeric attributes.
pub async fn numbers<const N: usize>(
    services: &Services,
    source: &Sqs,
    wanted: [Attribute; N],
) -> Result<(String, [u64; N])> {
    let aws = services.aws.for_queue(source).await;
    let Queue { name, account, url, .. } = locate(services, &aws, source).await?;
    let request = aws.sqs().get_queue_attributes().set_queue_url(url).set_attribute_names(Some(wanted.to_vec()));
    let attributes = request.send().await.explain(READ, label(source))?.attributes.unwrap_or_default();
    let mut values = [0; N];
    for (value, key) in values.iter_mut().zip(&wanted) {
        let text = attributes.get(key);
        let number = text.and_then(|text| text.parse().ok());
        *value = number.ok_or_else(|| Failure::nonsense(READ, label(source), format!("{key} is {text:?}")))?;
    }
    Ok((format!("{}/{}/{name}", aws.region(), account.unwrap_or_default()), values))
}

/// The queue with its URL and account filled in.
pub async fn locate(services: &Services, aws: &Aws, source: &Sqs) -> Result<Queue> {
    let queue = &source.queue;
    if let Some(known) = queue.url.as_ref().map(|_| queue).or(services.queue_urls.0.borrow().get(source)) {
        return Ok(known.clone());
    }
    let call = "sqs:GetQueueUrl";
    let request =
        aws.sqs().get_queue_url().queue_name(&queue.name).set_queue_owner_aws_account_id(queue.account.clone());
    let url = Box::pin(request.send()).await.explain(call, label(source))?.queue_url.unwrap_or_default();
    let located = url.parse::<Queue>().ok().filter(|found| found.url.is_some() && found.name == queue.name);
    let located = located.ok_or_else(|| Failure::nonsense(call, label(source), format!("{url:?} is not its URL")))?;
    services.queue_urls.0.borrow_mut().insert(source.clone(), located.clone());
    Ok(located)
}

pub fn series(queue: &Queue, metric: &str) -> Series {
    Series::new("AWS/SQS", metric, dimension("QueueName", &queue.name))
}

/// The minutes from `from` on, leaving out those that CloudWatch may still be adding up at `to`.
pub async fn history(services: &Services, source: &Sqs, from: Time, to: Time) -> Result<Vec<Minute>> {
    let aws = services.aws.for_queue(source).await;
    let read = async |metric, statistic| {
        aws.minutes(&series(&source.queue, metric), statistic, from, minute_of(to) - 60.0).await
    };
    let (arrived, completed, running) = tokio::try_join!(
        read("NumberOfMessagesSent", Statistic::Sum),
        read("NumberOfMessagesDeleted", Statistic::Sum),
        read("ApproximateNumberOfMessagesNotVisible", Statistic::Average),
    )?;
    let mut minutes = BTreeMap::new();
    let mut fill = |points: Vec<(Time, f64)>, field: fn(&mut Minute) -> &mut Option<f64>| {
        for (start, value) in points {
            *field(minutes.entry(start as i64).or_insert(Minute { start, ..Minute::default() })) = Some(value);
        }
    };
    fill(arrived, |minute| &mut minute.arrived);
    fill(completed, |minute| &mut minute.completed);
    fill(running, |minute| &mut minute.running);
    Ok(minutes.into_values().collect())
}

fn label(source: &Sqs) -> String {
    let through = source.role.as_ref().map(|role| format!(" through {role}")).unwrap_or_default();
    format!("queue {:?}{through}", source.queue.name)
}
