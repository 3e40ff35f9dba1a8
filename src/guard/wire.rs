//! SQS's two protocols: JSON, and the older one of forms and XML.

use std::collections::HashSet;

use backlog_scaler_guard::Message;
use maud::html;
use roxmltree::{Document, Node};
use serde_json::{Map, Value, json};
use url::form_urlencoded;

const JSON: &str = "application/x-amz-json-1.0";
const FORM: &str = "application/x-www-form-urlencoded; charset=utf-8";
const SENT: &str = "SentTimestamp";

/// SQS keeps this header of a send with its message, for X-Ray.
pub const TRACE: &str = "x-amzn-trace-id";

/// A worker's request.
pub struct Call {
    pub action: String,
    pub trace: Option<String>,
    is_json: bool,
    /// A form's are flat, and all text.
    fields: Map<String, Value>,
}

/// A message that a call deletes or hides.
pub struct Entry {
    /// Within a batch.
    pub id: Option<String>,
    pub receipt: String,
    pub seconds: Option<f64>,
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: hyper::body::Bytes,
}

impl Reply {
    /// Where the URL is a whole value, in either protocol.
    pub fn replace_url(&mut self, old: &str, new: &str) {
        let replace = |text: String, end| text.replace(&format!("{old}{end}"), &format!("{new}{end}"));
        self.body = ['"', '<'].into_iter().fold(String::from_utf8_lossy(&self.body).into_owned(), replace).into();
    }
}

impl Call {
    /// `target` is the header that only JSON has. A form may come in the query.
    pub fn parse(target: Option<&str>, query: &str, body: &[u8]) -> Option<Self> {
        if let Some(target) = target {
            let action = target.strip_prefix("AmazonSQS.")?.to_owned();
            return Some(Self { action, trace: None, is_json: true, fields: serde_json::from_slice(body).ok()? });
        }
        let pairs = form_urlencoded::parse(query.as_bytes()).chain(form_urlencoded::parse(body));
        let pairs = pairs.filter(|(key, _)| !key.starts_with("X-Amz-"));
        let fields: Map<_, _> = pairs.map(|(key, value)| (key.into_owned(), value.into())).collect();
        Some(Self { action: fields.get("Action")?.as_str()?.to_owned(), trace: None, is_json: false, fields })
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.fields.get(key)?.as_str()
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        self.fields.get(key).and_then(number)
    }

    pub fn set_queue(&mut self, url: &str) {
        self.fields.insert("QueueUrl".to_owned(), url.into());
    }

    pub fn ask_when_sent(&mut self) {
        if self.is_json {
            let key = if self.fields.contains_key("AttributeNames") {
                "AttributeNames"
            } else {
                "MessageSystemAttributeNames"
            };
            self.fields
                .entry(key)
                .or_insert(json!([]))
                .as_array_mut()
                .into_iter()
                .for_each(|names| names.push(SENT.into()));
        } else {
            let asked = self.fields.keys().filter(|key| key.starts_with("AttributeName.")).count();
            self.fields.insert(format!("AttributeName.{}", asked + 1), SENT.into());
        }
    }

    pub fn entries(&self) -> Vec<Entry> {
        let entry = |field: &dyn Fn(&str) -> Option<Value>| {
            let text = |key| Some(field(key)?.as_str()?.to_owned());
            Some(Entry {
                id: text("Id"),
                receipt: text("ReceiptHandle")?,
                seconds: field("VisibilityTimeout").as_ref().and_then(number),
            })
        };
        let under = |prefix: &str| entry(&|key| self.fields.get(&format!("{prefix}{key}")).cloned());
        match self.fields.get("Entries").and_then(Value::as_array) {
            Some(entries) => entries.iter().filter_map(|it| entry(&|key| it.get(key).cloned())).collect(),
            None => self.fields.keys().filter_map(|key| under(key.strip_suffix("ReceiptHandle")?)).collect(),
        }
    }

