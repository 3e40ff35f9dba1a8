//! How far a connection is protected. A secret goes only to a verified server, unless the settings ask for less.

use url::Url;

use super::address::is_word;
use super::database::{Database, Dialect, SslMode};
use super::server_url::{Server, Unusable, UrlParameter, check_shape};
use super::source::{Rabbitmq, Redis};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Security {
    pub mode: SslMode,
    pub channel_binding: ChannelBinding,
}

/// Whether a Postgres login is tied to its TLS connection, with libpq's meanings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum ChannelBinding {
    Disable,
    Prefer,
    Require,
}

impl Database {
    /// Where a URL says a thing twice, the stricter holds.
    pub fn security(&self, url: &Url) -> Result<Security, Unusable> {
        check_shape(url)?;
        let (mut mode, mut binding) = (None, None);
        for parameter in UrlParameter::all(url) {
            match (parameter.key.as_str(), parameter.word().as_str()) {
                ("sslmode" | "ssl" | "usessl" | "tls" | "sslaccept", _) => mode = mode.max(Some(ssl_mode(&parameter)?)),
                ("sslrootcert", "system") => mode = Some(SslMode::VerifyFull),
                // It names a file on the application's machine.
                ("sslrootcert" | "sslca", _) if self.server.ca.is_some() => {}
                ("sslrootcert" | "sslca", _) => return Err(parameter.refused("Give that authority as `ca`")),
                ("channelbinding", _) if self.dialect == Dialect::Postgres => {
                    let asked =
                        parameter.word().parse().map_err(|_| parameter.refused("Write disable, prefer or require"));
                    binding = binding.max(Some(asked?));
                }
                // These ask for what is done anyway.
                ("gssencmode", "disable") | ("targetsessionattrs", "any") => {}
                ("options" | "searchpath" | "currentschema" | "schema", _) => {
                    return Err(
                        parameter.refused("Take it out, and give the tables' schema as `schema` or in the `query`")
                    );
                }
                _ => parameter.check_common()?,
            }
        }
        let mode = self.sslmode.or(mode).unwrap_or(SslMode::VerifyFull);
        self.check_mode(mode)?;
        Ok(Security { mode, channel_binding: binding.unwrap_or(ChannelBinding::Prefer) })
    }

    pub fn check_mode(&self, mode: SslMode) -> Result<(), Unusable> {
        let (rule, fix) = match mode {
            // RDS's authorities sign for every customer, so only the name tells whose server it is.
            _ if self.iam && mode < SslMode::VerifyFull => {
                ("`iam` sends its token only to a verified server", "Set `sslmode: verify-full`")
            }
            _ if self.server.ca.is_some() && mode < SslMode::VerifyCa => {
                ("`ca` means that the certificate is checked", "Set `sslmode: verify-full`, or leave `ca` out")
            }
            _ => return Ok(()),
        };
        Err(Unusable { cause: format!("{rule}, which sslmode {mode} does not ensure"), fix })
    }
}

/// The region of an RDS endpoint. China's name it after `rds`, or before it as all others do.
pub fn rds_region(host: &str) -> Option<&str> {
    let mut labels = host.strip_suffix(".cn").unwrap_or(host).strip_suffix(".amazonaws.com")?.rsplit('.');
    let (("rds", region) | (region, "rds")) = (labels.next()?, labels.next()?) else { return None };
    is_word(region, "-").then_some(region)
}

/// In the words of libpq, MySQL, JDBC, Prisma, and the drivers for Node and Go.
fn ssl_mode(parameter: &UrlParameter) -> Result<SslMode, Unusable> {
    Ok(match parameter.word().as_str() {
        "disable" | "disabled" | "false" | "0" => SslMode::Disable,
        "allow" | "prefer" | "preferred" => SslMode::Prefer,
        "require" | "required" | "noverify" | "skipverify" | "acceptinvalidcerts" => SslMode::Require,
        "verifyca" => SslMode::VerifyCa,
        "verifyfull" | "verifyidentity" | "strict" | "true" | "1" => SslMode::VerifyFull,
        _ => return Err(parameter.refused("Write sslmode as disable, prefer, require, verify-ca or verify-full")),
    })
}

impl Redis {
    pub fn check_url(&self, url: &Url) -> Result<(), Unusable> {
        let has_tls = matches!(url.scheme(), "rediss" | "valkeys");
        let fix = "For TLS, which is always verified, write rediss://, and give a private authority as `ca`";
        check_broker(&self.server, url, has_tls, fix)?;
        UrlParameter::all(url).iter().try_for_each(|parameter| {
            match (parameter.key.as_str(), parameter.word().as_str()) {
                ("protocol", "2" | "3" | "resp2" | "resp3") => Ok(()),
                ("ssl" | "tls" | "sslcheckhostname", "true" | "1") | ("sslcertreqs", "required" | "certrequired")
                    if has_tls =>
                {
                    Ok(())
                }
                ("ssl" | "tls", "false" | "0") if !has_tls => Ok(()),
                (key, _) if key.starts_with("ssl") || key.starts_with("tls") => Err(parameter.refused(fix)),
                ("db" | "database", _) => Err(parameter.refused("Write the database's number as the URL's path")),
                _ => parameter.check_common(),
            }
        })
    }
}

