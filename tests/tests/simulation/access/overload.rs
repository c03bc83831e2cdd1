//! A tunnel that one namespace takes past a limit.

use flaregate_shared::snapshot::Overload;
use flaregate_tests::simulation::{Chaos, for_each_seed, simulate};

use super::*;

fn host(index: usize) -> String {
    format!("r{index}.example.com")
}

/// Each is a second younger than the last.
async fn add(simulation: &mut Simulation, routes: impl Iterator<Item = Manifest>) {
    for route in routes {
        simulation.cluster.apply([route]);
        simulation.run_for(Duration::from_secs(1)).await;
    }
}

fn public(index: usize) -> Manifest {
    fixture::route_for(&format!("r{index}"), &host(index)).namespace("team")
}

fn left_out(simulation: &Simulation) -> Vec<String> {
    let says_so = |route: &Value| condition(route, "Accepted").is_some_and(|accepted| accepted["reason"] == "LeftOut");
    let routes = simulation.cluster.list(ROUTE).into_iter().filter(says_so);
    routes.map(|route| route["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_newest_routes_of_the_heaviest_namespace_are_left_out_say_so_and_come_back() {
    simulate(async |mut simulation| {
        simulation.settings.max_ingress_rules = 5;
        with_login(&mut simulation, []).await;
        add(&mut simulation, (0..5).map(public).chain([fixture::route()])).await;
        simulation.settle().await;
        never_closed(&simulation, &[HOST.to_owned(), host(0), host(2)]);
        assert_eq!(left_out(&simulation), ["r3", "r4"]);
        assert_condition(&simulation, (ROUTE, "team/r3"), "Accepted", "LeftOut", &["5 ingress rules", "Fix:"]);
        assert_eq!(condition(&simulation.cluster.get(TUNNEL, "t"), "ConfigurationSynced").unwrap()["status"], "True");
        assert!(json!(simulation.cluster.events(TUNNEL, "t")).to_string().contains("no room for 2 of its routes"));
        assert!(json!(simulation.plan().await).to_string().contains("no room for 2 of its routes"));
        assert!(simulation.metrics().contains(r#"name="t",kind="CloudflareTunnel",from="document"} 2"#));

        let version =
            |simulation: &Simulation| simulation.cluster.get(ROUTE, "team/r3")["metadata"]["resourceVersion"].take();
        let before = version(&simulation);
        simulation.crash();
        simulation.settle().await;
        assert_eq!(version(&simulation), before);

        simulation.crash();
        delete(&mut simulation, ROUTE, "team/r1").await;
        assert_eq!(left_out(&simulation), ["r4"]);
        assert_eq!(gate(&simulation, &host(3), "/"), Gate::Open);
    });
}

#[test]
fn a_protected_host_that_is_left_out_never_falls_to_a_wildcard_whatever_goes_wrong() {
    for_each_seed(0..12, async |mut simulation| {
        simulation.settings.max_ingress_rules = 10;
        let paths = json!(["/a", "/b"].map(|path| json!({"path": {"type": "PathPrefix", "value": path}})));
        let guarded =
            (0..3).map(|index| login(&format!("r{index}"), &host(index)).set("/spec/rules/0/matches", paths.clone()));
        with_login(&mut simulation, []).await;
        add(&mut simulation, guarded).await;
        simulation.settle().await;
        let account = simulation.account.clone();
        simulation.after_each_call(move |_, call| {
            let ingress = account.tunnel_named("t").unwrap().ingress().unwrap();
            let rules = [0, 1, 2].map(|index| ingress.route(&host(index), "/a"));
            assert!(rules.iter().all(|rule| !rule.forwards() || rule.access.is_some()), "after {call}");
            assert!(rules[0].forwards() && ingress.rules().len() <= 10, "after {call}");
        });

        simulation.set_chaos(Chaos { crash: 0.03, cloudflare_fault: 0.1, watch_lag: 0.1, ..Chaos::default() });
        add(&mut simulation, [fixture::route_for("rest", "*.example.com"), fixture::route()].into_iter()).await;
        simulation.run_for(Duration::from_secs(30)).await;
        simulation.calm_down();
        simulation.settle().await;
        assert_eq!(
            [HOST, "other.example.com", &host(2)].map(|host| service(&simulation, host, "/a")),
            [WEB, WEB, DENIED]
        );
        assert_condition(&simulation, (ROUTE, "team/r2"), "AccessProtected", "LeftOut", &["10 ingress rules"]);
        assert!(!receipts(&simulation).to_string().contains(&host(2)));
    });
}

#[test]
fn behind_the_proxy_only_protected_hosts_take_room_and_one_that_is_left_out_gets_no_receipt() {
    simulate(async |mut simulation| {
        simulation.settings.max_ingress_rules = 3;
        with_login(&mut simulation, [fixture::tunnel().spec("{proxy: {}}")]).await;
        simulation.cluster.patch_status(TUNNEL, "t", json!({"proxyInUse": true}));
        let guarded = (0..3).map(|index| login(&format!("r{index}"), &host(index)));
        add(&mut simulation, guarded.chain((3..9).map(public))).await;
        simulation.settle().await;
        assert_eq!(left_out(&simulation), ["r2"]);
        assert_eq!(
            [1, 2].map(|index| service(&simulation, &host(index), "/")),
            ["http://127.0.0.1:8082", "http://127.0.0.1:8080"]
        );
        assert!(!receipts(&simulation).to_string().contains(&host(2)));

        // Without a rule for the hostname, this route would be served with no check.
        apply(&mut simulation, [at_path(public(2).name("sibling"), "/other")]).await;
        assert_eq!(service(&simulation, &host(2), "/other"), DENIED);
    });
}

#[test]
fn expressions_that_the_connectors_have_no_memory_for_are_left_out_in_either_mode() {
    for overload in [Overload::Shed, Overload::Close] {
        simulate(async |mut simulation| {
            simulation.settings.overload = overload;
            let path = |index| json!({"path": {"type": "RegularExpression", "value": format!(r"^/{index}/[\pL\pN_-]{{1,255}}$")}});
            let costly = public(1).set("/spec/rules/0/matches", Vec::from_iter((0..32).map(path)));
            with_login(&mut simulation, [public(0), costly, public(2), fixture::route()]).await;
            assert_eq!(left_out(&simulation), ["r1"]);
            assert_condition(&simulation, (ROUTE, "team/r1"), "Accepted", "LeftOut", &["limits.memory"]);
        });
    }
}
