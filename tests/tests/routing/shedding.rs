//! What must hold of a document for any routes that are over its limits.

use std::collections::BTreeSet;

use flaregate_shared::Settings;
use flaregate_shared::model::origin::JwtCheck;
use flaregate_shared::routing::{Gate, LeftOut};

use super::*;

const NAMESPACES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug)]
struct World {
    manifests: Vec<Manifest>,
    settings: Settings,
}

/// The routes that require Access are in the namespace `a`, which is the heaviest as a rule.
fn world() -> impl Strategy<Value = World> {
    let namespace = prop_oneof![4 => Just("a"), 2 => Just("b"), 1 => Just("c")];
    let routes = vec((route(), namespace, prop::bool::weighted(0.5)), 2..12);
    (routes, any::<bool>(), 1..25_usize, prop_oneof![Just(1 << 20), 150..3000_usize]).prop_map(
        |(routes, has_origin, rules, bytes)| {
            let routes = routes.into_iter().map(|(route, namespace, is_guarded)| Route {
                namespace,
                is_denied: is_guarded && namespace == "a",
                matches_on_header: false,
                ..route
            });
            let mut manifests = manifests(None, &Vec::from_iter(routes));
            manifests[0] = fixture::tunnel()
                .set("/spec/fallbackTarget", if has_origin { "http://fallback" } else { "http_status:404" });
            World {
                manifests,
                settings: Settings { max_ingress_rules: rules, max_configuration_bytes: bytes, ..Settings::default() },
            }
        },
    )
}

fn ranking(snapshot: &Snapshot) -> Ranking<'_> {
    let gate = Gate { jwt_check: Some(JwtCheck::new("team", "aud")), public_paths: Vec::new() };
    Ranking::build(&tunnel(), snapshot, |entry| {
        if entry.hostname.as_str().starts_with('*') { Guard::Denied } else { Guard::Protected(gate.clone().into()) }
    })
}

fn within(manifests: &[Manifest], settings: &Settings) -> (Document, LeftOut) {
    let snapshot = snapshot(manifests);
    let mut ranking = ranking(&snapshot);
    (ranking.document_within(&snapshot.tunnel(&tunnel()).unwrap().spec, settings), ranking.left_out)
}

fn is_guarded(manifests: &[Manifest], service: &str) -> bool {
    let route =
        service.strip_prefix("http://s").and_then(|rest| rest.split('-').next()).map(|index| format!("r{index}"));
    let is_it = |manifest: &&Manifest| route.as_ref().is_some_and(|name| manifest.0["metadata"]["name"] == **name);
    manifests.iter().filter(is_it).any(|route| route.0["metadata"]["annotations"].is_object())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, cases: 200, ..Default::default() })]

    #[test]
    fn the_document_always_fits_and_loses_nothing_if_it_did(World { manifests, settings } in world()) {
        let ((document, left_out), (whole, _)) = (within(&manifests, &settings), within(&manifests, &Settings::default()));
        prop_assert_eq!(document.load().excess(&settings), None);
        prop_assert_eq!(left_out.is_empty() && document == whole, whole.load().excess(&settings).is_none());
    }

    #[test]
    fn a_protected_request_never_falls_to_a_public_rule(
        World { manifests, settings } in world(),
        requests in vec((select(HOSTS), path_text()), 60),
    ) {
        let [whole, cut] = [&Settings::default(), &settings].map(|settings| Ingress::parse(&json!(within(&manifests, settings).0)).unwrap());
        for (host, path) in requests {
            let (before, after) = (whole.route(host, &path), cut.route(host, &path));
            if (is_guarded(&manifests, &before.service) || before.service == "http_status:503") && after.forwards() {
                prop_assert!(is_guarded(&manifests, &after.service) && after.access.is_some(), "{}{} goes to {}", host, path, after.service);
            }
        }
    }

    #[test]
    fn the_order_of_arrival_changes_nothing(
        (World { manifests, settings }, shuffled) in world().prop_flat_map(|world| (Just(world.clone()), Just(world.manifests).prop_shuffle())),
    ) {
        prop_assert_eq!(within(&manifests, &settings), within(&shuffled, &settings));
    }

    #[test]
    fn a_namespace_under_its_fair_share_loses_nothing_and_no_route_outlasts_an_older_one(World { manifests, settings } in world()) {
        let (settings, snapshot) = (Settings { max_ingress_rules: settings.max_ingress_rules, ..Settings::default() }, snapshot(&manifests));
        let (left_out, whole) = (within(&manifests, &settings).1, ranking(&snapshot));
        // Such a route would get what has to stay closed, which the property above does not allow.
        let cut = BTreeSet::from_iter(left_out.iter().filter(|(_, why)| !why.contains("room to close")).map(|((_, key), _)| key));
        for namespace in NAMESPACES {
            let mut own = Vec::from_iter(whole.entries.iter().map(|(entry, _)| entry).filter(|it| *it.route.key.namespace == *namespace));
            let is_modest = own.len() * NAMESPACES.len() < settings.max_ingress_rules;
            prop_assert!(!is_modest || own.iter().all(|entry| !cut.contains(&entry.route.key)), "{}", namespace);

            own.sort_by(|a, b| a.by_seniority(b));
            let fitting = own.chunk_by(|a, b| a.route.key == b.route.key).filter(|entries| entries.len() <= settings.max_ingress_rules);
            let judged = fitting.map(|entries| &entries[0].route.key).filter(|key| cut.contains(key) || !left_out.contains_key(&(Kind::HttpRoute, (*key).clone())));
            prop_assert!(judged.map(|key| cut.contains(key)).is_sorted(), "{}", namespace);
        }
    }
}

#[test]
fn denials_without_room_cost_the_wildcard_and_the_fallback_and_no_other_tenants_hostname() {
    let guarded = (0..20).map(|index| {
        let route = fixture::route_for(&format!("r{index}"), &format!("r{index}.example.com")).namespace("noisy");
        route.annotation("cfgate.io/access-required", "noisy/app")
    });
    let tunnel = fixture::tunnel().set("/spec/fallbackTarget", "http://fallback");
    let others = [
        tunnel,
        fixture::class(),
        fixture::gateway(),
        fixture::service(),
        fixture::route(),
        fixture::route_for("rest", "*.example.com"),
    ];
    let (document, left_out) =
        within(&Vec::from_iter(guarded.chain(others)), &Settings { max_ingress_rules: 10, ..Settings::default() });
    let services = Vec::from_iter(document.ingress.iter().map(|rule| rule.service.as_str()));
    assert_eq!(services, ["http://web.default.svc.cluster.local:80", "http_status:503"]);
    assert!(left_out[&(Kind::HttpRoute, Key::new("default", "rest"))].contains("room to close"));
}
