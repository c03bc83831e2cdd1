//! From a plane's entries to the table that its proxies serve.

use std::collections::{BTreeMap, HashMap};

use super::listener_ports::{PortMap, PortMatch, port_of};
use super::{Action, Entry, Fallback, Guard, LeftOut, PlaneId, ProxyBackend, Ranking};
use crate::api::CloudflareTunnel;
use crate::model::filter::{Effect, RouteFilter};
use crate::model::route::{BackendRef, Route, RouteRule};
use crate::proxy::{self, BackendTarget, ClientCertificate, Mirror, Upstream};
use crate::{ApiGroup, Hostname, Key, Snapshot, snug};

const NOT_FOUND: u16 = 404;
const NO_BACKEND: u16 = 500;
const BAD_GATEWAY: u16 = 502;
const UNAVAILABLE: u16 = 503;

/// The table for a snapshot of local files, which must have [`Settings::local`](crate::Settings::local). Nothing can
/// vouch for an Access-required route there, so it answers 503.
pub fn compile_local(snapshot: &Snapshot) -> (proxy::Table, LeftOut) {
    let mut ranking = Ranking::proxied(&[PlaneId::Local], snapshot, |_| Guard::Denied);
    (ranking.compile_within(None, &BTreeMap::new(), snapshot), ranking.left_out)
}

impl Ranking<'_> {
    /// The proxy's table, without a version or Access hosts. `tunnel` lends its origin defaults and its fallback, and
    /// `certificates` holds the client certificate of each Gateway that has one.
    pub fn compile(
        &self,
        tunnel: Option<&CloudflareTunnel>,
        certificates: &BTreeMap<Key, ClientCertificate>,
        snapshot: &Snapshot,
    ) -> proxy::Table {
        let table = proxy::Table::default();
        let mut compiler =
            Compiler { snapshot, tunnel, certificates, table, rules: HashMap::new(), upstreams: HashMap::new() };
        let mut ports: BTreeMap<&Key, PortMap> =
            self.gateways.iter().map(|gateway| (&gateway.key, PortMap::of(gateway, snapshot))).collect();
        let mut visible = Vec::new();
        let (tcp, http): (Vec<_>, Vec<_>) = self.entries.iter().partition(|(entry, _)| entry.route.protocol.is_tcp());
        for (entry, guard) in http {
            if let Some(ports) = ports.get_mut(&entry.gateway.key).filter(|ports| !ports.hide(entry)) {
                ports.occupy(entry);
                visible.push((entry, guard.is_some()));
            }
        }

        // The sort is stable, and so keeps each hostname's order of precedence.
        visible.sort_by_key(|(entry, _)| &entry.hostname);
        let mut hosts = Vec::with_capacity(visible.len());
        for own in visible.chunk_by(|(a, _), (b, _)| a.hostname == b.hostname) {
            let mut host = HostBuilder { entries: Vec::with_capacity(own.len()), ..HostBuilder::default() };
            for &(entry, access_required) in own {
                let condition = ports.get(&entry.gateway.key).map(|ports| ports.condition(entry)).unwrap_or_default();
                host.is_exposed |= access_required && !PortMap::only_redirects_above(&ports, entry);
                host.add(compiler.entry(entry, access_required), condition, entry.redirects());
            }
            hosts.extend(own.first().map(|(entry, _)| (entry.hostname.clone(), host.finish())));
        }
        // Only entries look a rule up, and a large table now takes the most memory that it ever will.
        compiler.rules = HashMap::new();
        let mut hosts = BTreeMap::from_iter(hosts);

        let mut not_found = None;
        let mut not_found = |compiler: &mut Compiler<'_>| {
            *not_found.get_or_insert_with(|| compiler.add(proxy::Rule::answering("a listener".to_owned(), NOT_FOUND)))
        };
        let closing = |condition: PortMatch, rule| proxy::Entry {
            matches: condition.onto(proxy::Match::default()),
            rule,
            ..proxy::Entry::default()
        };
        // What misses a TCPRoute's rule in the document must not fall to a broader route.
        for (Entry { route, hostname, .. }, _) in tcp {
            let rule = compiler.add(proxy::Rule::answering(format!("{} {}", route.kind, route.key), UNAVAILABLE));
            hosts.entry(hostname.clone()).or_default().entries = vec![closing(PortMatch::default(), rule)];
        }
        for (hostname, condition) in ports.values().flat_map(PortMap::vacant) {
            let entries = &mut hosts.entry(hostname.clone()).or_default().entries;
            if entries.iter().all(|entry| entry.matches.port != condition.port) {
                entries.insert(0, closing(condition, not_found(&mut compiler)));
            }
        }
        for (hostname, condition) in ports.values().flat_map(PortMap::isolated) {
            let host = hosts.entry(hostname.clone()).or_default();
            if condition == PortMatch::default() {
                host.isolated = true;
            } else {
                host.entries.push(closing(condition, not_found(&mut compiler)));
            }
        }
        let fallback = compiler.fallback(self.is_fallback_closed);
        for (hostname, condition) in ports.values().flat_map(PortMap::dead_ends) {
            let rule = fallback.unwrap_or_else(|| not_found(&mut compiler));
            hosts.entry(hostname.clone()).or_default().entries.push(closing(condition, rule));
        }
        if let Some(rule) = fallback {
            hosts.entry(Hostname::any()).or_default().entries.push(closing(PortMatch::default(), rule));
        }

        let hosts = hosts.into_iter().map(|(hostname, host)| proxy::Host {
            hostname: (!hostname.is_any()).then(|| hostname.to_string()),
            ..host
        });
        let allowed_ranges = snapshot.settings().allowed_destinations.clone();
        proxy::Table { hosts: hosts.collect(), allowed_ranges, ..compiler.table }
    }
}

