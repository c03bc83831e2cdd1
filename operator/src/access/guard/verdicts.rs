//! The guard's result as plain data, and how it reaches the routes' status.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use flaregate_shared::model::origin::JwtCheck;
use flaregate_shared::routing::{Entry, Guard};
use flaregate_shared::{Hostname, Key, Kind};
use parking_lot::Mutex;

/// A route and one of its hostnames.
pub type Place = (Key, Hostname);

#[derive(Clone, Debug, PartialEq)]
pub enum Protection {
    Protected {
        application: Key,
        /// None if the tunnel's token may not read the team name, which leaves the check to Cloudflare's edge.
        jwt_check: Option<JwtCheck>,
    },
    /// With the reason, for the route's owner.
    Denied(String),
}

/// The protection of every Access-required route of one tunnel, on each of its hostnames.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdicts(pub BTreeMap<Place, Protection>);

impl Verdicts {
    /// For [`flaregate_shared::routing::Table::build`]. An entry that has changed since it was judged is denied.
    pub fn guard(&self, entry: &Entry<'_>) -> Guard {
        let is_grpc = entry.route.kind == Kind::GrpcRoute || entry.action.grpc_service().is_some();
        match self.0.get(&(entry.route.key.clone(), entry.hostname.clone())) {
            Some(Protection::Protected { application, jwt_check })
                if entry.route.required_application() == Some(application) && !is_grpc =>
            {
                Guard::Protected(jwt_check.clone())
            }
            _ => Guard::Denied,
        }
    }

    pub fn denials(&self) -> impl Iterator<Item = (&Place, &str)> {
        self.0.iter().filter_map(|(place, protection)| match protection {
            Protection::Denied(why) => Some((place, why.as_str())),
            Protection::Protected { .. } => None,
        })
    }

    pub fn deny_all(&mut self, why: &str) {
        self.0.values_mut().for_each(|protection| *protection = Protection::Denied(why.to_owned()));
    }
}

/// The verdicts behind each tunnel's published document.
#[derive(Default)]
pub struct Published(Mutex<HashMap<Key, Arc<Verdicts>>>);

impl Published {
    /// None until the tunnel has published in this process.
    pub fn of(&self, tunnel: &Key) -> Option<Arc<Verdicts>> {
        self.0.lock().get(tunnel).cloned()
    }

    /// Returns the routes for which something changed.
    pub(super) fn replace(&self, tunnel: &Key, verdicts: Verdicts) -> BTreeSet<Key> {
        let new = Arc::new(verdicts);
        let old = self.0.lock().insert(tunnel.clone(), new.clone()).unwrap_or_default();
        let changed = old.0.keys().chain(new.0.keys()).filter(|place| old.0.get(place) != new.0.get(place));
        changed.map(|(route, _)| route.clone()).collect()
    }

    pub(super) fn remove(&self, tunnel: &Key) {
        self.0.lock().remove(tunnel);
    }
}
