//! Where a default backend, or a rule without a host, may take requests.
//!
//! It may on the exact hosts that its Ingress names. Under a wildcard, or under a listener's name, it would get whatever
//! other routes leave, so there it may only if the listeners let no other namespace have such a name. That rests on
//! the listeners and not on today's routes: no host is caught while its route is away, and no route can switch it off.

use super::{ListenerOwner, Plane, PlaneId};
use crate::model::gateway::{AllowedNamespaces, Gateway, Listener};
use crate::model::route::Route;
use crate::{Finding, Hostname, Kind, Rule, Snapshot};

pub(crate) fn may_catch(route: &Route, hostname: &Hostname, gateway: &Gateway, snapshot: &Snapshot) -> bool {
    if !hostname.is_wildcard() && route.hostnames.contains(hostname) {
        return true;
    }
    let (plane, tunnel) = (PlaneId::asked_by(gateway, snapshot), gateway.held_tunnel());
    let is_beside = |other: &&Gateway| {
        let asks = PlaneId::asked_by(other, snapshot) == plane || (tunnel.is_some() && other.held_tunnel() == tunnel);
        asks && (other.key == gateway.key || Plane::of(other, snapshot).is_ok())
    };
    let beside = snapshot.gateways().map(|(_, other)| &**other).filter(is_beside);
    beside.flat_map(|other| ListenerOwner::all(other, snapshot)).all(|holder| {
        let overlaps = |listener: &&Listener| listener.scope().is_some_and(|scope| scope.intersect(hostname).is_some());
        let mut overlapping = holder.listeners().iter().filter(overlaps);
        overlapping.all(|listener| admits_no_other(&route.key.namespace, holder, listener, snapshot))
    })
}

fn admits_no_other(namespace: &str, holder: ListenerOwner<'_>, listener: &Listener, snapshot: &Snapshot) -> bool {
    match &listener.namespaces {
        AllowedNamespaces::None => true,
        AllowedNamespaces::All => false,
        AllowedNamespaces::Same => *holder.key().namespace == *namespace,
        selected @ AllowedNamespaces::Selected(_) => {
            let mut others = snapshot.all(Kind::Namespace).map(|(key, _)| &*key.name).filter(|name| *name != namespace);
            others.all(|other| !selected.include(false, || snapshot.namespace_labels(other)))
        }
    }
}

/// Why the route's first such rule does not take `names`.
pub(crate) fn refusal(route: &Route, names: &str) -> Finding {
    let field = route.catch_alls().find_map(|rule| rule.field.as_deref()).unwrap_or("spec.rules");
    let problem = format!("it has no host, and does not serve {names}, where other namespaces may have hosts");
    let fix = "name each host in spec.rules, or have the tunnel's listeners for those names admit this namespace alone";
    Finding::new(Rule::IngressCatchAll, field, problem, fix)
}
