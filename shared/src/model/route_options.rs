//! What a route's annotations ask for.

use std::sync::{Arc, LazyLock};

use kube::api::ObjectMeta;

use super::annotations::{PROXIED, TTL};
use super::origin::Origin;
use crate::api::is_usable_ttl;
use crate::{Finding, Key};

/// Most routes ask for nothing, and share this.
static NONE: LazyLock<Arc<RouteOptions>> = LazyLock::new(|| Arc::new(RouteOptions::read(&ObjectMeta::default(), None)));

#[derive(Clone, Debug, PartialEq)]
pub struct RouteOptions {
    pub origin: Result<Origin, Vec<Finding>>,
    pub ttl: Result<Option<i32>, Finding>,
    pub proxied: Result<Option<bool>, Finding>,
    /// The Access application that must protect the route. An invalid value still demands protection.
    pub access_required: Option<Result<Key, Finding>>,
}

impl RouteOptions {
    pub(super) fn of(metadata: &ObjectMeta, access_required: Option<Result<Key, Finding>>) -> Arc<Self> {
        let options = Self::read(metadata, access_required);
        if options == **NONE { NONE.clone() } else { Arc::new(options) }
    }

    fn read(metadata: &ObjectMeta, access_required: Option<Result<Key, Finding>>) -> Self {
        Self {
            origin: Origin::from_annotations(metadata),
            ttl: TTL.read(metadata, "\"1\" for automatic, or seconds from \"60\" to \"86400\"", |value| {
                value.parse().ok().filter(|ttl| is_usable_ttl(*ttl))
            }),
            proxied: PROXIED.boolean(metadata),
            access_required,
        }
    }
}
