//! `flaregate-operator explain URL`: what a request meets on its way, and where it stops.
//!
//! Record, application and rule are read from Cloudflare, since those are what a request meets. The cluster says why.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use flaregate_shared::api::{CloudflareDns, CloudflareTunnel};
use flaregate_shared::dns::{self as wanted_dns, Zone, zone_of};
use flaregate_shared::finding::summarize;
use flaregate_shared::model::gateway::TUNNEL_DOMAIN_SUFFIX;
use flaregate_shared::model::route::Route;
use flaregate_shared::routing::plane::planes_on;
use flaregate_shared::routing::{Action, Binding, Document, Guard, PlaneId, Ranking, rule_backend};
use flaregate_shared::{Hostname, Key, Kind, Object, Snapshot};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

use super::report::describe_rule;
use super::{Format, coverage};
use crate::access::application::domain_of;
use crate::base::Failure;
use crate::cloudflare::{Error, Fields, RemoteApplication, TunnelApi};
use crate::control::{Context, Managed, Pass, Wiring};
use crate::document::{Protection, Protections, Routes, overloaded};
use crate::owners::Owners;
use crate::plane::Options;
use crate::{access, dns, gateway};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Such as https://app.example.com/admin; the scheme may be left out
    #[arg(value_name = "URL", value_parser = Request::parse)]
    pub request: Request,

    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub host: Hostname,
    /// Decoded, as cloudflared compares it.
    pub path: String,
}

impl Request {
    pub fn parse(text: &str) -> Result<Self, String> {
        let has_scheme = text.split('/').next().is_some_and(|start| start.ends_with(':'));
        let url = Url::parse(&if has_scheme { text.to_owned() } else { format!("https://{text}") })
            .map_err(|error| error.to_string())?;
        let host = Hostname::exact(url.host_str().unwrap_or_default())
            .map_err(|why| format!("its host is no DNS name: {why}"))?;
        // A URL such as ssh://host has none.
        let path = if url.path().is_empty() { "/" } else { url.path() };
        Ok(Self { host, path: percent_decode_str(path).decode_utf8_lossy().into_owned() })
    }
}

#[derive(Serialize)]
pub struct Step {
    pub stage: &'static str,
    pub found: String,
    pub stops: bool,
    /// Why it could not be looked at, if so.
    #[serde(skip)]
    pub obstacle: Option<String>,
}

/// The steps so far. One that stops the request is returned as an error, which ends the walk.
#[derive(Default)]
struct Trail(Vec<Step>);

impl Trail {
    fn pass(&mut self, stage: &'static str, found: String) {
        self.0.push(Step { stage, found, stops: false, obstacle: None });
    }
}

fn stop(stage: &'static str, why: impl ToString) -> Step {
    Step { stage, found: why.to_string(), stops: true, obstacle: None }
}

fn unknown(stage: &'static str, failure: impl Into<Failure>) -> Step {
    let why = failure.into().message;
    Step { obstacle: Some(why.clone()), ..stop(stage, format!("cannot tell: {why}")) }
}

pub async fn steps(wiring: Wiring, options: &Options, request: &Request) -> anyhow::Result<Vec<Step>> {
    let context = super::context(wiring, Vec::new()).await?;
    let owners = Owners::new(options.clone(), Arc::new(access::Memory::default()));
    let mut trail = Trail::default();
    let stopped = walk(&context, &owners, request, &mut trail).await.err();
    Ok(trail.0.into_iter().chain(stopped).collect())
}

