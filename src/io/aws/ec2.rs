//! The one call to EC2. Its SDK crate takes minutes to build, so the request is signed here.

use std::collections::HashMap;

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings};
use roxmltree::{Document, Node};

use super::explain::refusal;
use super::{Aws, Quota};
use crate::io::net::{self, Web};
use crate::model::{Failure, Result, causes};

const DESCRIBE: &str = "ec2:DescribeInstances";
const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");

/// An instance takes some 10 kB of the reply.
const BATCH: usize = 100;

impl Aws {
    /// The private name and address of each instance that EC2 knows.
    pub async fn host_names(&self, web: &Web, instances: &[&str]) -> Result<HashMap<String, Vec<String>>> {
        let fail = |cause: String| Failure::nonsense(DESCRIBE, "the group's instances", cause);
        let (url, client, mut names) = (self.ec2_url(), web.client(None)?, HashMap::new());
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
            let request = SignableRequest::new("POST", &url, [FORM].into_iter(), SignableBody::Bytes(form.as_bytes()));
            let signature = self
                .sign(("ec2", self.region()), request.map_err(|e| fail(causes(&e)))?, SigningSettings::default())
                .await;
            let signature = signature.map_err(fail)?;
            let post = || {
                let headers = signature.headers().chain([FORM]);
                headers.fold(client.post(&url).body(form.clone()), |post, (name, value)| post.header(name, value))
            };
            let (status, body) = self.paced(Quota::Scaling, || net::fetch(post)).await.map_err(fail)?;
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

    fn ec2_url(&self) -> String {
        let region = self.region();
        let domain = match region {
            _ if region.starts_with("cn-") => "amazonaws.com.cn",
            _ if region.starts_with("eusc-") => "amazonaws.eu",
            _ => "amazonaws.com",
        };
        let given = std::env::var("AWS_ENDPOINT_URL_EC2").ok().or(self.config.endpoint_url().map(str::to_owned));
        given.unwrap_or_else(|| format!("https://ec2.{region}.{domain}/"))
    }
}

fn text<'a>(parent: Node<'a, '_>, tag: &str) -> Option<&'a str> {
    parent.children().find(|child| child.has_tag_name(tag))?.text()
}
