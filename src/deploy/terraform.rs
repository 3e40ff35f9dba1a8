//! A [`Template`] as Terraform: the same resources, said in the AWS provider's words.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::hcl::{self, Block, snake};
use super::template::{Template, notify};
use crate::config::reference::spelled;

const PREAMBLE: &str = r#"# backlog-scaler, as written by `backlog-scaler stack`.
#
# If Terraform also manages a fleet, have it leave the size alone, or each apply will reset it:
#   lifecycle { ignore_changes = [desired_capacity] }  # aws_autoscaling_group
#   lifecycle { ignore_changes = [desired_count] }     # aws_ecs_service
# The same goes for the target of a policy that `retarget` changes; those below already do.
#
# The provider cannot give an alarm a warm-up, so the silence and health alarms may fire before the first tick.
# To keep that quiet, set alarm_topic_arn in a second apply.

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
}

variable "name" {
  description = "The function's name, and the start of all others"
  type        = string
  default     = "backlog-scaler"
}

variable "tags" {
  description = "For every resource that takes tags"
  type        = map(string)
  default     = {}
}

output "function_name" {
  value = aws_lambda_function.function.function_name
}"#;

/// Each type's name in the provider, the attribute that `Ref` stands for, and whether it takes tags.
const TYPES: [(&str, &str, &str, bool); 11] = [
    ("AWS::Logs::LogGroup", "aws_cloudwatch_log_group", "name", true),
    ("AWS::IAM::Role", "aws_iam_role", "name", true),
    ("AWS::IAM::ManagedPolicy", "aws_iam_policy", "arn", true),
    ("AWS::Serverless::Function", "aws_lambda_function", "function_name", true),
    ("AWS::CloudWatch::Alarm", "aws_cloudwatch_metric_alarm", "alarm_name", true),
    ("AWS::CloudWatch::Dashboard", "aws_cloudwatch_dashboard", "dashboard_name", false),
    ("AWS::AutoScaling::ScalingPolicy", "aws_autoscaling_policy", "arn", false),
    ("AWS::AutoScaling::LifecycleHook", "aws_autoscaling_lifecycle_hook", "name", false),
    ("AWS::ApplicationAutoScaling::ScalableTarget", "aws_appautoscaling_target", "resource_id", true),
    ("AWS::ApplicationAutoScaling::ScalingPolicy", "aws_appautoscaling_policy", "arn", false),
    ("AWS::SSM::Parameter", "aws_ssm_parameter", "name", true),
];

/// The function's schedule, which SAM would add, and its access to a VPC.
const AROUND_THE_FUNCTION: &str = r#"resource "aws_cloudwatch_event_rule" "each_minute" {
  name                = var.name
  schedule_expression = "rate(1 minute)"
  tags                = var.tags
}

resource "aws_cloudwatch_event_target" "each_minute" {
  rule = aws_cloudwatch_event_rule.each_minute.name
  arn  = aws_lambda_function.function.arn

  retry_policy {
    maximum_retry_attempts       = aws_lambda_function_event_invoke_config.function.maximum_retry_attempts
    maximum_event_age_in_seconds = aws_lambda_function_event_invoke_config.function.maximum_event_age_in_seconds
  }
}

resource "aws_lambda_permission" "each_minute" {
  function_name = aws_lambda_function.function.function_name
  action        = "lambda:InvokeFunction"
  principal     = "events.amazonaws.com"
  source_arn    = aws_cloudwatch_event_rule.each_minute.arn
}

resource "aws_iam_role_policy_attachment" "vpc" {
  count      = local.in_vpc ? 1 : 0
  role       = aws_iam_role.role.name
  policy_arn = "arn:${local.partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"
}"#;

/// The module's own variables, and the names that Terraform keeps for itself.
const TAKEN: &str = "name tags code source version providers count for_each lifecycle depends_on locals";

pub fn render(template: &Template) -> Result<String> {
    let mut blocks = Vec::new();
    for (id, definition) in &template.parameters {
        ensure!(TAKEN.split(' ').all(|taken| taken != snake(id)), "Terraform has its own {id}; rename `${{{id}}}`");
        blocks.push(variable(id, definition));
    }
    for (id, resource) in &template.resources {
        template.translate(id, resource, &mut blocks)?;
    }
    // The other outputs are names that only CloudFormation chooses.
    for (id, output) in template.outputs.iter().filter(|(_, output)| output["Value"].get("Ref").is_some()) {
        let block = Block::new(format!("output \"{}\"", snake(id)));
        let block = block.set("description", hcl::string(text(&output["Description"])));
        blocks.push(block.set("value", template.expression(&output["Value"])));
    }
    let blocks: String = blocks.iter().map(|block| format!("{block}\n\n")).collect();
    Ok(format!("{PREAMBLE}\n\n{blocks}{AROUND_THE_FUNCTION}"))
}

