use super::*;
use crate::model::gateway::{CONFIG_STORED, TUNNEL_CONFIRMED, hold_reason};
use crate::routing::plane::{check_sharing, planes_on};
use crate::routing::{Document, Plane};
use crate::{ApiGroup, Object, Rule, rules};

const OWN_TUNNEL: &str = "22222222-2222-2222-2222-222222222222";

fn dedicated(key: &str, minute: usize, config: &str, held: Option<&str>) -> String {
    let parameters = format!("{{group: cf.k8s.lex.la, kind: GatewayConfig, name: {config}}}");
    let gateway = object(
        "Gateway",
        key,
        minute,
        &format!("gatewayClassName: lex, infrastructure: {{parametersRef: {parameters}}}"),
    );
    let status = held.map(|id| {
        let condition = format!("{{type: {TUNNEL_CONFIRMED}, reason: \"{}\"}}", hold_reason(id));
        format!("addresses: [{{value: {id}.cfargotunnel.com}}], conditions: [{condition}]")
    });
    gateway.replacen('{', &format!("{{status: {{{}}}, ", status.unwrap_or_default()), 1)
}

#[test]
fn the_quota_goes_to_the_oldest_gateways_even_if_they_are_broken() {
    let snapshot = world(
        Settings::default(),
        "maxDataPlanesPerNamespace: 2",
        &[
            object("GatewayConfig", "app/own", 0, "tunnelTokenSecretRef: {name: t}"),
            dedicated("app/a-young", 3, "own", None),
            dedicated("app/b-broken", 1, "missing", None),
            dedicated("app/c-old", 2, "own", None),
            dedicated("other/d-elsewhere", 0, "missing", None),
        ],
    );
    let faults =
        snapshot.gateways_in("app").map(|gateway| Plane::of(gateway, &snapshot).err().map(|fault| fault.reason));
    assert_eq!(Vec::from_iter(faults), [Some(Reason::DataPlaneQuotaExceeded), Some(Reason::InvalidParameters), None]);
}

#[test]
fn a_tunnel_stays_with_its_holder_unless_sharing_is_allowed() {
    let verdicts = |class_config: &str, extra: &[String]| {
        let gateways = [
            dedicated("a/holder", 2, "own", Some(OWN_TUNNEL)),
            dedicated("a/sibling", 3, "own", None),
            dedicated("b/older", 1, "own", None),
        ];
        let snapshot = world(Settings::default(), class_config, &[&gateways, extra].concat());
        let config = snapshot.class_config(&Key::cluster("main")).unwrap();
        let may = |id| {
            Vec::from_iter(
                snapshot.gateways().map(|(_, gateway)| check_sharing(gateway, config, id, &snapshot).is_ok()),
            )
        };
        (may(OWN_TUNNEL), may(CLASS_TUNNEL), planes_on(OWN_TUNNEL, &snapshot).len())
    };
    assert_eq!(verdicts("", &[]), (vec![true, true, false], vec![false; 3], 1));
    assert_eq!(verdicts("allowSharedTunnels: true", &[]), (vec![true; 3], vec![true; 3], 1));
    let managed = tunnel("").replacen('{', &format!("{{status: {{tunnelId: '{OWN_TUNNEL}'}}, "), 1);
    assert_eq!(verdicts("allowSharedTunnels: true", &[managed]), (vec![false; 3], vec![true; 3], 0));
}

#[test]
fn an_address_without_a_confirmation_ousts_nobody_and_gets_no_table() {
    let verdicts = |condition: &str, fields: &str| {
        let older = dedicated("b/older", 1, "own", Some(OWN_TUNNEL));
        let older = older
            .replace(TUNNEL_CONFIRMED, condition)
            .replace(&format!("reason: \"{}\"", hold_reason(OWN_TUNNEL)), fields);
        let snapshot = plain(&[dedicated("a/holder", 2, "own", Some(OWN_TUNNEL)), older]);
        let config = snapshot.class_config(&Key::cluster("main")).unwrap();
        let may = snapshot.gateways().map(|(_, gateway)| check_sharing(gateway, config, OWN_TUNNEL, &snapshot).is_ok());
        (Vec::from_iter(may), Vec::from_iter(planes_on(OWN_TUNNEL, &snapshot).iter().map(PlaneId::to_string)))
    };
    let holder_stays = (vec![true, false], vec!["Gateway a/holder".to_owned()]);
    assert_eq!(verdicts("Accepted", "reason: Accepted"), holder_stays);
    assert_eq!(verdicts(TUNNEL_CONFIRMED, "reason: SharedPlane"), holder_stays);
    assert_eq!(
        verdicts(TUNNEL_CONFIRMED, &format!("reason: '{}', message: {OWN_TUNNEL}", hold_reason("1"))),
        holder_stays
    );
    assert_eq!(verdicts(TUNNEL_CONFIRMED, "reason: ConnectorToken, message: for tunnel 1"), holder_stays);
    // Statuses of ours from before the reason named the tunnel, and from before there was a condition for it.
    let older_wins = (vec![false, true], vec!["Gateway b/older".to_owned()]);
    assert_eq!(
        verdicts(TUNNEL_CONFIRMED, &format!("reason: ConnectorToken, message: for tunnel {OWN_TUNNEL}")),
        older_wins
    );
    assert_eq!(verdicts(CONFIG_STORED, "reason: ProxyConfigStored"), older_wins);
}

fn tunnel(spec: &str) -> String {
    object(
        "CloudflareTunnel",
        "app/t",
        0,
        &format!("tunnel: {{name: t}}, cloudflare: {{secretRef: {{name: c}}}}, {spec}"),
    )
}

