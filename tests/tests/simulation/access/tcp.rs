//! TCPRoutes, with and without the proxy: their rules, their logins, and the hostnames that they cannot share.

use flaregate_shared::routing::{Guard, PlaneId, Ranking};
use flaregate_shared::{Key, Kind, Object, Snapshot};
use flaregate_tests::simulation::simulate;

use super::*;

const TCP: &str = "TCPRoute";
const DB: &str = "db.example.com";
const BACKEND: &str = "tcp://web.default.svc.cluster.local:80";
const PROTOCOL: &str = "cfgate.io/origin-protocol";

/// Runs on a tunnel that routes by itself, and then on one whose document names the proxy.
fn in_both_modes(scenario: impl AsyncFn(Simulation, bool)) {
    for is_proxied in [false, true] {
        simulate(async |mut simulation| {
            simulation.cluster.apply(platform().into_iter().chain([fixture::tcp_gateway(), fixture::dns()]));
            simulation.cluster.apply([fixture::access_policy()]);
            simulation.cluster.patch(TUNNEL, "t", json!({"spec": {"proxy": {"enabled": is_proxied}}}));
            simulation.cluster.patch_status(TUNNEL, "t", json!({"proxyInUse": is_proxied}));
            simulation.settle().await;
            assert_eq!(service(&simulation, DB, "/").contains("127.0.0.1"), is_proxied);
            scenario(simulation, is_proxied).await;
        });
    }
}

fn database() -> Manifest {
    fixture::tcp_route("db", DB)
}

#[test]
fn each_protocol_gets_its_rule_its_record_and_its_command() {
    in_both_modes(async |mut simulation, _| {
        simulation.cluster.patch(TUNNEL, "t", json!({"spec": {"originDefaults": {"connectTimeout": "7s"}}}));
        for (protocol, command) in [
            ("tcp", "cloudflared access tcp --hostname db.example.com --url localhost:5432"),
            ("SSH", "ssh -o ProxyCommand='cloudflared access ssh --hostname %h' USER@db.example.com"),
            ("rdp", "cloudflared access rdp --hostname db.example.com"),
            ("smb", "cloudflared access smb --hostname db.example.com"),
        ] {
            apply(&mut simulation, [database().annotation(PROTOCOL, protocol)]).await;
            assert_eq!(service(&simulation, DB, "/"), BACKEND.replace("tcp", &protocol.to_lowercase()));
            assert_condition(&simulation, (TCP, "db"), "Accepted", "Accepted", &[command]);
        }
        let tunnel = simulation.account.tunnel_named("t").unwrap();
        assert!(json!(tunnel.document()).to_string().contains("\"connectTimeout\":7"));
        assert_eq!(simulation.zone.record("CNAME", DB).unwrap().content, tunnel.domain());
        assert!(simulation.cluster.events(TCP, "db").iter().any(|event| event["reason"] == "OpenToAnyone"));
        let listener = &status(&simulation, "Gateway", "tcp")["listeners"][0];
        assert_eq!((&listener["attachedRoutes"], &listener["supportedKinds"][0]["kind"]), (&json!(1), &json!(TCP)));

        delete(&mut simulation, TCP, "db").await;
        assert!(!service(&simulation, DB, "/").contains("web") && simulation.zone.record("CNAME", DB).is_none());
    });
}

