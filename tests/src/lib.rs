//! flaregate's sandbox, Cloudflare stand-in, end-to-end tests and benchmarks.
#![cfg_attr(not(feature = "simulation"), expect(dead_code, reason = "parts of the stand-in serve simulations alone"))]

pub mod cloudflare;
pub mod edge;
pub mod pods;
pub mod sandbox;
#[cfg(feature = "simulation")]
pub mod simulation;
