//! A [`Template`] as Terraform: the same resources, said in the AWS provider's words.

use anyhow::{Result, bail};
use serde_json::Value;

use super::hcl::{self, Block, snake};
use super::template::{Template, notify};

const PREAMBLE: &str = r#"# backlog-scaler, as written by `backlog-scaler stack`.
#
# If Terraform also manages a fleet, have it leave the size alone, or each apply will reset it:
#   lifecycle { ignore_changes = [desired_capacity] }  # aws_autoscaling_group
#   lifecycle { ignore_changes = [desired_count] }     # aws_ecs_service
# The same goes for the target of a policy that `retarget` changes; those below already do.

terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 6.0"
    }
  }
}

data "aws_partition" "current" {}
data "aws_region" "current" {}
data "aws_caller_identity" "current" {}

locals {
  partition = data.aws_partition.current.partition
  region    = data.aws_region.current.region
  account   = data.aws_caller_identity.current.account_id
  in_vpc    = length(var.subnet_ids) > 0
}"#;

/// Each type's name in the provider, and the attribute that `Ref` stands for.
const TYPES: [(&str, &str, &str); 11] = [
    ("AWS::Logs::LogGroup", "aws_cloudwatch_log_group", "name"),
    ("AWS::IAM::Role", "aws_iam_role", "name"),
    ("AWS::IAM::ManagedPolicy", "aws_iam_policy", "arn"),
    ("AWS::Serverless::Function", "aws_lambda_function", "function_name"),
    ("AWS::CloudWatch::Alarm", "aws_cloudwatch_metric_alarm", "alarm_name"),
    ("AWS::CloudWatch::Dashboard", "aws_cloudwatch_dashboard", "dashboard_name"),
    ("AWS::AutoScaling::ScalingPolicy", "aws_autoscaling_policy", "arn"),
    ("AWS::AutoScaling::LifecycleHook", "aws_autoscaling_lifecycle_hook", "name"),
    ("AWS::ApplicationAutoScaling::ScalableTarget", "aws_appautoscaling_target", "resource_id"),
    ("AWS::ApplicationAutoScaling::ScalingPolicy", "aws_appautoscaling_policy", "arn"),
    ("AWS::SSM::Parameter", "aws_ssm_parameter", "name"),
];

/// The types that take tags.
const TAGGED: [&str; 8] = [
    "aws_appautoscaling_target",
    "aws_cloudwatch_event_rule",
    "aws_cloudwatch_log_group",
    "aws_cloudwatch_metric_alarm",
    "aws_iam_policy",
    "aws_iam_role",
    "aws_lambda_function",
    "aws_ssm_parameter",
];

pub fn render(template: &Template) -> Result<String> {
    let name = Block::new("variable \"name\"")
        .set("description", hcl::string("The function's name, and the start of all others"));
    let tags = Block::new("variable \"tags\"").set("description", hcl::string("For every resource that takes tags"));
    let mut blocks = vec![
        name.set("type", "string").set("default", hcl::string("backlog-scaler")),
        tags.set("type", "map(string)").set("default", "{}"),
    ];
    blocks.extend(template.parameters.iter().map(|(id, definition)| variable(id, definition)));
    for (id, resource) in &template.resources {
        blocks.extend(Translator(template).resource(id, resource)?.into_iter().map(tagged));
    }
    blocks.push(Block::new("output \"function_name\"").set("value", "aws_lambda_function.function.function_name"));
    // The other outputs are names that only CloudFormation chooses.
    for (id, output) in template.outputs.iter().filter(|(_, output)| output["Value"].get("Ref").is_some()) {
        let block = Block::new(format!("output \"{}\"", snake(id)));
        let block = block.set("description", hcl::string(text(&output["Description"])));
        blocks.push(block.set("value", Translator(template).expression(&output["Value"])));
    }
    Ok(blocks.iter().fold(PREAMBLE.to_owned(), |text, block| format!("{text}\n\n{block}")))
}

fn tagged(block: Block) -> Block {
    if TAGGED.iter().any(|kind| block.is_resource(kind)) { block.set("tags", "var.tags") } else { block }
}

