//! Where the deployed function finds its configuration: the environment, or Parameter Store.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::template::{MOST_RESOURCES, SPLIT, Template, deployed_size, logical_id, yaml};
use crate::config::reference::{references, stand_in};
use crate::config::{Config, Entry};
use crate::model::{Secret, stable_hash};

/// Lambda's environment holds 4,096 bytes in all; some are kept for secrets.
const MOST_IN_ENVIRONMENT: usize = 3000;
const STANDARD_PARAMETER: usize = 4000;
const ADVANCED_PARAMETER: usize = 8000;

/// The most that are added after the entries' parameters: the function, its role, its alarms and so on.
const OTHER_RESOURCES: usize = 16;

/// Where a stack has no room for a parameter for each entry, they share this many.
const SHARED_PARAMETERS: u32 = 50;

/// Each stack keeps the parameters that it makes under this path and its own name.
pub const OWN_PATH: &str = "/backlog-scaler/";

pub struct Delivery {
    pub variables: Map<String, Value>,
    /// The name or path of the parameters that hold the configuration, if any do.
    pub parameters: Option<String>,
    /// The logical ids of those that the template makes.
    pub ids: Vec<String>,
}

/// Each `${Name}` in the configuration.
pub fn referred_to(config: &Config) -> BTreeSet<String> {
    let text = Value::from_iter(config.entries.iter().map(Entry::as_written)).to_string();
    references(&text).map(str::to_owned).collect()
}

/// `kept_in` names the user's own parameters, if the configuration is there. The function then reads them itself.
pub fn add(template: &mut Template, config: &Config, kept_in: Option<&str>) -> Result<Delivery> {
    let (mut variables, mut ids) = (secret_variables(template, config)?, Vec::new());
    if let Some(name) = kept_in {
        variables.extend(referred_to(config).iter().map(|name| (name.clone(), stand_in(name).into())));
        variables.insert("CONFIG".to_owned(), format!("ssm:{name}").into());
        template.outputs.extend(
            template
                .unnamed_policies
                .values()
                .map(|id| (format!("NameOf{id}"), json!({"Value": {"Fn::GetAtt": [id, "PolicyName"]}}))),
        );
        return Ok(Delivery { variables, parameters: Some(name.to_owned()), ids });
    }
    let mut header = json!({"namespace": config.namespace, "interval": format!("{}s", config.interval)});
    if config.holds.is_none() {
        header["holds"] = false.into();
    } else if let Some(parameter) = config.shared_holds() {
        header["holds"] = parameter.into();
    }
    let add_to = |document: &mut Value, entry: &Entry| {
        let mut listed: Vec<Value> = document[entry.section].as_array_mut().map(std::mem::take).unwrap_or_default();
        listed.push(as_deployed(config, entry, template));
        document[entry.section] = listed.into();
    };

    let mut whole = header.clone();
    for entry in &config.entries {
        add_to(&mut whole, entry);
    }
    let text = yaml(&whole)?;
    if deployed_size(&text) <= MOST_IN_ENVIRONMENT {
        variables.insert("CONFIG".to_owned(), text.into());
        return Ok(Delivery { variables, parameters: None, ids });
    }

    let has_room = template.resources.len() + config.entries.len() + OTHER_RESOURCES <= MOST_RESOURCES;
    let mut parts = Map::new();
    for entry in &config.entries {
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
        add_to(parts.entry(id).or_insert(Value::Null), entry);
    }
    let path = format!("{OWN_PATH}{}/", stand_in("AWS::StackName"));
    for (id, part) in [("SharedSettings".to_owned(), header)].into_iter().chain(parts) {
        let text = yaml(&part)?;
        let fix = if has_room { "give it fewer sources" } else { SPLIT };
        ensure!(deployed_size(&text) <= ADVANCED_PARAMETER, "{id} is past a parameter's limit of 8 KB; {fix}");
        ensure!(!text.contains("{{"), "Parameter Store refuses `{{{{`; rename what holds it in {id}");
        let properties = json!({
            "Name": format!("{path}{id}"),
            "Type": "String",
            "Tier": if deployed_size(&text) <= STANDARD_PARAMETER { "Standard" } else { "Advanced" },
            "Value": text,
        });
        template.resource(&id, "AWS::SSM::Parameter", properties);
        ids.push(id);
    }
    variables.insert("CONFIG".to_owned(), format!("ssm:{path}").into());
    Ok(Delivery { variables, parameters: Some(path), ids })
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

/// With what the template adds to it, so that a template written from the deployment is the same.
fn as_deployed(config: &Config, entry: &Entry, template: &Template) -> Value {
    let mut value = entry.as_written();
    if entry.section == "scalers" && config.scalers.iter().any(|scaler| scaler.guard && scaler.name == entry.name) {
        value["guard"] = true.into();
    }
    let retarget = value.get_mut("control").and_then(|control| control.as_object_mut()?.values_mut().next());
    if let Some((id, retarget)) = template.unnamed_policies.get(&entry.name).zip(retarget) {
        retarget["policy"] = stand_in(&format!("{id}.PolicyName")).into();
    }
    value
}
