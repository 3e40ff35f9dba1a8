//! What really happened, by CloudWatch: was the promise kept, when not, and at what cost.

pub mod html;
mod record;
mod verdict;

pub use self::record::{read, replay};
pub use self::verdict::Review;
