//! Changes that would take a tunnel's document over its limits, or past what its connectors have the memory for.

use std::collections::{BTreeMap, BTreeSet};

use super::Rule;
use crate::api::CloudflareTunnel;
use crate::model::annotations::TUNNEL_REF;
use crate::model::gateway::Gateway;
use crate::model::route::Route;
use crate::routing::{Binding, Document, Entry, Limit, Load, Plane};
use crate::{Finding, Hostname, Key, Kind, Object, Snapshot};

/// Above this for each rule, it is a route's expressions that should shrink and not its number of rules.
const LARGE_EXPRESSION_BYTES: usize = 64 << 10;

/// The fault, if the routes of `tunnel` come to `routes`. Behind the proxy they are not in the document.
fn excess(tunnel: &CloudflareTunnel, routes: impl FnOnce() -> Load, snapshot: &Snapshot) -> Option<String> {
    let load = (!tunnel.spec.is_proxied()).then(routes)?.plus(Document::empty(&tunnel.spec).load());
    let key = Key::of(&tunnel.metadata);
    if let Some(excess) = load.excess(snapshot.settings()) {
        let outcome = if snapshot.settings().sheds() { "leave routes out" } else { "answer 503 for every route" };
        return Some(format!("CloudflareTunnel {key} would have {excess}, and would {outcome}"));
    }
    let limit = Load::memory_limit(&tunnel.spec).filter(|limit| load.memory() > *limit)? >> 20;
    let [whole, part] = [load.memory(), 2 * load.expressions].map(|bytes| bytes.div_ceil(1 << 20));
    Some(format!(
        "CloudflareTunnel {key} would need about {whole} MiB in each connector, {part} of them for regular \
         expressions, over the limit of {limit} MiB (spec.cloudflared.resources.limits.memory)"
    ))
}

pub(super) fn by_route(route: &Route, plane: Plane<'_>, entries: &[Entry<'_>], snapshot: &Snapshot) -> Option<Finding> {
    let (Plane::Tunnel(key, tunnel), false) = (plane, entries.is_empty()) else { return None };
    if plane.is_proxied() {
        return behind_the_proxy(route, key, snapshot);
    }
    let own = Load::of(entries);
    let stored = snapshot.route_of(route.kind, &route.key).map(|old| Load::of_route(old, key, snapshot));
    let total = Load::on(key, snapshot).minus(stored.unwrap_or_default()).plus(own);
    let problem = excess(tunnel, || total, snapshot)?;
    if fits_at_the_cost_of_others(&route.key.namespace, total, tunnel, snapshot) {
        let problem = format!("{problem}. Room is made at the cost of a namespace that takes more");
        return Some(Finding::new(Rule::TunnelOverload, "spec.rules", problem, "have the limit raised").into_warning());
    }
    let fix = if own.expressions > own.rules * LARGE_EXPRESSION_BYTES {
        "write + in place of a repeat count, list characters in place of a Unicode class, or have the limit raised"
    } else {
        "use fewer hostnames and matches, move the route to another tunnel, or have the limit raised"
    };
    let finding = Finding::new(Rule::TunnelOverload, "spec.rules", problem, fix);
    // Shrinking a route is the way out of an overload, so it must not be refused.
    Some(if stored.is_some_and(|stored| own != stored && !own.exceeds(stored)) {
        finding.into_warning()
    } else {
        finding
    })
}

/// There, only the hostnames that are protected or carry TCP have rules in the document, at least one each.
fn behind_the_proxy(route: &Route, tunnel: &Key, snapshot: &Snapshot) -> Option<Finding> {
    let hostnames = |route: &Route| -> Vec<Hostname> {
        let binding =
            (route.protocol.is_tcp() || route.options.access_required.is_some()).then(|| Binding::of(route, snapshot));
        binding.iter().flat_map(|it| it.hostnames_on(tunnel)).filter(|it| !it.is_wildcard()).cloned().collect()
    };
    let own = Some(hostnames(route)).filter(|own| !own.is_empty())?;
    let (mut owners, mut is_growing) = (BTreeMap::new(), false);
    for other in snapshot.routes_through(tunnel) {
        let is_stored = (other.kind, &other.key) == (route.kind, &route.key);
        let names = hostnames(other);
        is_growing |= is_stored && names.len() < own.len();
        owners.extend(names.into_iter().filter(|_| !is_stored).map(|name| (name, &other.key.namespace)));
    }
    let others = owners.len();
    owners.extend(own.into_iter().map(|name| (name, &route.key.namespace)));
    let excess = Load { rules: owners.len() + 1, ..Load::default() }.excess(snapshot.settings())?;
    let problem = format!("CloudflareTunnel {tunnel} would have at least {excess}");
    let fix = "move the route to another tunnel, or have the limit raised";
    let finding = Finding::new(Rule::TunnelOverload, route.hostnames_field(), problem, fix);
    let share = snapshot.settings().max_ingress_rules / BTreeSet::from_iter(owners.values()).len();
    let is_spared =
        snapshot.settings().sheds() && owners.values().filter(|it| ***it == route.key.namespace).count() < share;
    let is_new = snapshot.route_of(route.kind, &route.key).is_none();
    Some(if owners.len() > others && (is_new || is_growing) && !is_spared { finding } else { finding.into_warning() })
}

