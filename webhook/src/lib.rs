//! flaregate's admission webhook, and `check`, which gives the same verdicts on files.
//!
//! The rules are in [`flaregate_shared::rules`]. This crate adds the administrator's [`policy`] set, the mutation of new
//! objects, and the two ways of putting a verdict to a user.
//!
//! The crate is an unpublished program. What is public here is for the kubectl plugin and the benchmarks: only [`flaregate_shared::api`] is for
//! other programs.

pub mod admission;
pub mod check;
pub mod cli;
mod fault;
pub mod metrics;
mod mutation;
pub mod policy;
pub mod server;

use flaregate_shared::Kind;

/// Whether objects of this kind are reviewed. The other kinds are only looked up.
fn is_judged(kind: Kind) -> bool {
    kind.is_read_by_rules()
        && !matches!(
            kind,
            Kind::GatewayClass | Kind::ReferenceGrant | Kind::Namespace | Kind::Service | Kind::ServiceImport
        )
}
