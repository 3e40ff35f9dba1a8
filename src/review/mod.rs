//! What really happened, by CloudWatch: was the promise kept, when not, and at what cost.

pub mod html;
mod promise;
mod record;
mod saving;
mod verdict;
pub mod words;

pub use self::record::{read, read_before, read_messages, replay};
pub use self::verdict::Review;
