//! Moving a hostname to another tunnel: the record keeps its id, and always leads to a tunnel that serves it.

use std::time::Duration;

use flaregate_tests::cloudflare::Account;
use flaregate_tests::simulation::{Chaos, for_each_seed, simulate};

use super::*;

const WEB: &str = "http://web.default.svc.cluster.local:80";
const NOT_FOUND: &str = "http_status:404";
const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
enum Way {
    /// The route names the new Gateway in place of the old.
    Replace,
    /// It names both, and then the new one.
    Overlap,
    /// Its Gateway names the new tunnel.
    Repoint,
    /// It names both Gateways, and the one CloudflareDNS names the new tunnel.
    Retarget,
    /// It names both Gateways, and the old CloudflareDNS is deleted.
    Retire,
}

const WAYS: [Way; 5] = [Way::Replace, Way::Overlap, Way::Repoint, Way::Retarget, Way::Retire];

fn new_dns() -> Manifest {
    fixture::dns().name("d2").spec("tunnelRef: {name: t2}")
}

fn on(route: Manifest, gateways: &[&str]) -> Manifest {
    let parents = Vec::from_iter(gateways.iter().map(|name| json!({"name": name, "namespace": "default"})));
    route.set("/spec/parentRefs", parents)
}

fn id(simulation: &Simulation, tunnel: &str) -> String {
    simulation.account.tunnel_named(tunnel).unwrap().id
}

/// The standard objects and `more`, beside the tunnel `t2` with its Gateway `gw2`. Only `t` has a connector.
async fn two_tunnels(simulation: &mut Simulation, more: impl IntoIterator<Item = Manifest>) {
    let gateway = fixture::gateway().name("gw2").annotation("cfgate.io/tunnel-ref", "t2");
    apply(simulation, fixture::standard().into_iter().chain([fixture::tunnel_named("t2"), gateway]).chain(more)).await;
    simulation.account.connect(&id(simulation, "t"));
}

fn service(account: &Account, tunnel: &str, path: &str) -> String {
    account.tunnel_named(tunnel).unwrap().ingress().unwrap().route(APP, path).service.clone()
}

/// The name of the tunnel that the record points at.
fn destination(account: &Account, zone: &Zone) -> String {
    let record = zone.record("CNAME", APP).unwrap();
    account.tunnels().into_iter().find(|tunnel| tunnel.domain() == record.content).unwrap().name
}

fn points_at(simulation: &Simulation) -> String {
    destination(&simulation.account, &simulation.zone)
}

/// Checks after every call to Cloudflare that the same record leads to a connected tunnel that forwards the path.
fn always_reachable(simulation: &Simulation, path: &'static str) {
    let (account, zone) = (simulation.account.clone(), simulation.zone.clone());
    let record = zone.record("CNAME", APP).unwrap().id;
    simulation.after_each_call(move |method, call| {
        assert_eq!(zone.record("CNAME", APP).map(|it| it.id).as_ref(), Some(&record), "after {method} {call}");
        let tunnel = destination(&account, &zone);
        assert!(!account.tunnel_named(&tunnel).unwrap().connectors().is_empty(), "{tunnel} after {method} {call}");
        assert_eq!(service(&account, &tunnel, path), WEB, "{tunnel} after {method} {call}");
    });
}

impl Way {
    async fn prepare(self, simulation: &mut Simulation) {
        let both = on(fixture::route(), &["gw", "gw2"]);
        let more = match self {
            Self::Replace | Self::Repoint => vec![new_dns()],
            Self::Overlap | Self::Retire => vec![new_dns(), both],
            Self::Retarget => vec![both],
        };
        two_tunnels(simulation, []).await;
        apply(simulation, more).await;
        assert_eq!(points_at(simulation), "t");
        always_reachable(simulation, "/");
    }

    fn begin(self, simulation: &Simulation) {
        match self {
            Self::Replace | Self::Overlap => simulation.cluster.apply([on(fixture::route(), &["gw2"])]),
            Self::Repoint => simulation.cluster.apply([fixture::gateway().annotation("cfgate.io/tunnel-ref", "t2")]),
            Self::Retarget => simulation.cluster.apply([fixture::dns().spec("tunnelRef: {name: t2}")]),
            Self::Retire => simulation.cluster.delete(DNS, "d"),
        }
    }

