//! Whether the application that `cfgate.io/access-required` names can vouch for an entry. The operator goes on to
//! check that it is ready and that Cloudflare agrees.

use super::resolve_targets;
use crate::api::{CloudflareAccessApplication, TargetKind};
use crate::model::annotations::ACCESS_REQUIRED;
use crate::model::route::Route;
use crate::routing::Entry;
use crate::{Finding, Kind, Reference, Rule, Snapshot};

pub fn requirement_reference(route: &Route) -> Option<Reference> {
    let application = (Kind::AccessApplication, route.required_application()?);
    Some(Reference::new(ACCESS_REQUIRED.field(), (route.kind, &route.key), application))
}

/// The application behind `reference`, if it is written to protect the whole host of `entry`.
pub fn required_application<'a>(
    reference: &Reference,
    entry: &Entry<'_>,
    snapshot: &'a Snapshot,
) -> Result<&'a CloudflareAccessApplication, Finding> {
    let Entry { route, hostname, action, .. } = entry;
    let name = &reference.target;
    let unmet = |problem, fix: &str| Err(Finding::new(Rule::AccessRequiredUnmet, &reference.field, problem, fix));

    if hostname.is_wildcard() {
        let problem = format!("Access covers one label of {hostname}, while the tunnel would serve any depth");
        let fix = "list exact hostnames on the route";
        return Err(Finding::new(Rule::AccessRequiredWildcard, &reference.field, problem, fix));
    }
    reference.authorize(snapshot)?;
    let application = snapshot.application(name).ok_or_else(|| reference.not_found())?;
    let marked = action.grpc_service().map(|service| format!("the port of Service {service} is marked as gRPC"));
    if let Some(why) = marked.or_else(|| route.protocol.is_grpc().then(|| "the route serves gRPC".to_owned())) {
        let problem = format!("{why}, which Access does not check");
        return unmet(problem, "protect gRPC at the origin, on a route without this annotation");
    }
    if application.spec.application.as_ref().is_some_and(|settings| settings.options_preflight_bypass == Some(true)) {
        let problem = format!("CloudflareAccessApplication {name} lets OPTIONS requests through unchecked");
        return unmet(problem, "replace its optionsPreflightBypass with corsHeaders");
    }

    let (targets, faults) = resolve_targets(application, Some(route), snapshot);
    if let Some(Finding { problem: why, .. }) = faults.first() {
        let problem = format!("the targets of CloudflareAccessApplication {name} do not resolve: {why}");
        return unmet(problem, "repair that application");
    }
    let names_route = super::target_references(application).iter().any(|(written, target)| match written.kind {
        TargetKind::HttpRoute => target.target == route.key,
        TargetKind::Gateway => snapshot.gateways_of(route).any(|gateway| gateway.key == target.target),
    });
    if !names_route {
        let problem = format!("CloudflareAccessApplication {name} targets neither this route nor its Gateway");
        return unmet(problem, "add the route to that application's targets");
    }
    if !targets.iter().any(|target| target.hostname == *hostname && target.is_whole_host()) {
        let problem = format!("CloudflareAccessApplication {name} does not protect all of {hostname}");
        return unmet(problem, "have it target this exact hostname, with no path and no rule's name");
    }
    Ok(application)
}
