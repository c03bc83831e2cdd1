//! What Cloudflare refuses, takes or fills in by itself: quotas, settings and a policy's session duration.

use flaregate_tests::cloudflare::{Fault, Permission, Quirks, Token};
use flaregate_tests::sandbox::API_TOKEN;
use flaregate_tests::simulation::simulate;
use http::Method;

use super::*;

fn session(simulation: &Simulation) -> Option<Value> {
    simulation.account.policies()[0].settings.get("session_duration").cloned()
}

#[test]
fn a_policys_day_long_session_is_set_removed_and_repaired_like_any_other() {
    simulate(async |mut simulation| {
        protect(&mut simulation).await;
        apply(&mut simulation, [fixture::access_policy().spec("{sessionDuration: 24h}")]).await;
        assert_eq!(session(&simulation), Some(json!("24h")));
        apply(&mut simulation, [fixture::access_policy()]).await;
        assert_eq!(session(&simulation), None);

        simulation.account.edit_policy(&simulation.account.policies()[0].id, json!({"session_duration": "24h"}));
        resync(&mut simulation).await;
        assert_eq!(session(&simulation), None);
        assert_protected(&simulation);
    });
}

#[test]
fn a_restart_writes_nothing_for_a_policy_with_or_without_a_session() {
    for spec in ["{}", "{sessionDuration: 24h}"] {
        simulate(async |mut simulation| {
            apply(&mut simulation, [fixture::secret(), fixture::access_policy().spec(spec)]).await;
            simulation.crash();
            resync(&mut simulation).await;
            assert_eq!(simulation.cloudflare.count_writes(""), 1, "{spec}");
        });
    }
}

#[test]
fn a_session_that_cloudflare_fills_in_costs_one_write_a_start_and_no_uptime() {
    simulate(async |mut simulation| {
        simulation.cloudflare.set_quirks(Quirks { default_policy_session: true, ..Quirks::default() });
        protect(&mut simulation).await;
        simulation.cloudflare.clear_calls();
        resync(&mut simulation).await;
        assert_eq!((simulation.cloudflare.count_writes(""), session(&simulation)), (0, Some(json!("24h"))));

        simulation.crash();
        simulation.run_for(Duration::from_secs(3600)).await;
        let writes = simulation.cloudflare.writes_to("");
        assert!(matches!(&writes[..], [only] if only.path.contains("policies")), "{writes:?}");
        assert_protected(&simulation);
    });
}

#[test]
fn a_full_account_is_named_until_there_is_room_for_the_application() {
    simulate(async |mut simulation| {
        for number in 0..500 {
            simulation.account.create_app(json!({"type": "saas", "name": format!("theirs-{number}")}));
        }
        simulation.cluster.apply(platform());
        apply(&mut simulation, [fixture::route(), fixture::access_policy(), fixture::access_application()]).await;
        for condition in ["ApplicationSynced", "Ready"] {
            assert_condition(
                &simulation,
                (APPLICATION, "app"),
                condition,
                "QuotaExceeded",
                &["500 Access applications"],
            );
        }
        simulation.account.delete_app(&simulation.account.apps()[0].id);
        simulation.settle().await;
        assert_ready(&simulation, APPLICATION, "app");
    });
}

#[test]
fn a_full_account_is_named_until_there_is_room_for_the_service_token() {
    simulate(async |mut simulation| {
        let theirs: Vec<_> =
            (0..50).map(|number| simulation.account.add_service_token(&format!("t{number}"))).collect();
        apply(&mut simulation, [fixture::secret(), token_policy()]).await;
        assert_condition(&simulation, (POLICY, "staff"), "ServiceTokensReady", "QuotaExceeded", &["50 service tokens"]);

        // With room, a refusal is not blamed on the quota.
        simulation.account.delete_service_token(&theirs[0].id);
        let refusal = simulation.cloudflare.when(Method::POST, "service_tokens").always(Fault::Status(400));
        simulation.settle().await;
        assert_condition(&simulation, (POLICY, "staff"), "ServiceTokensReady", "ServiceTokenError", &["400"]);
        refusal.clear();
        simulation.settle().await;
        assert!(works(&simulation, &stored_token(&simulation, "ci")));
    });
}

#[test]
fn a_setting_that_cloudflare_refuses_is_named_and_never_sent() {
    for (settings, field) in [
        ("{corsHeaders: {allowAllOrigins: true}}".to_owned(), "corsHeaders"),
        ("{serviceAuth401Redirect: true}".to_owned(), "serviceAuth401Redirect"),
        (format!("{{customDenyMessage: {}}}", "x".repeat(76)), "customDenyMessage"),
    ] {
        simulate(async |mut simulation| {
            let application = fixture::access_application().spec(&format!("{{application: {settings}}}"));
            simulation.cluster.apply(platform());
            apply(&mut simulation, [fixture::route(), fixture::access_policy(), application]).await;
            assert_condition(&simulation, (APPLICATION, "app"), "Ready", "ApplicationError", &[field, "Fix:"]);
            assert_eq!(simulation.cloudflare.count_writes("apps"), 0);
        });
    }
}

#[test]
fn an_application_that_cloudflare_holds_goes_on_serving_when_its_last_service_policy_changes() {
    simulate(async |mut simulation| {
        let application = fixture::access_application().spec("{application: {serviceAuth401Redirect: true}}");
        let by_address =
            fixture::access_policy().spec("{decision: non_identity, include: [{ip: {ranges: [192.0.2.0/24]}}]}");
        simulation.cluster.apply(platform());
        apply(&mut simulation, [by_address, application, guarded_route()]).await;
        assert_protected(&simulation);
        apply(&mut simulation, [fixture::access_policy()]).await;
        assert_protected(&simulation);
    });
}

#[test]
fn a_token_that_may_only_read_gets_cloudflares_reason_in_either_form() {
    for bare_access_denials in [false, true] {
        simulate(async |mut simulation| {
            simulation.cloudflare.set_quirks(Quirks { bare_access_denials, ..Quirks::default() });
            simulation.cloudflare.edit_token(API_TOKEN, |token: Token| token.permissions([Permission::AccessAppsRead]));
            apply(&mut simulation, [fixture::secret(), fixture::access_policy()]).await;
            assert_condition(&simulation, (POLICY, "staff"), "Ready", "PolicyError", &["auth.forbidden (code 1010)"]);
        });
    }
}

#[test]
fn lists_that_are_null_or_not_paged_are_read_in_two_calls_at_most() {
    simulate(async |mut simulation| {
        simulation.cloudflare.set_quirks(Quirks {
            empty_lists_are_null: true,
            unpaged_lists: true,
            ..Quirks::default()
        });
        protect(&mut simulation).await;
        let calls = simulation.cloudflare.calls();
        assert!(!calls.iter().any(|call| call.query.ends_with("&page=3")), "{calls:#?}");
        assert_eq!((simulation.account.apps().len(), simulation.account.policies().len()), (1, 1));
    });
}
