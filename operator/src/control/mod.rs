//! Runs passes: when they run, who may run them, and what every pass has in common. It knows no controller by name.

pub mod conditions;
mod context;
mod controller;
mod credentials;
pub mod leader;
mod lifecycle;
pub mod owned;
mod pass;
pub mod pause;
pub mod pruned;
mod queue;
pub mod secrets;
mod summary;
pub mod workers;

pub use conditions::ConditionType;
pub use context::{Context, Intervals, Wiring};
pub use controller::{Controller, Controllers, Next, Registration};
pub use credentials::{CREDENTIALS_VALID, Session};
pub(crate) use lifecycle::stored_as;
pub use lifecycle::{Lifecycle, Managed, read_live};
pub use pass::{ManagedPass, Pass};
pub use summary::{Action, Change, Summary};
