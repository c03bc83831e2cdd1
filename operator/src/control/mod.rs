//! Runs passes: what wakes them, when they run, who may run them, and what every pass has in common.

pub mod cftunnel;
pub mod conditions;
mod context;
mod credentials;
mod failure;
mod fence;
pub mod leader;
mod lifecycle;
mod memo;
mod metrics;
mod pass;
mod queue;
mod triggers;
pub mod workers;

pub use conditions::ConditionType;
pub use context::{Context, Intervals, Wiring};
pub use credentials::{CREDENTIALS_VALID, Session, trimmed_token};
pub use failure::Failure;
pub use fence::Fence;
pub(crate) use lifecycle::stored_as;
pub use lifecycle::{Managed, Next};
pub use memo::Memo;
pub use metrics::Metrics;
pub use pass::Pass;
pub use queue::{Queue, Queues};
