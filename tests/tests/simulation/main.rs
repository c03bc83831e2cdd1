//! The simulations, a module for each topic. They are one binary, since linking is slow.
#![expect(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

mod access;
mod dns;
mod tunnel;