    fn assert_done(self, simulation: &Simulation) {
        assert_eq!(points_at(simulation), "t2", "{self:?}");
        let stays = matches!(self, Self::Retarget | Self::Retire);
        assert_eq!(service(&simulation.account, "t", "/"), if stays { WEB } else { NOT_FOUND }, "{self:?}");
        let heir = status(simulation, if matches!(self, Self::Retarget) { "d" } else { "d2" });
        assert_eq!(names(&simulation.zone).len(), 2, "{self:?}");
        for record in simulation.zone.records() {
            assert!(format!("{record:?}").contains(heir["ownerId"].as_str().unwrap()), "{self:?}: {record:?}");
        }
        for dns in simulation.cluster.list(DNS) {
            assert_eq!(condition(&dns, "Ready").unwrap()["status"], "True", "{self:?}: {dns:#}");
        }
        assert_eq!(simulation.cluster.find(DNS, "d").is_none(), matches!(self, Self::Retire));
        assert_eq!(route_verdict(simulation, "web", "RecordsMoved"), None, "{self:?}");
        let addresses = simulation.cluster.get("Gateway", "gw")["status"]["addresses"].take();
        assert_eq!(addresses.as_array().unwrap().len(), 1, "{self:?}");
    }
}

#[test]
fn the_record_waits_for_connectors_that_have_the_new_rule_and_the_old_rule_waits_for_the_record() {
    for way in WAYS {
        simulate(async |mut simulation| {
            way.prepare(&mut simulation).await;
            way.begin(&simulation);
            simulation.settle().await;
            let heir = simulation.cluster.get(DNS, if matches!(way, Way::Retarget) { "d" } else { "d2" });
            let ready = condition(&heir, "Ready").unwrap();
            assert!(
                ready["reason"] == "Moving" && ready.to_string().contains("none of its connectors"),
                "{way:?}: {ready}"
            );
            assert!(json!(simulation.plan().await).to_string().contains("the record moves once"), "{way:?}");

            let tunnel = id(&simulation, "t2");
            let connector = simulation.account.connect(&tunnel);
            simulation.account.report_config_version(&tunnel, &connector, 0);
            simulation.settle().await;
            assert_eq!(points_at(&simulation), "t", "{way:?}");

            let version = simulation.account.tunnel(&tunnel).unwrap().version();
            simulation.account.report_config_version(&tunnel, &connector, version);
            while points_at(&simulation) == "t" {
                simulation.run_for(SECOND).await;
            }
            // The edge takes a moment to learn of the record.
            simulation.run_for(10 * SECOND).await;
            assert_eq!(service(&simulation.account, "t", "/"), WEB, "{way:?}");
            simulation.settle().await;
            way.assert_done(&simulation);
            assert!(simulation.cluster.events(DNS, "d").iter().all(|event| event["reason"] != "RecordReplaced"));
        });
    }
}

#[test]
fn a_crash_at_any_call_leaves_no_gap() {
    for way in WAYS {
        let mut boundary = 0;
        let mut has_crashed = true;
        while has_crashed {
            boundary += 1;
            simulate(async |mut simulation| {
                way.prepare(&mut simulation).await;
                simulation.account.connect(&id(&simulation, "t2"));
                simulation.crash_at_boundary(boundary);
                way.begin(&simulation);
                has_crashed = simulation.run_until_crash(25 * SECOND).await;
                simulation.settle().await;
                way.assert_done(&simulation);
            });
        }
        assert!(boundary > 20, "{way:?} has only {boundary} boundaries");
    }
}

#[test]
fn faults_late_writes_and_a_lagging_cache_leave_no_gap() {
    for_each_seed(0..60, async |mut simulation| {
        let way = *rand::seq::IndexedRandom::choose(&WAYS[..], &mut simulation.rng).unwrap();
        way.prepare(&mut simulation).await;
        simulation.account.connect(&id(&simulation, "t2"));
        let chaos = Chaos {
            crash: 0.01,
            cloudflare_fault: 0.15,
            late_write: 0.1,
            kubernetes_fault: 0.05,
            watch_lag: 0.2,
            slow_pods: 0.0,
        };
        simulation.set_chaos(chaos);
        way.begin(&simulation);
        simulation.run_for(40 * SECOND).await;
        simulation.calm_down();
        simulation.settle().await;
        way.assert_done(&simulation);
    });
}

#[test]
fn the_routes_of_one_hostname_may_move_one_by_one_and_back() {
    simulate(async |mut simulation| {
        let at = |name: &str| {
            fixture::route().name(name).set("/spec/rules/0/matches", json!([{"path": {"value": format!("/{name}")}}]))
        };
        two_tunnels(&mut simulation, [new_dns(), at("web"), at("api")]).await;
        simulation.account.connect(&id(&simulation, "t2"));
        always_reachable(&simulation, "/web");
        always_reachable(&simulation, "/api");
        for (gateway, from, to) in [("gw2", "t", "t2"), ("gw", "t2", "t")] {
            apply(&mut simulation, [on(at("api"), &[gateway])]).await;
            assert_eq!(points_at(&simulation), from);
            assert_eq!(route_verdict(&simulation, "api", "RecordsMoved").unwrap().0, "WaitingForDNS");
            apply(&mut simulation, [on(at("web"), &[gateway])]).await;
            assert_eq!((&*points_at(&simulation), &*service(&simulation.account, from, "/api")), (to, NOT_FOUND));
        }
    });
}

