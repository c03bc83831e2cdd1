//! The hostnames and paths that a CloudflareAccessApplication protects.

use std::collections::BTreeMap;

use crate::api::{CloudflareAccessApplication, TargetKind, TargetRef, given};
use crate::finding::{OrReport, quoted};
use crate::model::gateway::Gateway;
use crate::model::grant::target_references;
use crate::model::path::PathMatch;
use crate::model::route::Route;
use crate::{Finding, Hostname, Kind, Reference, Rule, Snapshot};

pub const MOST_TARGETS: usize = 64;
const ROOT: &str = "/";

/// One application at Cloudflare.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// With its namespace spelt out.
    pub reference: TargetRef,
    pub hostname: Hostname,
    pub path: String,
}

impl Target {
    pub fn is_whole_host(&self) -> bool {
        self.path == ROOT
    }

    pub fn domain(&self) -> String {
        if self.is_whole_host() { self.hostname.to_string() } else { format!("{}{}", self.hostname, self.path) }
    }
}

/// Every target, sorted by domain. One that does not resolve fails them all, since a partial set would drop protection.
pub fn targets(application: &CloudflareAccessApplication, snapshot: &Snapshot) -> Result<Vec<Target>, Vec<Finding>> {
    let (targets, faults) = resolve_targets(application, None, snapshot);
    if faults.is_empty() { Ok(targets) } else { Err(faults) }
}

/// The targets that resolve, and the faults of the others. `reviewed` takes the place of the stored route of its name.
pub fn resolve_targets(
    application: &CloudflareAccessApplication,
    reviewed: Option<&Route>,
    snapshot: &Snapshot,
) -> (Vec<Target>, Vec<Finding>) {
    let mut faults = Vec::new();
    let spec = &application.spec;
    if spec.target_ref.is_some() != spec.target_refs.is_empty() {
        let problem = if spec.target_ref.is_some() {
            "it is set together with spec.targetRefs"
        } else {
            "neither it nor spec.targetRefs is set"
        };
        faults.push(Finding::new(
            Rule::AccessTarget,
            "spec.targetRef",
            problem,
            "set exactly one of targetRef and targetRefs",
        ));
    }
    let fixed_path = spec.application.as_ref().and_then(|settings| given(&settings.path));
    faults.extend(fixed_path.and_then(|path| check_path(path, "spec.application.path").err()));

    let mut targets = BTreeMap::new();
    for (entry, reference) in target_references(application) {
        let Some((hostnames, paths)) = scope(entry, &reference, fixed_path, reviewed, snapshot).or_report(&mut faults)
        else {
            continue;
        };
        let stored = TargetRef { namespace: Some(reference.target.namespace.to_string()), ..entry.clone() };
        for (hostname, path) in hostnames.iter().flat_map(|&hostname| paths.iter().map(move |&path| (hostname, path))) {
            let target = Target { reference: stored.clone(), hostname: hostname.clone(), path: path.to_owned() };
            targets.entry(target.domain()).or_insert(target);
        }
    }
    if targets.len() > MOST_TARGETS {
        let field = if spec.target_ref.is_some() { "spec.targetRef" } else { "spec.targetRefs" };
        let problem =
            format!("{} pairs of hostname and path are targeted, over the limit of {MOST_TARGETS}", targets.len());
        faults.push(
            Finding::new(Rule::TooManyTargets, field, problem, "split the targets between several objects")
                .about("count")
                .dependent(),
        );
    }
    (targets.into_values().collect(), faults)
}

type Scope<'a> = (Vec<&'a Hostname>, Vec<&'a str>);

