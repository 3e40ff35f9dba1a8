//! AWS's default rate limits, and a token bucket for each that stays a fifth below it.

use std::cell::OnceCell;
use std::time::Duration;

use leaky_bucket::RateLimiter;

use crate::io::sharing::Gate;

#[derive(Clone, Copy)]
pub enum Quota {
    Queues,
    MetricReads,
    /// Auto Scaling of either kind. Their limits are not published.
    Scaling,
    Parameters,
    ServiceReads,
    ServiceWrites,
    TaskReads,
    TaskStops,
    /// Counted in tasks, as Fargate does.
    TaskLaunches,
}

const QUOTAS: usize = Quota::TaskLaunches as usize + 1;

impl Quota {
    /// At once, and each second after that.
    pub const fn rate(self) -> (usize, usize) {
        match self {
            Self::Queues => (10_000, 10_000),
            Self::MetricReads => (40, 320),
            Self::Scaling => (100, 80),
            Self::Parameters => (8, 32),
            Self::ServiceReads | Self::TaskReads | Self::TaskLaunches => (80, 16),
            Self::ServiceWrites => (40, 4),
            Self::TaskStops => (80, 32),
        }
    }
}

#[derive(Default)]
pub struct Pacer([OnceCell<(RateLimiter, Gate)>; QUOTAS]);

impl Pacer {
    pub async fn pass<F: Future>(&self, quota: Quota, tokens: usize, call: impl FnOnce() -> F) -> F::Output {
        let (bucket, gate) = self.0[quota as usize].get_or_init(|| {
            let (burst, per_second) = quota.rate();
            // Timers are good to a millisecond or so, so a fast bucket is refilled by several tokens at a time.
            let refill = per_second.div_ceil(40);
            let interval = Duration::from_secs_f64(refill as f64 / per_second as f64);
            (
                RateLimiter::builder().max(burst).initial(burst).refill(refill).interval(interval).build(),
                Gate::default(),
            )
        });
        gate.pass_after(bucket.acquire(tokens), call).await
    }
}
