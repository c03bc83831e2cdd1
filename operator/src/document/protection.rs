//! Which Access-required routes a document may forward, as plain data, and how that reaches the routes' status.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::api::AccessDependency;
use flaregate_shared::model::route::Route;
use flaregate_shared::routing::{Entry, Gate, Guard, Ranking};
use flaregate_shared::{Hostname, Key, Kind};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::OwnedRwLockReadGuard;

use super::Routes;
use crate::cloudflare::TunnelApi;
use crate::control::Pass;

/// The reason of a denied route's condition, and of the event.
pub const UNAVAILABLE: &str = "AccessRequiredUnavailable";
/// The reason of both while another application takes some of a served host's requests.
pub const OVERLAPPED: &str = "ProtectedWithOverlap";

/// Judges the Access-required routes of a tunnel. It writes nothing, and denies what it cannot check.
pub trait AccessCheck: Send + Sync {
    fn check<'a>(&'a self, pass: &'a Pass, tunnel: &'a TunnelApi, routes: &'a Routes<'a>) -> BoxFuture<'a, Clearance>;

    /// Drops what is remembered about a tunnel that is gone.
    fn forget(&self, pass: &Pass);
}

/// Nothing that this vouches for is changed while it lives, so it is kept until the document that was built from it
/// has been read back and its receipts are saved.
#[derive(Default)]
pub struct Clearance {
    pub protections: Protections,
    /// One for each application behind a protected host.
    pub receipts: Vec<AccessDependency>,
    /// When to check again, if no watched change would show that this no longer holds.
    pub look_again: Option<Duration>,
    pub locks: Vec<OwnedRwLockReadGuard<()>>,
}

impl Clearance {
    pub fn deny(&mut self, host: RouteHost, why: String) {
        self.protections.0.insert(host, Protection::Denied(why));
    }

    /// Denies the routes that the ranking has no room for, and drops the receipts of the hosts that it does not forward.
    pub(super) fn leave_out(&mut self, ranking: &Ranking<'_>) {
        if ranking.left_out.is_empty() {
            return;
        }
        for (host, protection) in &mut self.protections.0 {
            if let Some(why) = ranking.left_out.get(&host.route) {
                *protection = Protection::Denied(why.clone());
            }
        }
        let served = ranking.access_hosts().into_iter().filter(|(_, guard)| **guard != Guard::Denied);
        let served = BTreeSet::from_iter(served.map(|(hostname, _)| hostname.as_str()));
        self.receipts.retain_mut(|receipt| {
            receipt.hostnames.retain(|hostname| served.contains(hostname.as_str()));
            !receipt.hostnames.is_empty()
        });
    }

    pub(super) fn deny_all(&mut self, why: &str) {
        self.protections.0.values_mut().for_each(|protection| *protection = Protection::Denied(why.to_owned()));
        self.receipts.clear();
    }
}

/// A route and one of its hostnames.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct RouteHost {
    pub route: (Kind, Key),
    pub hostname: Hostname,
}

impl RouteHost {
    pub fn new(route: &Route, hostname: &Hostname) -> Self {
        Self { route: (route.kind, route.key.clone()), hostname: hostname.clone() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Protection {
    Protected {
        /// The one that the route required when it was judged.
        application: Key,
        gate: Gate,
        /// The reason and the message for what is amiss, although the JWT check keeps the host closed.
        caveat: Option<(&'static str, String)>,
    },
    /// With the reason, for the route's owner.
    Denied(String),
}

/// The protection of every Access-required route of one tunnel, on each of its hostnames.
#[derive(Debug, Default)]
pub struct Protections(pub BTreeMap<RouteHost, Protection>);

impl Protections {
    pub fn of(&self, route: &Route, hostname: &Hostname) -> Option<&Protection> {
        self.0.get(&RouteHost::new(route, hostname))
    }

    /// An entry that has changed since it was judged is denied.
    pub fn guard(&self, entry: &Entry<'_>) -> Guard {
        let is_grpc = entry.route.protocol.is_grpc() || entry.action.grpc_service().is_some();
        match self.of(entry.route, &entry.hostname) {
            Some(Protection::Protected { application, gate, .. })
                if entry.route.required_application() == Some(application) && !is_grpc =>
            {
                Guard::Protected(gate.clone().into())
            }
            _ => Guard::Denied,
        }
    }

    /// The hostnames on which no Access-required route is served.
    pub fn denied_hosts(&self) -> BTreeSet<&str> {
        let hosts = |is_denied: bool| -> BTreeSet<&str> {
            let entries = self.0.iter().filter(|(_, it)| matches!(it, Protection::Denied(_)) == is_denied);
            entries.map(|(host, _)| host.hostname.as_str()).collect()
        };
        &hosts(true) - &hosts(false)
    }

    /// A sentence for each host that answers 503.
    pub fn denials(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|(RouteHost { route: (kind, key), hostname }, protection)| match protection {
            Protection::Denied(why) => Some(format!("{kind} {key} answers 503 on {hostname}: {why}")),
            Protection::Protected { .. } => None,
        })
    }
}

/// The protections in each tunnel's published document.
#[derive(Default)]
pub struct Published(Mutex<HashMap<Key, Arc<Protections>>>);

impl Published {
    /// None until the tunnel has published in this process.
    pub fn of(&self, tunnel: &Key) -> Option<Arc<Protections>> {
        self.0.lock().get(tunnel).cloned()
    }

    /// Releases the locks, tells the routes what is now published, and asks for another pass if that may not last.
    pub(super) async fn announce(&self, pass: &Pass, Clearance { protections, locks, look_again, .. }: Clearance) {
        drop(locks);
        look_again.into_iter().for_each(|delay| pass.look_again(delay));
        let new = Arc::new(protections);
        let old = self.0.lock().insert(pass.key.clone(), new.clone()).unwrap_or_default();
        let changed = old.0.keys().chain(new.0.keys()).filter(|host| old.0.get(host) != new.0.get(host));
        for (kind, key) in BTreeSet::from_iter(changed.map(|host| &host.route)) {
            pass.context.controllers.wake(*kind, key);
        }
        let denials: Vec<String> = new.denials().take(2).collect();
        if let [first, others @ ..] = denials.as_slice() {
            let others = if others.is_empty() { "" } else { ". Other routes do too; see their status" };
            pass.warn(UNAVAILABLE, &format!("{first}{others}")).await;
        }
    }

    pub(super) fn remove(&self, tunnel: &Key) {
        self.0.lock().remove(tunnel);
    }
}
