//! Whether the application that a route requires can vouch for an entry. The operator goes on to check that it is
//! ready and that Cloudflare agrees.

use std::collections::BTreeSet;

use super::resolve_targets;
use crate::model::annotations::{ACCESS_POLICIES, ACCESS_REQUIRED};
use crate::model::route::Route;
use crate::routing::Entry;
use crate::routing::tenancy::{Protector, earlier_stranger};
use crate::{Finding, Hostname, Kind, Reference, Rule, Snapshot};

pub fn requirement_reference(route: &Route) -> Option<Reference> {
    let application = (Kind::AccessApplication, route.required_application()?);
    let annotation = if route.login.is_some() { ACCESS_POLICIES } else { ACCESS_REQUIRED };
    Some(Reference::new(annotation.field(), (route.kind, &route.key), application))
}

/// The same on one hostname. That has one application, so routes that ask for the same login share the first one's.
pub fn requirement_on(route: &Route, hostname: &Hostname, snapshot: &Snapshot) -> Option<Reference> {
    let own = requirement_reference(route)?;
    let first = route.login.as_ref().and_then(|login| {
        let first = Protector::of(hostname, snapshot).filter(|it| it.route.key.namespace == route.key.namespace)?;
        let [theirs, ours] = [first.route.login.as_ref()?, login].map(|it| BTreeSet::from_iter(&it.policies));
        (theirs == ours).then_some(first.application)
    });
    Some(Reference { target: first.unwrap_or(own.target), ..own })
}

/// Passes if the application behind `reference` is written to protect the whole host of `entry`.
pub fn required_application(reference: &Reference, entry: &Entry<'_>, snapshot: &Snapshot) -> Result<(), Finding> {
    let Entry { route, hostname, action, .. } = entry;
    let name = &reference.target;
    let unmet = |problem, fix: &str| Err(Finding::new(Rule::AccessRequiredUnmet, &reference.field, problem, fix));

    if hostname.is_wildcard() {
        let problem = format!("Access covers one label of {hostname}, while the tunnel would serve any depth");
        let fix = "list exact hostnames on the route";
        return Err(Finding::new(Rule::AccessRequiredWildcard, &reference.field, problem, fix));
    }
    reference.authorize(snapshot)?;
    let marked = action.grpc_service().map(|service| format!("the port of Service {service} is marked as gRPC"));
    if let Some(why) = marked.or_else(|| route.protocol.is_grpc().then(|| "the route serves gRPC".to_owned())) {
        let problem = format!("{why}, which Access does not check");
        return unmet(problem, "protect gRPC at the origin, on a route without this annotation");
    }
    if route.login.is_some() {
        let protector = Protector::of(hostname, snapshot);
        if protector.is_none()
            && let Some(earlier) = earlier_stranger(route, hostname, snapshot)
        {
            let problem =
                format!("{} {} was on {hostname} first, and would get this login too", earlier.kind, earlier.key);
            return unmet(problem, "use another hostname, or have that namespace protect this one");
        }
        let other = protector
            .filter(|it| it.application != *name && (it.route.kind, &it.route.key) != (route.kind, &route.key));
        return other.map_or(Ok(()), |Protector { route: other, .. }| {
            let problem =
                format!("{} {} has another login for {hostname}, which can have only one", other.kind, other.key);
            unmet(problem, "list the same policies on both routes, or use another hostname")
        });
    }
    let application = snapshot.application(name).ok_or_else(|| reference.not_found())?;
    if application.spec.application.as_ref().is_some_and(|settings| settings.options_preflight_bypass == Some(true)) {
        let problem = format!("CloudflareAccessApplication {name} lets OPTIONS requests through unchecked");
        return unmet(problem, "replace its optionsPreflightBypass with corsHeaders");
    }

    // What is wrong with its other targets does not concern this one.
    let resolution = resolve_targets(application, Some(route), snapshot);
    let is_covered = resolution.targets.iter().any(|target| target.hostname == *hostname && target.is_whole_host());
    if let Some(Finding { problem: why, .. }) = resolution.faults.first().filter(|_| !is_covered) {
        let problem = format!("the targets of CloudflareAccessApplication {name} do not resolve: {why}");
        return unmet(problem, "repair that application");
    }
    let names_route = super::target_references(application).iter().any(|(_, target)| match target.to {
        Kind::Gateway => snapshot.gateways_of(route).any(|gateway| gateway.key == target.target),
        kind => (kind, &target.target) == (route.kind, &route.key),
    });
    if !names_route {
        let problem = format!("CloudflareAccessApplication {name} targets neither this route nor its Gateway");
        return unmet(problem, "add the route to that application's targets");
    }
    if !is_covered {
        let problem = format!("CloudflareAccessApplication {name} does not protect all of {hostname}");
        return unmet(problem, "have it target this exact hostname, with no path and no rule's name");
    }
    Ok(())
}
