//! flaregate's sandbox, Cloudflare stand-in, end-to-end tests and benchmarks.

pub mod cloudflare;
pub mod edge;
pub mod pods;
pub mod sandbox;
#[cfg(feature = "simulation")]
pub mod simulation;
