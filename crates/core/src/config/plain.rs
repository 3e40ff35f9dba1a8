//! `QUEUE_NAME` and `ASG_NAME` as one scaler: `template.yaml`'s, or the well-known Python publisher's.

use super::{Config, Problem};
use crate::model::SqsAddress;

impl Config {
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self, Problem> {
        let (Some(queue), Some(group)) = (variable("QUEUE_NAME"), variable("ASG_NAME")) else {
            return Err(Problem::new(
                "no configuration: set CONFIG, or both QUEUE_NAME and ASG_NAME; a command also takes --config or --stack",
            ));
        };
        let name = queue.parse::<SqsAddress>().map_err(|cause| Problem::new(cause).under("QUEUE_NAME"))?.name;
        let (namespace, metric) = (variable("CUSTOM_NAMESPACE"), variable("METRIC_NAME"));
        // Whoever names the publisher's metric has a policy on its number, which leaves out running messages.
        let count = namespace.as_ref().or(metric.as_ref()).and(Some("waiting"));
        let document = serde_json::json!({
            "namespace": namespace,
            "scalers": [{
                "name": name,
                "sources": [{"sqs": {"queue": queue}}],
                "fleet": {"asg": {"name": group}},
                "count": count,
                "concurrency": variable("CONCURRENCY"),
                "metric": {
                    "name": metric,
                    "dimensions": {"QueueName": name, "AutoScalingGroupName": group},
                },
            }],
        });
        let origin = "the variables QUEUE_NAME, ASG_NAME, CUSTOM_NAMESPACE, METRIC_NAME and CONCURRENCY";
        Self::parse(origin, &document.to_string()).and_then(Self::strict).map_err(|problem| problem.within(origin))
    }
}
