//! The system clock for dates, and the monotonic clock for deadlines and waits.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use crate::model::{Failure, Result, Time};

/// Calls of one kind in flight at once.
const AT_ONCE: usize = 40;

pub fn now() -> Time {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

pub fn span(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

pub async fn pause(seconds: f64) {
    tokio::time::sleep(span(seconds)).await;
}

#[derive(Clone, Copy)]
pub struct Deadline(Instant);

impl Deadline {
    pub fn after(seconds: f64) -> Self {
        Self(Instant::now() + span(seconds))
    }

    /// This one, or so many seconds from now if that is sooner.
    pub fn within(self, seconds: f64) -> Self {
        Self(self.0.min(Self::after(seconds).0))
    }

    pub fn seconds_left(self) -> f64 {
        self.0.saturating_duration_since(Instant::now()).as_secs_f64()
    }

    /// The deadline for a first attempt that must leave time for a second.
    pub fn halfway(self) -> Self {
        self.within(self.seconds_left() / 2.0)
    }

    /// `call` and `resource` name the work if time runs out. The work is boxed, which keeps its caller's future small.
    pub fn limit<T>(
        self,
        call: &str,
        resource: impl Display,
        work: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        let fix = "Check that the service is up and can be reached, and the function's timeout";
        let late = move || Failure::new(call, &resource, "no answer before the deadline", fix);
        let work = Box::pin(work);
        async move {
            if Instant::now() >= self.0 {
                return Err(late());
            }
            timeout_at(self.0, work).await.unwrap_or_else(|_| Err(late()))
        }
    }
}

/// Does `work` for each item, a bounded number at once. A slow one holds up no other.
pub async fn each<T, F: Future>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> F) -> Vec<F::Output> {
    let (items, mut outputs): (Vec<_>, Vec<_>) = items.into_iter().map(|item| (item, None)).unzip();
    let jobs = items.into_iter().zip(&mut outputs);
    finish(&mut jobs.map(|(item, output)| work(item).map(|done| *output = Some(done)).boxed_local())).await;
    outputs.into_iter().flatten().collect()
}

/// Not generic, so that the binary holds one copy.
async fn finish(jobs: &mut dyn Iterator<Item = LocalBoxFuture<'_, ()>>) {
    stream::iter(jobs).for_each_concurrent(AT_ONCE, |job| job).await;
}
