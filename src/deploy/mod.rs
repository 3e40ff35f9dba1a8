//! What a configuration needs in AWS: permissions, resources and money.

pub mod cost;
pub mod dashboard;
pub mod function;
pub mod guard;
mod hcl;
pub mod health;
pub mod iam;
pub mod scaling;
pub mod settings;
pub mod template;
pub mod terraform;
