//! Postgres by the simple protocol. Nothing is prepared and nothing is set for the session, so it suits PgBouncer.

use futures_util::TryStreamExt;
use tokio::task::JoinHandle;
use tokio_postgres::config::{ChannelBinding as Binding, SslMode as Negotiation};
use tokio_postgres::{Client, Config, Error, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::exchange::{Answer, Destination, LOCK_TIMEOUT, Refusal, Request, STATEMENT_TIMEOUT};
use super::tls;
use crate::model::{ChannelBinding, SslMode, causes};

pub struct Connection(Client, JoinHandle<Result<(), Error>>);

impl Drop for Connection {
    fn drop(&mut self) {
        self.1.abort();
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let of_server = error.as_db_error().map(|error| error.message().to_owned());
        Self {
            code: error.code().map(|code| code.code().to_owned()),
            message: of_server.unwrap_or_else(|| causes(&error)),
        }
    }
}

pub async fn connect(target: &Destination) -> Result<Connection, Refusal> {
    let mut config = Config::new();
    config.host(&target.host).port(target.port).application_name("backlog-scaler").ssl_mode(match target.mode {
        SslMode::Disable => Negotiation::Disable,
        SslMode::Prefer => Negotiation::Prefer,
        _ => Negotiation::Require,
    });
    config.channel_binding(match target.channel_binding {
        ChannelBinding::Disable => Binding::Disable,
        ChannelBinding::Prefer => Binding::Prefer,
        ChannelBinding::Require => Binding::Require,
    });
    target.database.as_ref().map(|name| config.dbname(name));
    target.login.username.as_ref().map(|name| config.user(name));
    target.login.password.as_ref().map(|password| config.password(password));
    let (client, connection) = config.connect(MakeRustlsConnect::new(tls::client(target)?)).await?;
    Ok(Connection(client, tokio::spawn(connection)))
}

/// Statements sent together are one transaction, which the server ends itself whatever happens.
pub async fn ask(Connection(client, _): &Connection, request: &Request<'_>) -> Result<Vec<Answer>, Refusal> {
    // Columns without a zone hold UTC. Row security would hide jobs silently; with it off, that is an error.
    let for_layouts = "set local timezone = 'UTC'; set local row_security = off; set local jit = off; \
        set local max_parallel_workers_per_gather = 0;";
    let text = format!(
        "set transaction isolation level repeatable read, read only; set local statement_timeout = '{STATEMENT_TIMEOUT}s'; \
         set local lock_timeout = '{LOCK_TIMEOUT}s'; {} {}",
        if request.is_own { "" } else { for_layouts },
        request.statements.join(";")
    );
    let mut messages = std::pin::pin!(client.simple_query_raw(&text).await?);
    let mut answers: Vec<Answer> = Vec::new();
    while let Some(message) = messages.try_next().await? {
        match (message, answers.last_mut()) {
            (SimpleQueryMessage::RowDescription(columns), _) => {
                answers.push(Answer {
                    columns: columns.iter().map(|column| column.name().to_owned()).collect(),
                    rows: Vec::new(),
                });
            }
            (SimpleQueryMessage::Row(row), Some(answer)) => {
                answer.rows.push((0..row.len()).map(|place| row.get(place).map(str::to_owned)).collect());
                if request.is_overfull(answer) {
                    break;
                }
            }
            _ => {}
        }
    }
    Ok(answers)
}
