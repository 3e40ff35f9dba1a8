//! The variables of the well-known Python publisher, as one scaler.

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
        let document = serde_json::json!({
            "namespace": variable("CUSTOM_NAMESPACE"),
            "scalers": [{
                "name": name,
                "sources": [{"sqs": {"queue": queue}}],
                "fleet": {"asg": {"name": group}},
                "count": ["waiting"],
                "concurrency": variable("CONCURRENCY"),
                "metric": {
                    "name": variable("METRIC_NAME"),
                    "dimensions": {"QueueName": name, "AutoScalingGroupName": group},
                },
            }],
        });
        let origin = "the variables QUEUE_NAME, ASG_NAME, CUSTOM_NAMESPACE, METRIC_NAME and CONCURRENCY";
        Self::from_tree(origin, &document.into()).and_then(Self::strict).map_err(|problem| problem.within(origin))
    }
}