fn variable(id: &str, definition: &Value) -> Block {
    let (kind, empty) = match definition["Type"].as_str() {
        Some("CommaDelimitedList") => ("list(string)", "[]"),
        Some("Number") => ("number", "0"),
        _ => ("string", "\"\""),
    };
    let block = Block::new(format!("variable \"{}\"", snake(id)))
        .set("description", hcl::string(text(&definition["Description"])));
    match (definition.get("Default"), definition.get("NoEcho")) {
        (Some(_), _) => block.set("type", kind).set("default", empty),
        (None, Some(_)) => block.set("type", kind).set("sensitive", true),
        (None, None) => block.set("type", kind),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn resource(kind: &str, name: &str) -> Block {
    Block::new(format!("resource \"{kind}\" \"{name}\""))
}

/// For IAM and dashboards, whose names all regions of an account share.
fn global_name(suffix: &str) -> String {
    let suffix = if suffix.is_empty() { String::new() } else { format!("-{}", suffix.replace('_', "-")) };
    format!("\"${{var.name}}-${{local.region}}{suffix}\"")
}

struct Translator<'a>(&'a Template);

impl Translator<'_> {
    /// A resource's type and name in Terraform, and its `Ref` attribute.
    fn address(&self, id: &str) -> Option<(&'static str, String, &'static str)> {
        let kind = &self.0.resources.get(id)?["Type"];
        TYPES.iter().find(|(theirs, ..)| kind == theirs).map(|&(_, ours, attribute)| (ours, snake(id), attribute))
    }

    fn resource(&self, id: &str, definition: &Value) -> Result<Vec<Block>> {
        let Some((kind, name, _)) = self.address(id) else { bail!("{} has no form in Terraform", definition["Type"]) };
        let (block, properties) = (resource(kind, &name), &definition["Properties"]);
        let own_name = format!("\"${{var.name}}-{}\"", name.replace('_', "-"));
        let block = match kind {
            "aws_iam_role" => return Ok(self.role(block, properties)),
            "aws_lambda_function" => return Ok(self.function(block, definition)),
            "aws_iam_policy" => {
                return Ok(vec![
                    block.set("name", global_name(&name)).set("policy", self.json(&properties["PolicyDocument"])),
                ]);
            }
            "aws_cloudwatch_log_group" => block.set("name", "\"/aws/lambda/${var.name}\""),
            "aws_cloudwatch_metric_alarm" => block.set("alarm_name", own_name),
            "aws_cloudwatch_dashboard" => block.set("dashboard_name", global_name("")),
            "aws_autoscaling_policy" => {
                block.set("name", self.0.retargeted.get(id).map_or(own_name, |name| hcl::string(name)))
            }
            _ => block,
        };
        let block = self.properties(kind, block, properties);
        let tracking = ["TargetTrackingConfiguration", "TargetTrackingScalingPolicyConfiguration"];
        let moved =
            tracking.into_iter().find(|key| properties.get(key).is_some() && self.0.retargeted.contains_key(id));
        let ignored =
            moved.map(|key| Block::new("lifecycle").set("ignore_changes", format!("[{}[0].target_value]", snake(key))));
        Ok(vec![ignored.into_iter().fold(block, Block::with)])
    }

    /// The provider's names are CloudFormation's in another case, but for these.
    fn properties(&self, kind: &str, block: Block, properties: &Value) -> Block {
        let each = |block: Block, header: &str, list: &Value| {
            items(list).iter().fold(block, |block, item| block.with(self.properties(kind, Block::new(header), item)))
        };
        properties.as_object().into_iter().flatten().fold(block, |block, (key, value)| match (key.as_str(), kind) {
            ("Dimensions", "aws_cloudwatch_metric_alarm") => {
                let pairs =
                    items(value).iter().map(|pair| (text(&pair["Name"]).to_owned(), self.expression(&pair["Value"])));
                block.set("dimensions", hcl::object(pairs))
            }
            ("Dimensions", "aws_autoscaling_policy") => each(block, "metric_dimension", value),
            ("Dimensions", _) => each(block, "dimensions", value),
            // An alarm is made with or without a topic, since `count` cannot wait for one that the same apply makes.
            ("AlarmActions", _) if value[0]["Ref"] == "AlarmTopicArn" => {
                block.set("alarm_actions", self.expression(&notify()))
            }
            ("Metrics", _) => each(block, "metric_query", value),
            ("StepAdjustments", _) => each(block, "step_adjustment", value),
            ("MetricStat", _) => block.with(self.properties(kind, Block::new("metric"), value)),
            ("Metric", _) => self.properties(kind, block, value),
            ("AutoScalingGroupName", _) => block.set("autoscaling_group_name", self.expression(value)),
            ("PolicyName" | "LifecycleHookName", _) => block.set("name", self.expression(value)),
            ("Value", "aws_ssm_parameter") => block.set("insecure_value", self.expression(value)),
            ("ScalingTargetId", _) => {
                let target = format!("aws_appautoscaling_target.{}", snake(text(&value["Ref"])));
                let fields = ["service_namespace", "resource_id", "scalable_dimension"];
                fields.into_iter().fold(block, |block, field| block.set(field, format!("{target}.{field}")))
            }
            _ if value.is_object() && self.intrinsic(value).is_none() => {
                block.with(self.properties(kind, Block::new(snake(key)), value))
            }
            _ => block.set(&snake(key), self.expression(value)),
        })
    }

    fn role(&self, block: Block, role: &Value) -> Vec<Block> {
        let block =
            block.set("name", global_name("")).set("assume_role_policy", self.json(&role["AssumeRolePolicyDocument"]));
        let inline =
            resource("aws_iam_role_policy", "role").set("name", self.expression(&role["Policies"][0]["PolicyName"]));
        let inline = inline
            .set("role", "aws_iam_role.role.name")
            .set("policy", self.json(&role["Policies"][0]["PolicyDocument"]));
        let attachments = items(&role["ManagedPolicyArns"]).iter().map(|policy| {
            let (block, arn) = match policy.get("Fn::If") {
                Some(choice) => {
                    (resource("aws_iam_role_policy_attachment", "vpc").set("count", "local.in_vpc ? 1 : 0"), &choice[1])
                }
                None => (resource("aws_iam_role_policy_attachment", &snake(text(&policy["Ref"]))), policy),
            };
            block.set("role", "aws_iam_role.role.name").set("policy_arn", self.expression(arn))
        });
        [block, inline].into_iter().chain(attachments).collect()
    }

    /// With what SAM would add for its schedule.
    fn function(&self, block: Block, definition: &Value) -> Vec<Block> {
        let function = &definition["Properties"];
        let (code, schedule) = (text(&function["CodeUri"]), &function["Events"]["EachMinute"]["Properties"]);
        let block = block.set("function_name", "var.name");
        let (block, variable) = match code.strip_prefix("s3://").and_then(|path| path.split_once('/')) {
            Some((bucket, key)) => (block.set("s3_bucket", hcl::string(bucket)).set("s3_key", hcl::string(key)), None),
            None => {
                let variable = Block::new("variable \"code\"").set("description", hcl::string("The function's zip"));
                let block = block.set("filename", "var.code").set("source_code_hash", "filebase64sha256(var.code)");
                (block, Some(variable.set("type", "string").set("default", hcl::string(code))))
            }
        };
        let plain = ["Runtime", "Handler", "Architectures", "MemorySize", "Timeout", "Role"];
        let block = plain.into_iter().fold(block, |block, key| block.set(&snake(key), self.expression(&function[key])));
        let parameters =
            items(&definition["DependsOn"]).iter().map(|id| format!("aws_ssm_parameter.{}", snake(text(id))));
        let first = ["aws_iam_role_policy.role", "aws_iam_role_policy_attachment.vpc"].map(str::to_owned);
        let network = Block::new("content")
            .set("subnet_ids", "var.subnet_ids")
            .set("security_group_ids", "var.security_group_ids");
        let block = block
            .set("depends_on", hcl::list(first.into_iter().chain(parameters).collect()))
            .with(Block::new("environment").set("variables", self.expression(&function["Environment"]["Variables"])))
            .with(self.properties("", Block::new("logging_config"), &function["LoggingConfig"]))
            .with(Block::new("dynamic \"vpc_config\"").set("for_each", "local.in_vpc ? [1] : []").with(network));

        let (name, rule) = ("aws_lambda_function.function.function_name", "aws_cloudwatch_event_rule.each_minute");
        let invocation = resource("aws_lambda_function_event_invoke_config", "function").set("function_name", name);
        let rest = [
            block,
            self.properties("", invocation, &function["EventInvokeConfig"]),
            resource("aws_cloudwatch_event_rule", "each_minute")
                .set("name", "var.name")
                .set("schedule_expression", &schedule["Schedule"]),
            resource("aws_cloudwatch_event_target", "each_minute")
                .set("rule", format!("{rule}.name"))
                .set("arn", "aws_lambda_function.function.arn")
                .with(self.properties("", Block::new("retry_policy"), &schedule["RetryPolicy"])),
            resource("aws_lambda_permission", "each_minute")
                .set("function_name", name)
                .set("action", hcl::string("lambda:InvokeFunction"))
                .set("principal", hcl::string("events.amazonaws.com"))
                .set("source_arn", format!("{rule}.arn")),
        ];
        variable.into_iter().chain(rest).collect()
    }

    fn json(&self, document: &Value) -> String {
        format!("jsonencode({})", self.expression(document))
    }

    fn expression(&self, value: &Value) -> String {
        self.intrinsic(value).unwrap_or_else(|| match value {
            Value::String(text) => lines(text.split_inclusive('\n').map(hcl::literal)),
            Value::Array(items) => hcl::list(items.iter().map(|item| self.expression(item)).collect()),
            Value::Object(entries) => {
                hcl::object(entries.iter().map(|(key, value)| (key.clone(), self.expression(value))))
            }
            other => other.to_string(),
        })
    }

    fn intrinsic(&self, value: &Value) -> Option<String> {
        let (function, input) = value.as_object()?.iter().next()?;
        Some(match function.as_str() {
            "Ref" => self.reference(text(input)),
            "Fn::GetAtt" if input[0] == "Log" => "\"${aws_cloudwatch_log_group.log.arn}:*\"".to_owned(),
            "Fn::GetAtt" => self.reference(&format!("{}.{}", text(&input[0]), text(&input[1]))),
            "Fn::Sub" => lines(text(input).split_inclusive('\n').map(|line| self.substituted(line))),
            // The only other condition, the VPC's, decides whole blocks.
            "Fn::If" => "compact([var.alarm_topic_arn])".to_owned(),
            _ => return None,
        })
    }

    fn reference(&self, name: &str) -> String {
        let (id, attribute) = name.split_once('.').map_or((name, None), |(id, attribute)| (id, Some(attribute)));
        match (id, self.address(id)) {
            ("AWS::Partition", _) => "local.partition".to_owned(),
            ("AWS::Region", _) => "local.region".to_owned(),
            ("AWS::AccountId", _) => "local.account".to_owned(),
            ("AWS::StackName", _) => "var.name".to_owned(),
            (_, Some((kind, name, usual))) => {
                format!(
                    "{kind}.{name}.{}",
                    attribute.map_or(usual, |attribute| if attribute == "Arn" { "arn" } else { "name" })
                )
            }
            (_, None) => format!("var.{}", snake(id)),
        }
    }

    fn substituted(&self, pattern: &str) -> String {
        let mut parts = pattern.split("${");
        let first = hcl::literal(parts.next().unwrap_or_default());
        parts.fold(first, |done, part| match (part.strip_prefix('!'), part.split_once('}')) {
            (None, Some((name, rest))) => format!("{done}${{{}}}{}", self.reference(name), hcl::literal(rest)),
            (escaped, _) => done + &hcl::literal(&format!("${{{}", escaped.unwrap_or(part))),
        })
    }
}

/// Escaped lines as one string. A heredoc would have its own rules for indentation and escapes.
fn lines(escaped: impl Iterator<Item = String>) -> String {
    let mut quoted: Vec<_> = escaped.map(|line| format!("\"{line}\"")).collect();
    if quoted.len() > 1 {
        format!("join(\"\", {})", hcl::list(quoted))
    } else {
        quoted.pop().unwrap_or_else(|| hcl::string(""))
    }
}
