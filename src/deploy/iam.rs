//! Exactly the calls that a configuration makes, on exactly its resources.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::template::deployed_size;
use crate::config::Config;
use crate::config::reference::stand_in;
use crate::model::{
    Cluster, Database, EcsName, EcsService, EcsTasks, Fleet, Need, Scaler, Secret, Server, Source, Sqs, rds_region,
};

const READ_METRICS: &str = "cloudwatch:GetMetricStatistics";
const DESCRIBE_GROUPS: &str = "autoscaling:DescribeAutoScalingGroups";

/// Of its resources. Four such statements, with their actions, fill a managed policy.
const CHARACTERS_PER_STATEMENT: usize = 1300;

/// Where the function's own partition, region and account come from.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Stack,
    /// What is not given becomes a wildcard.
    Given {
        region: Option<&'a str>,
        account: Option<&'a str>,
    },
}

/// A condition's key and value.
type Condition = Option<(&'static str, String)>;

struct Grants<'a> {
    scope: Scope<'a>,
    resources: BTreeMap<(Condition, &'static str), BTreeSet<String>>,
}

pub fn policy(statements: Vec<Value>) -> Value {
    json!({"Version": "2012-10-17", "Statement": statements})
}

/// `parameters` is where the configuration itself is kept in Parameter Store, if it is.
pub fn statements(config: &Config, scope: Scope, parameters: Option<&str>) -> Vec<Value> {
    let mut grants = Grants::to_publish(config, scope);
    for scaler in &config.scalers {
        for need in scaler.needs() {
            // A queue's metrics are read through its role, if it has one.
            let is_elsewhere = |place: usize| scaler.queues[place].source.sqs().is_some_and(|sqs| sqs.role.is_some());
            if !matches!(need, Need::History(place, _) | Need::Age(place, _) | Need::Calendar(place) if is_elsewhere(place))
            {
                grants.need(need);
            }
        }
    }
    let looks_for_holds = config.scalers.iter().any(|scaler| config.hold_parameter(scaler).is_some());
    let places = config.own_holds().into_iter().chain(config.shared_holds().map(str::to_owned));
    for place in places.filter(|_| looks_for_holds) {
        grants.parameter_or_path(&place);
    }
    for cluster in &config.clusters {
        grants.cluster(config, cluster);
    }
    if config.gauges.iter().any(|gauge| gauge.fallback.is_some()) {
        grants.anywhere(READ_METRICS);
    }
    for secret in config.secrets() {
        if let Secret::Parameter(name) = secret {
            grants.parameter(name);
        }
    }
    if let Some(place) = parameters {
        grants.parameter_or_path(place);
    }
    grants.into_statements()
}

/// For the workers' role: the calls that `guard` makes, and those by which a worker takes and ends a job through it.
pub fn of_guard(config: &Config, scalers: &[&Scaler], scope: Scope) -> Vec<Value> {
    let mut grants = Grants::to_publish(config, scope);
    for scaler in scalers {
        for queue in scaler.sources().filter_map(Source::sqs) {
            grants.guarded_queue(queue);
        }
        for fleet in scaler.fleets() {
            grants.guarded_fleet(fleet);
        }
    }
    grants.into_statements()
}

impl<'a> Grants<'a> {
    fn to_publish(config: &Config, scope: Scope<'a>) -> Self {
        let own = Some(("cloudwatch:namespace", config.namespace.clone()));
        Self { scope, resources: [((own, "cloudwatch:PutMetricData"), ["*".to_owned()].into())].into() }
    }

    fn need(&mut self, need: Need) {
        use Fleet::*;
        match need {
            Need::Counts(source) => self.source(source),
            Need::History(..) | Need::Age(..) | Need::Calendar(_) | Need::Timings(_) | Need::Recall(_) => {
                self.anywhere(READ_METRICS)
            }
            Need::Parameter(name) => self.parameter(name),

            Need::Size(Asg(_)) => self.anywhere(DESCRIBE_GROUPS),
            Need::Members(Asg(_)) => self.anywhere("ec2:DescribeInstances"),
            Need::LastResize(Asg(_)) | Need::Refusals(Asg(_)) => self.anywhere("autoscaling:DescribeScalingActivities"),
            Need::Policy(Asg(_), _) => self.anywhere("autoscaling:DescribePolicies"),
            Need::Resize(Asg(name)) => self.on_group(&["autoscaling:SetDesiredCapacity"], name),
            Need::Remove(Asg(name)) => self.on_group(&["autoscaling:TerminateInstanceInAutoScalingGroup"], name),
            Need::Retarget(Asg(name)) => self.on_group(&["autoscaling:PutScalingPolicy"], name),

            Need::Size(EcsService(service)) => self.on_service("ecs:DescribeServices", service),
            Need::Members(EcsService(service)) => {
                self.cluster_tasks(&service.cluster, &["ecs:DescribeTasks", "ecs:GetTaskProtection"])
            }
            Need::Safeguards(EcsService(service)) => {
                self.anywhere("ecs:DescribeTaskDefinition");
                self.cluster_tasks(&service.cluster, &["ecs:GetTaskProtection"]);
            }
            Need::Policy(EcsService(_), _) => self.anywhere("application-autoscaling:DescribeScalingPolicies"),
            Need::Resize(EcsService(service)) => self.on_service("ecs:UpdateService", service),
            Need::Remove(EcsService(service)) => {
                self.on_tasks(&["ecs:UpdateTaskProtection", "ecs:StopTask"], &service.cluster)
            }
            Need::Retarget(EcsService(_)) => {
                // A scalable target's id cannot be known beforehand.
                let targets = self.arn("application-autoscaling", None, None, "scalable-target/*");
                let only_ecs = Some(("application-autoscaling:service-namespace", "ecs".to_owned()));
                self.add(&["application-autoscaling:PutScalingPolicy"], only_ecs, targets);
            }

            Need::Size(EcsTasks(tasks)) => self.cluster_tasks(&tasks.cluster, &["ecs:DescribeTasks"]),
            Need::Safeguards(EcsTasks(_)) => self.anywhere("ecs:DescribeTaskDefinition"),
            Need::Resize(EcsTasks(tasks)) => self.tasks(tasks),
            // Each of these is met by one of the grants above.
            Need::Publish(_)
            | Need::Safeguards(Asg(_))
            | Need::LastResize(_)
            | Need::Refusals(_)
            | Need::Members(EcsTasks(_))
            | Need::Remove(EcsTasks(_))
            | Need::Policy(EcsTasks(_), _)
            | Need::Retarget(EcsTasks(_)) => {}
        }
    }

    fn source(&mut self, source: &Source) {
        match source {
            Source::Sqs(sqs) => self.queue(sqs),
            Source::Cloudwatch(_) | Source::Msk(_) => self.anywhere(READ_METRICS),
            // The database's resource id is not in its URL.
            Source::Database(Database { iam: true, server: Server { username: Some(user), url, .. }, .. }) => {
                let url = url.literal_url();
                // Behind a reference, it may be in any region.
                let region = url.as_ref().map_or(Some("*"), |url| rds_region(url.host_str()?));
                let arn = self.arn("rds-db", region, None, &format!("dbuser:*/{}", exactly(user)));
                self.add(&["rds-db:connect"], None, arn);
            }
            Source::Redis(_) | Source::Rabbitmq(_) | Source::Database(_) | Source::Http(_) => {}
        }
    }

    /// A service from before 2021 may have an ARN without its cluster.
    fn on_service(&mut self, action: &'static str, service: &EcsService) {
        self.on(&[action], "ecs", &service.resource_id());
        let short = self.arn("ecs", None, None, &format!("service/{}", service.name));
        self.if_in_cluster(action, &service.cluster, &short);
    }

    fn on_tasks(&mut self, actions: &[&'static str], cluster: &EcsName) {
        self.on(actions, "ecs", &format!("task/{cluster}/*"));
    }

    fn queue(&mut self, Sqs { queue, role, .. }: &Sqs) {
        if let Some(role) = role {
            return self.add(&["sts:AssumeRole"], None, exactly(role));
        }
        let arn = self.arn("sqs", queue.region.as_deref(), queue.account.as_deref(), &queue.name);
        if queue.url.is_none() {
            self.add(&["sqs:GetQueueUrl"], None, arn.clone());
        }
        self.add(&["sqs:GetQueueAttributes"], None, arn);
    }

    /// `guard` assumes no role, but a queue that the function reads through one is in that role's account.
    fn guarded_queue(&mut self, Sqs { queue, role, .. }: &Sqs) {
        let account = queue.account.as_deref().or(role.as_deref().and_then(|role| role.split(':').nth(4)));
        let arn = self.arn("sqs", queue.region.as_deref(), account, &queue.name);
        self.add(
            &[
                "sqs:GetQueueUrl",
                "sqs:GetQueueAttributes",
                "sqs:ReceiveMessage",
                "sqs:ChangeMessageVisibility",
                "sqs:DeleteMessage",
            ],
            None,
            arn,
        );
    }

    fn guarded_fleet(&mut self, fleet: &Fleet) {
        match fleet {
            Fleet::Asg(name) => {
                self.anywhere("autoscaling:DescribeAutoScalingInstances");
                self.anywhere("autoscaling:DescribeLifecycleHooks");
                self.on_group(
                    &[
                        "autoscaling:SetInstanceProtection",
                        "autoscaling:RecordLifecycleActionHeartbeat",
                        "autoscaling:CompleteLifecycleAction",
                    ],
                    name,
                );
            }
            Fleet::EcsService(service) => {
                self.cluster_tasks(&service.cluster, &["ecs:DescribeTasks", "ecs:UpdateTaskProtection"]);
                self.on_service("ecs:DescribeServices", service);
            }
            Fleet::EcsTasks(tasks) => self.on_tasks(&["ecs:DescribeTasks"], &tasks.cluster),
        }
    }

    fn tasks(&mut self, tasks: &EcsTasks) {
        self.on_tasks(&["ecs:StopTask"], &tasks.cluster);
        let definition = self.arn("ecs", None, None, &format!("task-definition/{}:*", tasks.family()));
        self.if_in_cluster("ecs:RunTask", &tasks.cluster, &definition);
        for role in &tasks.roles {
            let to_tasks = Some(("iam:PassedToService", "ecs-tasks.amazonaws.com".to_owned()));
            self.add(&["iam:PassRole"], to_tasks, exactly(role));
        }
    }

    /// Listing a cluster's tasks, and these actions on them.
    fn cluster_tasks(&mut self, cluster: &EcsName, actions: &[&'static str]) {
        self.if_in_cluster("ecs:ListTasks", cluster, "*");
        self.on_tasks(actions, cluster);
    }

    fn cluster(&mut self, config: &Config, cluster: &Cluster) {
        let (name, hosts) = (&cluster.cluster, format!("container-instance/{}/*", cluster.cluster));
        self.anywhere(READ_METRICS);
        self.anywhere(DESCRIBE_GROUPS);
        self.on(&["ecs:ListContainerInstances"], "ecs", &format!("cluster/{name}"));
        self.on(&["ecs:DescribeContainerInstances"], "ecs", &hosts);
        self.cluster_tasks(name, &["ecs:DescribeTasks"]);
        if !cluster.shadow {
            if !config.movable_tasks(cluster).is_empty() {
                self.on_tasks(&["ecs:StopTask"], name);
            }
            self.on(&["ecs:PutAttributes", "ecs:UpdateContainerInstancesState"], "ecs", &hosts);
            self.on_group(&["autoscaling:TerminateInstanceInAutoScalingGroup"], &cluster.asg);
        }
    }

    fn parameter_or_path(&mut self, place: &str) {
        let Some(path) = place.strip_suffix('/') else { return self.parameter(place) };
        for below in ["", "/*"] {
            self.on(&["ssm:GetParametersByPath"], "ssm", &format!("parameter{path}{below}"));
        }
    }

    fn parameter(&mut self, name: &str) {
        let name = without_selector(name);
        let parameter = match name.starts_with("arn:") {
            true => exactly(name),
            false => self.arn("ssm", None, None, &format!("parameter/{}", exactly(name.trim_start_matches('/')))),
        };
        self.add(&["ssm:GetParameter"], None, parameter);
        if let Some(secret) = name.strip_prefix("/aws/reference/secretsmanager/") {
            self.on(
                &["secretsmanager:GetSecretValue"],
                "secretsmanager",
                &format!("secret:{}-??????", exactly(secret)),
            );
        }
    }

    fn on_group(&mut self, actions: &[&'static str], name: &str) {
        self.on(actions, "autoscaling", &format!("autoScalingGroup:*:autoScalingGroupName/{}", exactly(name)));
    }

    fn on(&mut self, actions: &[&'static str], service: &str, resource: &str) {
        self.add(actions, None, self.arn(service, None, None, resource));
    }

    /// For the actions that IAM cannot narrow to a resource.
    fn anywhere(&mut self, action: &'static str) {
        self.add(&[action], None, "*".to_owned());
    }

    fn if_in_cluster(&mut self, action: &'static str, cluster: &EcsName, resource: &str) {
        let cluster = self.arn("ecs", None, None, &format!("cluster/{cluster}"));
        self.add(&[action], Some(("ecs:cluster", cluster)), resource.to_owned());
    }

    fn add(&mut self, actions: &[&'static str], condition: Condition, resource: String) {
        for action in actions {
            self.resources.entry((condition.clone(), action)).or_default().insert(resource.clone());
        }
    }

    fn arn(&self, service: &str, region: Option<&str>, account: Option<&str>, resource: &str) -> String {
        let [partition, own_region, own_account] = match self.scope {
            Scope::Stack => ["AWS::Partition", "AWS::Region", "AWS::AccountId"].map(stand_in),
            Scope::Given { region, account } => {
                [partition_of(region), region.unwrap_or("*"), account.unwrap_or("*")].map(str::to_owned)
            }
        };
        format!(
            "arn:{partition}:{service}:{}:{}:{resource}",
            region.unwrap_or(&own_region),
            account.unwrap_or(&own_account)
        )
    }

    /// Actions on the same resources share a statement.
    fn into_statements(self) -> Vec<Value> {
        let mut actions: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for ((condition, action), resources) in self.resources {
            actions.entry((condition, Vec::from_iter(resources))).or_default().push(action);
        }
        let statements = actions.iter().flat_map(|((condition, resources), actions)| {
            let longest = resources.iter().map(deployed_size).max().unwrap_or(1);
            resources.chunks((CHARACTERS_PER_STATEMENT / longest).max(1)).map(move |resources| {
                let mut statement = json!({"Effect": "Allow", "Action": actions, "Resource": resources});
                if let Some((key, wanted)) = condition {
                    let test = if *key == "ecs:cluster" { "ArnLike" } else { "StringEquals" };
                    statement["Condition"] = json!({test: {*key: wanted}});
                }
                statement
            })
        });
        statements.collect()
    }
}

/// A name that matches only itself: IAM's wildcards and variables are escaped.
fn exactly(name: &str) -> String {
    name.chars().map(|c| if "*?$".contains(c) { format!("${{{c}}}") } else { c.to_string() }).collect()
}

/// A version or a label, as in `/x:3`, is no part of a parameter's ARN.
fn without_selector(name: &str) -> &str {
    let own_colons = if name.starts_with("arn:") { 5 } else { 0 };
    name.rsplit_once(':')
        .filter(|(before, _)| before.matches(':').count() == own_colons)
        .map_or(name, |(before, _)| before)
}

/// IAM takes no wildcard for the partition.
fn partition_of(region: Option<&str>) -> &'static str {
    let partitions = [
        ("cn-", "aws-cn"),
        ("us-gov-", "aws-us-gov"),
        ("eusc-", "aws-eusc"),
        ("us-iso-", "aws-iso"),
        ("us-isob-", "aws-iso-b"),
        ("eu-isoe-", "aws-iso-e"),
        ("us-isof-", "aws-iso-f"),
    ];
    let found = partitions.into_iter().find(|(prefix, _)| region.is_some_and(|region| region.starts_with(prefix)));
    found.map_or("aws", |(_, partition)| partition)
}
