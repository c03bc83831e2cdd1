//! A listener admits a name that is served elsewhere, behind a wildcard application from the dashboard.

use flaregate_shared::model::login::generated_key;
use flaregate_shared::{Key, Kind};
use flaregate_tests::simulation::simulate;

use super::*;

const ADOPT: &str = "cfgate.io/adopt-hostnames";

fn opening() -> Manifest {
    login("web", HOST).annotation(PUBLIC_PATHS, "/api")
}

fn deciding(account: &Account, path: &str) -> String {
    account.app_covering(HOST, path).unwrap().uris().join(",")
}

/// Checks after every call that the wildcard still decides.
fn wildcard_stays_in_force(simulation: &Simulation) {
    let account = simulation.account.clone();
    simulation.after_each_call(move |method, call| {
        assert_eq!(["/", "/api"].map(|path| deciding(&account, path)), ["*.example.com"; 2], "after {method} {call}");
    });
}

async fn served_elsewhere(simulation: &mut Simulation) {
    simulation.zone.add_record("A", HOST, "203.0.113.1");
    simulation.account.add_app("dashboard", "*.example.com");
    with_login(simulation, [fixture::dns()]).await;
}

fn generated() -> String {
    generated_key(Kind::HttpRoute, &Key::new("team", "web")).to_string()
}

fn assert_unconfirmed(simulation: &Simulation) {
    let parts = ["\"dashboard\"", HOST, "CloudflareDNS default/d", ADOPT];
    assert_condition(simulation, (APPLICATION, &generated()), "Ready", "HostnameUnconfirmed", &parts);
    assert_eq!(gate(simulation, HOST, "/api"), Gate::Closed);
}

#[test]
fn a_route_can_neither_replace_nor_lift_its_login() {
    let unsupported = json!([{"headers": [{"name": "x", "value": "y"}]}]);
    for route in [
        opening(),
        // These get no record, and no report of a conflict either.
        opening().annotation("cfgate.io/ttl", "never"),
        opening().set("/spec/rules/0/matches", unsupported),
    ] {
        simulate(async |mut simulation| {
            served_elsewhere(&mut simulation).await;
            wildcard_stays_in_force(&simulation);
            apply(&mut simulation, [route]).await;
            resync(&mut simulation).await;
            assert_unconfirmed(&simulation);
        });
    }
}

#[test]
fn nor_that_of_a_name_which_once_led_to_the_tunnel() {
    simulate(async |mut simulation| {
        simulation.account.add_app("dashboard", "*.example.com");
        with_login(&mut simulation, [fixture::dns(), fixture::route_for("web", HOST).namespace("team")]).await;
        simulation.zone.delete_record(&simulation.zone.record("CNAME", HOST).unwrap().id);
        simulation.zone.add_record("A", HOST, "203.0.113.1");
        resync(&mut simulation).await;
        wildcard_stays_in_force(&simulation);
        apply(&mut simulation, [opening()]).await;
        assert_unconfirmed(&simulation);
    });
}

#[test]
fn a_tenants_own_dns_object_confirms_nothing() {
    simulate(async |mut simulation| {
        served_elsewhere(&mut simulation).await;
        wildcard_stays_in_force(&simulation);
        let theirs = fixture::dns().namespace("team").spec("tunnelRef: {namespace: default}").annotation(ADOPT, HOST);
        apply(&mut simulation, [theirs, opening()]).await;
        assert_unconfirmed(&simulation);
    });
}

#[test]
fn a_wait_that_dns_will_not_end_names_the_fix() {
    simulate(async |mut simulation| {
        // Not ours, so the object gets no id for DNS to point at.
        simulation.account.add_tunnel("t");
        simulation.account.add_app("dashboard", "*.example.com");
        with_login(&mut simulation, [fixture::dns(), opening()]).await;
        assert_unconfirmed(&simulation);
    });
}

#[test]
fn the_owner_of_dns_can_release_a_name_before_its_record_is_replaced() {
    simulate(async |mut simulation| {
        served_elsewhere(&mut simulation).await;
        apply(&mut simulation, [opening()]).await;
        simulation.cluster.apply([fixture::dns().annotation(ADOPT, HOST)]);
        simulation.run_for(Duration::from_secs(3)).await;
        assert_eq!((deciding(&simulation.account, "/"), gate(&simulation, HOST, "/")), (HOST.into(), Gate::Login));
        assert!(simulation.zone.record("A", HOST).is_some());
    });
}

