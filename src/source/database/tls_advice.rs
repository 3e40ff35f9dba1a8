//! What to do when a database's TLS fails.

use crate::model::{Database, rds_region};

/// The drivers give these causes only as text. `None` where the cause is another.
pub fn fix(source: &Database, host: &str, message: &str) -> Option<String> {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    // Less would be refused with these.
    let may_ask_for_less = !source.iam && source.server.ca.is_none();
    let or_less = |advice| if may_ask_for_less { advice } else { "" };
    Some(if says(&["does not support TLS", "asked for SSL but server"]) {
        format!("Turn on TLS at the server{}", or_less(", or set `sslmode: disable` to send the password in clear"))
    } else if says(&["not valid for name", "NotValidForName"]) {
        let less = or_less(", or set `sslmode: require` to encrypt without checking the server");
        format!("Write the host in `url` as the server's certificate names it{less}")
    } else if says(&["invalid peer certificate"]) {
        let authority = match rds_bundle(host) {
            Some(bundle) => format!("Put {bundle} in an advanced parameter, and give that as `ca: ssm:/path`"),
            None => "Give the authority that signed the server's certificate as `ca`".to_owned(),
        };
        format!("{authority}{}", or_less("; or set `sslmode: require` to encrypt without checking the server"))
    } else if says(&["channel binding"]) {
        "`channel_binding=require` needs TLS, and a user who logs in by SCRAM".to_owned()
    } else {
        return None;
    })
}

/// Where AWS publishes the authorities of an RDS endpoint's region. The packed ones lack some regions.
fn rds_bundle(host: &str) -> Option<String> {
    let region = rds_region(host)?;
    let store = match region {
        _ if region.starts_with("cn-") => "rds-truststore.s3.cn-north-1.amazonaws.com.cn",
        _ if region.starts_with("us-gov-") => "truststore.pki.us-gov-west-1.rds.amazonaws.com",
        _ => "truststore.pki.rds.amazonaws.com",
    };
    Some(format!("https://{store}/{region}/{region}-bundle.pem"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Dialect, Secret, Selection, Server};

    fn advice(iam: bool, host: &str, message: &str) -> Option<String> {
        let server = Server { url: Secret::Variable("A".to_owned()), username: None, password: None, ca: None };
        let selection = Selection::Query(String::new());
        fix(&Database { dialect: Dialect::Postgres, server, sslmode: None, iam, selection }, host, message)
    }

    #[test]
    fn an_unknown_authority_at_rds_leads_to_the_regions_bundle() {
        for (host, bundle) in [
            ("a.b.mx-central-1.rds.amazonaws.com", "pki.rds.amazonaws.com/mx-central-1/mx-central-1-bundle.pem"),
            ("a.b.us-gov-east-1.rds.amazonaws.com", "us-gov-west-1.rds.amazonaws.com/us-gov-east-1/us-gov-east-1-"),
            ("a.b.rds.cn-north-1.amazonaws.com.cn", "amazonaws.com.cn/cn-north-1/cn-north-1-bundle.pem"),
            ("a.b.cn-northwest-1.rds.amazonaws.com.cn", "amazonaws.com.cn/cn-northwest-1/cn-northwest-1-bundle.pem"),
            ("ec2-1.compute-1.amazonaws.com", "the authority that signed"),
        ] {
            let advice = advice(false, host, "invalid peer certificate: UnknownIssuer").unwrap();
            assert!(advice.contains(bundle) && advice.contains("`ca"), "{advice}");
        }
    }

    #[test]
    fn less_is_offered_only_where_it_would_be_accepted() {
        for message in ["server does not support TLS", "invalid peer certificate: UnknownIssuer", "NotValidForName"] {
            assert_eq!([false, true].map(|iam| advice(iam, "h", message).unwrap().contains("sslmode")), [true, false]);
        }
        assert_eq!(advice(false, "h", "connection refused"), None);
    }
}
