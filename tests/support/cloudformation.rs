//! Enough of CloudFormation to see what a template would create, and what its role would allow.

use std::collections::BTreeSet;

use super::{Aws, Value, items, json, text};

pub fn parse(template: &str) -> Value {
    serde_saphyr::from_str_with_options(template, serde_saphyr::options! { local_tags_as_maps: true }).unwrap()
}

/// The resources of a stack called `jobs`, with every function evaluated. A resource's `Ref` is its id.
pub fn resources(template: &str, parameters: Value) -> Value {
    let mut stack = Stack { template: parse(template), names: parameters };
    for (name, definition) in stack.template["Parameters"].as_object().unwrap() {
        stack.names.as_object_mut().unwrap().entry(name).or_insert(definition["Default"].clone());
    }
    for (name, value) in
        [("StackName", "jobs"), ("Partition", "aws"), ("Region", "us-east-1"), ("AccountId", "123456789012")]
    {
        stack.names[format!("AWS::{name}")] = value.into();
    }
    let all = stack.template["Resources"].as_object().unwrap().iter();
    let created = all.filter(|(_, resource)| resource.get("Condition").is_none_or(|name| stack.holds(name)));
    created.map(|(id, resource)| (id, stack.evaluate(&resource["Properties"]))).collect()
}

struct Stack {
    template: Value,
    names: Value,
}

impl Stack {
    fn holds(&self, condition: &Value) -> bool {
        self.evaluate(&self.template["Conditions"][text(condition)]).as_bool().unwrap()
    }

    /// `AWS::NoValue` becomes null, which lists and maps leave out.
    fn evaluate(&self, value: &Value) -> Value {
        let Some(map) = value.as_object() else {
            let each = |list: &Vec<Value>| {
                list.iter().map(|item| self.evaluate(item)).filter(|item| !item.is_null()).collect()
            };
            return value.as_array().map_or_else(|| value.clone(), each);
        };
        let function =
            map.iter().next().filter(|_| map.len() == 1).map(|(name, input)| (name.trim_start_matches("Fn::"), input));
        let word = |value| text(&self.evaluate(value));
        match function {
            Some(("Ref", name)) if name == "AWS::NoValue" => Value::Null,
            Some(("Ref", name)) => self.names.get(text(name)).unwrap_or(name).clone(),
            Some(("GetAtt", path)) => items(path).iter().map(text).collect::<Vec<_>>().join(".").into(),
            Some(("If", input)) => self.evaluate(&input[if self.holds(&input[0]) { 1 } else { 2 }]),
            Some(("Not", input)) => (self.evaluate(&input[0]) == false).into(),
            Some(("Equals", input)) => (word(&input[0]) == word(&input[1])).into(),
            Some(("Split", input)) => word(&input[1]).split(&text(&input[0])).collect(),
            Some(("Join", input)) => {
                items(&self.evaluate(&input[1])).iter().map(text).collect::<Vec<_>>().join(&text(&input[0])).into()
            }
            Some(("Sub", input)) => self.substitute(&text(&items(input)[0]), &self.evaluate(&input[1])).into(),
            _ => map
                .iter()
                .map(|(key, value)| (key, self.evaluate(value)))
                .filter(|(_, value)| !value.is_null())
                .collect(),
        }
    }

    fn substitute(&self, pattern: &str, locals: &Value) -> String {
        let Some((before, rest)) = pattern.split_once("${") else { return pattern.to_owned() };
        let (value, rest) = rest.strip_prefix('!').map(|rest| ("${".to_owned(), rest)).unwrap_or_else(|| {
            let (name, rest) = rest.split_once('}').unwrap();
            (locals.get(name).or(self.names.get(name)).map_or_else(|| name.to_owned(), text), rest)
        });
        format!("{before}{value}{}", self.substitute(rest, locals))
    }
}

/// Each action, resource and condition in a policy, except for logging.
pub fn grants(policy: &Value) -> BTreeSet<[String; 3]> {
    let mut grants = BTreeSet::new();
    for statement in items(&policy["Statement"]) {
        for action in items(&statement["Action"]).iter().map(text).filter(|action| !action.starts_with("logs:")) {
            grants.extend(
                items(&statement["Resource"])
                    .iter()
                    .map(|arn| [action.clone(), text(arn), text(&statement["Condition"])]),
            );
        }
    }
    grants
}

pub fn role_grants(resources: &Value) -> BTreeSet<[String; 3]> {
    grants(&resources["Role"]["Policies"][0]["PolicyDocument"])
}

pub fn actions(grants: &BTreeSet<[String; 3]>) -> BTreeSet<String> {
    grants.iter().map(|[action, ..]| action.clone()).collect()
}

impl Aws {
    pub fn actions_called(&self) -> BTreeSet<String> {
        self.state().calls.iter().map(|call| call.action.clone()).collect()
    }

    /// Fails unless the calls made so far are exactly those that `stack --iam` allows for `config`.
    #[track_caller]
    pub fn assert_least_privilege(&self, config: &Value) {
        assert_eq!(json!(self.actions_called()), json!(actions(&grants(&self.cli("stack --iam", config).ok().json()))));
    }
}
