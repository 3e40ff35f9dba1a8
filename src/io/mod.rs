//! What adapters share: AWS clients, TLS, secrets, the clock and pacing.

pub mod aws;
pub mod clock;
pub mod net;
pub mod publish;
mod secrets;
pub mod sharing;

use std::rc::Rc;

use self::aws::Aws;
use self::net::Web;
use self::secrets::Secrets;
pub use self::secrets::{Login, REFRESH, unusable_url};

/// The clients that outlive a tick. None connects until something needs it.
pub struct Services {
    pub aws: Rc<Aws>,
    pub web: Web,
    secrets: Secrets,
}

impl Services {
    pub fn new(aws: Rc<Aws>) -> Self {
        Self { aws, web: Web::default(), secrets: Secrets::default() }
    }
}
