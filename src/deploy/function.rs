//! The function, its role, its log and its alarms.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::iam::{self, Scope};
use super::settings::Delivery;

use super::template::{SPLIT, Template, deployed_size, merged, notify};
use crate::config::Config;

/// A managed policy holds 6,144 characters and a role ten of them, one being for the VPC.
pub(super) const POLICY_CHARACTERS: usize = 6000;
const MOST_MANAGED_POLICIES: usize = 9;

/// Whether the function's code is a checkout for `sam build` to compile, and not a zip.
pub fn is_source(code: &str) -> bool {
    !code.starts_with("s3://") && !code.ends_with(".zip")
}

pub fn add(template: &mut Template, config: &Config, settings: Delivery, code: &str, arm64: bool) -> Result<()> {
    let mut optional =
        |id, kind, about| template.parameter(id, json!({"Type": kind, "Default": "", "Description": about}));
    optional("AlarmTopicArn", "String", "An SNS topic for the alarms to notify, if any");
    let subnets =
        optional("SubnetIds", "CommaDelimitedList", "Private subnets, if the function must reach a broker in a VPC");
    let groups = optional("SecurityGroupIds", "CommaDelimitedList", "The function's security groups in that VPC");

    let log = template.resource("Log", "AWS::Logs::LogGroup", json!({"RetentionInDays": 30}));
    add_role(template, config, settings.parameters.as_deref())?;
    // A tick is worthless a minute later.
    let no_retry = json!({"MaximumRetryAttempts": 0, "MaximumEventAgeInSeconds": 60});
    let function = json!({
        "CodeUri": code,
        "Runtime": "provided.al2023",
        "Handler": "bootstrap",
        "Architectures": [if arm64 { "arm64" } else { "x86_64" }],
        "MemorySize": 128,
        "Timeout": 59,
        "Role": {"Fn::GetAtt": ["Role", "Arn"]},
        "LoggingConfig": {"LogGroup": log, "LogFormat": "JSON"},
        "VpcConfig": {"Fn::If": ["InVpc", {"SubnetIds": subnets, "SecurityGroupIds": groups}, {"Ref": "AWS::NoValue"}]},
        "Environment": {"Variables": settings.variables},
        "EventInvokeConfig": no_retry,
        "Events": {"EachMinute": {"Type": "Schedule", "Properties": {
            "Schedule": "rate(1 minute)",
            "RetryPolicy": no_retry,
        }}},
    });
    let function = template.resource("Function", "AWS::Serverless::Function", function);
    if is_source(code) {
        let build = json!({"BuildMethod": "rust-cargolambda", "BuildProperties": {"Binary": "backlog-scaler-lambda"}});
        template.resources["Function"]["Metadata"] = build;
    }
    if !settings.ids.is_empty() {
        template.resources["Function"]["DependsOn"] = settings.ids.into();
    }
    add_alarms(template, &function);
    Ok(())
}

fn add_role(template: &mut Template, config: &Config, parameters: Option<&str>) -> Result<()> {
    let logging = json!({
        "Effect": "Allow",
        "Action": ["logs:CreateLogStream", "logs:PutLogEvents"],
        "Resource": [{"Fn::GetAtt": ["Log", "Arn"]}],
    });
    let mut policies = vec![vec![logging]];
    for statement in iam::statements(config, Scope::Stack, parameters) {
        let fits = |policy: &Vec<Value>| {
            policy.iter().chain([&statement]).map(deployed_size).sum::<usize>() <= POLICY_CHARACTERS
        };
        match policies.iter().position(fits) {
            Some(place) => policies[place].push(statement),
            None => policies.push(vec![statement]),
        }
    }
    let inline = iam::policy(policies.remove(0));
    ensure!(policies.len() <= MOST_MANAGED_POLICIES, "the permissions are past IAM's limits for one role; {SPLIT}");

    let vpc_access = "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole";
    let mut managed = vec![json!({"Fn::If": ["InVpc", {"Fn::Sub": vpc_access}, {"Ref": "AWS::NoValue"}]})];
    for (statements, number) in policies.into_iter().zip(1..) {
        let properties = json!({"PolicyDocument": iam::policy(statements)});
        managed.push(template.resource(&format!("MorePermissions{number}"), "AWS::IAM::ManagedPolicy", properties));
    }
    let trust =
        json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "lambda.amazonaws.com"}});
    let role = json!({
        "AssumeRolePolicyDocument": iam::policy(vec![trust]),
        "ManagedPolicyArns": managed,
        "Policies": [{"PolicyName": "backlog-scaler", "PolicyDocument": inline}],
    });
    template.resource("Role", "AWS::IAM::Role", role);
    Ok(())
}

fn add_alarms(template: &mut Template, function: &Value) {
    let common = json!({
        "Namespace": "AWS/Lambda",
        "Dimensions": [{"Name": "FunctionName", "Value": function}],
        "Statistic": "Sum",
        "Period": 60,
        "EvaluationPeriods": 5,
        "Threshold": 1,
        "AlarmActions": notify(),
    });
    let errors = json!({
        "AlarmDescription": "A scaler keeps failing. `backlog-scaler status` names it, and the fix.",
        "MetricName": "Errors",
        "DatapointsToAlarm": 3,
        "ComparisonOperator": "GreaterThanOrEqualToThreshold",
        "TreatMissingData": "notBreaching",
    });
    let silence = json!({
        "AlarmDescription": "The function is not running, so nothing scales.",
        "MetricName": "Invocations",
        "ComparisonOperator": "LessThanThreshold",
        "TreatMissingData": "breaching",
    });
    template.resource("ErrorsAlarm", "AWS::CloudWatch::Alarm", merged(errors, common.clone()));
    template.resource("SilenceAlarm", "AWS::CloudWatch::Alarm", merged(silence, common));
}
