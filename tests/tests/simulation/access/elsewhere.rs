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
async fn served_elsewhere(simulation: &mut Simulation) {
    simulation.zone.add_record("A", HOST, "203.0.113.1");
    simulation.account.add_app("dashboard", "*.example.com");
    with_login(simulation, [fixture::dns()]).await;
    let account = simulation.account.clone();
    simulation.after_each_call(move |method, call| {
        assert_eq!(["/", "/api"].map(|path| deciding(&account, path)), ["*.example.com"; 2], "after {method} {call}");
    });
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
            apply(&mut simulation, [route]).await;
            resync(&mut simulation).await;
            let application = generated_key(Kind::HttpRoute, &Key::new("team", "web")).to_string();
            let parts = ["\"dashboard\"", HOST, "CloudflareDNS default/d"];
            assert_condition(&simulation, (APPLICATION, &application), "Ready", "HostnameUnconfirmed", &parts);
            assert_eq!(gate(&simulation, HOST, "/api"), Gate::Closed);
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
