//! When an Access-required route is forwarded, and what is said when it is not.

use flaregate_tests::cloudflare::{Fault, Permission};
use flaregate_tests::sandbox::API_TOKEN;
use flaregate_tests::simulation::{for_each_seed, simulate};
use http::Method;
use rand::seq::SliceRandom;

use super::*;

#[test]
fn a3_the_objects_converge_in_whatever_order_they_arrive() {
    for_each_seed(0..12, async |mut simulation| {
        let mut all = platform().to_vec();
        all.extend([fixture::access_policy(), fixture::access_application(), guarded_route()]);
        all.shuffle(&mut simulation.rng);
        for manifest in all {
            simulation.cluster.apply([manifest]);
            simulation.run_for(Duration::from_millis(400)).await;
        }
        simulation.settle().await;
        assert_protected(&simulation);
        let (application, policy) =
            (simulation.cluster.get(APPLICATION, "app"), simulation.cluster.get(POLICY, "staff"));
        let receipt = json!({
            "namespace": "default", "name": "app", "uid": application["metadata"]["uid"], "hostnames": [HOST],
            "teamName": simulation.account.team_name(),
            "accountId": simulation.account.id, "tunnelId": simulation.account.tunnel_named("t").unwrap().id,
            "policies": [{
                "namespace": "default", "name": "staff", "uid": policy["metadata"]["uid"],
                "policyId": policy["status"]["policyId"],
            }],
        });
        assert_eq!(receipts(&simulation), json!([receipt]));
    });
}

#[test]
fn a_denied_match_falls_to_no_public_route_even_if_its_route_is_unusable() {
    simulate(async |mut simulation| {
        simulation.cluster.apply(platform());
        let admin = json!({"path": {"type": "PathPrefix", "value": "/admin"}});
        let older = fixture::route_for("older", HOST).set("/spec/rules/0/matches", json!([admin, {}]));
        apply(&mut simulation, [older]).await;
        for matches in [json!([admin]), json!([{"path": admin["path"], "method": "GET"}])] {
            apply(&mut simulation, [guarded_route().set("/spec/rules/0/matches", matches)]).await;
            assert_eq!(["/admin/x", "/"].map(|path| service(&simulation, HOST, path)), [DENIED, WEB]);
        }
    });
}

#[test]
fn an_overlapping_application_is_named_on_the_route_and_in_events() {
    simulate(async |mut simulation| {
        withdrawing(&mut simulation);
        protect(&mut simulation).await;
        let theirs = simulation.account.add_app("Back door", "app.example.com/open");
        poke(&mut simulation, TUNNEL, "t").await;
        assert_denied(&simulation, &["\"Back door\"", &theirs.id]);
        for (kind, name) in [(ROUTE, "web"), (TUNNEL, "t")] {
            let names_it = |event: &Value| {
                event["reason"] == "AccessRequiredUnavailable" && event["note"].as_str().unwrap().contains(&theirs.id)
            };
            assert!(simulation.cluster.events(kind, name).iter().any(names_it), "{kind}");
        }
        simulation.account.delete_app(&theirs.id);
        resync(&mut simulation).await;
        assert_protected(&simulation);
    });
}

#[test]
fn what_is_outside_the_subset_denies_and_says_why() {
    simulate(async |mut simulation| {
        protect(&mut simulation).await;
        let (policy, application) = (fixture::access_policy(), fixture::access_application());
        for (change, why) in [
            (policy.clone().spec("{include: [{everyone: true}]}"), "admits everyone"),
            (policy.clone().spec("{decision: bypass, include: [{country: {codes: [DE]}}]}"), "bypasses"),
            (application.clone().spec("{application: {path: /admin}}"), "does not protect all"),
            (application.clone().spec("{application: {optionsPreflightBypass: true}}"), "OPTIONS"),
            (fixture::service().set("/spec/ports/0/appProtocol", "grpc"), "gRPC"),
            (guarded_route().annotation(REQUIRED, "app"), "namespace/name"),
            (guarded_route().annotation(REQUIRED, "other/app"), "ReferenceGrant"),
        ] {
            apply(&mut simulation, [change]).await;
            assert_denied(&simulation, &[why]);
            apply(&mut simulation, [policy.clone(), application.clone(), fixture::service(), guarded_route()]).await;
            assert_protected(&simulation);
        }
    });
}

