//! SQS: counts from the queue's attributes, and its past from CloudWatch. No message is ever received.

use std::collections::BTreeMap;
use std::rc::Rc;

use aws_sdk_sqs::types::QueueAttributeName as Attribute;

use super::Round;
use crate::io::aws::{Aws, Explain, Quota};
use crate::io::sharing::Once;
use crate::model::{Counts, Failure, Minute, Points, Reading, Result, Sqs, SqsAddress, Statistic, Time, minute_of};

pub const READ: &str = "sqs:GetQueueAttributes";

/// The series that make up a queue's history.
pub const HISTORY_READS: usize = 5;

pub const SENT: &str = "NumberOfMessagesSent";
pub const AGE: &str = "ApproximateAgeOfOldestMessage";

const COUNTS: [Attribute; 3] = [
    Attribute::ApproximateNumberOfMessages,
    Attribute::ApproximateNumberOfMessagesNotVisible,
    Attribute::ApproximateNumberOfMessagesDelayed,
];

/// A queue's URL never changes, even if the queue is made anew.
pub type Urls = Once<Sqs, SqsAddress>;

pub async fn read(round: &Round<'_>, source: &Sqs) -> Result<Reading> {
    let aws = round.services.aws.for_queue(source).await;
    let located = round.connections.queue_urls.try_get(source.clone(), || locate(&aws, source));
    let SqsAddress { name, account, url, .. } = located.await?;
    let wanted = [&COUNTS[..], &[Attribute::VisibilityTimeout]].concat();
    let request = aws.sqs().get_queue_attributes().set_queue_url(url).set_attribute_names(Some(wanted));
    let reply = aws.paced(Quota::Queues, || request.send()).await;
    let attributes = reply.explain(READ, label(source))?.attributes.unwrap_or_default();
    let number = |key: &Attribute| attributes.get(key).and_then(|text| text.parse::<u64>().ok());
    let [waiting, running, delayed] = COUNTS.map(|key| {
        number(&key)
            .ok_or_else(|| Failure::nonsense(READ, label(source), format!("{key} is {:?}", attributes.get(&key))))
    });
    Ok(Reading {
        identity: format!("{}/{}/{name}", aws.region(), account.unwrap_or_default()),
        retry_after: number(&Attribute::VisibilityTimeout).map(|seconds| seconds as f64),
        ..Reading::of(Counts::exactly([waiting?, running?, delayed?]))
    })
}

/// The queue with its URL and account filled in.
pub async fn locate(aws: &Aws, source: &Sqs) -> Result<SqsAddress> {
    let (call, queue) = ("sqs:GetQueueUrl", &source.queue);
    if queue.url.is_some() {
        return Ok(queue.clone());
    }
    let request =
        aws.sqs().get_queue_url().queue_name(&queue.name).set_queue_owner_aws_account_id(queue.account.clone());
    let reply = aws.paced(Quota::Queues, || request.send()).await;
    let url = reply.explain(call, label(source))?.queue_url.unwrap_or_default();
    let located = url.parse::<SqsAddress>().ok().filter(|found| found.url.is_some() && found.name == queue.name);
    located.ok_or_else(|| Failure::nonsense(call, label(source), format!("{url:?} is not its URL")))
}

/// One of the queue's metrics. They stay in its own account: here, the same name would be another queue's.
pub async fn metric(
    aws: &Rc<Aws>,
    source: &Sqs,
    name: &str,
    statistic: Statistic,
    from: Time,
    to: Time,
) -> Result<Points> {
    if let (Some(owner), None) = (&source.queue.account, &source.role)
        && aws.account().await.is_some_and(|own| own != owner)
    {
        return Ok(Points::new());
    }
    aws.for_queue(source).await.minutes(&source.series(name), statistic, from, to).await
}

/// The minutes from `from` on, leaving out those that CloudWatch may still be adding up at `to`.
pub async fn history(aws: &Rc<Aws>, source: &Sqs, from: Time, to: Time) -> Result<Vec<Minute>> {
    type Field = fn(&mut Minute) -> &mut Option<f64>;
    let fields: [(_, _, Field); HISTORY_READS] = [
        (SENT, Statistic::Sum, |minute| &mut minute.arrived),
        ("NumberOfMessagesReceived", Statistic::Sum, |minute| &mut minute.received),
        ("NumberOfMessagesDeleted", Statistic::Sum, |minute| &mut minute.completed),
        ("ApproximateNumberOfMessagesVisible", Statistic::Average, |minute| &mut minute.waiting),
        ("ApproximateNumberOfMessagesNotVisible", Statistic::Average, |minute| &mut minute.running),
    ];
    let mut minutes = BTreeMap::new();
    // One after another, so that a thousand scalers wait with one request each and not five.
    for (name, statistic, field) in fields {
        for (start, value) in metric(aws, source, name, statistic, from, minute_of(to) - 60.0).await? {
            *field(minutes.entry(start as i64).or_insert(Minute { start, ..Minute::default() })) = Some(value);
        }
    }
    Ok(minutes.into_values().collect())
}

fn label(source: &Sqs) -> String {
    let through = source.role.as_ref().map(|role| format!(" through {role}")).unwrap_or_default();
    format!("{source}{through}")
}