pub async fn run(wiring: Wiring, options: &Options, args: &Args) -> anyhow::Result<ExitCode> {
    let steps = steps(wiring, options, &args.request).await?;
    let arrives = !steps.iter().any(|step| step.stops);

    let mut out = std::io::stdout().lock();
    match args.output {
        Format::Json => writeln!(out, "{:#}", json!({"arrives": arrives, "steps": steps}))?,
        Format::Text => {
            for Step { stage, found, stops, .. } in steps {
                writeln!(out, "{stage:<8} {}{found}", if stops { "STOPS HERE: " } else { "" })?;
            }
        }
    }
    Ok(if arrives { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn walk(context: &Arc<Context>, owners: &Owners, request: &Request, trail: &mut Trail) -> Result<(), Step> {
    let Some(plane) = find_plane(context, &request.host, trail).await? else { return Ok(()) };
    let Some(pass) = plane.owner().map(|(kind, key)| Pass::new(context, kind, key)) else { return Ok(()) };
    let tunnel = match owners.locate(&pass).await {
        Ok(found) => found.ok_or_else(|| stop("Tunnel", format!("{plane} has no tunnel yet")))?,
        Err(failure) if failure.reason.is_some() => return Err(stop("Tunnel", format!("{plane}: {failure}"))),
        Err(failure) => return Err(unknown("Tunnel", failure)),
    };
    let (TunnelApi { api, account, id }, own) =
        (&tunnel, pass.subject.as_ref().and_then(CloudflareTunnel::from_object));
    let (found, obstacle) = match describe_access(&tunnel, request, context).await {
        Ok(found) => (found, None),
        Err(error) => (format!("cannot tell with the tunnel's token: {error}"), Some(error.to_string())),
    };
    trail.0.push(Step { stage: "Access", found, stops: false, obstacle });

    if own.is_some() && api.tunnel(account, id).await.map_err(|error| unknown("Tunnel", error))?.is_none() {
        return Err(stop("Tunnel", format!("{plane} ({id}) is deleted at Cloudflare")));
    }
    let is_programmed = plane.gateways(&context.cache.read()).into_iter().any(gateway::is_programmed);
    let (state, stops) = match own.map(|own| own.status.as_ref().and_then(|it| it.ready_replicas).unwrap_or_default()) {
        Some(0) => (" has no connector that is ready".to_owned(), true),
        Some(ready) => (format!(", with {ready} connectors ready"), false),
        None if is_programmed => (", with a pod ready".to_owned(), false),
        None => (" has no Gateway that is Programmed".to_owned(), true),
    };
    // The rest of the way is still worth knowing while the connectors are down.
    trail.0.push(Step { stage: "Tunnel", found: format!("{plane} ({id}){state}"), stops, obstacle: None });

    let document = api.tunnel_document(account, id).await.map_err(|error| unknown("Rule", error))?;
    let (index, rule) = coverage::rule(&document, &request.host, &request.path)
        .ok_or_else(|| stop("Rule", "the tunnel has no configuration, and answers 503"))?;
    trail.pass("Rule", format!("{}: {}", index + 1, describe_rule(rule)));
    let Some(own) = own else {
        let snapshot = context.cache.read();
        let together = Some(planes_on(id, &snapshot)).filter(|planes| planes.contains(&plane));
        let mut ranking =
            Ranking::proxied(&together.unwrap_or_else(|| vec![plane.clone()]), &snapshot, |_| Guard::Denied);
        ranking.compile_within(None, &BTreeMap::new(), &snapshot);
        return follow_rule(
            rule,
            (&ranking, &Document::proxied([])),
            &Protections::default(),
            request,
            &snapshot,
            trail,
        );
    };
    let routes = Routes { tunnel: own, is_proxied: own.spec.is_proxied() && own.is_proxy_in_use(), has_ca_pool: None };
    let protections = owners.documents.access.check(&pass, &tunnel, &routes).await.protections;
    let snapshot = context.cache.read();
    let mut ranking = Ranking::of_tunnel(&pass.key, routes.is_proxied, &snapshot, |entry| protections.guard(entry));
    let document = ranking.document_within(&own.spec, snapshot.settings());
    if routes.is_proxied {
        ranking.compile_within(Some(own), &BTreeMap::new(), &snapshot);
    }
    follow_rule(rule, (&ranking, &document), &protections, request, &snapshot, trail)
}

/// None if the name leads somewhere other than a tunnel.
async fn find_plane(context: &Arc<Context>, host: &Hostname, trail: &mut Trail) -> Result<Option<PlaneId>, Step> {
    let managers = managers_of(host, &context.cache.read());
    let served_by = planes_for(host, &context.cache.read());
    // No CloudflareDNS discovers the routes of cf.k8s.lex.la, so their records are for others to write.
    let is_ours_to_publish = |(manager, _): &&(Arc<CloudflareDns>, Zone)| {
        served_by.first().is_none_or(|plane| matches!(plane, PlaneId::Tunnel(_)))
            || wants(manager, host, &context.cache.read())
    };
    let Some((manager, zone)) = managers.first().filter(is_ours_to_publish) else {
        let plane = served_by.first().ok_or_else(|| stop("DNS", why_unrouted(host, &context.cache.read())))?;
        let found = if managers.is_empty() { "lists a zone of" } else { "publishes" };
        let why = format!("no CloudflareDNS {found} {host}");
        let found = format!("{why}; taking it that the name leads to its route's tunnel");
        trail.0.push(Step { stage: "DNS", found, stops: false, obstacle: Some(why) });
        return Ok(Some(plane.clone()));
    };
    let pass = Pass::new(context, Kind::Dns, &Key::of(&manager.metadata));
    let records = dns::zone_records(&pass, manager, zone).await.map_err(|failure| unknown("DNS", failure))?;
    let snapshot = context.cache.read();
    let record =
        coverage::record(&records, host).ok_or_else(|| stop("DNS", why_unpublished(host, &managers, &snapshot)))?;

    let lists_it = |dns: &CloudflareDns| {
        dns.status.iter().flat_map(|status| &status.records).any(|entry| entry.record_id.as_ref() == Some(&record.id))
    };
    let owner = snapshot.all_dns().find(|(_, dns)| lists_it(dns));
    let owner = owner.map_or_else(|| "not managed here".to_owned(), |(key, _)| format!("of CloudflareDNS {key}"));
    let proxied = if record.proxied { "proxied" } else { "not proxied" };
    let found = format!("{} {} -> {}, {proxied}, {owner}", record.kind, record.name, record.content);
    let plane = record.content.parse::<Hostname>().ok().and_then(|target| {
        let existing = || planes_on(target.as_str().strip_suffix(TUNNEL_DOMAIN_SUFFIX)?, &snapshot).into_iter().next();
        let managed = snapshot.tunnels().find(|(_, tunnel)| tunnel.tunnel_domain() == Some(target.as_str()));
        managed.map(|(key, _)| PlaneId::Tunnel(key.clone())).or_else(existing)
    });
    match plane {
        Some(_) if !record.proxied => {
            Err(stop("DNS", format!("{found}; a tunnel is reachable only through a proxied record")))
        }
        None if routes_for(host, &snapshot).next().is_some() => {
            Err(stop("DNS", format!("{found}; that is not the tunnel of this name's route")))
        }
        plane => {
            trail.pass("DNS", found);
            Ok(plane)
        }
    }
}

/// The CloudflareDNS objects with a zone for `host`: the most specific zone first, and there those that want the name.
fn managers_of(host: &Hostname, snapshot: &Snapshot) -> Vec<(Arc<CloudflareDns>, Zone)> {
    let with_zone = |dns: &Arc<CloudflareDns>| {
        Some((dns.clone(), zone_of(&wanted_dns::zones(&dns.spec, &mut Vec::new()), host)?.clone()))
    };
    let mut managers: Vec<_> = snapshot.all_dns().filter_map(|(_, dns)| with_zone(dns)).collect();
    managers.sort_by_cached_key(|(dns, zone)| (host.depth_in(&zone.name), !wants(dns, host, snapshot)));
    managers
}

fn wants(dns: &Arc<CloudflareDns>, host: &Hostname, snapshot: &Snapshot) -> bool {
    flaregate_shared::rules::hostnames(&Object::Dns(dns.clone()), snapshot).iter().any(|name| name.covers(host))
}

fn why_unpublished(host: &Hostname, managers: &[(Arc<CloudflareDns>, Zone)], snapshot: &Snapshot) -> String {
    let cause = match managers.iter().find(|(dns, _)| wants(dns, host, snapshot)) {
        Some((dns, _)) => {
            let mut entries = dns.status.iter().flat_map(|status| &status.records);
            let error = entries.find(|entry| entry.hostname == host.as_str()).and_then(|entry| entry.error.as_deref());
            format!(
                "CloudflareDNS {} wants one: {}",
                Key::of(&dns.metadata),
                error.unwrap_or("its conditions say why it is not written")
            )
        }
        None => why_unrouted(host, snapshot),
    };
    format!("{host} has no record; {cause}")
}

/// Our routes that ask for `host`, accepted or not.
fn routes_for<'a>(host: &'a Hostname, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Arc<Route>> {
    let asks = move |object: &Object| {
        snapshot.is_ours(object)
            && flaregate_shared::rules::hostnames(object, snapshot).iter().any(|name| name.covers(host))
    };
    snapshot.all_routes().filter(move |route| asks(&Object::Route((*route).clone())))
}

/// The planes that admit a route for `host`, those of CloudflareTunnels first.
fn planes_for(host: &Hostname, snapshot: &Snapshot) -> BTreeSet<PlaneId> {
    let attachments = routes_for(host, snapshot).flat_map(|route| Binding::of(route, snapshot).attachments);
    let admitting = attachments.filter(|attachment| attachment.listeners.is_ok());
    admitting.filter_map(|attachment| Some(attachment.plane.ok()?.id())).collect()
}

fn why_unrouted(host: &Hostname, snapshot: &Snapshot) -> String {
    let reasons = routes_for(host, snapshot).map(|route| {
        let binding = Binding::of(route, snapshot);
        let verdict = match binding.attachments.iter().find_map(|attachment| binding.accepted(attachment).err()) {
            Some(rejection) => format!("is not accepted: {}", rejection.finding),
            None => "is accepted for this name, but its paths or a CloudflareDNS's filters leave it out".to_owned(),
        };
        format!("{} {} {verdict}", route.kind, route.key)
    });
    let reasons: Vec<String> = reasons.collect();
    if reasons.is_empty() {
        format!("no route on a flaregate Gateway has the hostname {host}")
    } else {
        reasons.join("; ")
    }
}

async fn describe_access(tunnel: &TunnelApi, request: &Request, context: &Context) -> Result<String, Error> {
    let applications: Vec<RemoteApplication> = tunnel.api.list_access(&tunnel.account).await?;
    let Some((application, _)) = coverage::application(&applications, &request.host, &request.path) else {
        return Ok("none: the request is public".to_owned());
    };
    let snapshot = context.cache.read();
    let owner = snapshot.applications().find(|(_, object)| {
        object
            .status
            .iter()
            .flat_map(|status| &status.applications)
            .any(|listed| listed.id.as_ref() == Some(&application.id))
    });
    let owner =
        owner.map_or_else(|| "not managed here".to_owned(), |(key, _)| format!("of CloudflareAccessApplication {key}"));
    let policies = application.fields.list("policies").iter().map(Fields::of);
    let policies: Vec<String> =
        policies.map(|policy| format!("{} {:?}", policy.text("decision"), policy.text("name"))).collect();
    Ok(format!("application {}, {owner}; policies: {}", domain_of(application), policies.join(", ")))
}

/// From the published rule to the route and backend behind it.
fn follow_rule(
    rule: &Value,
    (ranking, document): (&Ranking<'_>, &Document),
    protections: &Protections,
    request: &Request,
    snapshot: &Snapshot,
    trail: &mut Trail,
) -> Result<(), Step> {
    if let Some(excess) = document.load().excess(snapshot.settings()) {
        return Err(stop("Route", overloaded(&excess)));
    }
    let wanted = json!(document);
    let wanted_rule = coverage::rule(&wanted, &request.host, &request.path).map_or(&Value::Null, |(_, rule)| rule);
    if wanted_rule.get("service") != rule.get("service") {
        return Err(stop(
            "Route",
            format!("the routes ask for {}, which is not published yet; see `plan`", describe_rule(wanted_rule)),
        ));
    }
    let taker = ranking.entries.iter().find(|(entry, _)| coverage::takes(entry, &request.host, &request.path));
    let left_out = routes_for(&request.host, snapshot).find_map(|route| {
        let why = ranking.left_out.get(&(route.kind, route.key.clone()))?;
        Some(format!("{} {} asks for {}, but {why}", route.kind, route.key, request.host))
    });
    match (left_out, taker) {
        (Some(note), Some((entry, _))) if entry.action != Action::Unavailable => trail.pass("Route", note),
        (Some(note), _) => return Err(stop("Route", note)),
        (None, _) => {}
    }
    let Some((entry, _)) = taker else {
        return Err(stop(
            "Route",
            format!("none matches, so the tunnel's fallback answers; {}", why_unrouted(&request.host, snapshot)),
        ));
    };
    let route = entry.route;
    trail.pass(
        "Route",
        format!("{} {} {}: {} with {}", route.kind, route.key, entry.field(), entry.hostname, entry.path),
    );

    match &entry.action {
        Action::Forward(backend) => {
            trail.pass("Backend", format!("Service {}, at {}", backend.service, backend.address));
            Ok(())
        }
        Action::Proxy { .. } => {
            let backends = route.rules.get(entry.position.0).into_iter().flat_map(|rule| &rule.backends);
            let named = backends.filter_map(|backend| Some((backend.target.as_ref().ok()?, backend.weight)));
            let named: Vec<String> =
                named.map(|((kind, key), weight)| format!("{kind} {key} (weight {weight})")).collect();
            let backends = if named.is_empty() { "no backend".to_owned() } else { named.join(", ") };
            trail.pass("Backend", format!("the proxy applies that rule, with {backends}"));
            Ok(())
        }
        Action::NoBackend => {
            let rule = route.rules.iter().enumerate().nth(entry.position.0);
            let faults = rule.map(|rule| rule_backend(route, rule, snapshot).1).unwrap_or_default();
            let why = if faults.is_empty() {
                "the rule has no backend with a weight".to_owned()
            } else {
                summarize(faults.iter().map(|fault| &fault.finding))
            };
            Err(stop("Backend", format!("500: {why}")))
        }
        _ => Err(stop(
            "Backend",
            match protections.of(route, &entry.hostname) {
                Some(Protection::Denied(why)) => format!("503, as its Access protection is not in place: {why}"),
                _ => format!("503: {}", why_unrouted(&request.host, snapshot)),
            },
        )),
    }
}