fn variable(id: &str, definition: &Value) -> Block {
    let kind = match text(&definition["Type"]) {
        "CommaDelimitedList" => "list(string)",
        "Number" => "number",
        _ => "string",
    };
    let (name, about) = (snake(id), hcl::string(text(&definition["Description"])));
    let block = Block::new(format!("variable \"{name}\"")).set("description", &about).set("type", kind);
    match (definition.get("Default"), definition.get("NoEcho"), definition.get("AllowedPattern")) {
        (Some(usual), ..) if kind == "string" => block.set("default", hcl::string(text(usual))),
        (Some(_), ..) => block.set("default", "[]"),
        (_, Some(_), _) => block.set("sensitive", true),
        (.., Some(pattern)) => {
            let fits = format!("can(regex({pattern}, var.{name}))");
            block.with(Block::new("validation").set("condition", fits).set("error_message", about))
        }
        _ => block,
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A single item stands for a list of one.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The provider's names are CloudFormation's in another case, but for these.
fn renamed(key: &str, kind: &str) -> String {
    snake(match (key, kind) {
        ("Dimensions", "aws_autoscaling_policy") => "MetricDimension",
        ("Metrics", _) => "MetricQuery",
        ("MetricStat", _) => "Metric",
        ("StepAdjustments", _) => "StepAdjustment",
        ("AutoScalingGroupName", _) => "AutoscalingGroupName",
        ("PolicyName" | "LifecycleHookName", _) => "Name",
        ("Value", "aws_ssm_parameter") => "InsecureValue",
        _ => key,
    })
}

fn resource(kind: &str, name: &str) -> Block {
    Block::new(format!("resource \"{kind}\" \"{name}\""))
}

/// For IAM and dashboards, whose names all regions of an account share.
const GLOBAL_NAME: &str = r#""${var.name}-${local.region}""#;

impl Template {
    /// A resource's row in [`TYPES`].
    fn kind(&self, id: &str) -> Option<(&str, &str, &str, bool)> {
        let kind = &self.resources.get(id)?["Type"];
        TYPES.into_iter().find(|(theirs, ..)| kind == theirs)
    }

    /// Adds its block to `blocks`, after those that only Terraform needs for it.
    fn translate(&self, id: &str, definition: &Value, blocks: &mut Vec<Block>) -> Result<()> {
        let Some((_, kind, _, takes_tags)) = self.kind(id) else { bail!("{id} has no form in Terraform") };
        let (name, properties) = (snake(id), &definition["Properties"]);
        let (block, own_name) = (resource(kind, &name), format!("\"${{var.name}}-{}\"", name.replace('_', "-")));
        let retargeted = self.retargeted.get(id);
        let named = |key, name: &str| self.properties(kind, resource(kind, &snake(id)).set(key, name), properties);
        let mut block = match kind {
            "aws_iam_role" => self.role(block, properties, blocks),
            "aws_lambda_function" => self.function(block, definition, blocks),
            "aws_iam_policy" => named("name", &own_name.replace("}-", "}-${local.region}-")),
            "aws_cloudwatch_log_group" => named("name", "\"/aws/lambda/${var.name}\""),
            "aws_cloudwatch_metric_alarm" => named("alarm_name", &own_name),
            "aws_cloudwatch_dashboard" => named("dashboard_name", GLOBAL_NAME),
            "aws_autoscaling_policy" => named("name", &retargeted.map_or(own_name, |name| hcl::string(name))),
            _ => self.properties(kind, block, properties),
        };
        for key in ["TargetTrackingConfiguration", "TargetTrackingScalingPolicyConfiguration"] {
            if retargeted.and(properties.get(key)).is_some() {
                block = block
                    .with(Block::new("lifecycle").set("ignore_changes", format!("[{}[0].target_value]", snake(key))));
            }
        }
        blocks.push(if takes_tags { block.set("tags", "var.tags") } else { block });
        Ok(())
    }

    /// An object, or each object in a list, becomes a nested block.
    fn properties(&self, kind: &str, block: Block, properties: &Value) -> Block {
        properties.as_object().into_iter().flatten().fold(block, |block, (key, value)| match (key.as_str(), kind) {
            ("Dimensions", "aws_cloudwatch_metric_alarm") => {
                let pairs =
                    items(value).iter().map(|pair| (text(&pair["Name"]).to_owned(), self.expression(&pair["Value"])));
                block.set("dimensions", hcl::object(pairs))
            }
            // An alarm is made with or without a topic, since `count` cannot wait for one that the same apply makes.
            ("AlarmActions", _) if value[0]["Ref"] == "AlarmTopicArn" => {
                block.set("alarm_actions", self.expression(&notify()))
            }
            ("WarmUpConfiguration", _) => block,
            ("PolicyDocument", _) => block.set("policy", self.json(value)),
            ("Metric", _) => self.properties(kind, block, value),
            ("ScalingTargetId", _) => {
                let target = format!("aws_appautoscaling_target.{}", snake(text(&value["Ref"])));
                let fields = ["service_namespace", "resource_id", "scalable_dimension"];
                fields.into_iter().fold(block, |block, field| block.set(field, format!("{target}.{field}")))
            }
            _ if items(value).iter().any(|item| item.is_object() && self.intrinsic(item).is_none()) => {
                let nested = |item| self.properties(kind, Block::new(renamed(key, kind)), item);
                items(value).iter().map(nested).fold(block, Block::with)
            }
            _ => block.set(&renamed(key, kind), self.expression(value)),
        })
    }

    fn role(&self, block: Block, role: &Value, blocks: &mut Vec<Block>) -> Block {
        let of_role = |kind, name: &str| resource(kind, name).set("role", "aws_iam_role.role.name");
        blocks.push(self.properties("", of_role("aws_iam_role_policy", "role"), &role["Policies"][0]));
        for id in items(&role["ManagedPolicyArns"]).iter().filter_map(|policy| policy["Ref"].as_str()) {
            blocks.push(of_role("aws_iam_role_policy_attachment", &snake(id)).set("policy_arn", self.reference(id)));
        }
        block.set("name", GLOBAL_NAME).set("assume_role_policy", self.json(&role["AssumeRolePolicyDocument"]))
    }

    fn function(&self, block: Block, definition: &Value, blocks: &mut Vec<Block>) -> Block {
        let function = &definition["Properties"];
        let invocation = resource("aws_lambda_function_event_invoke_config", "function");
        let invocation = invocation.set("function_name", self.reference("Function"));
        blocks.push(self.properties("", invocation, &function["EventInvokeConfig"]));

        let (code, block) = (text(&function["CodeUri"]), block.set("function_name", "var.name"));
        let block = match code.strip_prefix("s3://").and_then(|path| path.split_once('/')) {
            Some((bucket, key)) => block.set("s3_bucket", hcl::string(bucket)).set("s3_key", hcl::string(key)),
            None => {
                blocks.push(variable("Code", &json!({"Description": "The function's zip", "Default": code})));
                block.set("filename", "var.code").set("source_code_hash", "filebase64sha256(var.code)")
            }
        };
        let plain = ["Runtime", "Handler", "Architectures", "MemorySize", "Timeout", "Role"];
        let block = plain.into_iter().fold(block, |block, key| block.set(&snake(key), self.expression(&function[key])));
        let parameters = items(&definition["DependsOn"])
            .iter()
            .filter_map(Value::as_str)
            .map(|id| format!("aws_ssm_parameter.{}", snake(id)));
        let first = ["aws_iam_role_policy.role", "aws_iam_role_policy_attachment.vpc"].map(str::to_owned);
        let network = Block::new("content")
            .set("subnet_ids", "var.subnet_ids")
            .set("security_group_ids", "var.security_group_ids");
        block
            .set("depends_on", hcl::list(first.into_iter().chain(parameters).collect()))
            .with(Block::new("environment").set("variables", self.expression(&function["Environment"]["Variables"])))
            .with(self.properties("", Block::new("logging_config"), &function["LoggingConfig"]))
            .with(Block::new("dynamic \"vpc_config\"").set("for_each", "local.in_vpc ? [1] : []").with(network))
    }

    fn json(&self, document: &Value) -> String {
        format!("jsonencode({})", self.expression(document))
    }

    fn expression(&self, value: &Value) -> String {
        self.intrinsic(value).unwrap_or_else(|| match value {
            Value::String(text) => self.lines(text),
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
            // The only other condition, the VPC's, decides whole blocks.
            "Fn::If" => "compact([var.alarm_topic_arn])".to_owned(),
            _ => return None,
        })
    }

    fn reference(&self, name: &str) -> String {
        let (id, attribute) = name.split_once('.').unwrap_or((name, ""));
        match (id, self.kind(id), attribute) {
            ("AWS::Partition", ..) => "local.partition".to_owned(),
            ("AWS::Region", ..) => "local.region".to_owned(),
            ("AWS::AccountId", ..) => "local.account".to_owned(),
            ("AWS::StackName", ..) => "var.name".to_owned(),
            (_, Some((_, kind, usual, _)), "") => format!("{kind}.{}.{usual}", snake(id)),
            (_, Some((_, kind, ..)), _) => {
                format!("{kind}.{}.{}", snake(id), snake(attribute.trim_start_matches("Policy")))
            }
            (_, None, _) => format!("var.{}", snake(id)),
        }
    }

    /// A string, joined from its lines. A heredoc would have its own rules for indentation and escapes.
    fn lines(&self, text: &str) -> String {
        let quote = |line| spelled(&hcl::string(line), |name| self.reference(name));
        match text.trim_end_matches('\n').contains('\n') {
            true => format!("join(\"\", {})", hcl::list(text.split_inclusive('\n').map(quote).collect())),
            false => quote(text),
        }
    }
}
