//! Enough of CloudFormation to see what a template would create, and what its role would allow.

use std::collections::BTreeSet;

use super::aws::Call;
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
            Some(("Condition", name)) if name.is_string() => self.holds(name).into(),
            Some(("And", input)) => items(input).iter().all(|part| self.evaluate(part) == true).into(),
            Some(("Or", input)) => items(input).iter().any(|part| self.evaluate(part) == true).into(),
            Some(("Select", input)) => self.evaluate(&input[1])[input[0].as_u64().unwrap() as usize].clone(),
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
        // Anyone may ask who they are.
        self.state()
            .calls
            .iter()
            .map(|call| call.action.clone())
            .filter(|action| action != "sts:GetCallerIdentity")
            .collect()
    }

    /// Fails unless the calls made so far are exactly those that `stack --iam` allows for `config`, on the
    /// resources that it allows them on.
    #[track_caller]
    pub fn assert_least_privilege(&self, config: &Value) {
        let grants = grants(&self.cli("stack --iam", config).ok().json());
        // These are read only before a busy task would go. `scale_in.rs` has them called, under the printed policy.
        let rare = ["ecs:DescribeTaskDefinition", "ecs:GetTaskProtection", "ecs:ListTasks"];
        let (called, mut granted) = (self.actions_called(), actions(&grants));
        granted.retain(|action| called.contains(action) || !rare.contains(&action.as_str()));
        assert_eq!(json!(called), json!(granted));
        for call in &self.state().calls {
            assert!(allows(&grants, call), "{call:?} is outside {grants:?}");
        }
    }

    /// From now on, as IAM would.
    pub fn enforce(&self, policy: &Value) {
        let grants = grants(policy);
        self.on("", move |call| (!allows(&grants, call)).then(|| call.refuse("AccessDenied")));
    }
}

fn allows(grants: &BTreeSet<[String; 3]>, call: &Call) -> bool {
    let covers = |resource: &String| {
        grants.iter().any(|[action, arn, condition]| {
            let own = arn.splitn(6, ':').last().unwrap().replace("autoScalingGroup:*:", "");
            let is_in_namespace = call
                .input
                .get("Namespace")
                .is_none_or(|name| !condition.contains("namespace") || condition.contains(&name.to_string()));
            *action == call.action
                && is_in_namespace
                && own.strip_suffix('*').map_or(own == *resource, |stem| resource.starts_with(stem))
        })
    };
    call.action == "sts:GetCallerIdentity" || resources_of(call).iter().all(covers)
}

/// The ends of the ARNs that IAM checks a call against. An action that has none needs `*`.
fn resources_of(call: &Call) -> Vec<String> {
    let field = |name: &str| text(&call.input[name]);
    let each = |list: &str| {
        items(&call.input[list]).iter().map(|name| format!("service/{}/{}", field("cluster"), text(name))).collect()
    };
    vec![match call.action.split_once(':').unwrap() {
        ("sqs", _) => call.queue(),
        (
            "autoscaling",
            "SetDesiredCapacity"
            | "PutScalingPolicy"
            | "SetInstanceProtection"
            | "RecordLifecycleActionHeartbeat"
            | "CompleteLifecycleAction",
        ) => {
            format!("autoScalingGroupName/{}", field("AutoScalingGroupName"))
        }
        ("ssm", "GetParameter") => format!("parameter{}", field("Name")),
        ("ecs", "DescribeServices") => return each("services"),
        ("ecs", "UpdateService") => return each("service"),
        ("ecs", "DescribeTasks" | "StopTask" | "UpdateTaskProtection" | "GetTaskProtection") => {
            format!("task/{}/", field("cluster"))
        }
        ("ecs", "RunTask") => format!("task-definition/{}:", field("taskDefinition")),
        ("ecs", "ListContainerInstances") => format!("cluster/{}", field("cluster")),
        ("ecs", "DescribeContainerInstances" | "PutAttributes" | "UpdateContainerInstancesState") => {
            format!("container-instance/{}/", field("cluster"))
        }
        ("application-autoscaling", "PutScalingPolicy") => "scalable-target/".to_owned(),
        ("sts", "AssumeRole") => field("RoleArn").rsplit(':').next().unwrap().to_owned(),
        // The call does not name the group, or the path's parameters, that it is checked against.
        ("autoscaling", "TerminateInstanceInAutoScalingGroup") | ("ssm", "GetParametersByPath") => return Vec::new(),
        _ => "any".to_owned(),
    }]
}
