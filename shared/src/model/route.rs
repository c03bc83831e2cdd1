//! Routes of every kind as one model, with Gateway API's defaults applied and their annotations parsed.
//!
//! They are decoded leniently: a filter or field from a newer Gateway API must make its rule unusable, where typed
//! decoding would either fail on it or drop it and so widen the match.

use std::collections::HashSet;
use std::sync::Arc;

use kube::api::ObjectMeta;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::annotations::HOSTNAME;
use super::filter::{FilterSpec, RetrySpec, RouteFilter, TimeoutsSpec};
use super::http::{Retry, Timeouts};
use super::kind::RouteProtocol;
use super::login::{self, Login};
pub use super::matching::Match;
use super::matching::MatchSpec;
use super::parent::accepting_parents;
pub use super::parent::{Parent, ParentRef};
use super::path::PathMatch;
use super::re2;
use super::route_options::RouteOptions;
use crate::finding::{OrReport, quoted};
use crate::{Finding, Hostname, Key, Kind, Rule, snug};

#[derive(Debug)]
pub struct Route {
    pub kind: Kind,
    pub protocol: RouteProtocol,
    pub metadata: ObjectMeta,
    pub key: Key,
    pub parents: Vec<Parent>,
    /// Those that have left the spec, while the status still says that they accept the route.
    pub former_parents: Vec<Parent>,
    /// From the hostname annotation, or else from the spec. Empty means "those of the listeners".
    pub hostnames: Vec<Hostname>,
    pub rules: Vec<RouteRule>,
    pub options: Arc<RouteOptions>,
    /// What its Access application is generated from, if it is.
    pub login: Option<Box<Login>>,
    /// Hostnames that are none, which leave no plane able to serve the route.
    pub hostname_faults: Vec<Finding>,
    /// What its conversion has to say, apart from the faults of its hostnames and rules.
    pub(crate) remarks: Vec<Finding>,
    /// Of an Ingress, whether the API server has the operator as a writer of its status.
    pub has_our_status: bool,
    /// The status as JSON text, which is a fraction of the size of a parsed one.
    status: Box<str>,
    /// Why the proxy cannot hold the regular expressions of a rule, by its position.
    pattern_faults: Vec<(usize, Finding)>,
}

#[derive(Debug, Default)]
pub struct RouteRule {
    pub name: Option<Box<str>>,
    /// Where it is written, if that is not at its own position in `spec.rules`.
    pub(crate) field: Option<Box<str>>,
    pub(crate) scope: HostScope,
    /// Never empty.
    pub matches: Vec<Match>,
    pub filters: Vec<RouteFilter>,
    pub backends: Vec<BackendRef>,
    pub timeouts: Option<Timeouts>,
    pub retry: Option<Box<Retry>>,
    /// Why no plane can serve the rule as it is written.
    pub faults: Vec<Finding>,
    /// Whether its matches are valid. If not, it is dropped, and never widened.
    pub matchable: bool,
    /// Whether some of its requests can be served: the faults, if any, are those of single backends.
    pub usable: bool,
}

/// Which of its route's hostnames a rule is for.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum HostScope {
    #[default]
    All,
    Host(Hostname),
    /// Those on which it cannot get another namespace's requests.
    CatchAll,
}

