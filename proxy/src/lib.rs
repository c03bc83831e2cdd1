//! flaregate's data plane, which does for a tunnel what cloudflared's own rules cannot.
//!
//! A table is compiled once into `routes` and `filters`, which are pure and shared by all threads. Each `worker` has its
//! own runtime and its own `upstream` connections, so an `exchange` stays on one thread and takes no lock. The `server`
//! accepts connections and deals them out. HTTP/2 is hyper's, and `http1` says why HTTP/1.1 is not.
//!
//! The crate is an unpublished program: only [`flaregate_shared::api`] is for other programs.

mod admin;
mod cli;
mod exchange;
mod filters;
#[cfg(fuzzing)]
pub mod fuzz;
mod http1;
mod inbound;
mod limits;
mod memory;
mod message;
mod metrics;
mod routes;
mod server;
mod socket;
mod sources;
mod split;
mod state;
mod upstream;
mod worker;

pub use cli::Cli;
