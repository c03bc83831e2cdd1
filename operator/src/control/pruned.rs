//! Lets an object clean up under a ReferenceGrant that was deleted together with it.
//!
//! That gives it nothing that it would not have had if it had been deleted first. A finalizer on the grant would outlast
//! a restart, but would keep the grant in force for every other controller that reads it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::credentials::Credentials;
use flaregate_shared::watch::Change;
use flaregate_shared::{Grant, Key, Kind, Object};
use parking_lot::Mutex;
use tokio::time::Instant;

/// How long the rest of a prune may take to arrive.
pub const GRACE: Duration = Duration::from_secs(10);
/// How long a cleanup may go on using what belongs to another namespace and has been deleted.
pub const PATIENCE: Duration = Duration::from_secs(600);

/// The grants that were deleted lately, and when. One that is edited is revoked outright, and is not here.
#[derive(Default)]
pub struct PrunedGrants(Mutex<HashMap<Key, (Arc<Grant>, Instant)>>);

impl PrunedGrants {
    pub fn notice(&self, change: &Change) {
        if change.kind != Kind::ReferenceGrant {
            return;
        }
        let mut grants = self.0.lock();
        grants.retain(|key, (_, at)| *key != change.key && at.elapsed() < PATIENCE);
        if let (Some(Object::Grant(grant)), None, None) = (&change.old, &change.new, &change.undecodable) {
            grants.insert(change.key.clone(), (grant.clone(), Instant::now()));
        }
    }

    /// Drops the references that need no grant any more, for an object of this kind that was deleted `age` ago.
    pub fn excuse(&self, mut credentials: Credentials, kind: Kind, age: Duration) -> Credentials {
        // Its cleanup takes a login away, so it is the one that a revocation must be sure to stop.
        if kind == Kind::AccessApplication {
            return credentials;
        }
        let (grants, oldest) = (self.0.lock(), age.saturating_add(GRACE).min(PATIENCE));
        let recent = || grants.values().filter(|(_, at)| at.elapsed() < oldest);
        credentials.references.retain(|reference| !recent().any(|(grant, _)| grant.permits(reference)));
        credentials
    }

    /// Whether an answer of [`Self::excuse`] about this namespace may change as time passes.
    pub fn has_any_in(&self, namespace: &str) -> bool {
        self.0.lock().iter().any(|(key, (_, at))| *key.namespace == *namespace && at.elapsed() < PATIENCE)
    }
}
