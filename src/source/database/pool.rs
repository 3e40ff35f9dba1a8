//! A few connections for each server, each used by one queue at a time, and replaced when dead or old.

use std::rc::Rc;

use futures_util::future::select_all;
use tokio::sync::Mutex;

use super::exchange::{Answer, Refusal, Request};
use super::replica;
use super::session::{Session, connect, in_time};
use crate::io::aws::Aws;
use crate::io::sharing::Once;
use crate::io::{Login, clock};
use crate::model::{Database, Framework, Security, Selection, Time};

/// After a failover the name may lead elsewhere while the old server stays up, so no connection lasts longer.
const LIFETIME: f64 = 230.0;

/// The most connections that one server's `query` sources use, and the seconds before one tries the next.
const QUERY_LANES: u32 = 4;
const PATIENCE: f64 = 0.5;

/// A session, with the time at which it was opened.
type Slot = Rc<Mutex<Option<(Time, Session)>>>;

/// Who shares a connection. Each read of a locked table holds it for [`LOCK_TIMEOUT`], which adds up to the deadline.
#[derive(PartialEq, Eq, Hash)]
enum Lane {
    /// With their schema and prefix.
    Tables(Framework, Option<String>, String),
    /// Which tables these read is not known.
    Queries(u32),
}

impl Lane {
    fn all_for(selection: &Selection) -> Vec<Self> {
        match selection {
            Selection::Tables(it) => vec![Self::Tables(it.framework, it.schema.clone(), it.prefix.clone())],
            Selection::Query(_) => (0..QUERY_LANES).map(Self::Queries).collect(),
        }
    }
}

#[derive(Default)]
pub struct Sessions(Once<(Login, Security, bool, Lane), Slot>);

impl Sessions {
    pub async fn ask(
        &self,
        aws: &Aws,
        source: &Database,
        login: Login,
        security: Security,
        request: &Request<'_>,
    ) -> Result<Vec<Answer>, Refusal> {
        let is_current = |(opened, _): &(Time, Session)| (0.0..LIFETIME).contains(&(clock::now() - opened));
        self.0.forget(|slot| {
            Rc::strong_count(slot) == 1 && slot.try_lock().is_ok_and(|kept| !kept.as_ref().is_some_and(is_current))
        });
        let mut slots = Vec::new();
        for lane in Lane::all_for(&source.selection) {
            slots.push(self.0.get((login.clone(), security, source.iam, lane), async || Slot::default()).await);
        }
        let turns = slots.iter().zip(0u32..).map(|(slot, place)| {
            Box::pin(async move {
                clock::pause(PATIENCE * f64::from(place)).await;
                slot.lock().await
            })
        });
        let (mut slot, _, other_turns) = select_all(turns).await;
        drop(other_turns);
        // It is out of its slot while in use, so that one abandoned at a deadline is closed.
        let mut kept = slot.take().filter(is_current);
        loop {
            let is_fresh = kept.is_none();
            let (opened, mut session) = match kept.take() {
                Some(kept) => kept,
                None => (clock::now(), in_time(connect(aws, source, login.clone(), security)).await?),
            };
            let answers = match replica::check(&mut session).await {
                Ok(()) => session.ask(request).await,
                Err(refusal) => Err(refusal),
            };
            match &answers {
                // 57P01 is a server that has shut down, as in a failover.
                Err(refusal) if refusal.code.as_deref().is_none_or(|code| code == "57P01") && !is_fresh => continue,
                Err(refusal) if refusal.code.is_none() => {}
                Ok(answers) if answers.iter().any(|answer| request.is_overfull(answer)) => {}
                _ => *slot = Some((opened, session)),
            }
            return answers;
        }
    }
}
