//! The hostnames and paths that a CloudflareAccessApplication protects.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::{CloudflareAccessApplication, TargetKind, TargetRef, given};
use crate::finding::{OrReport, quoted};
use crate::model::gateway::Gateway;
use crate::model::grant::target_references;
use crate::model::login::{self, is_generated};
use crate::model::path::PathMatch;
use crate::model::route::Route;
use crate::routing::tenancy::{Protector, admitted_routes, earlier_stranger};
use crate::routing::{Binding, Plane, tcp};
use crate::{Finding, Hostname, Key, Reference, Rule, Snapshot};

pub const MOST_TARGETS: usize = 64;
const ROOT: &str = "/";

/// One application at Cloudflare.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// With its namespace spelt out.
    pub reference: TargetRef,
    pub hostname: Hostname,
    pub path: String,
    /// It lifts the login from a path of a protected host.
    pub is_public: bool,
}

impl Target {
    pub fn is_whole_host(&self) -> bool {
        self.path == ROOT
    }

    pub fn domain(&self) -> String {
        if self.is_whole_host() { self.hostname.to_string() } else { format!("{}{}", self.hostname, self.path) }
    }
}

#[derive(Default)]
pub struct Resolution {
    /// Sorted by domain.
    pub targets: Vec<Target>,
    /// Why there may be more. While there are any, nothing that is protected may be taken for unwanted.
    pub faults: Vec<Finding>,
    /// Why some hostnames of the targets are not this application's to protect.
    pub excluded: Vec<Finding>,
}

/// Every target, sorted by domain, if all resolve.
pub fn targets(application: &CloudflareAccessApplication, snapshot: &Snapshot) -> Result<Vec<Target>, Vec<Finding>> {
    let Resolution { targets, faults, .. } = resolve_targets(application, None, snapshot);
    if faults.is_empty() { Ok(targets) } else { Err(faults) }
}

pub fn public_paths(application: &CloudflareAccessApplication) -> Result<Vec<String>, Finding> {
    login::public_paths(application.spec.public_paths.iter().map(String::as_str), |at| {
        format!("spec.publicPaths[{at}]")
    })
}

/// `reviewed` takes the place of the stored route of its name.
pub fn resolve_targets(
    application: &CloudflareAccessApplication,
    reviewed: Option<&Route>,
    snapshot: &Snapshot,
) -> Resolution {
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

    let public = public_paths(application).or_report(&mut faults).unwrap_or_default();

    let (mut targets, mut excluded, mut named) = (BTreeMap::new(), Vec::new(), BTreeSet::new());
    // A hostname has one application, which for a generated one is that of the first route to ask for a login there.
    let key = is_generated(application).then(|| Key::of(&application.metadata));
    let is_shared = |name: &Hostname| {
        key.as_ref().is_some_and(|key| Protector::of(name, snapshot).is_some_and(|it| it.application != *key))
    };
    for (entry, reference) in target_references(application) {
        let extent = extent(application, entry, &reference, fixed_path, reviewed, snapshot);
        let Some(Extent { hostnames, paths, route }) = extent.or_report(&mut faults) else { continue };
        let stored = TargetRef { namespace: Some(reference.target.namespace.to_string()), ..entry.clone() };
        // Names that are left alone count too, or a change to a listener could put the object over the limit.
        let open = public.iter().map(String::as_str).filter(|_| paths.contains(&ROOT));
        for path in open.chain(paths.iter().copied()) {
            named.extend(hostnames.iter().map(|(hostname, _)| (hostname.clone(), path.to_owned())));
        }
        let admitted = hostnames.into_iter().filter_map(|(hostname, is_admitted)| {
            let may_protect = check_authority(application, &reference, route, (&hostname, is_admitted), snapshot);
            let may_protect = may_protect.and_then(|()| match route.filter(|_| paths != [ROOT]) {
                Some(route) => check_wildcard_path(application, &reference.field, route, &hostname, snapshot),
                None => Ok(()),
            });
            may_protect.or_report(&mut excluded).map(|()| hostname)
        });
        for hostname in Vec::from_iter(admitted.filter(|hostname| !is_shared(hostname))) {
            let may_open = !public.is_empty()
                && paths.contains(&ROOT)
                && check_opening(application, &hostname, snapshot).or_report(&mut excluded).is_some();
            let open = public.iter().filter(|_| may_open).map(|path| (path.as_str(), true));
            for (path, is_public) in open.chain(paths.iter().map(|path| (*path, false))) {
                let (reference, hostname, path) = (stored.clone(), hostname.clone(), path.to_owned());
                let target = Target { reference, hostname, path, is_public };
                targets.entry(target.domain()).or_insert(target);
            }
        }
    }
    if !public.is_empty() && faults.is_empty() && !targets.is_empty() && !targets.values().any(Target::is_whole_host) {
        let (problem, fix) = ("no hostname is protected whole", "remove it, or application.path and sectionName");
        faults.push(Finding::new(Rule::PublicPath, "spec.publicPaths", problem, fix));
    }
    if named.len() > MOST_TARGETS {
        let field = if spec.target_ref.is_some() { "spec.targetRef" } else { "spec.targetRefs" };
        let problem =
            format!("{} pairs of hostname and path are targeted, over the limit of {MOST_TARGETS}", named.len());
        faults.push(
            Finding::new(Rule::TooManyTargets, field, problem, "split the targets between several objects")
                .about("count")
                .dependent(),
        );
    }
    Resolution { targets: targets.into_values().collect(), faults, excluded }
}