fn on_tunnel(spec: &str, routes: &[String]) -> Snapshot {
    let class = "{kind: GatewayClass, metadata: {name: cfgate}, spec: {controllerName: cfgate.io/cloudflare-tunnel-controller}}";
    let gateway = open_gateway()
        .replace("lex", "cfgate")
        .replace("metadata: {", "metadata: {annotations: {cfgate.io/tunnel-ref: t}, ");
    plain(&[&[class.to_owned(), gateway, tunnel(spec)], routes].concat())
}

#[test]
fn a_header_match_is_refused_until_the_tunnel_has_the_proxy() {
    let spec = "hostnames: [a.com], rules: [{matches: [{headers: [{name: x, value: v}]}], backendRefs: [{name: s0, port: 80}]}]";
    let findings = |tunnel: &str| {
        let snapshot = on_tunnel(tunnel, &[route("HTTPRoute", "r", 0, spec)]);
        rules::check(&Object::Route(snapshot.route(&Key::new("app", "r")).unwrap().clone()), &snapshot)
    };
    let [refusal] = &findings("proxy: {enabled: false}")[..] else { panic!("one finding is expected") };
    assert!(refusal.refuses() && refusal.rule == Rule::RouteFeature && refusal.fix.contains("spec.proxy"));
    assert_eq!(findings("proxy: {}"), []);
}

#[test]
fn an_access_required_host_goes_to_the_second_port_or_nowhere() {
    let required = |name: &str| {
        let route = route(
            "HTTPRoute",
            name,
            0,
            &format!("hostnames: [{name}.com], rules: [{{backendRefs: [{{name: s0, port: 80}}]}}]"),
        );
        route.replace("metadata: {", "metadata: {annotations: {cfgate.io/access-required: app/a}, ")
    };
    let snapshot = on_tunnel("proxy: {}, fallbackTarget: 'http_status:418'", &[required("a"), required("b")]);
    let key = Key::new("app", "t");
    let guard = |entry: &crate::routing::Entry<'_>| {
        if entry.hostname == host("a.com") { Guard::Protected(Default::default()) } else { Guard::Denied }
    };
    let ranking = Ranking::proxied(&[PlaneId::Tunnel(key.clone())], &snapshot, guard);
    let services: Vec<String> =
        Document::proxied(ranking.access_hosts()).ingress.into_iter().map(|rule| rule.service).collect();
    assert_eq!(services, ["http://127.0.0.1:8082", "http_status:503", "http://127.0.0.1:8080"]);

    let compiled = ranking.compile(snapshot.tunnel(&key).map(|tunnel| &**tunnel), &BTreeMap::new(), &snapshot);
    assert_eq!(["a", "b", "c"].map(|name| get(&compiled, &format!("https://{name}.com/"))), ["s0", "503", "418"]);
    let named = compiled.hosts.iter().filter(|found| found.hostname.is_some());
    assert!(named.flat_map(|found| &found.entries).all(|entry| entry.access_required));
}

#[test]
fn a_disabled_api_is_another_controllers() {
    let settings = Settings { disabled_api_group: Some(ApiGroup::TunnelGateway), ..Settings::default() };
    assert!(settings.kinds().iter().all(|kind| kind.group() != "cf.k8s.lex.la"));
    let snapshot = world(settings, "", &[open_gateway()]);
    assert!(!snapshot.manages(snapshot.gateway(&Key::new("app", "gw")).unwrap()));
}

#[test]
fn a_conformant_class_admits_a_backend_of_an_unknown_kind_with_a_warning() {
    let backend = "rules: [{backendRefs: [{group: example.net, kind: Bucket, name: b}]}]";
    let snapshot = plain(&[open_gateway(), route("HTTPRoute", "r", 0, backend)]);
    let findings = rules::check(&Object::Route(snapshot.route(&Key::new("app", "r")).unwrap().clone()), &snapshot);
    let [finding] = &findings[..] else { panic!("one finding is expected: {findings:?}") };
    assert_eq!((finding.rule, finding.refuses()), (Rule::BackendKind, false));
    assert_eq!(fault(&snapshot, "r"), Some(Reason::InvalidKind));
}

#[test]
fn a_planes_timeout_spares_the_body_and_a_services_affinity_reaches_the_table() {
    let sticky = object("Service", "app/s0", 0, "sessionAffinity: ClientIP, ports: [{name: web, port: 80}]");
    let rules = "rules: [{timeouts: {request: 1s}, backendRefs: [{name: s0, port: 80}]}]";
    let table = shared_table(&plain(&[open_gateway(), sticky, route("HTTPRoute", "r", 1, rules)]));
    assert!(table.rules.iter().any(|rule| rule.spares_body) && table.upstreams[0].client_affinity);
}

#[test]
fn a_timeout_of_zero_is_none_and_a_star_in_a_path_gets_advice() {
    let paths = ["/*", "/api/*", "/*.js", "/%2A"].map(|path| format!("{{path: {{value: '{path}'}}}}")).join(", ");
    let rules =
        format!("rules: [{{timeouts: {{request: 0s}}, matches: [{paths}], backendRefs: [{{name: s0, port: 80}}]}}]");
    let snapshot = plain(&[open_gateway(), route("HTTPRoute", "r", 1, &rules)]);
    let route = snapshot.route(&Key::new("app", "r")).unwrap();
    assert!(route.fits_cloudflared());
    let findings = rules::review(&Object::Route(route.clone()), None, &snapshot);
    let fixes = Vec::from_iter(findings.iter().filter(|it| it.rule == Rule::RoutePathGlob).map(|it| &it.fix));
    assert!(
        matches!(fixes[..], [all, api, regex] if all.contains("with /,") && api.contains("/api") && regex.contains("Regular"))
    );
}
