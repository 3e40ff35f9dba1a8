//! What really happened, by CloudWatch: was the promise kept, when not, and at what cost. And what would have.

pub mod html;
mod promise;
mod record;
mod saving;
mod verdict;
pub mod words;

pub use self::record::{Recording, read, read_before};
pub use self::saving::{BaselineInputs, Total};
pub use self::verdict::Review;
