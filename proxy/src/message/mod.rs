//! What HTTP asks of an intermediary, whatever the route: which requests are refused, and what does not pass a hop.

pub mod grpc;
pub mod hop;
pub mod path;
mod request;

pub use request::{Head, Received, check_host, parse_host, split_authority};
