//! The end-to-end tests, a module for each topic. They are one binary, since linking is slow.
#![expect(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

mod access;
mod admission;
mod chart;
mod clusters;
mod contract;
mod dns;
mod docs;
mod edge;
mod failover;
mod guides;
mod inspect;
mod limits;
mod monitoring;
mod planes;
mod plugin;
mod quickstart;
mod takeover;
mod tunnel;
mod users;
