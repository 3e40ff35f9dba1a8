//! MySQL and MariaDB by the text protocol. Nothing is prepared.

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, Error, OptsBuilder, SslOpts, Value};

use super::exchange::{Answer, Destination, LOCK_TIMEOUT, Refusal, Request, STATEMENT_TIMEOUT};
use super::tls;
use crate::model::SslMode;

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Server(error) => Self { code: Some(error.code.to_string()), message: error.message },
            other => other.to_string().into(),
        }
    }
}

/// An RDS token is sent as it is, which is why it needs TLS.
pub async fn connect(target: &Destination, has_token: bool) -> Result<Conn, Refusal> {
    let Destination { host, port, database, login, mode, .. } = target;
    let options = OptsBuilder::default().ip_or_hostname(host).tcp_port(*port).db_name(database.as_ref());
    let options =
        options.user(login.username.as_ref()).pass(login.password.as_ref()).enable_cleartext_plugin(has_token);
    let plain = options.prefer_socket(false).stmt_cache_size(0);
    let secure = SslOpts::default()
        .with_root_certs(vec![tls::authorities(target)?.into()])
        .with_disable_built_in_roots(*mode >= SslMode::VerifyCa)
        .with_danger_accept_invalid_certs(*mode < SslMode::VerifyCa)
        .with_danger_skip_domain_validation(*mode < SslMode::VerifyFull);
    let mut connection = match Conn::new(plain.clone().ssl_opts((*mode != SslMode::Disable).then_some(secure))).await {
        Err(Error::Driver(DriverError::NoClientSslFlagFromServer)) if *mode == SslMode::Prefer => {
            Conn::new(plain).await
        }
        attempt => attempt,
    }?;
    // For the session, since a statement such as DROP would end a transaction before it ran.
    let version = connection.query_first::<String, _>("select version()").await?.unwrap_or_default();
    let limit = match version.contains("MariaDB") {
        true => format!("max_statement_time = {STATEMENT_TIMEOUT}"),
        false => format!("max_execution_time = {}", 1000 * STATEMENT_TIMEOUT),
    };
    connection
        .query_drop(format!("set session transaction read only; set {limit}, lock_wait_timeout = {LOCK_TIMEOUT}"))
        .await?;
    Ok(connection)
}

pub async fn ask(connection: &mut Conn, request: &Request<'_>) -> Result<Vec<Answer>, Refusal> {
    let text = |value: Value| match value {
        Value::Bytes(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
        _ => None,
    };
    let mut answers = Vec::new();
    for statement in &request.statements {
        let mut result = connection.query_iter(*statement).await?;
        let columns = result.columns_ref().iter().map(|column| column.name_str().into_owned()).collect();
        let mut answer = Answer { columns, rows: Vec::new() };
        while !request.is_overfull(&answer)
            && let Some(row) = result.next().await?
        {
            answer.rows.push(row.unwrap().into_iter().map(text).collect());
        }
        answers.push(answer);
    }
    Ok(answers)
}
