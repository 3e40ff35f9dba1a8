//! Whether a function that runs these scalers has the file's settings.

use std::rc::Rc;

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::finding::{Finding, Findings};
use crate::config::{Config, Entry};
use crate::io::Services;
use crate::model::Scaler;
use crate::tick::{Loader, Origin};

pub const UNREAD: &str = "deployed_unread";

pub async fn check(services: &Services, config: &Config) -> Vec<Finding> {
    let (mut findings, listed) = (Findings::about("deployment"), services.functions().await);
    let unread = |what| format!("The file was not compared with the deployment: {what}");
    for function in listed.inspect_err(|it| findings.note(UNREAD, unread(it.what.clone()))).unwrap_or_default() {
        // Someone else's function has no such configuration, and a file in a package cannot be read from here.
        if let Ok(variables) = function.variables()
            && let origin = Origin::among(variables.clone())
            && !matches!(origin, Origin::File(_))
            && let Ok(deployed) = Loader::new(origin).load(async || Ok(Rc::clone(&services.aws))).await
            && let deployed = deployed.filled(&|name| variables.get(name).cloned())
            && config.scalers.iter().any(|ours| deployed.scalers.iter().any(|theirs| is_same(ours, theirs)))
        {
            for difference in differences(config, &deployed) {
                let text = format!("The function {} differs from the file: {difference}.", function.name);
                findings.error("deployed_differs", text, "Deploy this file, or correct it.");
            }
        }
    }
    findings.found
}

/// Staging may use the same names, but neither the same fleet nor the same queues.
fn is_same(ours: &Scaler, theirs: &Scaler) -> bool {
    let shares_fleet = ours.fleet().is_some() && ours.fleet() == theirs.fleet();
    ours.name == theirs.name && (shares_fleet || ours.sources().eq(theirs.sources()))
}

fn differences(ours: &Config, theirs: &Config) -> Vec<String> {
    let shared = |it: &Config| json!({"namespace": it.namespace, "interval": it.interval, "holds": it.holds});
    let mut found = changed_keys(&shared(ours), &shared(theirs), Value::clone);
    for Entry { name, .. } in theirs.entries.iter().filter(|_| ours.set_aside.is_empty()) {
        if ours.entries.iter().all(|it| it.name != *name) {
            found.push(format!("it also runs {name}"));
        }
    }
    for entry in &ours.entries {
        let Some(deployed) = theirs.entries.iter().find(|it| it.name == entry.name) else { continue };
        let (written, deployed) = (entry.as_written(), deployed.as_written());
        // `stack` fills in the name of the policy that it makes.
        let meaning = |keys: &Value| {
            let mut keys = keys.clone();
            if let Some(name) = keys.pointer_mut("/control/retarget/policy") {
                *name = "any".into();
            }
            let parsed = Config::parse("", &json!({"interval": ours.interval, entry.section: keys}).to_string());
            parsed.map(|it| (it.scalers, it.clusters, it.gauges)).ok()
        };
        found.extend(changed_keys(&written, &deployed, meaning).iter().map(|key| format!("in {}, {key}", entry.name)));
    }
    found
}

/// The keys whose deployed value would change the file's `meaning`. `5m` for `300` does not.
fn changed_keys<T: PartialEq>(ours: &Value, theirs: &Value, meaning: impl Fn(&Value) -> T) -> Vec<String> {
    let keys = [ours, theirs].into_iter().filter_map(Value::as_object).flat_map(Map::keys).sorted().dedup();
    let usual = meaning(ours);
    let matters = |key: &&String| {
        let mut swapped = ours.clone();
        swapped[key] = theirs[key].clone();
        // `stack --guard` adds that key.
        (*key != "guard" || !ours[key].is_null()) && swapped != *ours && meaning(&swapped) != usual
    };
    let shown = |value: &Value| if value.is_null() { "left out".to_owned() } else { value.to_string() };
    let describe = |key: &String| match key.as_str() {
        // These may hold a password.
        "sources" | "new_relic" => format!("`{key}` is not the same"),
        _ => format!("`{key}` is {} there, and {} in the file", shown(&theirs[key]), shown(&ours[key])),
    };
    keys.filter(matters).map(describe).collect()
}