    /// Its headers, which are signed, and its body.
    pub fn encode(&self) -> (Vec<(&'static str, String)>, Vec<u8>) {
        if self.is_json {
            let headers =
                vec![("content-type", JSON.to_owned()), ("x-amz-target", format!("AmazonSQS.{}", self.action))];
            return (headers, serde_json::to_vec(&self.fields).unwrap_or_default());
        }
        let pairs = self.fields.iter().filter_map(|(key, value)| Some((key, value.as_str()?)));
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        (vec![("content-type", FORM.to_owned())], body.into_bytes())
    }

    /// The messages in the reply to a receive. `None` if it cannot be read.
    pub fn received(&self, reply: &Reply, queue: usize) -> Option<Vec<Message>> {
        if reply.status != 200 {
            return Some(Vec::new());
        }
        let message = |receipt: Option<&str>, sent: Option<&str>, body: Option<&str>| {
            let sent = sent.and_then(|milliseconds| milliseconds.parse::<f64>().ok()).map(|it| it / 1000.0);
            Some(Message { receipt: receipt?.to_owned(), queue, sent, is_celerys: body.is_some_and(is_celerys) })
        };
        if self.is_json {
            let reply: Value = serde_json::from_slice(&reply.body).ok()?;
            let of = |it: &Value| {
                message(it["ReceiptHandle"].as_str(), it["Attributes"][SENT].as_str(), it["Body"].as_str())
            };
            return reply["Messages"].as_array().into_iter().flatten().map(of).collect();
        }
        let document = Document::parse(str::from_utf8(&reply.body).ok()?).ok()?;
        let messages = document.descendants().filter(|node| node.has_tag_name("Message")).map(|node| {
            let sent = node.children().find(|attribute| child(*attribute, "Name") == Some(SENT));
            message(child(node, "ReceiptHandle"), sent.and_then(|it| child(it, "Value")), child(node, "Body"))
        });
        messages.collect()
    }

    /// The entries that SQS carried out. A batch may succeed in part.
    pub fn succeeded(&self, reply: &Reply) -> Vec<Entry> {
        let ids = || -> Option<HashSet<String>> {
            if self.is_json {
                let reply: Value = serde_json::from_slice(&reply.body).ok()?;
                return reply["Successful"].as_array()?.iter().map(|it| Some(it["Id"].as_str()?.to_owned())).collect();
            }
            let document = Document::parse(str::from_utf8(&reply.body).ok()?).ok()?;
            let done =
                document.descendants().filter(|node| node.has_tag_name(&format!("{}ResultEntry", self.action)[..]));
            done.map(|node| child(node, "Id").map(str::to_owned)).collect()
        };
        let ids = self.action.ends_with("Batch").then(|| ids().unwrap_or_default());
        let is_done =
            |entry: &Entry| ids.as_ref().is_none_or(|ids| entry.id.as_ref().is_some_and(|id| ids.contains(id)));
        self.entries().into_iter().filter(|entry| reply.status == 200 && is_done(entry)).collect()
    }

    /// A reply of the guard's own, which holds nothing but these queues' URLs.
    pub fn answer(&self, urls: &[String]) -> Reply {
        let action = &self.action;
        let json = match urls {
            [] => json!({}),
            _ if action == "ListQueues" => json!({"QueueUrls": urls}),
            [url, ..] => json!({"QueueUrl": url}),
        };
        let urls = html! { @for url in urls { QueueUrl { (url) } } }.into_string();
        self.reply(200, json, format!("<{action}Response><{action}Result>{urls}</{action}Result></{action}Response>"))
    }

    pub fn refuse(&self, status: u16, code: &str, why: &str) -> Reply {
        let (side, why) = (if status < 500 { "Sender" } else { "Receiver" }, format!("backlog-scaler guard: {why}"));
        let xml = html! { ErrorResponse { Error { Type { (side) } Code { (code) } Message { (why) } } } };
        self.reply(status, json!({"__type": format!("com.amazonaws.sqs#{code}"), "message": why}), xml.into_string())
    }

    fn reply(&self, status: u16, json: Value, xml: String) -> Reply {
        let (kind, body) = if self.is_json { (JSON, json.to_string()) } else { ("text/xml", xml) };
        Reply { status, headers: vec![("content-type".to_owned(), kind.to_owned())], body: body.into() }
    }
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn child<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.children().find(|child| child.has_tag_name(name))?.text()
}

/// Its envelope begins `{"body": "`, and is sent in base64 unless told otherwise.
fn is_celerys(body: &str) -> bool {
    body.starts_with("eyJib2R5Ijog") || (body.starts_with("{\"body\": \"") && body.contains("\"delivery_tag\""))
}
