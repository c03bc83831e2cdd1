//! The two ways to lose a login from `cfgate.io/access-policies` without meaning to. It lasts only as long as its
//! annotation, while an application that someone wrote outlasts its targets.

use crate::model::annotations::ACCESS_POLICIES;
use crate::model::route::Route;
use crate::routing::Binding;
use crate::routing::tenancy::is_admitted;
use crate::{Finding, Hostname, Rule, Snapshot};

/// As when an HTTPRoute is to replace a protected Ingress. Only a route of the same namespace can share the login.
pub(super) fn borrowed(binding: &Binding<'_>, snapshot: &Snapshot) -> Option<Finding> {
    let route = binding.route;
    if route.options.access_required.is_some() {
        return None;
    }
    binding.served_hostnames().iter().find_map(|hostname| {
        let mut lenders = other_protectors(route, hostname, snapshot);
        let lender = lenders.find(|other| other.login.is_some() && other.key.namespace == route.key.namespace)?;
        let problem = format!(
            "the route asks for no login, and {hostname} has one only for as long as {} {} exists",
            lender.kind, lender.key
        );
        let fix = "copy that route's annotation to this one, unless the hostname is meant to become public";
        Some(Finding::new(Rule::LoginBorrowed, ACCESS_POLICIES.field(), problem, fix))
    })
}

/// As when a template no longer renders the annotation.
pub(super) fn removed(new: &Route, old: &Route, snapshot: &Snapshot) -> Option<Finding> {
    if old.login.is_none() || new.options.access_required.is_some() {
        return None;
    }
    let bindings = [old, new].map(|route| Binding::of(route, snapshot));
    let [before, after] = bindings.each_ref().map(Binding::served_hostnames);
    let opened = before.intersection(&after).find(|it| other_protectors(new, it, snapshot).next().is_none())?;
    let (problem, fix) = (format!("without it, {opened} loses its login"), "put it back if that is a mistake");
    Some(Finding::new(Rule::LoginRemoved, ACCESS_POLICIES.field(), problem, fix))
}

fn other_protectors<'a>(
    route: &'a Route,
    hostname: &'a Hostname,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = &'a Route> {
    let protectors = snapshot.routes_for(hostname, true).into_iter().map(|other| &**other);
    protectors.filter(move |other| {
        (other.kind, &other.key) != (route.kind, &route.key) && is_admitted(other, hostname, snapshot)
    })
}