#[derive(Debug)]
pub struct BackendRef {
    pub field: String,
    /// A Service, a ServiceImport or an ExternalBackend, or the kind that was named in their place.
    pub target: Result<(Kind, Key), String>,
    pub port: Option<i64>,
    /// In place of its number.
    pub port_name: Option<Box<str>>,
    pub weight: u32,
    pub filters: Vec<RouteFilter>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RouteSpec {
    parent_refs: Option<Vec<ParentRef>>,
    hostnames: Option<Vec<String>>,
    rules: Option<Vec<RuleSpec>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RuleSpec {
    name: Option<String>,
    matches: Option<Vec<MatchSpec>>,
    filters: Option<Vec<FilterSpec>>,
    backend_refs: Option<Vec<BackendSpec>>,
    timeouts: Option<TimeoutsSpec>,
    retry: Option<RetrySpec>,
    session_persistence: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub(super) struct BackendSpec {
    group: Option<String>,
    kind: Option<String>,
    namespace: Option<String>,
    name: String,
    port: Option<i64>,
    weight: Option<u32>,
    filters: Option<Vec<FilterSpec>>,
}

impl Route {
    pub(crate) fn new(
        kind: Kind,
        protocol: RouteProtocol,
        metadata: ObjectMeta,
        spec: RouteSpec,
        status: &Value,
    ) -> Self {
        let key = Key::of(&metadata);
        let mut hostname_faults = Vec::new();
        let written = spec.parent_refs.unwrap_or_default();
        let former = accepting_parents(status).filter(|reference| !written.contains(reference));
        let former_parents = former.map(|reference| Parent::new(&key, reference)).collect();
        let hostnames = hostnames(&metadata, &spec.hostnames.unwrap_or_default(), &mut hostname_faults);
        let rules = spec.rules.unwrap_or_else(|| vec![RuleSpec::default()]).into_iter().enumerate();
        let rules = snug(rules.map(|(index, rule)| RouteRule::new(&key, protocol, index, rule)));
        let (access_required, login) = login::requirement(kind, &metadata);
        let route = Self {
            kind,
            protocol,
            parents: snug(written.into_iter().map(|reference| Parent::new(&key, reference))),
            former_parents,
            hostnames,
            has_our_status: false,
            pattern_faults: pattern_faults(&rules),
            rules,
            options: RouteOptions::of(&metadata, access_required),
            login: login.map(Box::new),
            hostname_faults,
            remarks: Vec::new(),
            status: status.to_string().as_str().into(),
            key,
            metadata,
        };
        if protocol.is_tcp() { super::tcp::convert(route) } else { route }
    }

    /// With its annotations parsed, and neither parents nor rules.
    pub(super) fn bare(kind: Kind, metadata: ObjectMeta, status: &Value) -> Self {
        let spec = RouteSpec { parent_refs: None, hostnames: None, rules: Some(Vec::new()) };
        Self::new(kind, RouteProtocol::Http, metadata, spec, status)
    }

    /// What is wrong with the route on any plane.
    pub fn faults(&self) -> impl Iterator<Item = &Finding> {
        self.hostname_faults.iter().chain(self.rules.iter().flat_map(|rule| &rule.faults))
    }

    /// What is wrong with the route behind the proxy.
    pub fn faults_in_proxy(&self) -> impl Iterator<Item = &Finding> {
        self.faults().chain(self.pattern_faults.iter().map(|(_, fault)| fault))
    }

    /// Whether cloudflared's own rules can express it.
    pub(crate) fn fits_cloudflared(&self) -> bool {
        self.faults().next().is_none() && self.proxy_features().is_empty()
    }

    /// Whether the proxy can hold the regular expressions of the rule at `index`. cloudflared has no such limit.
    pub(crate) fn fits_proxy(&self, index: usize) -> bool {
        self.pattern_faults.iter().all(|(rule, _)| *rule != index)
    }

    /// In place of rules that are too many to read. It is served nowhere, and a denial for it covers every request.
    pub(crate) fn without_rules(self, fault: Finding) -> Self {
        let rule = RouteRule {
            matches: vec![Match::CLOSURE],
            faults: vec![fault],
            matchable: false,
            usable: false,
            ..RouteRule::default()
        };
        Self { rules: vec![rule], ..self }
    }

    /// What the route asks for that only the proxy can do.
    pub(crate) fn proxy_features(&self) -> Vec<Finding> {
        if self.protocol.needs_proxy() {
            return vec![beyond_cloudflared("kind".to_owned(), &format!("serve a {}", self.kind)).dependent()];
        }
        self.rules.iter().enumerate().flat_map(|(index, rule)| rule.proxy_features(index)).collect()
    }

    /// The field that its hostnames come from.
    pub(crate) fn hostnames_field(&self) -> String {
        let written = if self.kind == Kind::Ingress { "spec.rules" } else { "spec.hostnames" };
        if HOSTNAME.get(&self.metadata).is_some() { HOSTNAME.field() } else { written.to_owned() }
    }

    /// How many labels a name under `hostname` must have, where the route's wildcards stand for one alone.
    pub fn labels_of(&self, hostname: &Hostname) -> Option<usize> {
        let is_bounded = self.kind == Kind::Ingress && hostname.is_wildcard() && !self.hostnames.is_empty();
        is_bounded.then(|| hostname.labels())
    }

    /// What one of its hostnames has in common with a listener's.
    pub(crate) fn narrow<'a>(&self, own: &'a Hostname, listener: &'a Hostname) -> Option<&'a Hostname> {
        own.intersect(listener).filter(|common| self.labels_of(own).is_none_or(|labels| labels == common.labels()))
    }

    pub(crate) fn catch_alls(&self) -> impl Iterator<Item = &RouteRule> {
        self.rules.iter().filter(|rule| rule.scope == HostScope::CatchAll)
    }

    /// The paths that it asks for under one of its hostnames.
    pub(crate) fn paths_on<'a>(&'a self, hostname: Option<&'a Hostname>) -> impl Iterator<Item = &'a PathMatch> {
        let is_for = move |rule: &&RouteRule| !matches!(&rule.scope, HostScope::Host(own) if Some(own) != hostname);
        self.rules.iter().filter(is_for).flat_map(|rule| &rule.matches).filter_map(|entry| entry.path.as_ref())
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.status).unwrap_or_default()
    }

    /// A quick look, for choosing among many routes.
    pub fn status_mentions(&self, text: &str) -> bool {
        self.status.contains(text)
    }

    /// The Gateways, ListenerSets and IngressClasses that it asks to attach to.
    pub fn parent_keys(&self) -> impl Iterator<Item = (Kind, &Key)> {
        self.parents.iter().filter_map(|parent| parent.target.as_ref()).map(|(kind, key)| (*kind, key))
    }

    /// The objects that it sends or mirrors requests to.
    pub fn backend_keys(&self) -> impl Iterator<Item = (Kind, &Key)> {
        let targets = self.rules.iter().flat_map(RouteRule::references).flat_map(|backend| &backend.target);
        targets.map(|(kind, key)| (*kind, key))
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathMatch> {
        self.rules.iter().flat_map(|rule| &rule.matches).filter_map(|entry| entry.path.as_ref())
    }

    pub fn required_application(&self) -> Option<&Key> {
        self.options.access_required.as_ref()?.as_ref().ok()
    }
}

/// The rules take their share of the route's budget in order. One that does not fit takes nothing.
fn pattern_faults(rules: &[RouteRule]) -> Vec<(usize, Finding)> {
    let (mut paid, mut spent) = (HashSet::new(), 0);
    let faults = rules.iter().enumerate().filter_map(|(index, rule)| {
        let (mut own, mut total) = (HashSet::new(), spent);
        for (position, matched) in rule.matches.iter().enumerate() {
            for (_, cost) in matched.costs().filter(|(pattern, _)| !paid.contains(pattern) && own.insert(*pattern)) {
                total += cost;
                let (what, cost, budget) = match cost > re2::EXPRESSION_BUDGET {
                    true => ("its regular expression", cost, re2::EXPRESSION_BUDGET),
                    false => ("with it, the route's regular expressions", total, re2::ROUTE_BUDGET),
                };
                if cost > budget {
                    let problem = format!(
                        "{what} would take {} MiB in the proxy, over the limit of {}",
                        cost.div_ceil(1 << 20),
                        budget >> 20
                    );
                    let fix = "write + in place of a repeat count, or list characters in place of a Unicode class";
                    let field = format!("spec.rules[{index}].matches[{position}]");
                    return Some((index, Finding::new(Rule::RouteRegex, field, problem, fix)));
                }
            }
        }
        paid.extend(own);
        spent = total;
        None
    });
    faults.collect()
}

pub(crate) fn parse_hostname(text: &str, field: impl FnOnce() -> String) -> Result<Hostname, Finding> {
    text.parse().map_err(|error| {
        let problem = format!("{} is no DNS name: {error}", quoted(text));
        Finding::new(Rule::DnsName, field(), problem, "write a name such as app.example.com or *.example.com")
    })
}

fn hostnames(metadata: &ObjectMeta, written: &[String], faults: &mut Vec<Finding>) -> Vec<Hostname> {
    let replacement = HOSTNAME.read(metadata, "one DNS name, such as app.example.com", |value| value.parse().ok());
    if let Some(hostname) = replacement.or_report(faults).flatten() {
        return vec![hostname];
    }
    let parsed =
        written.iter().enumerate().map(|(index, name)| parse_hostname(name, || format!("spec.hostnames[{index}]")));
    snug(parsed.filter_map(|name| name.or_report(faults)))
}

impl RouteRule {
    fn new(route: &Key, protocol: RouteProtocol, index: usize, spec: RuleSpec) -> Self {
        let field = format!("spec.rules[{index}]");
        let mut faults = Vec::new();
        let matches = spec.matches.filter(|matches| !matches.is_empty()).unwrap_or_else(|| vec![MatchSpec::default()]);
        let matches = matches.into_iter().enumerate();
        let matches = snug(
            matches
                .map(|(index, entry)| Match::new(&format!("{field}.matches[{index}]"), protocol, entry, &mut faults)),
        );
        let matchable = faults.is_empty();

        let filters = RouteFilter::list(route, &field, spec.filters, &mut faults);
        let timeouts = spec.timeouts.and_then(|timeouts| timeouts.parse(&field, &mut faults));
        let retry = spec.retry.map(|retry| Box::new(retry.parse(&field, &mut faults)));
        if spec.session_persistence.is_some() {
            let (problem, fix) = ("flaregate cannot keep sessions on one backend", "remove it");
            faults.push(Finding::new(Rule::RouteValue, format!("{field}.sessionPersistence"), problem, fix));
        }
        let usable = faults.is_empty();

        let backends = spec.backend_refs.unwrap_or_default().into_iter().enumerate();
        let backends = snug(backends.map(|(index, backend)| {
            BackendRef::new(route, &format!("{field}.backendRefs[{index}]"), backend, &mut faults)
        }));
        Self {
            name: spec.name.map(Box::from),
            matches,
            filters,
            backends,
            timeouts,
            retry,
            faults,
            matchable,
            usable,
            ..Self::default()
        }
    }

    /// Its backends, and then the targets of its mirrors.
    pub fn references(&self) -> impl Iterator<Item = &BackendRef> {
        let filters = self.filters.iter().chain(self.backends.iter().flat_map(|backend| &backend.filters));
        self.backends.iter().chain(filters.filter_map(RouteFilter::mirror))
    }

    fn proxy_features(&self, index: usize) -> Vec<Finding> {
        let mut found = Vec::new();
        let field = |name: &str| format!("spec.rules[{index}]{name}");
        for (position, matched) in self.matches.iter().enumerate() {
            let features = [
                ("method", matched.method.as_ref().map(|method| format!("match on method {}", quoted(method)))),
                ("headers", matched.headers.first().map(|_| "match on headers".to_owned())),
                ("queryParams", matched.query.first().map(|_| "match on the query".to_owned())),
            ];
            found.extend(features.into_iter().filter_map(|(name, feature)| {
                feature.map(|feature| beyond_cloudflared(field(&format!(".matches[{position}].{name}")), &feature))
            }));
        }
        let backend_filters = self.backends.iter().map(|backend| (Some(&backend.field), &backend.filters));
        for (parent, filters) in std::iter::once((None, &self.filters)).chain(backend_filters) {
            // A filter that the proxy lacks too is among the rule's faults.
            for (position, filter) in filters.iter().enumerate().filter(|(_, filter)| filter.effect.is_some()) {
                let field = format!("{}.filters[{position}]", parent.cloned().unwrap_or_else(|| field("")));
                found.push(beyond_cloudflared(field, &format!("apply the filter {}", quoted(&filter.name))));
            }
        }
        found.extend(self.timeouts.map(|_| beyond_cloudflared(field(".timeouts"), "time requests out").dependent()));
        found.extend(self.retry.as_ref().map(|_| beyond_cloudflared(field(".retry"), "retry requests").dependent()));
        found
    }
}

impl BackendRef {
    pub(super) fn new(route: &Key, field: &str, spec: BackendSpec, faults: &mut Vec<Finding>) -> Self {
        let (group, name) = (spec.group.as_deref().unwrap_or(""), spec.kind.as_deref().unwrap_or("Service"));
        let is = |kind: Kind| kind.expect(group, name).map(|()| kind);
        let kind = is(Kind::Service).or_else(|_| is(Kind::ExternalBackend)).or_else(|_| is(Kind::ServiceImport));
        Self {
            target: kind.map(|kind| (kind, route.resolve(spec.namespace.as_deref(), &spec.name))),
            port: spec.port,
            port_name: None,
            weight: spec.weight.unwrap_or(1),
            filters: RouteFilter::list(route, field, spec.filters, faults),
            field: field.to_owned(),
        }
    }
}

/// Matches, filters and weights are never marked as dependent on the tunnel. They are the usual mistake on a tunnel
/// without the proxy, and a route that is admitted with one goes out of service.
pub(crate) fn beyond_cloudflared(field: String, feature: &str) -> Finding {
    Finding::new(
        Rule::RouteFeature,
        field,
        format!("cloudflared routes by host and path alone and cannot {feature}"),
        "set spec.proxy.enabled: true on the CloudflareTunnel, or remove it",
    )
}
