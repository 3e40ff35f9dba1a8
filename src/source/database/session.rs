//! One connection to a database server.

use tokio::time::timeout;

use super::exchange::{Answer, Destination, Refusal, Request};
use super::{mysql, postgres};
use crate::io::aws::Aws;
use crate::io::{Login, net};
use crate::model::{Database, Dialect, Security};

pub enum Session {
    Postgres(postgres::Connection),
    Mysql(mysql_async::Conn),
}

impl Session {
    pub async fn ask(&mut self, request: &Request<'_>) -> Result<Vec<Answer>, Refusal> {
        match self {
            Self::Postgres(connection) => in_time(postgres::ask(connection, request)).await,
            Self::Mysql(connection) => in_time(mysql::ask(connection, request)).await,
        }
    }
}

pub async fn in_time<T>(work: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
    timeout(net::ATTEMPT, Box::pin(work)).await.unwrap_or_else(|_| Err("no answer in time".to_owned().into()))
}

pub async fn connect(aws: &Aws, source: &Database, mut login: Login, security: Security) -> Result<Session, Refusal> {
    let Security { mode, channel_binding } = security;
    let host = login.url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    let port = login.url.port().unwrap_or(if source.dialect == Dialect::Postgres { 5432 } else { 3306 });
    if source.iam {
        login.password = Some(aws.database_token(&host, port, login.username.as_deref().unwrap_or_default()).await?);
    }
    let database =
        percent_encoding::percent_decode_str(login.url.path().trim_matches('/')).decode_utf8_lossy().into_owned();
    let database = Some(database).filter(|name| !name.is_empty());
    let target = Destination { host, port, database, login, mode, channel_binding };
    match source.dialect {
        Dialect::Postgres => postgres::connect(&target).await.map(Session::Postgres),
        Dialect::Mysql => mysql::connect(&target, source.iam).await.map(Session::Mysql),
    }
}
