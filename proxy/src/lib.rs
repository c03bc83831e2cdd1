//! flaregate's data plane, which does for a tunnel what cloudflared's own rules cannot.
//!
//! A table is compiled once into `routes` and `filters`, which are pure and shared by all threads. Each worker of the
//! `server` has its own runtime and its own `upstream` connections, so an `exchange` stays on one thread and takes no lock.

mod admin;
mod cli;
mod exchange;
mod filters;
mod message;
mod metrics;
mod routes;
mod server;
mod socket;
mod sources;
mod state;
mod upstream;

pub use cli::Cli;
