//! The function's log: the only record of its reasons.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::Deserialize;

use super::tick::{Subject, Tick};
use crate::config::Config;
use crate::io::Services;
use crate::io::aws::lambda::Function;
use crate::model::{Failure, Time, is_word};
use crate::tick::Origin;

pub struct Log<'a> {
    services: &'a Services,
    namespace: &'a str,
    pattern: String,
    /// Of each function that may run the configuration, as long as it can be read.
    groups: BTreeSet<String>,
    /// Why no log, or not every log, is read.
    gaps: Vec<String>,
    /// By log group and kind, the newest failure that is no one scaler's.
    shared_failures: BTreeMap<(String, String), String>,
    /// The groups in which a subject was found.
    ours: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Line {
    level: String,
    kind: String,
    name: Option<String>,
    namespace: Option<String>,
    fleet: Option<String>,
    #[serde(flatten)]
    tick: Tick,
}

impl<'a> Log<'a> {
    /// Without a `function`, looks among the account's.
    pub async fn find(
        services: &'a Services,
        config: &'a Config,
        function: Option<Function>,
        scaler: Option<&str>,
    ) -> Self {
        let found = match function {
            Some(function) => Ok(vec![function]),
            None => candidates(services, config).await,
        };
        let gap = match &found {
            Ok(found) if found.is_empty() => Some("No function here has this configuration".to_owned()),
            Ok(_) => None,
            Err(failure) => Some(format!("{failure} So the function was not found")),
        };
        Self {
            services,
            namespace: &config.namespace,
            pattern: pattern(scaler),
            groups: found.iter().flatten().map(Function::log_group).collect(),
            gaps: Vec::from_iter(gap.map(|gap| format!("{gap}; name it with --stack or --function to read its log."))),
            shared_failures: BTreeMap::new(),
            ours: BTreeSet::new(),
        }
    }

    pub fn is_readable(&self) -> bool {
        !self.groups.is_empty() && self.gaps.is_empty()
    }

    /// Adds the ticks of that span to their subjects.
    pub async fn read(&mut self, subjects: &mut [Subject<'_>], span: Range<Time>) {
        for group in self.groups.clone() {
            match self.services.log_lines(&group, &self.pattern, span.clone()).await {
                Ok(lines) => lines.iter().for_each(|(at, text)| self.take(&group, *at, text, subjects)),
                Err(failure) => {
                    self.gaps.push(format!("The log cannot be read. {failure}"));
                    self.groups.remove(&group);
                }
            }
        }
        for subject in subjects.iter_mut() {
            subject.ticks.sort_by(|a, b| a.at.total_cmp(&b.at));
        }
    }

    fn take(&mut self, group: &str, at: Time, text: &str, subjects: &mut [Subject]) {
        let Ok(Line { level, kind, name, namespace, fleet, tick }) = serde_json::from_str(text) else { return };
        // Staging may use the same names. A refused scaler logs no fleet.
        let is_meant = |subject: &&mut Subject| {
            (subject.kind, Some(subject.name), Some(self.namespace)) == (&kind, name.as_deref(), namespace.as_deref())
                && (fleet.is_none() || fleet == subject.fleet())
        };
        let has_failed = level == "ERROR";
        if let Some(subject) = subjects.iter_mut().find(is_meant) {
            let is_unhealthy = has_failed || tick.troubles().next().is_some();
            subject.add(Tick { at, is_logged: true, has_failed, is_unhealthy, ..tick });
            self.ours.insert(group.to_owned());
        } else if has_failed
            && (kind == "configuration"
                || (name.as_deref(), namespace.as_deref()) == (Some("holds"), Some(self.namespace)))
        {
            let what = name.unwrap_or(kind);
            let (time, message) = (super::text::clock(at), tick.message.unwrap_or_default());
            let note = format!("At {time} UTC, the function that logs to {group} could not read its {what}: {message}");
            self.shared_failures.insert((group.to_owned(), what), note);
        }
    }

    pub fn notes(&self) -> Vec<String> {
        let is_ours = |group: &String| self.ours.is_empty() || self.ours.contains(group);
        let failures = self.shared_failures.iter().filter(|((group, _), _)| is_ours(group)).map(|(_, note)| note);
        failures.chain(&self.gaps).cloned().collect()
    }
}

/// Those whose variables name one of its entries, or point to a configuration elsewhere. Their logs tell which is right.
async fn candidates(services: &Services, config: &Config) -> Result<Vec<Function>, Failure> {
    let wanted = Subject::all_in(config);
    let may_run = |function: &Function| {
        let deployed = match function.variables().map(Origin::among) {
            Ok(Origin::Text(text)) => Config::parse("", &text),
            Ok(Origin::Variables(variables)) => Config::from_variables(|name| variables.get(name).cloned()),
            Ok(Origin::File(_) | Origin::Parameters(_)) | Err(_) => return true,
        };
        let is_wanted = |it: &Subject| wanted.iter().any(|own| own.name == it.name && own.fleet() == it.fleet());
        deployed.is_ok_and(|deployed| Subject::all_in(&deployed).iter().any(is_wanted))
    };
    let mut functions = services.functions().await?;
    functions.retain(may_run);
    Ok(functions)
}

/// Only a plain name goes into a pattern, whose syntax has no sure way to quote.
fn pattern(scaler: Option<&str>) -> String {
    match scaler.filter(|name| is_word(name, "-_.")) {
        Some(name) => format!(r#"{{ ($.name = "{name}") || ($.name = "holds") || ($.kind = "configuration") }}"#),
        None => r#"{ $.kind = "*" }"#.to_owned(),
    }
}