#[test]
fn objects_with_other_prefixes_policies_or_namespaces_hand_over_too() {
    let elsewhere = vec![
        fixture::namespace("ops"),
        fixture::grant((DNS, "ops"), ("CloudflareTunnel", "default")),
        fixture::grant((DNS, "ops"), ("Secret", "default")),
        new_dns().namespace("ops").spec("tunnelRef: {namespace: default}"),
    ];
    for (more, txt) in [
        (vec![new_dns().spec("ownership: {txtRecord: {prefix: _new}}")], "_new.app.example.com"),
        (vec![new_dns(), fixture::dns().spec("policy: upsert-only")], APP_OWNERSHIP),
        (elsewhere, APP_OWNERSHIP),
    ] {
        simulate(async |mut simulation| {
            two_tunnels(&mut simulation, more).await;
            simulation.account.connect(&id(&simulation, "t2"));
            always_reachable(&simulation, "/");
            apply(&mut simulation, [on(fixture::route(), &["gw2"])]).await;
            assert_eq!((&*points_at(&simulation), counts(&simulation)), ("t2", [0; 3]));
            assert_eq!(names(&simulation.zone), [format!("TXT {txt}"), format!("CNAME {APP}")]);
        });
    }
}

#[test]
fn a_record_stays_while_either_object_is_paused() {
    for name in ["d", "d2"] {
        simulate(async |mut simulation| {
            let pause = |value: Value| json!({"metadata": {"annotations": {"cfgate.io/paused": value}}});
            Way::Replace.prepare(&mut simulation).await;
            Way::Replace.begin(&simulation);
            simulation.settle().await;
            simulation.cluster.patch(DNS, name, pause("true".into()));
            simulation.run_for(SECOND).await;
            simulation.account.connect(&id(&simulation, "t2"));
            simulation.settle().await;
            assert_eq!(points_at(&simulation), "t");
            simulation.cluster.patch(DNS, name, pause(Value::Null));
            simulation.settle().await;
            Way::Replace.assert_done(&simulation);
        });
    }
}

#[test]
fn a_stranger_that_wants_the_hostname_cannot_keep_its_record_alive() {
    simulate(async |mut simulation| {
        two_tunnels(&mut simulation, [fixture::namespace("ops")]).await;
        let broken = fixture::tunnel_named("theirs").namespace("ops");
        let dns = fixture::dns()
            .namespace("ops")
            .spec(&format!("{{tunnelRef: {{name: theirs}}, source: {{explicit: [{{hostname: {APP}}}]}}}}"));
        apply(&mut simulation, [broken, dns]).await;
        delete(&mut simulation, "HTTPRoute", "web").await;
        assert_eq!(simulation.zone.record_count(), 0);
    });
}

#[test]
fn with_no_record_to_follow_the_old_rule_goes_at_once() {
    simulate(async |mut simulation| {
        two_tunnels(&mut simulation, []).await;
        simulation.cluster.apply([on(fixture::route(), &["gw2"])]);
        simulation.run_for(3 * SECOND).await;
        assert_eq!((simulation.zone.record_count(), &*service(&simulation.account, "t", "/")), (0, NOT_FOUND));
    });
}

#[test]
fn a_record_that_stays_behind_does_not_keep_a_route_on_the_tunnel_that_it_left() {
    let sibling = fixture::route_for("docs", APP)
        .set("/spec/rules/0/matches", json!([{"path": {"type": "PathPrefix", "value": "/docs"}}]));
    let ungranted = new_dns().namespace("ops").spec("tunnelRef: {namespace: default}");
    for (index, more) in [
        vec![sibling.clone()],
        vec![fixture::dns().annotation("cfgate.io/paused", "true")],
        vec![fixture::dns().spec(&format!("source: {{explicit: [{{hostname: {APP}}}]}}"))],
        vec![sibling.clone(), new_dns().spec("zones: [{name: example.org}]")],
        vec![sibling, fixture::namespace("ops"), ungranted],
    ]
    .into_iter()
    .enumerate()
    {
        simulate(async |mut simulation| {
            two_tunnels(&mut simulation, []).await;
            apply(&mut simulation, more).await;
            simulation.cluster.apply([on(fixture::route(), &["gw2"])]);
            simulation.run_for(3 * SECOND).await;
            assert_eq!(
                (&*points_at(&simulation), &*service(&simulation.account, "t", "/")),
                ("t", NOT_FOUND),
                "{index}"
            );
        });
    }
}

