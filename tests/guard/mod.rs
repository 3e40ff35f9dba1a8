//! `guard` between a worker, whose calls the test makes, and a mock of all that its host can reach.

mod ec2;
mod ecs;
mod graceful;
mod host;
mod proxy;
mod running;
mod stops;
mod warnings;

use std::time::Duration;

use self::host::{Host, QUEUE};
use crate::support::{Reply, assert_mentions, eventually, json};

/// The start of Celery's envelope, in base64.
const CELERY: &str = "eyJib2R5IjogIlcxMD0i";

/// Time enough for the guard to do what it must not. A slow machine can only make such a test miss a fault.
fn pause(seconds: f64) {
    std::thread::sleep(Duration::from_secs_f64(seconds));
}
