//! What HTTP asks of an intermediary, whatever the route: which requests are refused, and what does not pass a hop.

pub(crate) mod grpc;
pub(crate) mod hop;
pub(crate) mod path;
mod request;

pub(crate) use request::{Head, Received, check_host, parse_host, split_authority};