struct Extent<'a> {
    /// Each with whether a listener of ours admits it. None if another controller may serve it.
    hostnames: Vec<(Hostname, Option<bool>)>,
    paths: Vec<&'a str>,
    route: Option<&'a Route>,
}

fn extent<'a>(
    application: &CloudflareAccessApplication,
    entry: &TargetRef,
    reference: &Reference,
    fixed_path: Option<&'a str>,
    reviewed: Option<&'a Route>,
    snapshot: &'a Snapshot,
) -> Result<Extent<'a>, Finding> {
    reference.authorize(snapshot)?;
    if entry.group != reference.to.group() {
        let problem = format!("the group {} has no kind {}", quoted(&entry.group), reference.to);
        let fix = format!("set group: {}", reference.to.group());
        return Err(Finding::new(Rule::AccessTarget, &reference.field, problem, fix));
    }
    let section = given(&entry.section_name);
    let extent = match entry.kind {
        TargetKind::Gateway => {
            let gateway = snapshot.gateway(&reference.target).ok_or_else(|| reference.not_found())?;
            let is_served = (snapshot.manages(gateway) && Plane::of(gateway, snapshot).is_ok()).then_some(true);
            let hostnames = listener_hostnames(gateway, section, reference)?.into_iter().cloned();
            let paths = vec![fixed_path.unwrap_or(ROOT)];
            Extent { hostnames: hostnames.map(|hostname| (hostname, is_served)).collect(), paths, route: None }
        }
        TargetKind::HttpRoute | TargetKind::Ingress | TargetKind::TcpRoute => {
            let reviewed = reviewed.filter(|route| route.kind == reference.to && route.key == reference.target);
            let stored = snapshot.route_of(reference.to, &reference.target).map(|route| &**route);
            let route = reviewed.or(stored).ok_or_else(|| reference.not_found())?;
            let binding = Binding::of(route, snapshot);
            let (served, mut named) = (binding.served_hostnames(), BTreeSet::from_iter(&route.hostnames));
            if is_generated(application) {
                // The route asks for a login wherever it is served, which it never is under a wildcard.
                named.extend(&served);
                named.retain(|hostname| !hostname.is_wildcard());
            }
            let is_ours = !binding.has_other_parents() && binding.attachments.iter().any(|it| it.plane.is_ok());
            let is_admitted = |name: &Hostname| Some(served.contains(name)).filter(|is_served| *is_served || is_ours);
            let hostnames = named.into_iter().map(|name| (name.clone(), is_admitted(name))).collect();
            Extent { hostnames, paths: route_paths(route, section, fixed_path, reference)?, route: Some(route) }
        }
    };
    if extent.hostnames.is_empty() {
        let problem = format!("{} {} names no hostname, so nothing is protected", reference.to, reference.target);
        return Err(Finding::new(
            Rule::EmptyTarget,
            &reference.field,
            problem,
            "give the target a hostname of its own",
        ));
    }
    Ok(extent)
}

