//! Connections to Redis: one for each server, kept between ticks and replaced when dead or old.

use std::io;
use std::rc::Rc;

use futures_util::future::{LocalBoxFuture, try_join_all};
use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClientBuilder;
use redis::cluster_async::ClusterConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, ErrorKind, FromRedisValue, InfoDict};
use redis::{RedisResult, TlsCertificates, ToRedisArgs, Value, cmd};

use crate::io::clock::{self, Deadline};
use crate::io::sharing::Once;
use crate::io::{Login, net};
use crate::model::Time;

pub const STALE: &str = "the server is a replica that is not in step with its primary";

/// After a failover the name may lead elsewhere while the old server stays up, so no connection lasts longer.
const LIFETIME: f64 = 230.0;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Endpoint {
    pub login: Login,
    pub is_cluster: bool,
}

impl Endpoint {
    pub fn database(&self) -> String {
        self.info().map(|info| format!("{}/{}", info.addr(), info.redis_settings().db())).unwrap_or_default()
    }

    fn info(&self) -> RedisResult<ConnectionInfo> {
        let info: ConnectionInfo = self.login.url.as_str().parse()?;
        let mut settings = info.redis_settings().clone().set_skip_set_lib_name();
        if let Some(username) = &self.login.username {
            settings = settings.set_username(username);
        }
        if let Some(password) = &self.login.password {
            settings = settings.set_password(password);
        }
        Ok(info.set_redis_settings(settings))
    }

    async fn connect(&self) -> RedisResult<Link> {
        let info = self.info()?;
        let certificates = match (info.addr(), &self.login.authority) {
            (ConnectionAddr::TcpTls { .. }, Some(pem)) => Some(pem.clone().into_bytes()),
            (ConnectionAddr::TcpTls { .. }, None) => net::trusted().map_err(io::Error::other)?,
            _ => None,
        };
        let certificates = certificates.map(|pem| TlsCertificates { client_tls: None, root_cert: Some(pem) });
        if self.is_cluster {
            let builder = ClusterClientBuilder::new([info]).connection_timeout(net::ATTEMPT).retries(2);
            let builder = certificates.into_iter().fold(builder, ClusterClientBuilder::certs);
            return builder.build()?.get_async_connection().await.map(Link::Cluster);
        }
        let client = match certificates {
            Some(certificates) => Client::build_with_tls(info, certificates)?,
            None => Client::open(info)?,
        };
        let patience = Some(net::ATTEMPT);
        let config = AsyncConnectionConfig::new().set_connection_timeout(patience).set_response_timeout(patience);
        client.get_multiplexed_async_connection_with_config(&config).await.map(Link::Single)
    }

    /// Redis checks a command's permissions when it is queued. The connection is then closed, so none is carried out.
    pub async fn rehearse(&self, commands: &[Cmd]) -> RedisResult<()> {
        let link = self.connect().await?;
        // Without a transaction nothing can be tried safely.
        if self.is_cluster || link.run::<()>(cmd("MULTI")).await.is_err() {
            return Ok(());
        }
        try_join_all(commands.iter().map(|command| link.run::<()>(command.clone()))).await.map(drop)
    }
}

/// Commands that are awaited together go out as one pipeline, split by slot on a cluster.
pub enum Link {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Link {
    pub fn get<T: FromRedisValue + 'static>(
        &self,
        name: &str,
        arguments: impl ToRedisArgs,
    ) -> LocalBoxFuture<'_, RedisResult<T>> {
        Box::pin(self.run(command(name, arguments)))
    }

    pub async fn run<T: FromRedisValue>(&self, command: Cmd) -> RedisResult<T> {
        match self {
            Self::Single(connection) => command.query_async(&mut connection.clone()).await,
            Self::Cluster(connection) => command.query_async(&mut connection.clone()).await,
        }
    }

    pub async fn any_exists(&self, keys: impl IntoIterator<Item = String>) -> RedisResult<bool> {
        Ok(self.each("EXISTS", keys).await?.contains(&true))
    }

    /// The same command on each key.
    pub async fn each<T: FromRedisValue + 'static>(
        &self,
        name: &str,
        keys: impl IntoIterator<Item = String>,
    ) -> RedisResult<Vec<T>> {
        try_join_all(keys.into_iter().map(|key| self.get(name, key))).await
    }

    /// How many members of a sorted set score up to `edge`, and how many above it.
    pub async fn split(&self, key: &str, edge: f64) -> RedisResult<(u64, u64)> {
        tokio::try_join!(self.get("ZCOUNT", (key, "-inf", edge)), self.get("ZCOUNT", (key, format!("({edge}"), "+inf")),)
    }

    /// A replica answers even before it has any data. On a cluster, reads go to the primaries.
    pub async fn refuse_stale_replica(&self) -> RedisResult<()> {
        if matches!(self, Self::Cluster(_)) {
            return Ok(());
        }
        // HELLO needs no permission, but older servers lack it; INFO needs one that a reader may not have.
        let hello = self.run::<std::collections::HashMap<String, Value>>(cmd("HELLO")).await;
        let role = hello.ok().and_then(|hello| String::from_redis_value_ref(hello.get("role")?).ok());
        let is_stale = match role.as_deref() {
            Some("master") => false,
            role => match self.get::<InfoDict>("INFO", "replication").await {
                Ok(info) => info.get::<String>("master_link_status").is_some_and(|status| status != "up"),
                Err(_) => role.is_some() && self.run::<u64>(cmd("DBSIZE")).await? == 0,
            },
        };
        if is_stale { Err((ErrorKind::Client, STALE).into()) } else { Ok(()) }
    }
}

/// Each with the time at which it was opened.
#[derive(Default)]
pub struct Links(Once<Endpoint, (Time, Rc<Link>)>);

impl Links {
    pub async fn with<T>(
        &self,
        endpoint: &Endpoint,
        deadline: Deadline,
        work: impl AsyncFn(&Link) -> RedisResult<T>,
    ) -> RedisResult<T> {
        let now = clock::now();
        self.0.forget(|(opened, _)| !(0.0..LIFETIME).contains(&(now - opened)));
        if let Some((_, kept)) = self.0.peek(endpoint) {
            // A connection that was dropped while the function slept may hang rather than fail.
            let is_dead = |error: &redis::RedisError| {
                error.is_io_error() || error.is_unrecoverable_error() || error.is_cluster_error()
            };
            match deadline.halfway().limit("", "", async { Ok(work(&kept).await) }).await {
                Ok(result) if !result.as_ref().is_err_and(is_dead) => return result,
                _ => self.0.forget(|(_, link)| Rc::ptr_eq(link, &kept)),
            }
        }
        let connect = async || endpoint.connect().await.map(|link| (now, Rc::new(link)));
        work(&self.0.try_get(endpoint.clone(), connect).await?.1).await
    }
}

/// A tuple gives several arguments.
pub fn command(name: &str, arguments: impl ToRedisArgs) -> Cmd {
    cmd(name).arg(arguments).clone()
}
