//! A TCPRoute takes its whole hostname, so on one tunnel it shares that with no other route: the older one keeps it.

use std::sync::Arc;

use super::tenancy::Protector;
use super::{Binding, tunnels_left};
use crate::model::annotations::ACCESS_POLICIES;
use crate::model::object::by_seniority;
use crate::model::route::Route;
use crate::snapshot::Mention;
use crate::{Finding, Hostname, Key, Kind, Rule, Snapshot};

/// The routes that cannot have `hostname` beside `route`, admitted or not.
fn contenders<'a>(route: &Route, hostname: &Hostname, snapshot: &'a Snapshot) -> Vec<&'a Arc<Route>> {
    let mut others = match route.protocol.is_tcp() {
        true => snapshot.routes_for(hostname, false),
        false => snapshot.routes_about(&Mention::TcpHostname(hostname)).collect(),
    };
    others.retain(|other| (other.kind, &other.key) != (route.kind, &route.key));
    others
}

/// The routes that may lose a hostname to this one, or get one back.
pub fn affected_by<'a>(route: &Route, snapshot: &'a Snapshot) -> Vec<&'a Arc<Route>> {
    // A listener may narrow such a route to any name.
    if !route.protocol.is_tcp() && (route.hostnames.is_empty() || route.hostnames.iter().any(Hostname::is_wildcard)) {
        return snapshot.all(Kind::TcpRoute).filter_map(|(_, object)| object.as_route()).collect();
    }
    route.hostnames.iter().flat_map(|hostname| contenders(route, hostname, snapshot)).collect()
}

/// Why `route` may not have `hostname` on `tunnel`. A route that has no rule there takes it from nobody.
pub(super) fn conflict(route: &Route, hostname: &Hostname, tunnel: &Key, snapshot: &Snapshot) -> Option<Finding> {
    let may_have_it = |other: &Route| {
        let binding = Binding::by_listeners(other, snapshot);
        let is_leaving =
            || tunnels_left(other, snapshot).contains(tunnel) && binding.served_hostnames().contains(hostname);
        let is_proxied = !other.protocol.is_tcp() && snapshot.tunnel(tunnel).is_some_and(|it| it.spec.is_proxied());
        (binding.hostnames_on(tunnel).contains(hostname) || is_leaving())
            && (is_proxied || other.fits_cloudflared() || other.options.access_required.is_some())
            && Protector::of(hostname, snapshot).is_none_or(|it| it.admit(other, hostname, "", snapshot).is_ok())
    };
    let older = contenders(route, hostname, snapshot).into_iter().find(|other| {
        by_seniority(&other.metadata, &route.metadata).then(other.kind.cmp(&route.kind)).is_lt() && may_have_it(other)
    })?;
    let problem = format!("the older {} {} has {hostname}, and TCP cannot share a hostname", older.kind, older.key);
    Some(Finding::new(Rule::RouteKindConflict, route.hostnames_field(), problem, "give each a hostname of its own"))
}

/// The TCPRoute that has `hostname`.
pub(crate) fn serving<'a>(hostname: &Hostname, snapshot: &'a Snapshot) -> Option<&'a Arc<Route>> {
    let mut asking = snapshot.routes_about(&Mention::TcpHostname(hostname));
    asking.find(|route| Binding::of(route, snapshot).served_hostnames().contains(hostname))
}

pub fn without_login(route: &Route) -> Option<Finding> {
    let hostname =
        route.hostnames.first().filter(|_| route.protocol.is_tcp() && route.options.access_required.is_none())?;
    let problem = format!("it is missing, so {hostname} is open to anyone who has cloudflared");
    let fix = "list the CloudflareAccessPolicies that say who may connect";
    Some(Finding::new(Rule::TcpWithoutLogin, ACCESS_POLICIES.field(), problem, fix))
}
