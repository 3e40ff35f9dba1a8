//! The real binaries against mocks, an emulator and real brokers, all on loopback. One crate, to link once.

#![allow(clippy::unwrap_used)]

mod support;

mod brokers;
mod cli;
mod control;
mod docs;
mod doctor;
mod ecs;
mod emulated;
mod function;
mod gauges;
mod publishing;
mod released;
mod soak;
mod templates;
