//! Connections to Redis: one for each server, kept between ticks and replaced when dead.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::rc::Rc;

use futures_util::future::try_join_all;
use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClientBuilder;
use redis::cluster_async::ClusterConnection;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue, RedisResult, TlsCertificates,
};
use secrecy::ExposeSecret;
use tokio::sync::OnceCell;

use super::{READ, explain};
use crate::config::{Redis, Secret};
use crate::io::clock::Deadline;
use crate::io::net;
use crate::model::failure::Result;
use crate::tick::services::Services;

/// A server, with its secrets revealed.
pub struct Endpoint {
    info: ConnectionInfo,
    authority: Option<Vec<u8>>,
    key: Key,
}

/// URL, user, password, authority and cluster mode, as configured.
type Key = (Secret, Option<String>, Option<Secret>, Option<Secret>, bool);

impl Endpoint {
    pub async fn resolve(services: &Services, source: &Redis) -> Result<Self> {
        let Services { aws, secrets, .. } = services;
        let url = secrets.reveal(aws, &source.url).await?;
        let info: ConnectionInfo = url.expose_secret().parse().map_err(|error| explain(source, &error))?;
        let mut login = info.redis_settings().clone().set_skip_set_lib_name();
        if let Some(username) = &source.username {
            login = login.set_username(username);
        }
        if let Some(password) = secrets.reveal_if_set(aws, &source.password).await? {
            login = login.set_password(password.expose_secret());
        }
        let authority = secrets.reveal_if_set(aws, &source.ca).await?.map(|pem| pem.expose_secret().into());
        let Redis { url, username, password, ca, cluster, .. } = source.clone();
        Ok(Self { info: info.set_redis_settings(login), authority, key: (url, username, password, ca, cluster) })
    }

    pub fn database(&self) -> String {
        format!("{}/{}", self.info.addr(), self.info.redis_settings().db())
    }

    async fn connect(&self) -> RedisResult<Link> {
        let certificates = match (self.info.addr(), &self.authority) {
            (ConnectionAddr::TcpTls { .. }, Some(pem)) => Some(pem.clone()),
            (ConnectionAddr::TcpTls { .. }, None) => net::trusted().map_err(io::Error::other)?,
            _ => None,
        };
        let certificates = certificates.map(|pem| TlsCertificates { client_tls: None, root_cert: Some(pem) });
        let (info, (.., is_cluster)) = (self.info.clone(), &self.key);
        if *is_cluster {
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
}

/// Commands that are awaited together go out as one pipeline, split by slot on a cluster.
pub enum Link {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Link {
    pub fn get<T: FromRedisValue>(&self, command: &Cmd) -> impl Future<Output = RedisResult<T>> + use<'_, T> {
        let command = command.clone();
        async move {
            match self {
                Self::Single(connection) => command.query_async(&mut connection.clone()).await,
                Self::Cluster(connection) => command.query_async(&mut connection.clone()).await,
            }
        }
    }

    /// The same command on each key.
    pub async fn each<T: FromRedisValue>(
        &self,
        name: &str,
        keys: impl IntoIterator<Item = String>,
    ) -> RedisResult<Vec<T>> {
        try_join_all(keys.into_iter().map(|key| self.get(redis::cmd(name).arg(key)))).await
    }

    /// How many members of a sorted set score up to `edge`, and how many above it.
    pub async fn split(&self, key: &str, edge: f64) -> RedisResult<(u64, u64)> {
        tokio::try_join!(
            self.get(redis::cmd("ZCOUNT").arg(key).arg("-inf").arg(edge)),
            self.get(redis::cmd("ZCOUNT").arg(key).arg(format!("({edge}")).arg("+inf")),
        )
    }
}

#[derive(Default)]
pub struct Connections(RefCell<HashMap<Key, Rc<OnceCell<Link>>>>);

impl Connections {
    pub async fn with<T>(
        &self,
        endpoint: &Endpoint,
        deadline: Deadline,
        work: impl AsyncFn(&Link) -> RedisResult<T>,
    ) -> RedisResult<T> {
        let slot = || Rc::clone(self.0.borrow_mut().entry(endpoint.key.clone()).or_default());
        let kept = slot();
        if let Some(link) = kept.get() {
            // A connection that was dropped while the function slept may hang rather than fail.
            match deadline.halfway().limit(READ, "", async { Ok(work(link).await) }).await {
                Ok(Err(error)) if error.is_io_error() || error.is_unrecoverable_error() || error.is_cluster_error() => {
                }
                Ok(result) => return result,
                Err(_) => {}
            }
            self.0.borrow_mut().retain(|_, slot| !Rc::ptr_eq(slot, &kept));
        }
        work(slot().get_or_try_init(|| endpoint.connect()).await?).await
    }
}
