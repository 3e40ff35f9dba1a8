#![allow(dead_code, unused_imports)]

mod config;
mod control;
mod metric;
mod observation;
mod reason;
