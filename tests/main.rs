//! The real binaries against mocks, an emulator and real brokers, all on loopback. One crate, to link once.

#![allow(clippy::unwrap_used)]

mod support;

mod account;
mod adoption;
mod alerts;
mod brokers;
mod cli;
mod closed_loop;
mod control;
mod databases;
mod defaults;
mod docs;
mod doctor;
mod ecs;
mod emulated;
mod fallback;
mod faults;
mod function;
mod gauges;
mod guard;
mod holds;
mod layers;
mod publishing;
mod references;
mod released;
mod report;
mod scale_in;
mod soak;
mod status;
mod templates;
