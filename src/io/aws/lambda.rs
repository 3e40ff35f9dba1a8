//! Finding a deployed function, and its settings.

use std::collections::HashMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use roxmltree::Document;
use serde::Deserialize;

use super::Aws;
use super::explain::{UNREACHED, refusal};
use super::request::{Request, child_text};
use crate::io::net::Web;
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
    pub runtime: Option<String>,
    environment: Option<Environment>,
    logging_config: Option<Logging>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Environment {
    variables: Option<HashMap<String, String>>,
    error: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Logging {
    log_group: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    functions: Vec<Function>,
    next_marker: Option<String>,
}

impl Function {
    pub fn variables(&self) -> Result<HashMap<String, String>> {
        let Some(Environment { variables, error }) = &self.environment else { return Ok(HashMap::new()) };
        let fix = "Allow kms:Decrypt on its key, or pass --config";
        let hidden = || Failure::new(GET, &self.name, "its variables cannot be decrypted", fix);
        if error.is_some() { Err(hidden()) } else { Ok(variables.clone().unwrap_or_default()) }
    }

    pub fn log_group(&self) -> String {
        let named = self.logging_config.as_ref().and_then(|logging| logging.log_group.clone());
        named.unwrap_or_else(|| format!("/aws/lambda/{}", self.name))
    }
}

impl Aws {
    pub async fn function(&self, web: &Web, name: &str) -> Result<Function> {
        let path = format!("{FUNCTIONS}/{}/configuration", utf8_percent_encode(name, RESERVED));
        self.ask(web, &Request::get("lambda", path), GET, &format!("function {name:?}")).await
    }

    /// All in the region, fifty to a call.
    pub async fn functions(&self, web: &Web) -> Result<Vec<Function>> {
        let (mut all, mut path) = (Vec::new(), FUNCTIONS.to_owned());
        loop {
            let page: Page =
                self.ask(web, &Request::get("lambda", path), "lambda:ListFunctions", "the account").await?;
            all.extend(page.functions);
            let Some(marker) = page.next_marker else { return Ok(all) };
            path = format!("{FUNCTIONS}?Marker={}", utf8_percent_encode(&marker, RESERVED));
        }
    }

    /// The name of the resource `Function`, which `template.yaml` and the templates of `stack` all have.
    pub async fn function_of_stack(&self, web: &Web, stack: &str) -> Result<String> {
        let (call, resource) = ("cloudformation:DescribeStackResource", format!("stack {stack:?}"));
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        form.extend_pairs([("Action", "DescribeStackResource"), ("Version", "2010-05-15")]);
        form.extend_pairs([("StackName", stack), ("LogicalResourceId", "Function")]);
        let sent = self.send(&web.client(None)?, &Request::form("cloudformation", form.finish())).await;
        let (status, body) = sent.map_err(|cause| Failure::new(call, &resource, cause, UNREACHED))?;
        let body = String::from_utf8_lossy(&body);
        let reply = Document::parse(&body).map_err(|_| Failure::new(call, &resource, status, "Check the endpoint"))?;
        let find = |tag| reply.descendants().find_map(|node| child_text(node, tag));
        let fix = "Check its name, region and account, and that it has deployed backlog-scaler";
        match (find("PhysicalResourceId"), find("Code")) {
            (Some(name), _) => Ok(name.to_owned()),
            (None, None | Some("ValidationError")) => {
                Err(Failure::new(call, &resource, find("Message").unwrap_or("it has no function"), fix))
            }
            (None, Some(code)) => Err(refusal(call, &resource, code, find("Message"))),
        }
    }
}
