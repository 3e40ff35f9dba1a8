//! The one call to EC2.

use std::collections::HashMap;

use roxmltree::Document;

use super::explain::refusal;
use super::request::{Request, child_text as text};
use super::{Aws, Quota};
use crate::io::net::Web;
use crate::model::{Failure, Result};

const DESCRIBE: &str = "ec2:DescribeInstances";

/// An instance takes some 10 kB of the reply.
const BATCH: usize = 100;

impl Aws {
    /// The private name and address of each instance that EC2 knows.
    pub async fn host_names(&self, web: &Web, instances: &[&str]) -> Result<HashMap<String, Vec<String>>> {
        let fail = |cause: String| Failure::nonsense(DESCRIBE, "the group's instances", cause);
        let (client, mut names) = (web.client(None)?, HashMap::new());
        for batch in instances.chunks(BATCH) {
            let mut form = url::form_urlencoded::Serializer::new(String::new());
            // A filter, unlike a list of ids, does not fail on an instance that is too new to be known.
            form.extend_pairs([
                ("Action", "DescribeInstances"),
                ("Version", "2016-11-15"),
                ("Filter.1.Name", "instance-id"),
            ]);
            let form =
                form.extend_pairs(batch.iter().zip(1..).map(|(id, n)| (format!("Filter.1.Value.{n}"), id))).finish();
            let request = Request::form("ec2", form);
            let (status, body) = self.paced(Quota::Scaling, || self.send(&client, &request)).await.map_err(fail)?;
            let body = String::from_utf8_lossy(&body);
            let reply = Document::parse(&body).map_err(|error| fail(format!("{status}: {error}")))?;
            if let Some(error) = reply.descendants().find(|node| node.has_tag_name("Error")) {
                let [code, message] = ["Code", "Message"].map(|tag| text(error, tag));
                return Err(refusal(DESCRIBE, "the group's instances", code.unwrap_or_default(), message));
            }
            let sets = reply.descendants().filter(|node| node.has_tag_name("instancesSet"));
            names.extend(sets.flat_map(|set| set.children()).filter_map(|item| {
                let found = ["privateDnsName", "privateIpAddress"].into_iter().filter_map(|tag| text(item, tag));
                Some((text(item, "instanceId")?.to_owned(), found.map(str::to_owned).collect()))
            }));
        }
        Ok(names)
    }
}