/// Whether the operator would bring routes that come to `total` within every limit, and leave `namespace` whole. It
/// takes from others only until they have as little.
fn fits_at_the_cost_of_others(namespace: &str, total: Load, tunnel: &CloudflareTunnel, snapshot: &Snapshot) -> bool {
    let (settings, base) = (snapshot.settings(), Document::empty(&tunnel.spec).load());
    let others = Load::of_others(namespace, &Key::of(&tunnel.metadata), snapshot);
    let own = others.iter().copied().fold(total, Load::minus);
    let (total, rules) = (total.plus(base), (total.rules + base.rules).min(settings.max_ingress_rules));
    let on_expressions = Limit::on_expressions(&tunnel.spec, rules);
    let leaves_it_whole = |limit: Limit| {
        let level = limit.used_by(own);
        let kept: usize = others.iter().map(|load| limit.used_by(*load).min(level)).sum();
        limit.used_by(base) + level + kept <= limit.most()
    };
    let expressions = on_expressions.map_or(0, |limit| total.expressions.min(limit.most()));
    settings.sheds()
        && Limit::set_by(settings).into_iter().chain(on_expressions).all(leaves_it_whole)
        && Load::memory_limit(&tunnel.spec).is_none_or(|limit| Load { rules, expressions, ..total }.memory() <= limit)
}

/// What a change to a tunnel or a Gateway does with the routes that exist.
pub(super) fn by_change(object: &Object, old: Option<&Object>, snapshot: &Snapshot) -> Option<Finding> {
    match (object, old) {
        _ if old.is_some_and(|old| object.has_intent_of(old)) => None,
        (Object::Gateway(gateway), _) => by_gateway(gateway, object, old, snapshot),
        (Object::Tunnel(new), Some(Object::Tunnel(old))) => by_tunnel(new, old, snapshot),
        (Object::Tunnel(new), _) => by_new_tunnel(new, object, snapshot),
        _ => None,
    }
}

/// A tunnel's memory limit is lowered, or its routes come into the document as it loses the proxy.
fn by_tunnel(new: &CloudflareTunnel, old: &CloudflareTunnel, snapshot: &Snapshot) -> Option<Finding> {
    let routes = || Load::on(&Key::of(&new.metadata), snapshot);
    let problem =
        excess(new, routes, snapshot).filter(|_| routes().rules > 0 && excess(old, routes, snapshot).is_none())?;
    let field = if old.spec.is_proxied() { "spec.proxy" } else { "spec.cloudflared.resources" };
    Some(Finding::new(Rule::TunnelOverload, field, problem, "keep it as it is, or change the routes first").dependent())
}

/// Routes that came before their tunnel were admitted with nothing to measure them against.
fn by_new_tunnel(tunnel: &CloudflareTunnel, object: &Object, snapshot: &Snapshot) -> Option<Finding> {
    let key = Key::of(&tunnel.metadata);
    snapshot.gateways_naming(&key).next().filter(|_| snapshot.tunnel(&key).is_none())?;
    let mut trial = snapshot.clone();
    trial.insert(object.clone());
    let load = Load::on(&key, &trial);
    let problem = excess(tunnel, || load, &trial).filter(|_| load.rules > 0)?;
    let (problem, fix) =
        (format!("with the routes that wait for it, {problem}"), "change the routes, or have the limit raised");
    Some(Finding::new(Rule::TunnelOverload, "spec", problem, fix).dependent())
}

