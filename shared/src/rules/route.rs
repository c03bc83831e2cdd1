//! Rules for routes that have a parent of ours.

use std::collections::BTreeMap;

use super::Rule;
use crate::access::{required_application, requirement_on, requirement_reference, resolve_targets};
use crate::finding::{OrReport, quoted};
use crate::model::annotations::{ACCESS_POLICIES, ACCESS_POLICY, PUBLIC_PATHS};
use crate::model::path::PathMatch;
use crate::model::route::Route;
use crate::model::tuning;
use crate::routing::{Binding, Entry, Plane, PlaneId, shadow};
use crate::{ApiGroup, Finding, Key, Kind, Reference, Snapshot};

/// What we lack, but another controller of the same route may have.
const OUR_LIMITS: &[Rule] = &[
    Rule::TcpHostname,
    Rule::TooLarge,
    Rule::RouteFeature,
    Rule::RouteValue,
    Rule::GrpcOverQuic,
    Rule::Destination,
    Rule::RouteRegex,
    Rule::RoutePath,
    Rule::BackendKind,
    Rule::ExternalNameService,
];
/// More warnings of one kind than this would drown the others.
const MOST_SHADOW_WARNINGS: usize = 5;

pub(super) fn check(route: &Route, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let binding = Binding::of(route, snapshot);
    if binding.attachments.iter().any(|attachment| attachment.is_proxied(snapshot)) {
        findings.extend(route.faults_in_proxy().cloned());
        if binding.attachments.iter().all(|attachment| attachment.is_proxied(snapshot)) {
            findings.extend(tuning::unread_by_proxy(&route.metadata));
        }
    } else {
        findings.extend(route.faults().cloned());
    }
    findings.extend(binding.excess());
    findings.extend(globs(route));
    for attachment in &binding.attachments {
        if !attachment.is_proxied(snapshot) {
            findings.extend(route.proxy_features());
        }
        findings.extend(binding.reference_faults(attachment).into_iter().map(|rejection| rejection.finding));
        findings.extend(attachment.plane.as_ref().ok().and_then(|plane| binding.transport_fault(*plane)));
    }
    // A tunnel that does not exist yet may come with the proxy.
    let may_be_proxied =
        binding.attachments.iter().any(|attachment| attachment.tunnel().is_none_or(|tunnel| tunnel.spec.is_proxied()));
    // Gateway API has a conformant class take a backend of an unknown kind, and answer 500 for its share.
    let is_conformant = binding
        .attachments
        .iter()
        .any(|attachment| snapshot.api_of(attachment.gateway) == Some(ApiGroup::TunnelGateway));
    // An Ingress has one controller, and no rule of Gateway API binds it.
    for finding in findings.iter_mut().filter(|_| route.kind != Kind::Ingress) {
        let served_elsewhere = binding.has_other_parents() && OUR_LIMITS.contains(&finding.rule);
        let answers_500 = is_conformant && finding.rule == Rule::BackendKind;
        if served_elsewhere || answers_500 || (may_be_proxied && finding.rule == Rule::RouteFeature) {
            *finding = finding.clone().into_warning();
        }
    }
    findings.extend(super::check_ingress(&binding, snapshot));
    check_annotations(route, snapshot, findings);
    check_parents(&binding, snapshot, findings);
    findings.extend(binding.untaken_hostnames());
    if route.protocol.is_tcp() {
        super::tcp::check(route, snapshot, findings);
    }
    let admitting = binding.attachments.iter().filter(|attachment| attachment.listeners.is_ok());
    let planes: BTreeMap<PlaneId, Plane<'_>> =
        admitting.flat_map(|attachment| &attachment.plane).map(|plane| (plane.id(), *plane)).collect();
    for plane in planes.into_values() {
        let entries = binding.entries_on(plane);
        check_requirement(route, plane, &entries, snapshot, findings);
        findings.extend(super::overload::by_route(route, plane, &entries, snapshot));
        findings.extend(shadow::warnings(&entries, plane, snapshot).take(MOST_SHADOW_WARNINGS));
    }
    findings.extend(super::login::borrowed(&binding, snapshot));
    findings.extend(super::application::too_deep_for_access(&binding, snapshot));
    super::records::check(&binding, snapshot, findings);
}

/// An Ingress's paths get their own advice.
fn globs(route: &Route) -> impl Iterator<Item = Finding> {
    let rules = route.rules.iter().enumerate().filter(|_| route.kind == Kind::HttpRoute);
    let matches = rules.flat_map(|(index, rule)| rule.matches.iter().enumerate().map(move |it| (index, it)));
    matches.filter_map(|(index, (position, matched))| {
        let is_literal = matches!(matched.path, Some(PathMatch::Exact(_) | PathMatch::Prefix(_)));
        let (start, rest) = matched.written.split_once('*').filter(|_| is_literal)?;
        let fix = match start.strip_suffix('/').filter(|_| rest.trim_matches('*').is_empty()) {
            Some("") => "use PathPrefix with /, which matches every path".to_owned(),
            Some(prefix) => format!("use PathPrefix with {}, which also matches all that is below it", quoted(prefix)),
            None => "use RegularExpression, or write %2A for the character itself".to_owned(),
        };
        let field = format!("spec.rules[{index}].matches[{position}].path.value");
        let problem = format!("the * in {} is no wildcard, and matches only itself", quoted(&matched.written));
        Some(Finding::new(Rule::RoutePathGlob, field, problem, fix))
    })
}

