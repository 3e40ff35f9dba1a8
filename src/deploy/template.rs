//! The description of a deployment, in CloudFormation's terms; and its limits.
//!
//! Text refers to a parameter or a resource by its stand-in, and each format spells that in its own way.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use crate::config::reference::{as_typed, references, stand_in};
use crate::model::{Series, stable_hash};

pub const SPLIT: &str = "split the scalers over several stacks";

/// CloudFormation takes 500; SAM adds three for the schedule.
pub(super) const MOST_RESOURCES: usize = 497;
const MOST_PARAMETERS: usize = 200;
/// CloudFormation takes 200, and one is the function's name.
const MOST_OUTPUTS: usize = 199;
const MOST_BYTES: usize = 1_000_000;

/// The most characters in the value of a reference, and in the name of a stack.
pub(super) const LONGEST_NAME: usize = 128;

/// A new stack's alarms wait this long for the first ticks, where missing data would fire them.
const WARM_UP_MINUTES: u32 = 10;

#[derive(Default)]
pub struct Template {
    pub(super) parameters: Map<String, Value>,
    pub(super) resources: Map<String, Value>,
    pub(super) outputs: Map<String, Value>,
    /// The policies whose target the function changes: by logical id, the name that it knows each by.
    pub(super) retargeted: BTreeMap<String, String>,
    /// By scaler, the logical ids of those that are a group's. CloudFormation chooses their names.
    pub unnamed_policies: BTreeMap<String, String>,
}

impl Template {
    /// Returns a reference to it.
    pub fn parameter(&mut self, id: &str, definition: Value) -> Value {
        self.parameters.insert(id.to_owned(), definition);
        json!({"Ref": id})
    }

    /// Returns a reference to it.
    pub fn resource(&mut self, id: &str, kind: &str, mut properties: Value) -> Value {
        if properties["TreatMissingData"] == "breaching" {
            properties["WarmUpConfiguration"] = json!({"WarmUpPeriodDurationInMinutes": WARM_UP_MINUTES});
        }
        self.resources.insert(id.to_owned(), json!({"Type": kind, "Properties": properties}));
        json!({"Ref": id})
    }

    /// Makes a parameter for a `${Name}` of the configuration, once all else is in the template.
    pub fn name_parameter(&mut self, id: &str) -> Result<()> {
        let is_taken = self.parameters.contains_key(id) || self.resources.contains_key(id);
        ensure!(!is_taken, "the template has its own {id}; rename `${{{id}}}`");
        ensure!(
            id.chars().all(char::is_alphanumeric),
            "write `${{{id}}}` in letters and digits, as in `${{ChatQueue}}`"
        );
        // The value goes into ARNs and into YAML, so it can be no URL, ARN or wildcard.
        let pattern = format!("^[A-Za-z0-9_.-]{{1,{LONGEST_NAME}}}$");
        let about = "A name in the configuration. Give the name itself, and not a URL or an ARN.";
        self.parameter(id, json!({"Type": "String", "AllowedPattern": pattern, "Description": about}));
        Ok(())
    }

    /// An alarm on each minute's values of `series`; `rule` holds its other properties.
    pub fn alarm(&mut self, id: &str, series: &Series, mut rule: Value) {
        rule["Period"] = 60.into();
        self.resource(id, "AWS::CloudWatch::Alarm", merged(metric(series), rule));
    }

    pub fn render(self) -> Result<String> {
        for (what, part, most) in [
            ("resources", &self.resources, MOST_RESOURCES),
            ("parameters", &self.parameters, MOST_PARAMETERS),
            ("outputs", &self.outputs, MOST_OUTPUTS),
        ] {
            ensure!(part.len() <= most, "CloudFormation has room for {most} {what}, and not {}; {SPLIT}", part.len());
        }
        let is_set = |value| json!({"Fn::Not": [{"Fn::Equals": [value, ""]}]});
        let mut template = json!({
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
        substitute(&mut template["Resources"]);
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

pub fn metric(series: &Series) -> Value {
    let dimensions: Value =
        series.dimensions.iter().map(|(name, value)| json!({"Name": name, "Value": value})).collect();
    json!({"Namespace": series.namespace, "MetricName": series.name, "Dimensions": dimensions})
}

/// The actions of an alarm that calls a person.
pub fn notify() -> Value {
    json!({"Fn::If": ["HasTopic", [{"Ref": "AlarmTopicArn"}], {"Ref": "AWS::NoValue"}]})
}

/// Only stand-ins are filled in: a `${` of the user's own is escaped.
fn substitute(value: &mut Value) {
    match value {
        Value::String(text) if references(text).next().is_some() => {
            *value = json!({"Fn::Sub": as_typed(&text.replace("${", "${!"))})
        }
        Value::Array(items) => items.iter_mut().for_each(substitute),
        Value::Object(entries) => entries.values_mut().for_each(substitute),
        _ => {}
    }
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

/// The most characters that a statement or a text has, once its references are filled in.
pub(super) fn deployed_size(value: &impl ToString) -> usize {
    let longest = |reference| match reference {
        "AWS::Partition" => 10,
        "AWS::Region" => 15,
        "AWS::AccountId" => 12,
        _ => LONGEST_NAME,
    };
    let text = value.to_string();
    references(&text).fold(text.len(), |size, reference| size + longest(reference) - stand_in(reference).len())
}