/// Passes if the target gives the application a say over who reaches `hostname`.
fn check_authority(
    application: &CloudflareAccessApplication,
    reference: &Reference,
    route: Option<&Route>,
    (hostname, is_admitted): (&Hostname, Option<bool>),
    snapshot: &Snapshot,
) -> Result<(), Finding> {
    let (key, Reference { field, to, target, .. }) = (Key::of(&application.metadata), reference);
    let refuse = |problem: String, fix: &str| Err(Finding::new(Rule::HostnameNotAdmitted, field, problem, fix));
    if is_admitted != Some(true) {
        // What is protected stays so while a listener is away. So may a name that is served elsewhere, given the token.
        let is_elsewhere = is_admitted.is_none() && application.spec.cloudflare_ref.is_some();
        let is_anothers = || admitted_routes(hostname, snapshot).any(|other| other.key.namespace != target.namespace);
        if !(holds(application, hostname) || is_elsewhere) || is_anothers() {
            let problem = format!("no listener admits {hostname} for {to} {target}, so that name is left alone");
            return refuse(problem, "remove the name, or have a listener admit it");
        }
    }
    let mut others = Protector::holding(hostname, snapshot).filter(|it| it.application.namespace != key.namespace);
    let Some(route) = route else {
        // A Gateway's owner has a say over the routes on it, and over no others.
        let elsewhere = others.find(|it| snapshot.gateways_of(it.route).all(|gateway| gateway.key != *target));
        return elsewhere.map_or(Ok(()), |Protector { route, .. }| {
            let problem = format!("namespace {} protects {hostname} on another Gateway", route.key.namespace);
            refuse(problem, "use another hostname")
        });
    };
    if let Some(earlier) = earlier_stranger(route, hostname, snapshot).filter(|_| is_generated(application)) {
        return refuse(format!("{} {} was on {hostname} first", earlier.kind, earlier.key), "use another hostname");
    }
    if let Some(fault) = others.find_map(|it| it.admit(route, hostname, field, snapshot).err()) {
        return refuse(fault.problem, "use another hostname, or ask that namespace for the grant");
    }
    Ok(())
}

/// A path under a wildcard could decide in the place of another namespace's application for a whole host.
fn check_wildcard_path(
    application: &CloudflareAccessApplication,
    field: &str,
    route: &Route,
    wildcard: &Hostname,
    snapshot: &Snapshot,
) -> Result<(), Finding> {
    if !wildcard.is_wildcard() || holds(application, wildcard) {
        return Ok(());
    }
    let held = snapshot.applications().flat_map(|(_, other)| other.held());
    let hosts = held.filter_map(|entry| given(&entry.domain)?.parse::<Hostname>().ok());
    let mut covered = hosts.filter(|host| host.wildcards().next().as_ref() == Some(wildcard));
    let fault = covered.find_map(|host| Protector::of(&host, snapshot)?.admit(route, &host, field, snapshot).err());
    fault.map_or(Ok(()), |Finding { problem, .. }| {
        Err(Finding::new(Rule::HostnameNotAdmitted, field, problem, "list exact hostnames on the route"))
    })
}

/// Whether it has the hostname, or a path of it, at Cloudflare.
fn holds(application: &CloudflareAccessApplication, hostname: &Hostname) -> bool {
    application.held().any(|held| given(&held.domain).and_then(|it| it.split('/').next()) == Some(hostname.as_str()))
}

/// Only the rules of an Access-required route keep a path such as /hooks/../admin from the bypass.
fn check_opening(
    application: &CloudflareAccessApplication,
    hostname: &Hostname,
    snapshot: &Snapshot,
) -> Result<(), Finding> {
    let key = Key::of(&application.metadata);
    if let Some(route) = tcp::serving(hostname, snapshot) {
        let problem = format!("TCPRoute {} has {hostname}, and a public path would open its whole backend", route.key);
        return Err(Finding::new(Rule::PublicPath, "spec.publicPaths", problem, "remove it").dependent());
    }
    let mut routes = snapshot.routes_for(hostname, true).into_iter();
    if is_generated(application) || routes.any(|route| route.required_application() == Some(&key)) {
        return Ok(());
    }
    let problem = format!("no route on {hostname} requires this application, so its paths keep the login");
    let fix = format!("give the route the annotation cfgate.io/access-required: {key}");
    Err(Finding::new(Rule::PublicPath, "spec.publicPaths", problem, fix).into_warning())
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
    if route.protocol.is_tcp() && fixed_path.is_some_and(|path| path != ROOT) {
        let problem = format!("TCPRoute {} has no paths, so a login at one would protect nothing", route.key);
        return Err(Finding::new(Rule::AccessPath, "spec.application.path", problem, "remove it"));
    }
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
