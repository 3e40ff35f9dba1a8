//! An SQS queue named by its name, URL or ARN.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(rename = "Queue")]
pub struct SqsAddress {
    pub name: String,
    /// The function's own where absent, as is `account`.
    pub region: Option<String>,
    pub account: Option<String>,
    pub url: Option<String>,
}

impl SqsAddress {
    pub fn is_fifo(&self) -> bool {
        self.name.ends_with(".fifo")
    }

    fn from_arn(arn: &str) -> Option<Self> {
        let ["arn", _, "sqs", region, account, name] = arn.split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (region, account) = (Some(region.to_owned()), Some(account.to_owned()));
        Some(Self { name: name.to_owned(), region, account, url: None })
    }

    fn from_url(text: &str) -> Option<Self> {
        // The URL is printed, so it may hold no login.
        let url = Url::parse(text).ok().filter(|url| !url.authority().contains('@') && url.query().is_none())?;
        let mut path = url.path_segments()?.rev().filter(|segment| !segment.is_empty());
        Some(Self {
            name: path.next()?.to_owned(),
            account: Some(path.next()?.to_owned()),
            region: region_of(url.host_str()?).map(str::to_owned),
            url: Some(text.trim_end_matches('/').to_owned()),
        })
    }

    fn is_well_formed(&self) -> bool {
        let stem = self.name.strip_suffix(".fifo").unwrap_or(&self.name);
        is_plain_name(stem)
            && self.name.len() <= 80
            && self.region.as_deref().is_none_or(is_plain_name)
            && self.account.as_deref().is_none_or(|id| !id.is_empty() && id.bytes().all(|b| b.is_ascii_digit()))
    }
}

/// Letters, digits, `-` and `_`: what SQS and ECS allow in names.
pub fn is_plain_name(name: &str) -> bool {
    is_word(name, "-_")
}

/// FNV-1a, for names that are stored: unlike the standard library's hash, it never changes.
pub fn stable_hash(name: &str) -> u32 {
    name.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

fn region_of(host: &str) -> Option<&str> {
    let labels: Vec<_> = host.split('.').collect();
    match labels[..] {
        ["queue", "amazonaws", "com"] => Some("us-east-1"),
        [region, "queue", "amazonaws", ..] => Some(region),
        _ => {
            let after_service = labels.windows(2).find(|pair| matches!(pair[0], "sqs" | "sqs-fips"));
            after_service.map(|pair| pair[1]).filter(|region| region.matches('-').count() >= 2)
        }
    }
}

impl FromStr for SqsAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let queue = if text.starts_with("arn:") {
            Self::from_arn(text)
        } else if text.contains("://") {
            Self::from_url(text)
        } else {
            Some(Self { name: text.to_owned(), ..Self::default() })
        };
        queue.filter(Self::is_well_formed).ok_or_else(|| {
            "expected a queue's name (up to 80 letters, digits, - and _), its URL \
             (https://sqs.REGION.amazonaws.com/ACCOUNT/NAME) or its ARN"
                .to_owned()
        })
    }
}

impl TryFrom<String> for SqsAddress {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// Not empty, and only of ASCII letters, digits and those in `also`.
pub fn is_word(text: &str, also: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c))
}

/// The same within one build. What is stored needs [`stable_hash`].
pub fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_queues_own_region() {
        for (prefix, region) in [
            ("https://sqs.cn-northwest-1.amazonaws.com.cn/123456789012/", Some("cn-northwest-1")),
            ("https://us-east-2.queue.amazonaws.com/123456789012/", Some("us-east-2")),
            ("https://sqs-fips.us-east-2.amazonaws.com/123456789012/", Some("us-east-2")),
            ("https://sqs.us-east-2.api.aws/123456789012/", Some("us-east-2")),
            ("https://queue.amazonaws.com/123456789012/", Some("us-east-1")),
            ("https://vpce-1a.sqs.eu-west-1.vpce.amazonaws.com/123456789012/", Some("eu-west-1")),
            ("arn:aws-us-gov:sqs:us-gov-west-1:123456789012:", Some("us-gov-west-1")),
            ("http://127.0.0.1:4566/123456789012/", None),
        ] {
            let queue: SqsAddress = format!("{prefix}jobs.fifo").parse().unwrap();
            assert_eq!(queue.region.as_deref(), region, "{prefix}");
            assert_eq!((queue.account.as_deref(), queue.name.as_str()), (Some("123456789012"), "jobs.fifo"));
        }
    }

    #[test]
    fn a_url_with_a_login_is_refused() {
        for text in ["https://key:secret@host/123456789012/x", "https://host/123456789012/x?password=secret"] {
            assert!(text.parse::<SqsAddress>().is_err(), "{text}");
        }
    }

    #[test]
    fn what_is_no_queue_is_refused() {
        for text in ["", "two words", "arn:aws:sns:us-east-1:123456789012:x", "https://sqs.us-east-1.amazonaws.com/x"] {
            assert!(text.parse::<SqsAddress>().is_err(), "{text}");
        }
    }
}