#[test]
fn a_login_is_checked_on_every_path_and_the_browser_changes_only_its_type() {
    in_both_modes(async |mut simulation, _| {
        let account = simulation.account.clone();
        simulation.after_each_call(move |_, _| {
            let ingress = account.tunnel_named("t").unwrap().ingress().unwrap();
            let rule = ingress.route(DB, "/hooks");
            assert!(!rule.service.contains("web") || rule.access.is_some());
        });
        // An HTTPRoute of the same name has an application of its own.
        let namesake = fixture::route_for("db", HOST).annotation(POLICIES, "staff");
        let route = database().annotation(PROTOCOL, "ssh").annotation(POLICIES, "staff");
        apply(&mut simulation, [namesake, route.clone().annotation(PUBLIC_PATHS, "/hooks")]).await;
        assert_condition(&simulation, (TCP, "db"), "AccessProtected", "Protected", &[]);
        let before = simulation.account.app_covering(DB, "/hooks").unwrap();
        assert_eq!((before.kind.as_str(), simulation.account.apps().len()), ("self_hosted", 2));
        assert_eq!(ingress(&simulation).route(DB, "/").access.as_ref().unwrap().aud_tags, [before.aud.as_str()]);

        never_closed(&simulation, &[DB]);
        apply(&mut simulation, [route.annotation("cfgate.io/browser-ssh", "true")]).await;
        let after = simulation.account.app_covering(DB, "/").unwrap();
        assert_eq!((after.kind.as_str(), after.aud), ("ssh", before.aud));
        assert_condition(&simulation, (TCP, "db"), "AccessProtected", "Protected", &[]);
    });
}

#[test]
fn an_applications_public_paths_open_nothing_and_its_deletion_closes_the_route() {
    in_both_modes(async |mut simulation, _| {
        let application = application_for("db").set("/spec/targetRef/kind", TCP).spec("{publicPaths: [/hooks]}");
        apply(&mut simulation, [application, database().annotation(REQUIRED, "default/db")]).await;
        assert_eq!(service(&simulation, DB, "/hooks"), BACKEND);
        assert!(ingress(&simulation).route(DB, "/hooks").access.is_some() && simulation.account.apps().len() == 1);
        simulation.account.add_app("old", &format!("{DB}/hooks"));
        resync(&mut simulation).await;
        assert_condition(&simulation, (TCP, "db"), "AccessProtected", "ProtectedWithOverlap", &[]);
        delete(&mut simulation, APPLICATION, "db").await;
        assert_eq!((service(&simulation, DB, "/").as_str(), simulation.account.apps().len()), (DENIED, 1));
    });
}

#[test]
fn the_older_route_keeps_a_hostname_whole() {
    let (http, tcp) = ((ROUTE, at_path(fixture::route_for("db", DB), "/api")), (TCP, database()));
    for ((first_kind, first), (second_kind, second)) in
        [(http.clone(), tcp.clone()), (tcp.clone(), http), (tcp.clone(), tcp)]
    {
        in_both_modes(async |mut simulation, _| {
            let is_tcp = |simulation: &Simulation| ["/", "/api"].map(|path| service(simulation, DB, path) == BACKEND);
            apply(&mut simulation, [first.clone()]).await;
            apply(&mut simulation, [second.clone().name("a-later-one")]).await;
            assert_condition(&simulation, (second_kind, "a-later-one"), "Accepted", "Conflicted", &["default/db"]);
            assert_eq!(is_tcp(&simulation), [first_kind == TCP; 2]);

            delete(&mut simulation, first_kind, "db").await;
            assert_condition(&simulation, (second_kind, "a-later-one"), "Accepted", "Accepted", &[]);
            assert_eq!(is_tcp(&simulation), [second_kind == TCP; 2]);
        });
    }
}

#[test]
fn a_route_that_has_no_rule_keeps_no_hostname() {
    in_both_modes(async |mut simulation, is_proxied| {
        let by_header = json!([{"headers": [{"name": "a", "value": "b"}]}]);
        apply(&mut simulation, [fixture::route_for("db", DB).set("/spec/rules/0/matches", by_header)]).await;
        apply(&mut simulation, [database()]).await;
        assert_eq!(service(&simulation, DB, "/") == BACKEND, !is_proxied);
    });
}

#[test]
fn a_route_that_is_moving_away_keeps_its_hostname_until_its_record_has_followed() {
    simulate(async |mut simulation| {
        simulation.cluster.apply(platform().into_iter().chain([fixture::tcp_gateway(), fixture::dns()]));
        let gateway = fixture::gateway().name("gw2").annotation("cfgate.io/tunnel-ref", "t2");
        let dns = fixture::dns().name("d2").spec("tunnelRef: {name: t2}");
        let route = at_path(fixture::route_for("db", DB), "/api");
        apply(&mut simulation, [fixture::tunnel_named("t2"), gateway, dns, route.clone()]).await;
        apply(&mut simulation, [database()]).await;
        let account = simulation.account.clone();
        simulation.after_each_call(move |_, _| {
            let ingress = account.tunnel_named("t").unwrap().ingress().unwrap();
            assert!(!(ingress.route(DB, "/").service == BACKEND && ingress.route(DB, "/api").service == WEB));
        });
        apply(&mut simulation, [route.set("/spec/parentRefs/0/name", "gw2")]).await;
        assert_condition(&simulation, (TCP, "db"), "Accepted", "Accepted", &[]);
        assert_eq!(service(&simulation, DB, "/api"), BACKEND);
    });
}