fn scope<'a>(
    entry: &TargetRef,
    reference: &Reference,
    fixed_path: Option<&'a str>,
    reviewed: Option<&'a Route>,
    snapshot: &'a Snapshot,
) -> Result<Scope<'a>, Finding> {
    reference.authorize(snapshot)?;
    let section = given(&entry.section_name);
    let (hostnames, paths) = match entry.kind {
        TargetKind::Gateway => {
            let gateway = snapshot.gateway(&reference.target).ok_or_else(|| reference.not_found())?;
            (listener_hostnames(gateway, section, reference)?, vec![fixed_path.unwrap_or(ROOT)])
        }
        TargetKind::HttpRoute => {
            let reviewed = reviewed.filter(|route| route.kind == Kind::HttpRoute && route.key == reference.target);
            let stored = snapshot.route(&reference.target).map(|route| &**route);
            let route = reviewed.or(stored).ok_or_else(|| reference.not_found())?;
            (route.hostnames.iter().collect(), route_paths(route, section, fixed_path, reference)?)
        }
    };
    if hostnames.is_empty() {
        let problem = format!("{} {} names no hostname, so nothing is protected", reference.to, reference.target);
        return Err(Finding::new(
            Rule::EmptyTarget,
            &reference.field,
            problem,
            "give the target a hostname of its own",
        ));
    }
    Ok((hostnames, paths))
}

fn listener_hostnames<'a>(
    gateway: &'a Gateway,
    section: Option<&str>,
    reference: &Reference,
) -> Result<Vec<&'a Hostname>, Finding> {
    let listeners = || gateway.listeners.iter().filter(|listener| section.is_none_or(|name| name == listener.name));
    match section {
        Some(name) if listeners().next().is_none() => Err(missing_section(reference, "listener", name)),
        _ => Ok(listeners().filter_map(|listener| listener.valid_hostname()).collect()),
    }
}

fn route_paths<'a>(
    route: &'a Route,
    section: Option<&str>,
    fixed_path: Option<&'a str>,
    reference: &Reference,
) -> Result<Vec<&'a str>, Finding> {
    let Some(name) = section else { return Ok(vec![fixed_path.unwrap_or(ROOT)]) };
    let rule = route.rules.iter().find(|rule| rule.name.as_deref() == Some(name));
    let rule = rule.ok_or_else(|| missing_section(reference, "rule", name))?;
    if let Some(path) = fixed_path {
        return Ok(vec![path]);
    }
    let field = format!("{}.sectionName", reference.field);
    let paths = rule.matches.iter().map(|matched| match matched.path {
        Some(PathMatch::Exact(_) | PathMatch::Prefix(_)) => {
            check_path(&matched.written, &field).map(|()| matched.written.as_str())
        }
        Some(PathMatch::Regex(_)) | None => Err(Finding::new(
            Rule::AccessPathMatch,
            &field,
            format!(
                "rule {} of HTTPRoute {} matches {}, which is no plain path",
                quoted(name),
                route.key,
                quoted(&matched.written)
            ),
            "match with PathPrefix or Exact, or set spec.application.path",
        )),
    });
    paths.collect::<Result<_, _>>().map_err(Finding::dependent)
}

fn missing_section(reference: &Reference, part: &str, name: &str) -> Finding {
    let problem = format!("{} {} has no {part} named {}", reference.to, reference.target, quoted(name));
    Finding::new(
        Rule::EmptyTarget,
        format!("{}.sectionName", reference.field),
        problem,
        format!("correct it, or name the {part}"),
    )
}

fn check_path(path: &str, field: &str) -> Result<(), Finding> {
    let why = if !path.starts_with('/') {
        "does not start with \"/\""
    } else if path.contains(['?', '#']) {
        "has a query or fragment"
    } else if path.contains(|c: char| c.is_whitespace() || c.is_control()) {
        "contains white space"
    } else if path.split('/').any(|segment| segment.matches('*').count() > 1) {
        "has more than one \"*\" in a segment"
    } else {
        return Ok(());
    };
    Err(Finding::new(
        Rule::AccessPath,
        field,
        format!("the path {} {why}", quoted(path)),
        "write a plain path such as /admin",
    ))
}
