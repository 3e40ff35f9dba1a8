//! The one call to EC2, and the protocol of forms and XML that it shares with CloudFormation.

use std::collections::HashMap;

use roxmltree::{Document, Node};

use super::Quota;
use super::explain::{UNREACHED, refusal};
use super::request::Request;
use crate::io::Services;
use crate::model::{Failure, Result};

const DESCRIBE: &str = "ec2:DescribeInstances";

/// An instance takes some 10 kB of the reply.
const BATCH: usize = 100;

impl Services {
    /// The private name and address of each instance that EC2 knows.
    pub async fn host_names(&self, instances: &[&str]) -> Result<HashMap<String, Vec<String>>> {
        let (resource, mut names) = ("the group's instances", HashMap::new());
        for batch in instances.chunks(BATCH) {
            // A filter, unlike a list of ids, does not fail on an instance that is too new to be known.
            let ids = batch.iter().zip(1..).map(|(id, n)| (format!("Filter.1.Value.{n}"), *id));
            let input = ids.chain([("Filter.1.Name".to_owned(), "instance-id")]);
            let body = self.aws.paced(Quota::Scaling, || self.query(DESCRIBE, "2016-11-15", input, resource)).await?;
            let reply = Document::parse(&body).map_err(|error| Failure::nonsense(DESCRIBE, resource, error))?;
            let sets = reply.descendants().filter(|node| node.has_tag_name("instancesSet"));
            names.extend(sets.flat_map(|set| set.children()).filter_map(|item| {
                let found = ["privateDnsName", "privateIpAddress"].into_iter().filter_map(|tag| text(item, tag));
                Some((text(item, "instanceId")?.to_owned(), found.map(str::to_owned).collect()))
            }));
        }
        Ok(names)
    }

    /// The reply's XML. `call` is its name in IAM.
    pub(super) async fn query(
        &self,
        call: &'static str,
        version: &str,
        input: impl IntoIterator<Item = (impl AsRef<str>, &str)>,
        resource: &str,
    ) -> Result<String> {
        let (service, action) = call.split_once(':').unwrap_or_default();
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        let form = form.extend_pairs([("Action", action), ("Version", version)]).extend_pairs(input).finish();
        let sent = self.aws.send(&self.web.client(None).await?, &Request::form(service, form)).await;
        let (status, body) = sent.map_err(|cause| Failure::new(call, resource, cause, UNREACHED))?;
        let body = String::from_utf8_lossy(&body).into_owned();
        if status.is_success() {
            return Ok(body);
        }
        let code = find_text(&body, "Code").unwrap_or(status.as_str().to_owned());
        Err(refusal(call, resource, &code, find_text(&body, "Message").as_deref()))
    }
}

/// Of the first element with that tag.
pub fn find_text(xml: &str, tag: &str) -> Option<String> {
    Document::parse(xml).ok()?.descendants().find_map(|node| text(node, tag)).map(str::to_owned)
}

fn text<'a>(parent: Node<'a, '_>, tag: &str) -> Option<&'a str> {
    parent.children().find(|child| child.has_tag_name(tag))?.text()
}
