//! The alarms on the scalers' own health: one for each, and one for all that names the trouble.

use serde_json::{Value, json};

use super::template::{Template, logical_id, merged, notify};
use crate::config::Config;
use crate::config::reference::stand_in;
use crate::model::{ALERT, ALERT_DIMENSIONS, Extra, Scaler, is_plain_name};

pub fn add(template: &mut Template, config: &Config) {
    let watched = config.scalers.iter().filter(|scaler| scaler.health);
    for scaler in watched.clone() {
        add_health_alarm(template, scaler);
    }
    if watched.count() > 0 {
        add_trouble_alarm(template, &config.namespace);
    }
}

fn add_health_alarm(template: &mut Template, scaler: &Scaler) {
    let name = &scaler.name;
    // The command is there to be pasted into a shell.
    let word = if is_plain_name(name) { name } else { "NAME" };
    let about =
        format!("The scaler {name} is unhealthy. `backlog-scaler status --scaler {word}` says why, and what to do.");
    let own = json!({
        "AlarmDescription": about,
        "Statistic": "Maximum",
        "TreatMissingData": "breaching",
        "AlarmActions": notify(),
    });
    template.alarm(&logical_id("Health", name), &scaler.series(Extra::Unhealthy), merged(own, lasting()));
}

/// Each series that the query finds notifies by itself, with its dimensions. It is billed by the series that it finds.
fn add_trouble_alarm(template: &mut Template, namespace: &str) {
    let [function, named @ ..] = ALERT_DIMENSIONS;
    let (own, named) = (stand_in("Function"), named.join(", "));
    let query = format!(
        "SELECT MAX({ALERT}) FROM \"{namespace}\" WHERE {function} = '{own}' GROUP BY {named} ORDER BY MAX() DESC"
    );
    let own = json!({
        "AlarmDescription": "Scaler, Reason and Queue name the trouble. `backlog-scaler status --scaler NAME` says what to do.",
        "Metrics": [{"Id": "alerts", "ReturnData": true, "Period": 60, "Expression": query}],
        "TreatMissingData": "notBreaching",
        "AlarmActions": [{"Ref": "AlarmTopicArn"}],
    });
    template.resource("TroubleAlarm", "AWS::CloudWatch::Alarm", merged(own, lasting()));
    // It is there only to notify, and a region has room for few of its kind.
    template.resources["TroubleAlarm"]["Condition"] = "HasTopic".into();
}

fn lasting() -> Value {
    json!({
        "EvaluationPeriods": 5,
        "DatapointsToAlarm": 3,
        "ComparisonOperator": "GreaterThanThreshold",
        "Threshold": 0,
    })
}
