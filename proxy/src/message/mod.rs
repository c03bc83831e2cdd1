//! What HTTP asks of an intermediary, whatever the route: which requests are refused, and what does not pass a hop.

pub mod grpc;
pub mod hop;
pub mod path;
mod visit;

pub use visit::{Head, Visit, check_host, parse_host, split_authority};
