//! Reusable policies and their service tokens.

use flaregate_tests::cloudflare::{Fault, Permission, Quirks};
use flaregate_tests::sandbox::API_TOKEN;
use flaregate_tests::simulation::simulate;
use http::Method;

use super::*;

const STAFF: (&str, &str) = (POLICY, "staff");

#[test]
fn every_kind_of_rule_is_written_once_and_drift_is_repaired() {
    simulate(async |mut simulation| {
        simulation.cloudflare.set_quirks(Quirks::AWKWARD);
        let token = simulation.account.add_service_token("theirs");
        let include = json!([
            {"ip": {"ranges": ["192.0.2.0/24", "2001:db8::/32"]}},
            {"ipList": {"id": "ips"}},
            {"country": {"codes": ["de"]}},
            {"everyone": true},
            {"anyValidServiceToken": true},
            {"serviceToken": {"tokenId": token.id}},
            {"emailList": {"id": "emails"}},
            {"emailDomain": {"domain": "example.com"}},
            {"oidcClaim": {"identityProviderId": "idp", "claimName": "team", "claimValue": "Ops"}},
            {"gsuiteGroup": {"identityProviderId": "idp", "email": "ops@example.com"}},
        ]);
        let policy = fixture::access_policy().set("/spec/include", include).spec(
            "{exclude: [{email: {addresses: [eve@example.com]}}], require: [{group: {id: g}}], sessionDuration: 2h45m, \
              purposeJustificationRequired: true, purposeJustificationPrompt: Why, approvalRequired: true, \
              approvalGroups: [{emails: [boss@example.com]}, {emailListUuid: bosses, approvalsNeeded: 2}]}",
        );
        apply(&mut simulation, [fixture::secret(), policy]).await;
        assert_ready(&simulation, POLICY, "staff");
        let written = simulation.account.policies().remove(0);
        assert_eq!(written.include.len(), 11);
        assert_eq!(
            written.include[9]["oidc"],
            json!({"identity_provider_id": "idp", "claim_name": "team", "claim_value": "Ops"})
        );
        assert_eq!(written.exclude, [json!({"email": {"email": "eve@example.com"}})]);
        assert_eq!(written.require, [json!({"group": {"id": "g"}})]);
        assert_eq!(written.settings["approval_groups"][1]["approvals_needed"], 2);
        assert_eq!(status(&simulation, POLICY, "staff")["policyId"], written.id);

        let reordered: Vec<_> = written.include.iter().rev().collect();
        simulation.account.edit_policy(&written.id, json!({"include": reordered}));
        resync(&mut simulation).await;
        assert_eq!(simulation.cloudflare.count_writes("access"), 1);

        simulation.account.edit_policy(&written.id, json!({"exclude": [], "approval_required": false}));
        resync(&mut simulation).await;
        let repaired = simulation.account.policy(&written.id).unwrap();
        assert_eq!((repaired.exclude, repaired.settings), (written.exclude, written.settings));
    });
}

#[test]
fn an_edit_of_the_object_finds_drift_even_if_the_shared_list_is_a_moment_old() {
    simulate(async |mut simulation| {
        simulation.intervals.resync = None;
        simulation.cluster.apply([fixture::secret(), fixture::access_policy()]);
        simulation.run_for(Duration::from_secs(2)).await;
        let id = simulation.account.policies().remove(0).id;
        simulation.account.edit_policy(&id, json!({"decision": "deny"}));
        poke(&mut simulation, POLICY, "staff").await;
        assert_eq!(simulation.account.policy(&id).unwrap().decision, "allow");
    });
}

#[test]
fn a_rule_that_does_not_parse_stops_the_whole_write() {
    simulate(async |mut simulation| {
        let policy = fixture::access_policy().spec("{require: [{ip: {ranges: [192.0.2.0/33]}}]}");
        apply(&mut simulation, [fixture::secret(), policy]).await;
        assert_condition(&simulation, STAFF, "PolicySynced", "PolicyError", &["spec.require[0].ip.ranges[0]"]);
        delete(&mut simulation, POLICY, "staff").await;
        assert_eq!(simulation.cloudflare.count_writes(""), 0);
        assert_cleaned_up(&simulation, 0);
    });
}

#[test]
fn a_creation_whose_answer_is_lost_is_found_and_not_repeated() {
    simulate(async |mut simulation| {
        for collection in ["service_tokens", "policies", "tags", "apps"] {
            simulation.cloudflare.when(Method::POST, collection).once(Fault::LoseAnswer);
        }
        simulation.cluster.apply(platform());
        apply(&mut simulation, [token_policy(), fixture::access_application(), guarded_route()]).await;
        assert_protected(&simulation);
        let posts =
            |collection| simulation.cloudflare.writes_to("").iter().filter(|it| it.path.ends_with(collection)).count();
        assert_eq!(["service_tokens", "policies", "tags", "apps"].map(posts), [1, 1, 2, 1]);
        assert!(works(&simulation, &stored_token(&simulation, "ci")));
    });
}