/// A Gateway brings its routes along when it names another tunnel, and more of them when it widens a listener.
fn by_gateway(gateway: &Gateway, object: &Object, old: Option<&Object>, snapshot: &Snapshot) -> Option<Finding> {
    let Ok(Plane::Tunnel(key, tunnel)) = Plane::of(gateway, snapshot) else { return None };
    snapshot.routes_on([&gateway.key]).next()?;
    let own_load = |snapshot: &Snapshot| {
        let loads = snapshot.routes_on([&gateway.key]).map(|route| Load::of_route(route, key, snapshot));
        loads.fold(Load::default(), Load::plus)
    };
    let load_with = |version: Option<&Object>| {
        if version.zip(snapshot.get(Kind::Gateway, &gateway.key)).is_some_and(|(version, stored)| version.is(stored)) {
            return Load::on(key, snapshot);
        }
        let mut trial = snapshot.clone();
        trial.remove(Kind::Gateway, &gateway.key);
        version.and_then(|version| trial.insert(version.clone()));
        Load::on(key, snapshot).minus(own_load(snapshot)).plus(own_load(&trial))
    };
    let problem = excess(tunnel, || load_with(Some(object)), snapshot)?;
    let keeps_tunnel = matches!(old, Some(Object::Gateway(old)) if old.named_tunnel() == Some(key));
    load_with(Some(object)).exceeds(load_with(old)).then(|| {
        Finding::new(
            Rule::TunnelOverload,
            if keeps_tunnel { "spec.listeners".to_owned() } else { TUNNEL_REF.field() },
            format!("with this Gateway's routes, {problem}"),
            "admit fewer routes, use another tunnel, or have the limit raised",
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Settings;
    use crate::rules::review;
    use crate::snapshot::Overload;
    use crate::testing::snapshot;

    const COSTLY: &str = r"/[\pL\pN_-]{1,255}$";

    fn world(tunnel: &str, hosts: usize, rules: usize, pattern: &str) -> Snapshot {
        let hosts: Vec<_> = (0..hosts).map(|n| format!("h{n}.example.com")).collect();
        let rule = |n| format!("{{matches: [{{path: {{type: RegularExpression, value: '^/{n}{pattern}'}}}}]}}");
        let rules: Vec<_> = (0..rules).map(rule).collect();
        snapshot(&format!(
            "{{kind: CloudflareTunnel, metadata: {{namespace: a, name: t}},
              spec: {{tunnel: {{name: t}}, cloudflare: {{accountName: a, secretRef: {{name: s}}}}, {tunnel}}}}}
---
{{kind: GatewayClass, metadata: {{name: c}}, spec: {{controllerName: cfgate.io/cloudflare-tunnel-controller}}}}
---
{{kind: Gateway, metadata: {{namespace: a, name: g, annotations: {{cfgate.io/tunnel-ref: t}}}},
  spec: {{gatewayClassName: c, listeners: [{{name: http, port: 80, protocol: HTTP,
    allowedRoutes: {{namespaces: {{from: All}}}}}}]}}}}
---
{{kind: HTTPRoute, metadata: {{namespace: a, name: r}},
  spec: {{parentRefs: [{{name: g}}], hostnames: [{}], rules: [{}]}}}}",
            hosts.join(", "),
            rules.join(", ")
        ))
    }

    fn only(kind: Kind, snapshot: &Snapshot) -> &Object {
        snapshot.all(kind).next().unwrap().1
    }

    /// Whether the object of this kind in `new` is refused for its load, as a create or as an update in `old`.
    fn is_refused(kind: Kind, new: &Snapshot, old: Option<&Snapshot>) -> bool {
        let findings = review(only(kind, new), old.map(|old| only(kind, old)), old.unwrap_or(new));
        findings.iter().any(|finding| finding.rule == Rule::TunnelOverload && finding.refuses())
    }

    #[test]
    fn expressions_are_refused_only_where_they_cannot_fit_the_connectors_memory() {
        for (tunnel, refused) in [
            ("", true),
            ("cloudflared: {resources: {}}", true),
            ("cloudflared: {resources: {limits: {memory: 2Gi}}}", false),
            ("cloudflared: {resources: {requests: {memory: 128Mi}}}", false),
            ("proxy: {}", false),
        ] {
            assert_eq!(is_refused(Kind::HttpRoute, &world(tunnel, 4, 8, COSTLY), None), refused, "{tunnel}");
        }
        assert!(!is_refused(Kind::HttpRoute, &world("", 1, 8, COSTLY), None));
    }

    #[test]
    fn a_tunnel_that_comes_after_its_routes_is_refused_if_they_cannot_fit() {
        for (hosts, refused) in [(4, true), (1, false)] {
            let (whole, mut early) = (world("", hosts, 8, COSTLY), world("", hosts, 8, COSTLY));
            early.remove(Kind::Tunnel, &Key::new("a", "t"));
            let findings = review(only(Kind::Tunnel, &whole), None, &early);
            assert_eq!(findings.iter().any(|it| it.rule == Rule::TunnelOverload && it.refuses()), refused);
        }
    }

    #[test]
    fn ordinary_expressions_fit_up_to_the_limit_on_rules() {
        for pattern in
            ["(/|$)", "/v[0-9]+/users/[^/]+$", "/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$", r"/.*\.(js|css)$"]
        {
            assert!(!is_refused(Kind::HttpRoute, &world("", 37, 27, pattern), None), "{pattern}");
        }
    }

    #[test]
    fn a_route_may_shrink_on_an_overloaded_tunnel_but_not_grow() {
        let stored = world("", 4, 8, COSTLY);
        for (rules, refused) in [(7, false), (8, false), (9, true)] {
            assert_eq!(is_refused(Kind::HttpRoute, &world("", 4, rules, COSTLY), Some(&stored)), refused, "{rules}");
        }
    }

    #[test]
    fn a_full_tunnel_admits_a_namespace_up_to_its_share_unless_it_would_close() {
        for (overload, hosts, verdicts) in
            [(Overload::Shed, 18, [false]), (Overload::Shed, 19, [true]), (Overload::Close, 1, [true])]
        {
            let mut full = Snapshot::new(Settings { overload, ..Settings::default() });
            let other = world("", 37, 27, "$");
            Kind::WATCHED.iter().flat_map(|kind| other.all(*kind)).for_each(|(_, it)| _ = full.insert(it.clone()));
            let route = json!({"metadata": {"namespace": "b", "name": "r"}, "spec": {
                "parentRefs": [{"namespace": "a", "name": "g"}],
                "hostnames": Vec::from_iter((0..hosts).map(|n| format!("b{n}.example.com"))),
                "rules": Vec::from_iter((0..27).map(|n| json!({"matches": [{"path": {"value": format!("/{n}")}}]}))),
            }});
            let findings = review(&Object::decode(Kind::HttpRoute, &route).unwrap(), None, &full);
            let overloads = findings.iter().filter(|finding| finding.rule == Rule::TunnelOverload);
            assert_eq!(Vec::from_iter(overloads.map(Finding::refuses)), verdicts, "{overload:?} {hosts}");
        }
    }

    #[test]
    fn behind_the_proxy_protected_hostnames_count_and_public_ones_do_not() {
        let route = |namespace: &str, name: &str, hosts: usize, is_protected: bool| {
            let annotations = is_protected.then(|| json!({"cfgate.io/access-policies": "staff"}));
            let route = json!({"metadata": {"namespace": namespace, "name": name, "annotations": annotations}, "spec": {
                "parentRefs": [{"namespace": "a", "name": "g"}],
                "hostnames": Vec::from_iter((0..hosts).map(|n| format!("{name}{n}.example.com"))),
            }});
            Object::decode(Kind::HttpRoute, &route).unwrap()
        };
        let mut full = Snapshot::new(Settings { max_ingress_rules: 10, ..Settings::default() });
        let other = world("proxy: {}", 16, 1, "$");
        Kind::WATCHED.iter().flat_map(|kind| other.all(*kind)).for_each(|(_, it)| _ = full.insert(it.clone()));
        full.insert(route("a", "first", 8, true));
        for (new, verdict) in [
            (route("a", "next", 16, false), None),
            (route("a", "next", 1, true), None),
            (route("a", "next", 2, true), Some(true)),
            (route("a", "first", 10, true), Some(true)),
            (route("b", "next", 2, true), Some(false)),
        ] {
            let findings = review(&new, None, &full);
            assert_eq!(findings.iter().find(|it| it.rule == Rule::TunnelOverload).map(Finding::refuses), verdict);
        }
    }

    #[test]
    fn a_tunnel_may_not_lose_the_memory_or_the_proxy_that_its_routes_need() {
        for before in ["cloudflared: {resources: {limits: {memory: 2Gi}}}", "proxy: {}"] {
            let is_refused = |hosts| {
                let [new, old] = ["", before].map(|tunnel| world(tunnel, hosts, 8, COSTLY));
                is_refused(Kind::Tunnel, &new, Some(&old))
            };
            assert!(is_refused(4) && !is_refused(1), "{before}");
        }
    }
}