/// Takes one hostname's entries, the strongest first.
#[derive(Default)]
struct HostBuilder {
    entries: Vec<proxy::Entry>,
    /// Access-required entries that hold for one listener alone. Another's public route must not get their requests,
    /// so each comes again without its condition, ahead of the first such route that is no redirect.
    guarded: Vec<(proxy::Entry, PortMatch)>,
    /// Such a route, or the fallback, may also come after this hostname's own.
    is_exposed: bool,
}

impl HostBuilder {
    fn add(&mut self, entry: proxy::Entry, condition: PortMatch, redirects: bool) {
        if entry.access_required {
            self.guarded.extend((condition != PortMatch::default()).then(|| (entry.clone(), condition.clone())));
        } else if !redirects {
            let exposed = self.guarded.extract_if(.., |(_, own)| *own != condition);
            self.entries.extend(exposed.map(|(entry, _)| entry));
        }
        let entry = proxy::Entry { matches: condition.onto(entry.matches), ..entry };
        // A route on several Gateways of the plane comes once for each.
        if self.entries.last().is_none_or(|last| (last.rule, &last.matches) != (entry.rule, &entry.matches)) {
            self.entries.push(entry);
        }
    }

    fn finish(mut self) -> proxy::Host {
        self.entries.extend(self.guarded.into_iter().map(|(entry, _)| entry).filter(|_| self.is_exposed));
        // For a proxy that does not know `except_ports`. With Access, the order above must stand.
        if self.entries.iter().all(|entry| !entry.access_required) {
            self.entries.sort_by_key(|entry| entry.matches.port.is_none());
        }
        proxy::Host { entries: self.entries, ..proxy::Host::default() }
    }
}

/// A route, the position of its rule, the status that replaces it if any, and the client certificate.
type RuleId = (*const Route, usize, Option<u16>, Option<usize>);

struct Compiler<'a> {
    snapshot: &'a Snapshot,
    tunnel: Option<&'a CloudflareTunnel>,
    certificates: &'a BTreeMap<Key, ClientCertificate>,
    table: proxy::Table,
    rules: HashMap<RuleId, usize>,
    upstreams: HashMap<Upstream, usize>,
}