#[test]
fn an_older_tcp_route_cannot_be_edited_into_another_namespaces_protected_hostname() {
    in_both_modes(async |mut simulation, _| {
        apply(&mut simulation, tenant("team").into_iter().chain([database()])).await;
        apply(&mut simulation, [login("web", HOST)]).await;
        never_closed(&simulation, &[HOST]);
        apply(&mut simulation, [fixture::tcp_route("db", HOST)]).await;
        assert_condition(&simulation, (TCP, "db"), "Accepted", "HostnameNotPermitted", &["team"]);
        assert!(service(&simulation, HOST, "/").starts_with("http://"));
    });
}

#[test]
fn tcp_rules_count_towards_the_limit_and_the_newest_is_left_out() {
    in_both_modes(async |mut simulation, _| {
        simulation.settings.max_ingress_rules = 3;
        simulation.crash();
        let names = ["c", "b", "a"];
        for name in names {
            apply(&mut simulation, [fixture::tcp_route(name, &format!("{name}.example.com"))]).await;
        }
        let served =
            |simulation: &Simulation| names.map(|it| service(simulation, &format!("{it}.example.com"), "/") == BACKEND);
        assert_eq!(served(&simulation), [true, true, false]);
        let refused = condition(&simulation.cluster.get(TCP, "a"), "Accepted").unwrap().clone();
        assert!(refused["status"] == "False" && refused["message"].to_string().contains("left out"), "{refused}");
        delete(&mut simulation, TCP, "c").await;
        assert_eq!(served(&simulation), [false, true, true]);
    });
}

#[test]
fn what_reaches_the_proxy_for_a_tcp_hostname_falls_to_no_wildcard() {
    let wildcard = fixture::route_for("all", "*.example.com");
    let objects = [fixture::tunnel().spec("{proxy: {}}"), fixture::tcp_gateway(), wildcard, database()];
    let mut snapshot = Snapshot::default();
    for Manifest(manifest) in platform().into_iter().chain(objects) {
        let kind = Kind::WATCHED.into_iter().find(|kind| manifest["kind"] == kind.name());
        kind.into_iter().for_each(|kind| _ = snapshot.insert(Object::decode(kind, &manifest).unwrap()));
    }
    let ranking = Ranking::proxied(&[PlaneId::Tunnel(Key::new("default", "t"))], &snapshot, |_| Guard::Denied);
    let table = ranking.compile(None, &Default::default(), &snapshot);
    let first = &table.hosts.iter().find(|host| host.hostname.as_deref() == Some(DB)).unwrap().entries[0];
    assert_eq!(first.matches, Default::default());
    assert_eq!(table.rules[first.rule].backends[0].target, flaregate_shared::proxy::BackendTarget::Status(503));
}

#[test]
fn a_plane_without_a_cloudflare_tunnel_serves_no_tcp() {
    simulate(async |mut simulation| {
        let id = simulation.account.add_tunnel("shared").id;
        let gateway = fixture::tcp_gateway().merge(json!({"metadata": {"annotations": null}}));
        let objects = [gateway.spec("{gatewayClassName: planes}"), fixture::service(), database()];
        apply(&mut simulation, fixture::plane_class(&id).into_iter().chain(objects)).await;
        assert_condition(&simulation, (TCP, "db"), "Accepted", "NotAllowedByListeners", &["CloudflareTunnel"]);
        assert_eq!(status(&simulation, "Gateway", "tcp")["listeners"][0]["supportedKinds"], json!([]));
    });
}
