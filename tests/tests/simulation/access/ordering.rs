//! Protection is changed or removed only after the withdrawal of its routes has been read back.

use flaregate_tests::cloudflare::Fault;
use flaregate_tests::simulation::simulate;
use http::Method;

use super::*;

const APP: (&str, &str) = (APPLICATION, "app");

#[test]
fn each_disruption_waits_while_the_withdrawal_cannot_be_written_or_read_back() {
    let disruptions: [fn(&Simulation); 6] = [
        |it| it.cluster.delete(APPLICATION, "app"),
        |it| it.cluster.delete("Secret", "ci"),
        |it| it.cluster.apply([token_policy().spec("{sessionDuration: 1h}")]),
        |it| it.cluster.apply([fixture::access_policy()]),
        |it| it.cluster.apply([fixture::access_application().spec("{application: {sessionDuration: 1h}}")]),
        |it| it.cluster.apply([guarded_route().spec("{hostnames: [new.example.com]}")]),
    ];
    for (disrupt, method) in disruptions.into_iter().flat_map(|it| [(it, Method::PUT), (it, Method::GET)]) {
        simulate(async |mut simulation| {
            withdrawing(&mut simulation);
            simulation.cluster.apply(platform());
            apply(&mut simulation, [token_policy(), fixture::access_application(), guarded_route()]).await;
            let protection = |Simulation { account, .. }: &Simulation| {
                (account.app_covering(HOST, "/"), account.policies(), account.service_tokens())
            };
            let before = protection(&simulation);
            let outage = simulation.cloudflare.when(method, "configurations").always(Fault::Status(500));
            disrupt(&simulation);
            simulation.run_for(Duration::from_secs(90)).await;
            simulation.crash();
            simulation.run_for(Duration::from_secs(90)).await;
            assert_eq!(protection(&simulation), before);
            assert_eq!(receipts(&simulation)[0]["pending"], true);

            outage.clear();
            simulation.settle().await;
            assert_ne!(protection(&simulation), before);
        });
    }
}

#[test]
fn a_policy_edit_is_served_again_within_seconds_although_a_public_route_shares_the_host() {
    simulate(async |mut simulation| {
        withdrawing(&mut simulation);
        protect(&mut simulation).await;
        let open = fixture::route_for("open", HOST).set("/spec/rules/0/matches", json!([{"path": {"value": "/open"}}]));
        apply(&mut simulation, [open]).await;
        simulation.cluster.apply([fixture::access_policy().spec("{sessionDuration: 1h}")]);
        simulation.run_for(Duration::from_secs(4)).await;
        assert_eq!(simulation.account.policies()[0].settings["session_duration"], "1h");
        assert_protected(&simulation);
    });
}

#[test]
fn only_a_public_rule_that_can_be_reached_blocks_the_removal() {
    simulate(async |mut simulation| {
        protect(&mut simulation).await;
        let open = fixture::route_for("open", HOST).set("/spec/rules/0/matches", json!([{"path": {"value": "/open"}}]));
        let fallback = fixture::tunnel().set("/spec/fallbackTarget", WEB);
        apply(&mut simulation, [open, fixture::route_for("wildcard", "*.example.com"), fallback]).await;
        delete(&mut simulation, APPLICATION, "app").await;
        assert_condition(&simulation, APP, "Ready", "CleanupBlocked", &["CloudflareTunnel default/t", HOST]);
        assert_eq!((simulation.account.apps().len(), service(&simulation, HOST, "/open").as_str()), (1, WEB));

        delete(&mut simulation, ROUTE, "open").await;
        assert!(simulation.account.apps().is_empty() && simulation.cluster.find(APPLICATION, "app").is_none());
    });
}

#[test]
fn a_reference_without_a_grant_does_not_delay_cleanup() {
    simulate(async |mut simulation| {
        simulation.cluster.apply(platform());
        let intruder =
            guarded_route().namespace("team").set("/spec/rules/0/matches", json!([{"path": {"value": "/x"}}]));
        apply(&mut simulation, [fixture::access_policy(), fixture::access_application(), fixture::route(), intruder])
            .await;
        delete(&mut simulation, APPLICATION, "app").await;
        assert!(simulation.account.apps().is_empty() && simulation.cluster.find(APPLICATION, "app").is_none());
    });
}

#[test]
fn a_tunnel_that_cannot_work_holds_its_receipt_until_cloudflare_reports_it_deleted() {
    simulate(async |mut simulation| {
        protect(&mut simulation).await;
        simulation.controllers.retain(|kind| kind.name() != TUNNEL);
        simulation.crash();
        delete(&mut simulation, APPLICATION, "app").await;
        assert_condition(&simulation, APP, "Ready", "CleanupBlocked", &["has not confirmed"]);

        simulation.account.delete_tunnel(&simulation.account.tunnel_named("t").unwrap().id);
        simulation.settle().await;
        assert!(simulation.account.apps().is_empty() && simulation.cluster.find(APPLICATION, "app").is_none());
    });
}

#[test]
fn d8_pruned_after_their_secret_the_objects_say_why_they_wait_and_finish_once_it_is_back() {
    simulate(async |mut simulation| {
        protect(&mut simulation).await;
        delete(&mut simulation, "Secret", "cloudflare").await;
        for (kind, name) in [(POLICY, "staff"), APP, (TUNNEL, "t"), (ROUTE, "web")] {
            simulation.cluster.delete(kind, name);
        }
        simulation.settle().await;
        for object in [APP, (POLICY, "staff")] {
            assert_condition(
                &simulation,
                object,
                "Ready",
                "CleanupBlocked",
                &["Secret default/cloudflare does not exist"],
            );
        }
        apply(&mut simulation, [fixture::secret()]).await;
        assert_cleaned_up(&simulation, 0);
    });
}

#[test]
fn an_orphaned_application_stays_at_cloudflare_and_its_route_is_denied() {
    simulate(async |mut simulation| {
        protect(&mut simulation).await;
        apply(&mut simulation, [fixture::access_application().annotation("cfgate.io/deletion-policy", "orphan")]).await;
        delete(&mut simulation, APPLICATION, "app").await;
        assert_eq!(simulation.account.apps().len(), 1);
        assert_denied(&simulation, &["does not exist"]);
    });
}