#[test]
fn a_name_on_a_tunnel_without_dns_does_not_wait_for_another_tunnels() {
    simulate(async |mut simulation| {
        simulation.account.add_app("dashboard", "*.example.com");
        let admitting = |hostname: &str| fixture::gateway().set("/spec/listeners/0/hostname", hostname);
        let by_hand = admitting("b.example.com").name("gw2").annotation("cfgate.io/tunnel-ref", "t2");
        let parents = ["gw", "gw2"].map(|name| json!({"name": name, "namespace": "default"}));
        let route =
            login("web", HOST).spec(&json!({"parentRefs": parents, "hostnames": [HOST, "b.example.com"]}).to_string());
        with_login(&mut simulation, [fixture::dns(), fixture::tunnel_named("t2"), admitting(HOST), by_hand, route])
            .await;
        assert_eq!(simulation.account.app_covering("b.example.com", "/").unwrap().uris(), ["b.example.com"]);
    });
}

#[test]
fn a_name_can_get_its_login_while_it_moves_to_another_tunnel() {
    simulate(async |mut simulation| {
        simulation.account.add_app("dashboard", "*.example.com");
        let public = fixture::route_for("web", HOST).namespace("team");
        with_login(&mut simulation, [fixture::dns(), fixture::tunnel_named("t2"), public]).await;
        let [_, new] = ["t", "t2"].map(|name| {
            let id = simulation.account.tunnel_named(name).unwrap().id;
            simulation.account.connect(&id);
            id
        });
        let gateway = fixture::gateway().annotation("cfgate.io/tunnel-ref", "t2");
        apply(&mut simulation, [gateway, fixture::dns().spec("tunnelRef: {name: t2}"), login("web", HOST)]).await;
        assert_eq!(deciding(&simulation.account, "/"), HOST);
        assert_eq!(simulation.zone.record("CNAME", HOST).unwrap().content, format!("{new}.cfargotunnel.com"));
    });
}

#[test]
fn plan_shows_the_login_of_a_new_route_on_a_free_name_and_refuses_one_on_a_name_in_use() {
    for is_free in [true, false] {
        simulate(async |mut simulation| {
            served_elsewhere(&mut simulation).await;
            if is_free {
                simulation.zone.delete_record(&simulation.zone.record("A", HOST).unwrap().id);
            }
            simulation.cluster.apply([login("web", HOST)]);
            let plan = simulation.plan().await;
            let section = plan.iter().find(|it| it["kind"] == APPLICATION).expect("the generated application");
            let creates = section["changes"].as_array().unwrap().iter().any(|change| change["name"] == HOST);
            assert_eq!((creates, section["problems"] == json!([])), (is_free, is_free), "{section:#}");
        });
    }
}

#[test]
fn a_free_name_gets_its_login_within_seconds() {
    simulate(async |mut simulation| {
        simulation.account.add_app("dashboard", "*.example.com");
        with_login(&mut simulation, [fixture::dns()]).await;
        simulation.cluster.apply([opening()]);
        simulation.run_for(Duration::from_secs(10)).await;
        assert_eq!(["/", "/api"].map(|path| deciding(&simulation.account, path)), [HOST, "app.example.com/api"]);
        assert_eq!(gate(&simulation, HOST, "/"), Gate::Login);
        let events = simulation.cluster.events(APPLICATION, &generated());
        assert!(!events.is_empty() && events.iter().all(|event| event["type"] == "Normal"), "{events:#?}");
    });
}

#[test]
fn so_does_one_that_is_adopted_much_later_from_a_tunnel_that_serves_until_then() {
    simulate(async |mut simulation| {
        let old = simulation.account.add_tunnel("old").id;
        simulation.account.connect(&old);
        simulation.zone.add_record("CNAME", HOST, &format!("{old}.cfargotunnel.com"));
        simulation.account.add_app("dashboard", "*.example.com");
        with_login(&mut simulation, [fixture::dns(), opening()]).await;
        simulation.run_for(Duration::from_secs(3600)).await;
        assert_eq!(deciding(&simulation.account, "/"), "*.example.com");

        simulation.cluster.apply([fixture::dns().annotation(ADOPT, HOST)]);
        simulation.run_for(Duration::from_secs(10)).await;
        assert_eq!((deciding(&simulation.account, "/"), gate(&simulation, HOST, "/")), (HOST.into(), Gate::Login));
    });
}

#[test]
fn a_login_that_exists_does_not_depend_on_dns() {
    simulate(async |mut simulation| {
        simulation.zone.add_record("A", HOST, "203.0.113.1");
        with_login(&mut simulation, [fixture::dns(), login("web", HOST)]).await;
        never_closed(&simulation, &[HOST]);
        simulation.account.add_app("dashboard", "*.example.com");
        resync(&mut simulation).await;
        apply(&mut simulation, [opening()]).await;
        resync(&mut simulation).await;
        assert_eq!(deciding(&simulation.account, "/api"), HOST);
    });
}
