//! What is wrong with an unhealthy scaler, as a metric whose dimensions an alarm repeats. It is published, and so
//! billed, only while something is.

use std::collections::BTreeSet;

use crate::model::{ALERT, ALERT_DIMENSIONS, Code, Datum, Extra, Plan, Scaler, Series};

/// In place of a queue's name, where the trouble is the whole scaler's or cannot be placed.
const ANY_QUEUE: &str = "-";

/// `unread` has the places of the queues that could not be read. A reading's own failure is among the `failures`.
pub fn of(scaler: &Scaler, plan: &Plan, unread: &[usize], failures: usize) -> Vec<Datum> {
    // An alarm finds its own deployment's alerts by this name, so outside Lambda nothing would read them.
    let function = std::env::var("AWS_LAMBDA_FUNCTION_NAME").ok().filter(|_| scaler.health && plan.unhealthy);
    let Some(function) = function else { return Vec::new() };

    let mut alerts = BTreeSet::new();
    for code in plan.reasons.iter().map(|reason| reason.code).filter(|code| code.is_trouble()) {
        alerts.extend(queues(scaler, plan, code).into_iter().map(|queue| (code.name(), queue)));
    }
    alerts.extend(unread.iter().map(|&place| ("unreadable".to_owned(), scaler.queues[place].label.as_str())));
    if failures > unread.len() || alerts.is_empty() {
        alerts.insert(("error".to_owned(), ANY_QUEUE));
    }
    let datum = |(reason, queue): (String, &str)| {
        let values = [function.clone(), scaler.name.clone(), reason, queue.to_owned()];
        let dimensions = ALERT_DIMENSIONS.map(str::to_owned).into_iter().zip(values).collect();
        Datum::new(Series::new(&scaler.metric.series.namespace, ALERT, dimensions), 1.0, "Count")
    };
    alerts.into_iter().map(datum).collect()
}

/// The queues whose numbers show the trouble, if they account for each time that it was found.
fn queues<'a>(scaler: &'a Scaler, plan: &Plan, code: Code) -> Vec<&'a str> {
    if let [only] = &scaler.queues[..] {
        return vec![&only.label];
    }
    let late = scaler.queues.iter().enumerate().filter(|&(place, queue)| {
        code == Code::Late && plan.extra(Extra::Age(place)).zip(queue.latency).is_some_and(|(age, most)| age > most)
    });
    // Queues that share a promise are judged as one.
    let lone = scaler.groups().iter().enumerate().filter(|(_, group)| group.places.len() == 1);
    let troubled = lone.filter(|&(index, _)| match code {
        Code::Failing => plan.extra(Extra::Trouble(index)) == Some(1.0),
        Code::Stalled => plan.extra(Extra::Trouble(index)) == Some(2.0),
        Code::Saturated => plan.extra(Extra::Ceiling(index)).is_some(),
        _ => false,
    });
    let labels: Vec<_> =
        late.map(|(_, queue)| queue.label.as_str()).chain(troubled.map(|(_, group)| group.label.as_str())).collect();
    let found = plan.reasons.iter().filter(|reason| reason.code == code).count();
    if labels.len() == found { labels } else { vec![ANY_QUEUE] }
}