impl Rabbitmq {
    pub fn check_url(&self, url: &Url) -> Result<(), Unusable> {
        check_broker(&self.server, url, url.scheme() == "https", "Write https://, or leave `ca` out")?;
        UrlParameter::all(url).iter().try_for_each(UrlParameter::check_common)
    }
}

/// A broker's scheme alone says whether there is TLS.
fn check_broker(server: &Server, url: &Url, has_tls: bool, fix: &'static str) -> Result<(), Unusable> {
    check_shape(url)?;
    match server.ca.is_some() && !has_tls {
        true => Err(Unusable { cause: "`ca` is given, but the URL's scheme has no TLS".to_owned(), fix }),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::SslMode::*;
    use super::*;
    use crate::model::{Layout, Secret, Selection};

    fn server(has_ca: bool) -> Server {
        let reference = || Secret::Variable("A".to_owned());
        Server { url: reference(), username: None, password: None, ca: has_ca.then(reference) }
    }

    /// `keys` names those that are given.
    fn security(query: &str, keys: &str, sslmode: Option<SslMode>) -> Result<Security, String> {
        let dialect = if keys.contains("mysql") { Dialect::Mysql } else { Dialect::Postgres };
        let (server, selection) = (server(keys.contains("ca")), Selection::Query(String::new()));
        let database = Database { dialect, server, sslmode, iam: keys.contains("iam"), selection };
        database.security(&Url::parse(&format!("db://h/db?{query}")).unwrap()).map_err(|it| it.to_string())
    }

    #[test]
    fn a_database_is_verified_unless_less_is_asked_for() {
        for (query, keys, sslmode, mode) in [
            ("", "", None, VerifyFull),
            ("pool=5", "mysql", None, VerifyFull),
            ("", "iam", None, VerifyFull),
            ("sslrootcert=/etc/ca.pem", "ca", None, VerifyFull),
            ("ssl=true", "", None, VerifyFull),
            ("sslmode=require&sslaccept=strict", "mysql", None, VerifyFull),
            ("sslmode=verify-full&sslmode=disable", "", None, VerifyFull),
            ("sslmode=require", "iam", Some(VerifyFull), VerifyFull),
            ("sslmode=verify-ca", "ca", None, VerifyCa),
            ("ssl-mode=REQUIRED", "mysql", None, Require),
            ("sslmode=prefer", "", None, Prefer),
            ("useSSL=false", "mysql", None, Disable),
            ("", "", Some(Disable), Disable),
        ] {
            assert_eq!(security(query, keys, sslmode).map(|it| it.mode), Ok(mode), "{query} {keys}");
        }
        assert_eq!(security("channel_binding=require", "", None).unwrap().channel_binding, ChannelBinding::Require);
    }

    #[test]
    fn what_a_database_cannot_obey_is_refused_by_name() {
        for (query, keys, cause) in [
            ("sslmode=disable", "iam", "`iam`"),
            ("sslmode=require", "iam", "`iam`"),
            ("sslmode=verify-ca", "iam ca", "`iam`"),
            ("sslmode=prefer", "ca", "`ca`"),
            ("sslmode=require", "ca", "`ca`"),
            ("ssl=false", "ca", "`ca`"),
            ("sslmode=verify", "", "`sslmode`"),
            ("sslrootcert=/etc/ca.pem", "", "`sslrootcert`"),
            ("require_auth=scram-sha-256", "", "`require_auth`"),
            ("channel_binding=require", "mysql", "`channel_binding`"),
            ("options=-csearch_path%3Dapp", "", "`options`"),
            ("host=elsewhere", "", "`host`"),
        ] {
            assert!(security(query, keys, None).unwrap_err().contains(cause), "{query} {keys}");
        }
    }

    #[test]
    fn a_broker_is_never_reached_with_less_than_was_asked_for() {
        for (text, has_ca, cause) in [
            ("redis://h/1?protocol=3&socket_timeout=5", false, None),
            ("rediss://h?ssl_cert_reqs=CERT_REQUIRED", true, None),
            ("https://h", true, None),
            ("redis://h", true, Some("`ca`")),
            ("http://h", true, Some("`ca`")),
            ("redis://h?ssl=true", false, Some("`ssl`")),
            ("rediss://h?ssl_cert_reqs=none", false, Some("`ssl_cert_reqs`")),
            ("rediss://h#insecure", false, Some("`#`")),
            ("redis://h?db=2", false, Some("`db`")),
            ("http://h?ssl=true", false, Some("`ssl`")),
        ] {
            let (url, server, name) = (Url::parse(text).unwrap(), server(has_ca), String::new);
            let checked = match text.starts_with("http") {
                true => Rabbitmq { server, vhost: name(), queue: name() }.check_url(&url),
                false => Redis {
                    server,
                    cluster: false,
                    layout: Layout::List,
                    queue: name(),
                    prefix: name(),
                    scheduler: Default::default(),
                }
                .check_url(&url),
            };
            assert_eq!(checked.is_err(), cause.is_some(), "{text}");
            assert!(checked.err().zip(cause).is_none_or(|(found, cause)| found.cause.contains(cause)), "{text}");
        }
    }
}