fn check_annotations(route: &Route, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    findings.extend(route.options.ttl.clone().err());
    findings.extend(route.options.proxied.clone().err());
    findings.extend(route.options.access_required.clone().and_then(Result::err));
    if let Some(login) = &route.login {
        findings.extend(login.public_paths.clone().err());
        for policy in &login.policies {
            let reference =
                Reference::new(ACCESS_POLICIES.field(), (route.kind, &route.key), (Kind::AccessPolicy, policy));
            if reference.authorize(snapshot).or_report(findings).is_some() && snapshot.policy(policy).is_none() {
                findings.push(reference.not_found());
            }
        }
        let generated = login.application(route.kind, &route.key).into_iter();
        let generated = generated.flat_map(|application| resolve_targets(&application, Some(route), snapshot).faults);
        let too_many = generated.filter(|fault| fault.rule == Rule::TooManyTargets);
        let fix = "use fewer hostnames or public paths, or several routes";
        findings.extend(too_many.map(|fault| Finding { field: PUBLIC_PATHS.field(), fix: fix.to_owned(), ..fault }));
    } else if PUBLIC_PATHS.get(&route.metadata).is_some() && route.required_application().is_some() {
        let (problem, fix) =
            ("it is read only beside cfgate.io/access-policies", "set the application's spec.publicPaths");
        findings.push(Finding::new(Rule::PublicPath, PUBLIC_PATHS.field(), problem, fix));
    }
    if let Some(reference) = requirement_reference(route).filter(|_| route.login.is_none())
        && reference.authorize(snapshot).or_report(findings).is_some()
        && snapshot.application(&reference.target).is_none()
    {
        findings.push(reference.not_found());
    }
    if let Some(Some(policy)) = ACCESS_POLICY.reference(&route.metadata).or_report(findings)
        && snapshot.policy(&policy).is_none()
    {
        findings.push(
            Reference::new(ACCESS_POLICY.field(), (route.kind, &route.key), (Kind::AccessPolicy, &policy)).not_found(),
        );
    }
}

fn check_parents(binding: &Binding<'_>, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    for attachment in &binding.attachments {
        findings.extend(binding.origin_faults(attachment.tunnel()));
        findings.extend(attachment.plane.as_ref().err().map(|rejection| attachment.blame_gateway(&rejection.finding)));
        findings.extend(binding.rival(attachment));
        findings.extend(binding.lost_trailers(attachment));
        match &attachment.listeners {
            Err(rejection) => findings.push(rejection.finding.clone()),
            Ok(admitted)
                if admitted.hostnames.is_empty()
                    && binding.route.hostname_faults.is_empty()
                    && !attachment.is_proxied(snapshot) =>
            {
                let problem = format!("it names no host, and nor does Gateway {}'s listener", attachment.gateway.key);
                findings.push(Finding::new(
                    Rule::RouteWithoutHostname,
                    binding.route.hostnames_field(),
                    problem,
                    "list the hostnames to publish",
                ));
            }
            Ok(admitted) => findings.extend(admitted.withheld.clone()),
        }
    }
    let is_missing = |(kind, key): &&(Kind, Key)| *kind != Kind::IngressClass && snapshot.get(*kind, key).is_none();
    for (index, parent) in binding.route.parents.iter().enumerate() {
        if let Some((kind, key)) = parent.target.as_ref().filter(is_missing) {
            let source = (binding.route.kind, &binding.route.key);
            findings.push(Reference::new(format!("spec.parentRefs[{index}]"), source, (*kind, key)).not_found());
        }
    }
}

fn check_requirement(
    route: &Route,
    plane: Plane<'_>,
    entries: &[Entry<'_>],
    snapshot: &Snapshot,
    findings: &mut Vec<Finding>,
) {
    let Some(reference) = requirement_reference(route) else { return };
    if plane.tunnel().is_none() {
        let problem = format!("only a CloudflareTunnel can require Access, so the route answers 503 on {}", plane.id());
        let fix = "attach the route to the Gateway of a CloudflareTunnel with spec.proxy";
        return findings.push(Finding::new(Rule::AccessRequiredUnmet, reference.field, problem, fix));
    }
    let first_matches = entries.iter().filter(|entry| entry.position.1 == 0);
    findings.extend(first_matches.filter_map(|entry| {
        required_application(&requirement_on(route, &entry.hostname, snapshot)?, entry, snapshot).err()
    }));
}
