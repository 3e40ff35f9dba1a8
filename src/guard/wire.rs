//! SQS's two protocols: JSON, and the older one of forms and XML.

use backlog_scaler_guard::Message;
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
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

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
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
        if !self.is_json {
            let asked = self.fields.keys().filter(|key| key.starts_with("AttributeName.")).count();
            self.fields.insert(format!("AttributeName.{}", asked + 1), SENT.into());
            return;
        }
        let key =
            if self.fields.contains_key("AttributeNames") { "AttributeNames" } else { "MessageSystemAttributeNames" };
        if let Value::Array(names) = self.fields.entry(key).or_insert(json!([])) {
            names.push(SENT.into());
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

    /// A list in the reply, by its names in JSON and in XML. `None` if the reply cannot be read.
    fn list(&self, reply: &Reply, key: &str, tag: &str) -> Option<Vec<Value>> {
        if self.is_json {
            let mut reply: Map<_, _> = serde_json::from_slice(&reply.body).ok()?;
            return Some(reply.remove(key).and_then(|list| serde_json::from_value(list).ok()).unwrap_or_default());
        }
        let document = Document::parse(str::from_utf8(&reply.body).ok()?).ok()?;
        Some(document.descendants().filter(|node| node.has_tag_name(tag)).map(as_json).collect())
    }

    /// The messages in the reply to a receive. `None` if it cannot be read.
    pub fn received(&self, reply: &Reply, queue: usize) -> Option<Vec<Message>> {
        let message = |item: &Value| {
            Some(Message {
                receipt: item["ReceiptHandle"].as_str()?.to_owned(),
                queue,
                sent: number(&item["Attributes"][SENT]).map(|milliseconds| milliseconds / 1000.0),
                is_celerys: item["Body"].as_str().is_some_and(is_celerys),
            })
        };
        if reply.status == 200 {
            self.list(reply, "Messages", "Message")?.iter().map(message).collect()
        } else {
            Some(Vec::new())
        }
    }

    /// The receipts that SQS has hidden for so many seconds, or else deleted. A batch may succeed in part.
    pub fn changes(&self, reply: &Reply) -> Vec<(String, Option<f64>)> {
        let mut entries: Vec<Value> = match self.fields.get("Entries").and_then(Value::as_array) {
            Some(entries) => entries.clone(),
            // A single call has these fields at the top, and a form's batch has them behind each entry's prefix.
            None => (self.fields.keys().filter_map(|key| key.strip_suffix("ReceiptHandle")))
                .map(|prefix| {
                    self.fields
                        .iter()
                        .filter_map(|(key, value)| Some((key.strip_prefix(prefix)?, value.clone())))
                        .collect()
                })
                .collect(),
        };
        if self.action.ends_with("Batch") {
            let done = self.list(reply, "Successful", &format!("{}ResultEntry", self.action)).unwrap_or_default();
            entries.retain(|entry| done.iter().any(|it| it["Id"] == entry["Id"]));
        }
        let change =
            |entry: &Value| Some((entry["ReceiptHandle"].as_str()?.to_owned(), number(&entry["VisibilityTimeout"])));
        entries.iter().filter(|_| reply.status == 200).filter_map(change).collect()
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
        let why = format!("backlog-scaler guard: {why}");
        let xml = html! { ErrorResponse { Error { Code { (code) } Message { (why) } } } };
        self.reply(status, json!({"__type": format!("com.amazonaws.sqs#{code}"), "message": why}), xml.into_string())
    }

    fn reply(&self, status: u16, json: Value, xml: String) -> Reply {
        let (kind, body) = if self.is_json { (JSON, json.to_string()) } else { ("text/xml", xml) };
        Reply {
            status,
            headers: HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(kind))]),
            body: body.into(),
        }
    }
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn as_json(node: Node) -> Value {
    let mut item = json!({});
    for field in node.children() {
        match field.first_element_child().zip(field.last_element_child()) {
            Some((name, value)) => item["Attributes"][name.text().unwrap_or_default()] = value.text().into(),
            None => item[field.tag_name().name()] = field.text().into(),
        }
    }
    item
}

/// Its envelope begins `{"body": "`, and is sent in base64 unless told otherwise.
fn is_celerys(body: &str) -> bool {
    body.starts_with("eyJib2R5Ijog") || (body.starts_with("{\"body\": \"") && body.contains("\"delivery_tag\""))
}