#[test]
fn a_policy_without_tokens_needs_no_permission_for_them() {
    simulate(async |mut simulation| {
        let without = |token: flaregate_tests::cloudflare::Token| {
            token.without(Permission::ServiceTokensRead).without(Permission::ServiceTokensWrite)
        };
        simulation.cloudflare.edit_token(API_TOKEN, without);
        apply(&mut simulation, [fixture::secret(), token_policy()]).await;
        assert_condition(&simulation, STAFF, "ServiceTokensReady", "ServiceTokenError", &["service_tokens", "403"]);
        apply(&mut simulation, [fixture::access_policy()]).await;
        assert_ready(&simulation, POLICY, "staff");
        assert_eq!(condition(&simulation.cluster.get(POLICY, "staff"), "ServiceTokensReady"), None);
    });
}

#[test]
fn a_token_is_renewed_in_time_with_its_secret_and_without_a_withdrawal() {
    simulate(async |mut simulation| {
        simulation.intervals.resync = None;
        simulation.cluster.apply(platform());
        apply(&mut simulation, [token_policy(), fixture::access_application(), guarded_route()]).await;
        let token = stored_token(&simulation, "ci");
        simulation.cloudflare.clear_calls();
        for _ in 0..25 {
            simulation.run_for(Duration::from_hours(1)).await;
            assert!(works(&simulation, &token));
        }
        assert_eq!(simulation.cloudflare.count_writes("service_tokens"), 2);
        assert_eq!(simulation.cloudflare.count_writes(""), 2);
    });
}

#[test]
fn deleting_the_secret_rotates_the_token_and_the_old_secret_lasts_for_the_overlap() {
    simulate(async |mut simulation| {
        let policy = token_policy().set("/spec/serviceTokens/0/rotationOverlap", "1h");
        apply(&mut simulation, [fixture::secret(), policy]).await;
        let old = stored_token(&simulation, "ci");
        delete(&mut simulation, "Secret", "ci").await;
        let new = stored_token(&simulation, "ci");
        assert!(new.0 == old.0 && new.1 != old.1 && works(&simulation, &old));
        simulation.run_for(Duration::from_hours(1)).await;
        assert!(works(&simulation, &new) && !works(&simulation, &old));
    });
}

#[test]
fn a_token_survives_a_crash_at_any_point_of_its_creation() {
    for boundary in 1..=60 {
        simulate(async |mut simulation| {
            simulation.crash_at_boundary(boundary);
            apply(&mut simulation, [fixture::secret(), token_policy()]).await;
            assert_ready(&simulation, POLICY, "staff");
            assert!(works(&simulation, &stored_token(&simulation, "ci")), "at {boundary}");
            assert_eq!((simulation.account.service_tokens().len(), simulation.account.policies().len()), (1, 1));
        });
    }
}

#[test]
fn a_secret_that_is_not_the_policys_or_is_immutable_is_left_alone() {
    simulate(async |mut simulation| {
        apply(&mut simulation, [fixture::secret(), fixture::secret().name("ci"), token_policy()]).await;
        assert_condition(&simulation, STAFF, "ServiceTokensReady", "ServiceTokenError", &["does not belong"]);
        assert_eq!(simulation.cloudflare.count_writes(""), 0);

        delete(&mut simulation, "Secret", "ci").await;
        assert_ready(&simulation, POLICY, "staff");
        simulation.cluster.patch("Secret", "ci", json!({"immutable": true, "data": {"CF_ACCESS_CLIENT_SECRET": null}}));
        simulation.settle().await;
        assert_condition(&simulation, STAFF, "ServiceTokensReady", "ServiceTokenError", &["immutable"]);
        assert_eq!(simulation.cloudflare.count_writes("rotate"), 0);
    });
}

#[test]
fn a_disabled_token_stays_disabled_and_a_dropped_one_goes_after_its_rule() {
    simulate(async |mut simulation| {
        apply(&mut simulation, [fixture::secret(), token_policy()]).await;
        let id = simulation.account.service_tokens().remove(0).id;
        simulation.account.edit_service_token(&id, json!({"enabled": false}));
        resync(&mut simulation).await;
        assert_condition(&simulation, STAFF, "Ready", "ServiceTokenError", &["disabled"]);
        assert!(!simulation.account.service_token(&id).unwrap().enabled);

        apply(&mut simulation, [fixture::access_policy()]).await;
        assert_ready(&simulation, POLICY, "staff");
        assert!(simulation.account.service_tokens().is_empty() && simulation.cluster.find("Secret", "ci").is_some());
        assert!(simulation.cloudflare.calls().iter().all(|call| call.status.is_some_and(|status| status < 300)));
    });
}

#[test]
fn deletion_waits_until_no_application_links_the_policy() {
    simulate(async |mut simulation| {
        apply(&mut simulation, [fixture::secret(), token_policy()]).await;
        let id = simulation.account.policies().remove(0).id;
        let theirs = json!({"type": "self_hosted", "name": "Theirs", "domain": HOST, "policies": [id]});
        let theirs = simulation.account.create_app(theirs);
        delete(&mut simulation, POLICY, "staff").await;
        assert_condition(&simulation, STAFF, "Ready", "CleanupBlocked", &["\"Theirs\""]);
        assert_eq!(status(&simulation, POLICY, "staff")["appCount"], 1);
        assert_eq!(simulation.account.service_tokens().len(), 1);

        simulation.account.delete_app(&theirs.id);
        simulation.settle().await;
        assert_cleaned_up(&simulation, 0);
    });
}
