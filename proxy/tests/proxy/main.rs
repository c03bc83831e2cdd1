//! The built proxy between real clients and real backends, all on loopback.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod backend;
mod config;
mod connections;
mod filters;
mod framing;
mod harness;
mod manifests;
mod real_apps;
mod resilience;
mod routing;
mod streams;
mod tls;
