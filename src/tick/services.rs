//! The connections that outlive a tick. None is opened until something needs it.

use std::rc::Rc;

use crate::io::aws::Aws;
use crate::io::aws::ssm::Secrets;
use crate::io::net::Web;
use crate::source::{redis, sqs};

pub struct Services {
    pub aws: Rc<Aws>,
    pub secrets: Secrets,
    pub web: Web,
    pub redis: redis::Connections,
    pub queue_urls: sqs::Urls,
}

impl Services {
    pub fn new(aws: Rc<Aws>) -> Self {
        Self {
            aws,
            secrets: Secrets::default(),
            web: Web::default(),
            redis: redis::Connections::default(),
            queue_urls: sqs::Urls::default(),
        }
    }
}
