//! The nouns. Nothing here reads, writes or imports another layer.

mod address;
mod cluster;
mod count;
mod database;
mod failure;
mod fleet;
mod gauge;
mod hold;
mod http;
mod needs;
mod plan;
mod promise;
mod purchase;
mod queue_choice;
mod reading;
mod reason;
mod scaler;
mod schedule;
mod secret;
mod security;
mod series;
mod server_url;
mod snapshot;
mod source;
mod term;
mod time;
mod worker;

pub use self::{
    address::*, cluster::*, count::*, database::*, failure::*, fleet::*, gauge::*, hold::*, http::*, needs::*, plan::*,
    queue_choice::*,
};
pub use self::{
    promise::*, purchase::*, reading::*, reason::*, scaler::*, schedule::*, secret::*, series::*, snapshot::*,
};
pub use self::{security::*, server_url::*, source::*, term::*, time::*, worker::*};
