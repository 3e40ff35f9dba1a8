//! What adapters share: AWS clients, TLS, secrets, the clock and pacing.

pub mod aws;
pub mod clock;
pub mod net;
pub mod publish;
