//! For random routes and requests, cloudflared reading our document must choose what Gateway API says it should.
//!
//! The expectation is worked out from the manifests' own strings, with none of the product's code.
#![expect(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

mod shedding;

use std::cmp::Reverse;

use flaregate_shared::routing::{Document, Guard, Load, Ranking};
use flaregate_shared::{Key, Kind, Object, Snapshot};
use flaregate_tests::cloudflare::cloudflared::Ingress;
use flaregate_tests::sandbox::{Manifest, fixture};
use percent_encoding::percent_decode_str;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const HOSTNAMES: &[&str] = &["a.example.com", "b.example.com", "x.a.example.com", "*.example.com", "*.a.example.com"];
const HOSTS: &[&str] = &["a.example.com", "b.example.com", "x.a.example.com", "y.x.a.example.com", "example.com"];
const SEGMENTS: &[&str] = &["a", "ab", "a.b", "axb", "a+", "(a)", "a%20b", "%61", "%C3%A9", "%0A", "$"];
/// A pattern, and what it means in plain code.
type Pattern = (&'static str, fn(&str) -> bool);
const PATTERNS: &[Pattern] = &[
    ("^/a", |path| path.starts_with("/a")),
    ("b$", |path| path.ends_with('b')),
    (r"\Q.\E", |path| path.contains('.')),
];

#[derive(Clone, Debug)]
enum Path {
    Exact(String),
    Prefix(String),
    Pattern(usize),
}

#[derive(Clone, Debug)]
struct Rule {
    paths: Vec<Path>,
    has_service: bool,
}

#[derive(Clone, Debug)]
struct Route {
    namespace: &'static str,
    age: u8,
    hostnames: Vec<&'static str>,
    rules: Vec<Rule>,
    matches_on_header: bool,
    /// Access is required, and is never in place here.
    is_denied: bool,
}

fn path_text() -> impl Strategy<Value = String> {
    (vec(select(SEGMENTS), 0..3), any::<bool>()).prop_map(|(segments, final_slash)| {
        let path: String = segments.iter().map(|segment| format!("/{segment}")).collect();
        if final_slash || path.is_empty() { path + "/" } else { path }
    })
}

fn route() -> impl Strategy<Value = Route> {
    let path = prop_oneof![
        2 => path_text().prop_map(Path::Exact),
        5 => path_text().prop_map(Path::Prefix),
        1 => (0..PATTERNS.len()).prop_map(Path::Pattern),
    ];
    let rule =
        (vec(path, 0..3), prop::bool::weighted(0.85)).prop_map(|(paths, has_service)| Rule { paths, has_service });
    // "team-b/…" sorts before "team/…", although "team" sorts before "team-b".
    let identity = (select(&["team", "team-b"][..]), 0..3_u8);
    (identity, vec(select(HOSTNAMES), 0..3), vec(rule, 1..3), prop::bool::weighted(0.15), prop::bool::weighted(0.15))
        .prop_map(|((namespace, age), hostnames, rules, matches_on_header, is_denied)| Route {
            namespace,
            age,
            hostnames,
            rules,
            matches_on_header,
            is_denied,
        })
}

fn manifests(listener: Option<&str>, routes: &[Route]) -> Vec<Manifest> {
    let mut all = vec![
        fixture::tunnel(),
        fixture::class(),
        fixture::gateway().set("/spec/listeners/0/hostname", json!(listener)),
    ];
    for (index, route) in routes.iter().enumerate() {
        let rules = route.rules.iter().enumerate().map(|(position, rule)| {
            let service = format!("s{index}-{position}");
            all.extend(rule.has_service.then(|| fixture::service().namespace(route.namespace).name(&service)));
            let matches = rule.paths.iter().map(|path| match path {
                Path::Exact(value) => json!({"path": {"type": "Exact", "value": value}}),
                Path::Prefix(value) => json!({"path": {"type": "PathPrefix", "value": value}}),
                Path::Pattern(index) => json!({"path": {"type": "RegularExpression", "value": PATTERNS[*index].0}}),
            });
            json!({"matches": matches.collect::<Vec<_>>(), "backendRefs": [{"name": service, "port": 80}]})
        });
        let mut rules: Vec<Value> = rules.collect();
        if route.matches_on_header {
            let path = json!({"type": "Exact", "value": "/never-requested"});
            rules.push(json!({"matches": [{"path": path, "headers": [{"name": "x", "value": "y"}]}]}));
        }
        let annotations = route.is_denied.then(|| json!({"cfgate.io/access-required": "default/app"}));
        let created = format!("2026-01-0{}T00:00:00Z", 9 - route.age);
        all.push(fixture::route_for(&format!("r{index}"), "").namespace(route.namespace).merge(json!({
            "metadata": {"creationTimestamp": created, "annotations": annotations},
            "spec": {"hostnames": route.hostnames, "rules": rules},
        })));
    }
    all
}

fn decode(manifest: &Manifest) -> Object {
    let kind = Kind::WATCHED.into_iter().find(|kind| manifest.0["kind"] == kind.name()).unwrap();
    Object::decode(kind, &manifest.0).unwrap()
}

fn snapshot(manifests: &[Manifest]) -> Snapshot {
    let mut snapshot = Snapshot::default();
    manifests.iter().for_each(|manifest| _ = snapshot.insert(decode(manifest)));
    snapshot
}

fn tunnel() -> Key {
    Key::new("default", "t")
}

fn document(snapshot: &Snapshot) -> Document {
    Ranking::build(&tunnel(), snapshot, |_| Guard::Denied).document(&snapshot.tunnel(&tunnel()).unwrap().spec)
}

/// Characters of a matching non-wildcard hostname, then of any matching hostname.
fn host_score(hostname: &str, host: &str) -> Option<(usize, usize)> {
    match hostname.strip_prefix('*') {
        Some(suffix) => host.ends_with(suffix).then_some((0, hostname.len())),
        None => (hostname == host).then_some((hostname.len(), hostname.len())),
    }
}

fn path_score(path: &Path, requested: &str) -> Option<(u8, usize)> {
    let plain = |text: &str| percent_decode_str(text).decode_utf8().unwrap().into_owned();
    let requested = plain(requested);
    match path {
        Path::Exact(value) => (plain(value) == requested).then_some((2, 0)),
        Path::Pattern(index) => PATTERNS[*index].1(&requested).then_some((1, PATTERNS[*index].0.len())),
        Path::Prefix(value) => {
            let prefix = plain(value.trim_end_matches('/'));
            let wanted: Vec<&str> = prefix.split('/').collect();
            requested.split('/').collect::<Vec<_>>().starts_with(&wanted).then_some((0, prefix.len()))
        }
    }
}

fn expected(listener: Option<&str>, routes: &[Route], host: &str, requested: &str) -> String {
    let mut candidates = Vec::new();
    for (index, route) in routes.iter().enumerate().filter(|(_, route)| route.is_denied || !route.matches_on_header) {
        // Listener and route must both match where they name a host, and the narrower of the two counts.
        let by_listener = listener.map(|hostname| host_score(hostname, host));
        let by_route = route.hostnames.iter().map(|hostname| host_score(hostname, host)).max();
        let scores: Option<Vec<_>> = by_listener.into_iter().chain(by_route).collect();
        let Some(by_host) = scores.into_iter().flatten().max() else { continue };
        for (position, rule) in route.rules.iter().enumerate() {
            let everything = rule.paths.is_empty().then(|| Path::Prefix("/".to_owned()));
            let Some(by_path) =
                rule.paths.iter().chain(&everything).filter_map(|path| path_score(path, requested)).max()
            else {
                continue;
            };
            let service = match (route.is_denied, rule.has_service) {
                (true, _) => "http_status:503".to_owned(),
                (false, false) => "http_status:500".to_owned(),
                (false, true) => format!("http://s{index}-{position}.{}.svc.cluster.local:80", route.namespace),
            };
            let name = format!("{}/r{index}", route.namespace);
            candidates
                .push(((by_host, by_path, route.is_denied, route.age, Reverse(name), Reverse(position)), service));
        }
    }
    candidates.into_iter().max().map_or_else(|| "http_status:404".to_owned(), |(_, service)| service)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, cases: 400, ..Default::default() })]

    #[test]
    fn cloudflared_picks_the_backend_that_gateway_api_prescribes(
        listener in prop::option::of(select(HOSTNAMES)),
        routes in vec(route(), 1..8),
        requests in vec((select(HOSTS), path_text()), 60),
    ) {
        let document = json!(document(&snapshot(&manifests(listener, &routes))));
        let ingress = Ingress::parse(&document).unwrap();
        for (host, path) in requests {
            prop_assert_eq!(&ingress.route(host, &path).service, &expected(listener, &routes, host, &path), "{}{} in {:#}", host, path, document);
        }
    }

    #[test]
    fn t1_the_order_of_arrival_changes_neither_the_document_nor_its_counted_load(
        (ordered, shuffled) in vec(route(), 1..6).prop_flat_map(|routes| {
            let all = manifests(Some("*.example.com"), &routes);
            (Just(all.clone()), Just(all).prop_shuffle())
        }),
    ) {
        let mut growing = Snapshot::default();
        for manifest in &shuffled {
            growing.insert(decode(manifest));
            // Asking after every step is what makes the snapshot keep its count up to date and not recount.
            Load::on(&tunnel(), &growing);
        }
        let whole = snapshot(&ordered);
        prop_assert_eq!(serde_json::to_string(&document(&growing)).unwrap(), serde_json::to_string(&document(&whole)).unwrap());
        prop_assert_eq!(Load::on(&tunnel(), &growing), Load::on(&tunnel(), &whole));

        let counted = Load::on(&tunnel(), &whole).plus(Document::empty(&whole.tunnel(&tunnel()).unwrap().spec).load());
        let Load { rules, bytes, expressions, .. } = document(&whole).load();
        prop_assert!(counted.rules == rules && counted.bytes >= bytes && counted.expressions == expressions);
    }
}
