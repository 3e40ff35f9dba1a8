//! Finding a deployed function, and its settings.

use std::collections::HashMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;

use super::ec2::find_text;
use super::request::Request;
use crate::io::Services;
use crate::model::{Failure, Result};

const FUNCTIONS: &str = "2015-03-31/functions";
const GET: &str = "lambda:GetFunctionConfiguration";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Not `Debug`, since its variables may hold secrets.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Function {
    #[serde(rename = "FunctionName")]
    pub name: String,
    runtime: Option<String>,
    #[serde(default)]
    environment: Value,
    #[serde(default)]
    logging_config: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    functions: Vec<Function>,
    next_marker: Option<String>,
}

impl Function {
    pub fn variables(&self) -> Result<HashMap<String, String>> {
        if !self.environment["Error"].is_null() {
            let fix = "Allow kms:Decrypt on its key, or pass --config";
            return Err(Failure::new(GET, &self.name, "its variables cannot be decrypted", fix));
        }
        Ok(HashMap::deserialize(&self.environment["Variables"]).unwrap_or_default())
    }

    pub fn log_group(&self) -> String {
        self.logging_config["LogGroup"].as_str().map_or_else(|| format!("/aws/lambda/{}", self.name), str::to_owned)
    }
}

impl Services {
    pub async fn function(&self, name: &str) -> Result<Function> {
        let path = format!("{FUNCTIONS}/{}/configuration", utf8_percent_encode(name, RESERVED));
        self.ask(&Request::get("lambda", path), GET, &format!("function {name:?}")).await
    }

    /// Those in the region whose runtime could be ours, fifty to a call.
    pub async fn functions(&self) -> Result<Vec<Function>> {
        let (mut all, mut path) = (Vec::new(), FUNCTIONS.to_owned());
        loop {
            let page: Page = self.ask(&Request::get("lambda", path), "lambda:ListFunctions", "the account").await?;
            let is_native = |it: &Function| it.runtime.as_ref().is_none_or(|runtime| runtime.starts_with("provided"));
            all.extend(page.functions.into_iter().filter(is_native));
            let Some(marker) = page.next_marker else { return Ok(all) };
            path = format!("{FUNCTIONS}?Marker={}", utf8_percent_encode(&marker, RESERVED));
        }
    }

    /// The name of the resource `Function`, which `template.yaml` and the templates of `stack` all have.
    pub async fn function_of_stack(&self, stack: &str) -> Result<String> {
        let (call, resource) = ("cloudformation:DescribeStackResource", format!("stack {stack:?}"));
        let input = [("StackName", stack), ("LogicalResourceId", "Function")];
        let fix = "Check its name, region and account, and that it has deployed backlog-scaler";
        let body = self.query(call, "2010-05-15", input, &resource).await;
        let body = body.map_err(|it| if it.denied { it } else { Failure { fix: format!("{fix}."), ..it } })?;
        find_text(&body, "PhysicalResourceId").ok_or_else(|| Failure::new(call, resource, "it has no function", fix))
    }
}
