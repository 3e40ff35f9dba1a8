//! The nouns.

pub mod failure;
pub mod observation;
pub mod reason;