#[test]
fn without_the_team_name_the_route_is_forwarded_and_names_the_permission() {
    simulate(async |mut simulation| {
        simulation.cloudflare.edit_token(API_TOKEN, |token| token.without(Permission::OrganizationsRead));
        simulation.cluster.apply(platform());
        apply(&mut simulation, [fixture::access_policy(), fixture::access_application(), guarded_route()]).await;
        let ingress = ingress(&simulation);
        let rule = ingress.route(HOST, "/");
        assert!(rule.service == WEB && rule.access.is_none());
        let permission = "Access: Organizations, Identity Providers, and Groups Read";
        assert_condition(&simulation, (ROUTE, "web"), "AccessProtected", "ProtectedAtEdgeOnly", &[permission]);
    });
}

#[test]
fn protection_that_cannot_be_checked_denies_its_route_and_holds_up_no_other() {
    for fault in [Fault::Status(500), Fault::Error { status: 403, code: 10000 }, Fault::HoldRequest] {
        simulate(async |mut simulation| {
            withdrawing(&mut simulation);
            protect(&mut simulation).await;
            let outage = simulation.cloudflare.when(Method::GET, "access/apps").always(fault);
            simulation.cluster.apply([fixture::route_for("public", "www.example.com")]);
            simulation.run_for(Duration::from_secs(12)).await;
            assert_eq!(service(&simulation, "www.example.com", "/"), WEB);
            assert_denied(&simulation, &["could not be checked"]);

            outage.clear();
            simulation.settle().await;
            assert_protected(&simulation);
        });
    }
}

#[test]
fn an_application_deleted_in_the_dashboard_is_replaced_and_its_audience_followed() {
    simulate(async |mut simulation| {
        protect(&mut simulation).await;
        simulation.account.delete_app(&simulation.account.apps()[0].id);
        // This wakes the tunnel alone. The application would repair the loss at once.
        apply(&mut simulation, [fixture::route_for("public", "www.example.com")]).await;
        assert_denied(&simulation, &["does not exist at Cloudflare"]);
        resync(&mut simulation).await;
        assert_protected(&simulation);
    });
}

#[test]
fn resyncs_and_restarts_write_nothing_anywhere() {
    simulate(async |mut simulation| {
        protect(&mut simulation).await;
        let objects = |simulation: &Simulation| [ROUTE, POLICY, APPLICATION].map(|kind| simulation.cluster.list(kind));
        let before = objects(&simulation);
        simulation.cloudflare.clear_calls();
        simulation.run_for(Duration::from_hours(1)).await;
        simulation.crash();
        simulation.settle().await;
        assert_eq!(simulation.cloudflare.count_writes(""), 0);
        assert_eq!(objects(&simulation), before);
    });
}

#[test]
fn routes_of_two_kinds_with_one_name_and_host_are_judged_apart() {
    simulate(async |mut simulation| {
        let second = fixture::gateway().name("second");
        let grpc = guarded_route().set("/kind", "GRPCRoute").set("/spec/parentRefs/0/name", "second");
        simulation.cluster.apply(platform().into_iter().chain([fixture::tunnel().spec("{proxy: {}}"), second, grpc]));
        apply(&mut simulation, [fixture::access_policy(), fixture::access_application(), guarded_route()]).await;
        assert_condition(&simulation, (ROUTE, "web"), "AccessProtected", "Protected", &[]);
        assert_condition(&simulation, ("GRPCRoute", "web"), "AccessProtected", "AccessRequiredUnavailable", &[]);
        assert!(ingress(&simulation).route(HOST, "/").access.is_some());
    });
}