impl Compiler<'_> {
    fn entry(&mut self, entry: &Entry<'_>, access_required: bool) -> proxy::Entry {
        let matches = proxy::Match {
            path: entry.path.clone(),
            method: entry.matched.method.clone(),
            headers: entry.matched.headers.clone(),
            query: entry.matched.query.clone(),
            labels: entry.route.labels_of(&entry.hostname).map(|count| count.try_into().unwrap_or(u16::MAX)),
            ..proxy::Match::default()
        };
        proxy::Entry { matches, rule: self.rule(entry), listener: port_of(entry.listener), access_required }
    }

    fn rule(&mut self, entry: &Entry<'_>) -> usize {
        let (route, (index, _)) = (entry.route, entry.position);
        let status = match entry.action {
            Action::Unavailable => Some(UNAVAILABLE),
            Action::NoBackend => Some(NO_BACKEND),
            Action::Forward(_) | Action::Proxy { .. } => None,
        };
        let certificate = self.certificate(&entry.gateway.key);
        let id = (std::ptr::from_ref(route), index, status, certificate);
        if let Some(position) = self.rules.get(&id) {
            return *position;
        }
        let written = route.rules.get(index).and_then(|rule| rule.field.as_deref()?.strip_prefix("spec."));
        let place = written.map_or_else(|| format!("rules[{index}]"), str::to_owned);
        let name = [route.kind.name(), &route.key.to_string(), &place].join(" ");
        let rule = match route.rules.get(index).filter(|_| status.is_none()) {
            Some(rule) => {
                // As that API's own controller does, since its users' streams were cut.
                let is_plane = self.snapshot.api_of(entry.gateway) == Some(ApiGroup::TunnelGateway);
                let spares_body = is_plane && rule.timeouts.is_some();
                proxy::Rule { name, spares_body, ..self.forwarding(route, rule, certificate) }
            }
            None => proxy::Rule::answering(name, status.unwrap_or(NO_BACKEND)),
        };
        let position = self.add(rule);
        self.rules.insert(id, position);
        position
    }

    fn add(&mut self, rule: proxy::Rule) -> usize {
        self.table.rules.push(rule);
        self.table.rules.len() - 1
    }

    fn certificate(&mut self, gateway: &Key) -> Option<usize> {
        let (wanted, known) = (self.certificates.get(gateway)?, &mut self.table.client_certificates);
        known.iter().position(|certificate| certificate == wanted).or_else(|| {
            known.push(wanted.clone());
            Some(known.len() - 1)
        })
    }

    fn forwarding(&mut self, route: &Route, rule: &RouteRule, certificate: Option<usize>) -> proxy::Rule {
        let backends = rule.backends.iter().filter(|backend| backend.weight > 0).map(|backend| {
            let applicable = backend.filters.iter().all(|filter| filter.effect.is_some());
            proxy::Backend {
                weight: backend.weight,
                target: if applicable {
                    self.target(route, backend, certificate)
                } else {
                    BackendTarget::Status(NO_BACKEND)
                },
                filters: self.filters(route, &backend.filters, certificate),
            }
        });
        proxy::Rule {
            backends: snug(backends),
            filters: self.filters(route, &rule.filters, certificate),
            timeouts: rule.timeouts.unwrap_or_default(),
            retry: rule.retry.as_deref().cloned(),
            ..proxy::Rule::default()
        }
    }

    /// A mirror whose backend does not resolve is left out.
    fn filters(&mut self, route: &Route, filters: &[RouteFilter], certificate: Option<usize>) -> Vec<proxy::Filter> {
        let compiled = filters.iter().filter_map(|filter| match filter.effect.as_ref()? {
            Effect::Ready(filter) => Some(filter.clone()),
            Effect::Mirror { backend, numerator, denominator } => match self.target(route, backend, certificate) {
                BackendTarget::Upstream(upstream) => {
                    Some(proxy::Filter::Mirror(Mirror { upstream, numerator: *numerator, denominator: *denominator }))
                }
                BackendTarget::Status(_) => None,
            },
        });
        compiled.collect()
    }

    fn target(&mut self, route: &Route, backend: &BackendRef, certificate: Option<usize>) -> BackendTarget {
        let snapshot = self.snapshot;
        let Ok(reach) = ProxyBackend::of(route, backend, self.tunnel, snapshot) else {
            return BackendTarget::Status(NO_BACKEND);
        };
        let Some(upstream) = reach.upstream(certificate, snapshot) else { return BackendTarget::Status(BAD_GATEWAY) };
        if !self.upstreams.contains_key(&upstream) {
            self.table.endpoints.extend(reach.endpoints(snapshot).map(|endpoints| (upstream.authority(), endpoints)));
        }
        self.upstream(upstream)
    }

    fn upstream(&mut self, upstream: Upstream) -> BackendTarget {
        BackendTarget::Upstream(*self.upstreams.entry(upstream).or_insert_with_key(|upstream| {
            self.table.upstreams.push(upstream.clone());
            self.table.upstreams.len() - 1
        }))
    }

    /// The rule for a tunnel's `fallbackTarget`, unless that is the 404 which the proxy answers anyway.
    fn fallback(&mut self, is_closed: bool) -> Option<usize> {
        let tunnel = &self.tunnel?.spec;
        let target = match Fallback::usable(tunnel).filter(|_| !is_closed) {
            Some(fallback) => match fallback.upstream(tunnel) {
                Some(upstream) => self.upstream(upstream),
                None => BackendTarget::Status(fallback.status().unwrap_or(UNAVAILABLE)),
            },
            None => BackendTarget::Status(UNAVAILABLE),
        };
        let backends = vec![proxy::Backend::new(target)];
        let rule = proxy::Rule { name: "fallbackTarget".to_owned(), backends, ..proxy::Rule::default() };
        (target != BackendTarget::Status(NOT_FOUND)).then(|| self.add(rule))
    }
}
