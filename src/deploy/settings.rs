//! Where the deployed function finds its configuration: the environment, or Parameter Store.

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::scaling::PolicyIds;
use super::template::{MOST_RESOURCES, SPLIT, Template, literal, logical_id, yaml};
use crate::config::{Config, Entry};
use crate::model::{Secret, stable_hash};

/// Lambda's environment holds 4,096 bytes in all; some are kept for secrets and policy names.
const MOST_IN_ENVIRONMENT: usize = 3000;
const STANDARD_PARAMETER: usize = 4000;
const ADVANCED_PARAMETER: usize = 8000;

/// The most that are added after the entries' parameters: the function, its role, its alarms and so on.
const OTHER_RESOURCES: usize = 16;

/// Where a stack has no room for a parameter for each entry, they share this many.
const SHARED_PARAMETERS: u32 = 50;

const PATH: &str = "/backlog-scaler/${AWS::StackName}/";

/// Stands for a policy's name until the text around it has been escaped.
const PLACEHOLDER: &str = "PolicyNameToBeFilledInFrom";

pub struct Delivery {
    pub variables: Map<String, Value>,
    /// The name or path of the parameters, and the logical ids of those that the template makes.
    pub parameters: Option<(String, Vec<String>)>,
}

/// `kept_in` names the user's own parameters, if the configuration is there. The function then reads them itself.
pub fn add(template: &mut Template, config: &Config, policies: &PolicyIds, kept_in: Option<&str>) -> Result<Delivery> {
    let mut variables = secret_variables(template, config)?;
    if let Some(name) = kept_in {
        variables.insert("CONFIG".to_owned(), format!("ssm:{name}").into());
        template.outputs.extend(
            policies.values().map(|id| (format!("NameOf{id}"), json!({"Value": {"Fn::GetAtt": [id, "PolicyName"]}}))),
        );
        return Ok(Delivery { variables, parameters: Some((name.to_owned(), Vec::new())) });
    }
    let mut header = json!({"namespace": config.namespace, "interval": format!("{}s", config.interval)});
    if config.holds_path().is_none() {
        header["holds"] = config.holds.as_deref().map_or(false.into(), Value::from);
    }
    let entries = config.entries.iter().map(|entry| (entry, as_deployed(entry, policies)));

    let mut whole = header.clone();
    for section in ["scalers", "clusters", "gauges"] {
        let of_section: Vec<_> =
            entries.clone().filter(|(entry, _)| entry.section == section).map(|(_, e)| e).collect();
        if !of_section.is_empty() {
            whole[section] = of_section.into();
        }
    }
    let text = yaml(&whole)?;
    if text.len() <= MOST_IN_ENVIRONMENT {
        variables.insert("CONFIG".to_owned(), with_policy_names(&text, policies));
        return Ok(Delivery { variables, parameters: None });
    }

    let has_room = template.resources.len() + config.entries.len() + OTHER_RESOURCES <= MOST_RESOURCES;
    let mut parts = Map::new();
    for (entry, value) in entries {
        let kind = match entry.section {
            "scalers" => "Scaler",
            "clusters" => "Cluster",
            _ => "Gauge",
        };
        let id = match has_room {
            true => logical_id(&format!("{kind}Settings"), &entry.name),
            // By name, so that no entry moves when another is added.
            false => format!("Settings{}", stable_hash(&entry.name) % SHARED_PARAMETERS),
        };
        let section = &mut parts.entry(id).or_insert(json!({}))[entry.section];
        *section = section.as_array().into_iter().flatten().cloned().chain([value]).collect();
    }
    let mut ids = Vec::new();
    for (id, part) in [("SharedSettings".to_owned(), header)].into_iter().chain(parts) {
        let text = yaml(&part)?;
        let fix = if has_room { "give it fewer sources" } else { SPLIT };
        ensure!(text.len() <= ADVANCED_PARAMETER, "{id} is past a parameter's limit of 8 KB; {fix}");
        ensure!(!text.contains("{{"), "Parameter Store refuses `{{{{`; rename what holds it in {id}");
        let properties = json!({
            "Name": {"Fn::Sub": format!("{PATH}{id}")},
            "Type": "String",
            "Tier": if text.len() <= STANDARD_PARAMETER { "Standard" } else { "Advanced" },
            "Value": with_policy_names(&text, policies),
        });
        template.resource(&id, "AWS::SSM::Parameter", properties);
        ids.push(id);
    }
    variables.insert("CONFIG".to_owned(), json!({"Fn::Sub": format!("ssm:{PATH}")}));
    Ok(Delivery { variables, parameters: Some((PATH.to_owned(), ids)) })
}

/// Each `env:` secret becomes a parameter of the stack that is not echoed.
fn secret_variables(template: &mut Template, config: &Config) -> Result<Map<String, Value>> {
    if let Some(source) = config.sources().find(|source| source.holds_password()) {
        bail!("the URL of the {source} holds a password, which a template would show; write ssm:/path or env:NAME");
    }
    if config.secrets().any(|secret| matches!(secret, Secret::Literal(text) if text.contains("PRIVATE KEY"))) {
        bail!("a `ca` holds a private key, which a template would show; give the certificate alone");
    }
    let mut variables = Map::new();
    for secret in config.secrets() {
        match secret {
            Secret::Variable(name) => {
                let definition =
                    json!({"Type": "String", "NoEcho": true, "Description": format!("The value of env:{name}")});
                variables.insert(name.clone(), template.parameter(&logical_id("Value", name), definition));
            }
            Secret::File(_) => {
                bail!("the function will not have {secret}; put it in Parameter Store, and write ssm:/path")
            }
            Secret::Parameter(_) | Secret::Literal(_) | Secret::Key(..) => {}
        }
    }
    Ok(variables)
}

fn as_deployed(entry: &Entry, policies: &PolicyIds) -> Value {
    let mut value = entry.as_written();
    let id = policies.get(&entry.name).filter(|_| entry.section == "scalers");
    let retarget =
        value.get_mut("control").and_then(Value::as_object_mut).and_then(|control| control.values_mut().next());
    if let Some((id, retarget)) = id.zip(retarget) {
        retarget["policy"] = format!("{PLACEHOLDER}{id}.").into();
    }
    value
}

fn with_policy_names(text: &str, policies: &PolicyIds) -> Value {
    if !text.contains(PLACEHOLDER) {
        return text.into();
    }
    let fill =
        |text: String, id: &String| text.replace(&format!("{PLACEHOLDER}{id}."), &format!("${{{id}.PolicyName}}"));
    json!({"Fn::Sub": policies.values().fold(literal(text), fill)})
}
