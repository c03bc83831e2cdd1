//! With the JWT check on its rule, a host keeps serving through everything that the check makes up for.

use flaregate_tests::cloudflare::Fault;
use flaregate_tests::simulation::simulate;
use http::Method;

use super::*;

const WEB_ROUTE: (&str, &str) = (ROUTE, "web");

async fn protect_for_good(simulation: &mut Simulation) {
    protect(simulation).await;
    never_closed(simulation, &[HOST]);
    never_open(simulation, HOST, "/");
}

#[test]
fn edits_and_rotations_interrupt_nothing_and_leave_the_document_alone() {
    simulate(async |mut simulation| {
        protect_for_good(&mut simulation).await;
        simulation.cloudflare.clear_calls();
        apply(&mut simulation, [token_policy()]).await;
        let first = stored_token(&simulation, "ci");
        delete(&mut simulation, "Secret", "ci").await;
        let second = stored_token(&simulation, "ci");
        assert!(!works(&simulation, &first) && works(&simulation, &second));

        let application = fixture::access_application().spec("{application: {logoUrl: 'https://example.com/a.png'}}");
        apply(&mut simulation, [fixture::access_policy().spec("{sessionDuration: 1h}"), application.clone()]).await;
        let other = fixture::access_policy().name("other");
        apply(&mut simulation, [other, application.set("/spec/policyRefs/0/name", "other")]).await;
        assert_eq!(simulation.account.apps()[0].settings["logo_url"], "https://example.com/a.png");
        assert_eq!(simulation.account.apps()[0].policy_ids(), [&status(&simulation, POLICY, "other")["policyId"]]);
        assert_eq!(simulation.cloudflare.count_writes("configurations"), 0);
        assert_protected(&simulation);
    });
}

#[test]
fn an_edit_that_cloudflare_refuses_leaves_the_old_settings_in_force_and_says_so() {
    let edits = [
        ("access/policies", fixture::access_policy().spec("{sessionDuration: 1h}")),
        ("access/apps", fixture::access_application().spec("{application: {sessionDuration: 1h}}")),
    ];
    for (path, edit) in edits {
        simulate(async |mut simulation| {
            protect_for_good(&mut simulation).await;
            let refusal = simulation.cloudflare.when_writing(path).always(Fault::Status(500));
            apply(&mut simulation, [edit]).await;
            assert_condition(&simulation, WEB_ROUTE, "AccessProtected", "ProtectedWithOldSettings", &["old settings"]);
            refusal.clear();
            simulation.settle().await;
            assert_protected(&simulation);
        });
    }
}

#[test]
fn while_cloudflare_cannot_be_read_the_last_verified_rule_stays_and_a_new_route_is_closed() {
    for (path, fault) in [("", Fault::Status(502)), ("access", Fault::Status(502)), ("access", Fault::HoldRequest)] {
        simulate(async |mut simulation| {
            protect_for_good(&mut simulation).await;
            let outage = simulation.cloudflare.when_calling(path).always(fault);
            simulation.cluster.apply([fixture::route_for("new", "new.example.com").annotation(POLICIES, "staff")]);
            simulation.run_for(Duration::from_secs(400)).await;
            simulation.crash();
            simulation.run_for(Duration::from_secs(400)).await;
            if !path.is_empty() {
                assert_condition(&simulation, WEB_ROUTE, "AccessProtected", "ProtectedAsLastVerified", &[]);
                assert_eq!(gate(&simulation, "new.example.com", "/"), Gate::Closed);
            }
            outage.clear();
            resync(&mut simulation).await;
            assert_protected(&simulation);
            assert_eq!(gate(&simulation, "new.example.com", "/"), Gate::Login);
        });
    }
}

#[test]
fn deleting_one_of_ten_target_routes_leaves_the_other_nine_alone() {
    simulate(async |mut simulation| {
        let names = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
        let hosts = names.map(|name| format!("{name}.example.com"));
        let routes = names.iter().zip(&hosts).map(|(name, host)| fixture::route_for(name, host));
        simulation.cluster.apply(platform().into_iter().chain(routes.map(|it| it.annotation(REQUIRED, "default/app"))));
        apply(&mut simulation, [fixture::access_policy(), targeting(&names)]).await;
        never_closed(&simulation, &hosts[1..]);
        delete(&mut simulation, ROUTE, "a").await;
        resync(&mut simulation).await;
        assert_condition(&simulation, (APPLICATION, "app"), "TargetsResolved", "TargetNotFound", &["default/a"]);
        assert!(hosts[1..].iter().all(|host| gate(&simulation, host, "/") == Gate::Login));
    });
}

#[test]
fn an_application_that_cannot_concern_a_public_hostname_blocks_nothing_in_either_mode() {
    for mode in [AccessChanges::KeepServing, AccessChanges::Withdraw] {
        simulate(async |mut simulation| {
            simulation.settings.access_changes = mode;
            protect_for_good(&mut simulation).await;
            let private = json!([{"type": "private", "cidr": "10.0.0.0/24", "port_range": "22"}]);
            simulation.account.create_app(json!({"type": "self_hosted", "name": "lan", "destinations": private}));
            resync(&mut simulation).await;
            assert_protected(&simulation);
        });
    }
}

#[test]
fn an_overlapping_application_gets_a_warning_and_closes_nothing() {
    simulate(async |mut simulation| {
        protect_for_good(&mut simulation).await;
        simulation.account.add_app("Everything", "*.example.com");
        resync(&mut simulation).await;
        assert_eq!(gate(&simulation, HOST, "/"), Gate::Login);

        let open = fixture::access_policy().name("open").spec("{decision: bypass, include: [{everyone: true}]}");
        let health = fixture::access_application().name("health").set("/spec/policyRefs/0/name", "open");
        apply(&mut simulation, [open, health.spec("{application: {path: /healthz}}")]).await;
        resync(&mut simulation).await;
        let id = simulation.account.app_covering(HOST, "/healthz").unwrap().id;
        assert_condition(&simulation, WEB_ROUTE, "AccessProtected", "ProtectedWithOverlap", &[&id, "403"]);
        assert!(simulation.cluster.events(ROUTE, "web").iter().any(|event| event["reason"] == "ProtectedWithOverlap"));
        assert_eq!(gate(&simulation, HOST, "/healthz"), Gate::Login);
    });
}

#[test]
fn what_the_check_cannot_make_up_for_closes_its_own_host_first_and_no_other() {
    let changes: [fn(&Simulation); 3] = [
        |it| it.cluster.delete(APPLICATION, "app"),
        |it| it.cluster.apply([application_for("other").name("app").spec("{application: {path: /x}}")]),
        |it| it.cluster.apply([fixture::access_policy().spec("{include: [{everyone: true}]}")]),
    ];
    for change in changes {
        simulate(async |mut simulation| {
            protect(&mut simulation).await;
            let other = fixture::route_for("other", "other.example.com").annotation(POLICIES, "other");
            apply(&mut simulation, [fixture::access_policy().name("other"), other]).await;
            never_closed(&simulation, &["other.example.com"]);
            let protection = |it: &Simulation| (it.account.app_covering(HOST, "/"), it.account.policies());
            let before = protection(&simulation);
            let outage = simulation.cloudflare.when(Method::PUT, "configurations").always(Fault::Status(500));
            change(&simulation);
            simulation.run_for(Duration::from_secs(90)).await;
            assert_eq!(protection(&simulation), before);

            outage.clear();
            simulation.settle().await;
            assert_eq!(gate(&simulation, HOST, "/"), Gate::Closed);
            assert_ne!(protection(&simulation), before);
        });
    }
}