#[test]
fn what_must_be_withdrawn_is_withdrawn_from_the_old_tunnel_in_the_middle_of_a_move() {
    fn route() -> Manifest {
        let route = fixture::route().namespace("team").set("/spec/rules/0/backendRefs/0/namespace", "default");
        route.annotation("cfgate.io/access-policies", "default/staff")
    }
    type Withdrawal = fn(&Simulation);
    let withdrawals: [(Withdrawal, &str); 7] = [
        (|it| it.cluster.delete("HTTPRoute", "team/web"), NOT_FOUND),
        (|it| it.cluster.apply([on(route(), &["gw2"]).set("/spec/hostnames/0", "other.example.com")]), NOT_FOUND),
        (|it| it.cluster.delete("Gateway", "gw"), NOT_FOUND),
        (
            |it| it.cluster.apply([fixture::gateway().set("/spec/listeners/0/allowedRoutes/namespaces/from", "Same")]),
            NOT_FOUND,
        ),
        (|it| it.cluster.delete("ReferenceGrant", "team-httproute-to-service"), "http_status:500"),
        (|it| it.cluster.delete("ReferenceGrant", "team-httproute-to-cloudflareaccesspolicy"), "http_status:503"),
        (|it| it.cluster.apply([fixture::access_policy().spec("include: [{everyone: true}]")]), "http_status:503"),
    ];
    for (index, (withdraw, expected)) in withdrawals.into_iter().enumerate() {
        simulate(async |mut simulation| {
            let grant = |kind| fixture::grant(("HTTPRoute", "team"), (kind, "default"));
            let more = [
                fixture::namespace("team"),
                grant("Service"),
                grant("CloudflareAccessPolicy"),
                fixture::access_policy(),
            ];
            two_tunnels(&mut simulation, more.into_iter().chain([new_dns()])).await;
            simulation.cluster.delete("HTTPRoute", "web");
            apply(&mut simulation, [route()]).await;
            apply(&mut simulation, [on(route(), &["gw2"])]).await;
            let ingress = simulation.account.tunnel_named("t").unwrap().ingress().unwrap();
            let rule = ingress.route(APP, "/");
            assert!(points_at(&simulation) == "t" && rule.service == WEB && rule.access.is_some());

            withdraw(&simulation);
            simulation.run_for(3 * SECOND).await;
            assert_eq!(service(&simulation.account, "t", "/"), expected, "{index}");
        });
    }
}

#[test]
fn a_repointed_gateway_that_loses_its_grant_to_the_old_tunnel_is_withdrawn_there() {
    simulate(async |mut simulation| {
        let gateway = |tunnel| fixture::gateway().namespace("team").annotation("cfgate.io/tunnel-ref", tunnel);
        let grant = fixture::grant(("Gateway", "team"), ("CloudflareTunnel", "default"));
        let route = fixture::route().set("/spec/parentRefs/0/namespace", "team");
        two_tunnels(
            &mut simulation,
            [new_dns(), fixture::namespace("team"), grant.clone(), gateway("default/t"), route],
        )
        .await;
        apply(&mut simulation, [gateway("default/t2")]).await;
        assert_eq!(service(&simulation.account, "t", "/"), WEB);

        simulation
            .cluster
            .apply([grant.set("/spec/to/0", json!({"group": "cfgate.io", "kind": "CloudflareTunnel", "name": "t2"}))]);
        simulation.run_for(3 * SECOND).await;
        assert_eq!(["t", "t2"].map(|tunnel| service(&simulation.account, tunnel, "/")), [NOT_FOUND, WEB]);
    });
}

#[test]
fn a_record_that_is_adopted_from_a_running_tunnel_waits_as_well() {
    simulate(async |mut simulation| {
        let theirs = simulation.account.add_tunnel("dashboard");
        simulation.account.connect(&theirs.id);
        simulation
            .zone
            .create_record(json!({"type": "CNAME", "name": APP, "content": theirs.domain(), "proxied": true}));
        simulation.cluster.apply(fixture::standard());
        apply(&mut simulation, [fixture::dns().annotation("cfgate.io/adopt-hostnames", APP)]).await;
        assert_eq!(points_at(&simulation), "dashboard");
        simulation.account.connect(&id(&simulation, "t"));
        simulation.settle().await;
        assert_eq!(points_at(&simulation), "t");
    });
}
