//! The two ways to lose a login from `cfgate.io/access-policies` without meaning to. It lasts only as long as its
//! annotation, while an application that someone wrote outlasts its targets.

use crate::model::annotations::ACCESS_POLICIES;
use crate::model::route::Route;
use crate::routing::Binding;
use crate::routing::public_paths::is_public;
use crate::routing::tenancy::{Protector, is_admitted};
use crate::{Finding, Hostname, Rule, Snapshot};

/// As when an HTTPRoute is to replace a protected Ingress. Only a route of the same namespace can share the login.
pub(super) fn borrowed(binding: &Binding<'_>, snapshot: &Snapshot) -> Option<Finding> {
    let route = binding.route;
    if route.options.access_required.is_some() {
        return None;
    }
    binding.served_hostnames().iter().find_map(|hostname| {
        let (lender, login) = neighbours(route, hostname, snapshot).find_map(|it| Some((it, it.login.as_ref()?)))?;
        let public = login.public_paths.as_deref().unwrap_or_default();
        route.paths_on(Some(hostname)).find(|path| !is_public(path, public))?;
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
    let opened = before.intersection(&after).find(|hostname| {
        let is_first = Protector::of(hostname, snapshot).is_none_or(|it| it.route.key.namespace == new.key.namespace);
        is_first && neighbours(new, hostname, snapshot).next().is_none()
    })?;
    let (problem, fix) = (format!("without it, {opened} loses its login"), "put it back if that is a mistake");
    Some(Finding::new(Rule::LoginRemoved, ACCESS_POLICIES.field(), problem, fix))
}

/// The other Access-required routes of the same namespace on a hostname.
fn neighbours<'a>(route: &'a Route, hostname: &'a Hostname, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Route> {
    snapshot.routes_for(hostname, true).into_iter().map(|other| &**other).filter(move |other| {
        let is_another = (other.kind, &other.key) != (route.kind, &route.key);
        is_another
            && other.key.namespace == route.key.namespace
            && other.required_application().is_some()
            && is_admitted(other, hostname, snapshot)
    })
}
