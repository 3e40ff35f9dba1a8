//! The description of a deployment, in CloudFormation's terms; and its limits.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use crate::model::{Series, stable_hash};

pub const SPLIT: &str = "split the configuration into smaller files, and deploy a stack for each";

/// CloudFormation takes 500; SAM adds three for the schedule.
pub(super) const MOST_RESOURCES: usize = 497;
const MOST_PARAMETERS: usize = 200;
/// CloudFormation takes 200, and one is the function's name.
const MOST_OUTPUTS: usize = 199;
const MOST_BYTES: usize = 1_000_000;

#[derive(Default)]
pub struct Template {
    pub(super) parameters: Map<String, Value>,
    pub(super) resources: Map<String, Value>,
    pub(super) outputs: Map<String, Value>,
    /// The policies whose target the function changes: by logical id, the name that it knows each by.
    pub(super) retargeted: BTreeMap<String, String>,
}

impl Template {
    /// Returns a reference to it.
    pub fn parameter(&mut self, id: &str, definition: Value) -> Value {
        self.parameters.insert(id.to_owned(), definition);
        json!({"Ref": id})
    }

    /// Returns a reference to it.
    pub fn resource(&mut self, id: &str, kind: &str, properties: Value) -> Value {
        self.resources.insert(id.to_owned(), json!({"Type": kind, "Properties": properties}));
        json!({"Ref": id})
    }

    /// Sets what stands beside a resource's properties, such as `DependsOn`.
    pub fn annotate(&mut self, id: &str, key: &str, value: Value) {
        self.resources[id][key] = value;
    }

    /// An alarm on each minute's values of `series`; `rule` holds its other properties.
    pub fn alarm(&mut self, id: &str, series: &Series, rule: Value) {
        let watched = json!({"Namespace": series.namespace, "MetricName": series.name, "Dimensions": dimensions(series), "Period": 60});
        self.resource(id, "AWS::CloudWatch::Alarm", merged(watched, rule));
    }

    /// As [`Self::alarm`], with `filler` for each minute that has no value: a step policy acts only on a value.
    pub fn filled_alarm(&mut self, id: &str, series: &Series, filler: f64, mut rule: Value) {
        let statistic = rule.as_object_mut().and_then(|rule| rule.shift_remove("Statistic"));
        let metric =
            json!({"Namespace": series.namespace, "MetricName": series.name, "Dimensions": dimensions(series)});
        let watched = json!({"Metrics": [
            {"Id": "published", "ReturnData": false, "MetricStat": {"Metric": metric, "Period": 60, "Stat": statistic}},
            {"Id": "filled", "ReturnData": true, "Expression": format!("FILL(published, {filler})")},
        ]});
        self.resource(id, "AWS::CloudWatch::Alarm", merged(watched, rule));
    }

    pub fn render(self) -> Result<String> {
        let (resources, parameters) = (self.resources.len(), self.parameters.len());
        ensure!(resources <= MOST_RESOURCES, "{resources} resources are past CloudFormation's limit of 500; {SPLIT}");
        ensure!(
            parameters <= MOST_PARAMETERS,
            "{parameters} parameters are past CloudFormation's limit of 200; {SPLIT}"
        );
        ensure!(self.outputs.len() <= MOST_OUTPUTS, "the outputs are past CloudFormation's limit of 200; {SPLIT}");
        let is_set = |value| json!({"Fn::Not": [{"Fn::Equals": [value, ""]}]});
        let template = json!({
            "AWSTemplateFormatVersion": "2010-09-09",
            "Transform": "AWS::Serverless-2016-10-31",
            "Description": "backlog-scaler, as written by `backlog-scaler stack`",
            "Parameters": self.parameters,
            "Conditions": {
                "HasTopic": is_set(json!({"Ref": "AlarmTopicArn"})),
                "InVpc": is_set(json!({"Fn::Join": ["", {"Ref": "SubnetIds"}]})),
            },
            "Resources": self.resources,
            "Outputs": merged(json!({"FunctionName": {"Value": {"Ref": "Function"}}}), self.outputs.into()),
        });
        let text = yaml(&template)?;
        ensure!(!text.contains("{{"), "CloudFormation and Parameter Store give `{{{{` a meaning; rename what holds it");
        ensure!(text.len() <= MOST_BYTES, "the template is past CloudFormation's limit of 1 MB; {SPLIT}");
        Ok(text)
    }
}

pub fn yaml(value: &impl serde::Serialize) -> Result<String> {
    // Folding would break long ARNs across lines.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: MOST_BYTES, compact_list_indent: false };
    Ok(serde_saphyr::to_string_with_options(value, options)?)
}

pub fn merged(mut base: Value, more: Value) -> Value {
    if let (Value::Object(base), Value::Object(more)) = (&mut base, more) {
        base.extend(more);
    }
    base
}

pub fn dimensions(series: &Series) -> Value {
    series.dimensions.iter().map(|(name, value)| json!({"Name": name, "Value": value})).collect()
}

/// The actions of an alarm that calls a person.
pub fn notify() -> Value {
    json!({"Fn::If": ["HasTopic", [{"Ref": "AlarmTopicArn"}], {"Ref": "AWS::NoValue"}]})
}

/// Text that `Fn::Sub` gives back unchanged.
pub fn literal(text: &str) -> String {
    text.replace("${", "${!")
}

/// A logical id that depends on nothing but the name, so that reordering entries replaces no resource.
pub fn logical_id(kind: &str, name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut id: String = words.map(|word| word[..1].to_uppercase() + &word[1..]).collect();
    let is_recoverable = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_lowercase())
            && word.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit())
    };
    if id.len() > 64 || !name.split('-').all(is_recoverable) {
        id = format!("{id:.64}X{:08x}", stable_hash(name));
    }
    format!("{kind}Of{id}")
}
