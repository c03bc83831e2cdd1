//! Starting on what cfgate leaves. The markers are computed here from its formulas, apart from the operator's code.

use flaregate_operator::base::short_hash;
use flaregate_tests::cloudflare::{App, Policy, ServiceToken};
use flaregate_tests::sandbox::{ACCOUNT_ID, NAMESPACE};
use flaregate_tests::simulation::simulate;

use super::*;

fn owner_id(simulation: &Simulation, kind: &str, name: &str) -> String {
    let uid = |kind, name| simulation.cluster.get(kind, name)["metadata"]["uid"].as_str().unwrap().to_owned();
    short_hash(format!("{}/{}", uid("Namespace", NAMESPACE), uid(kind, name)), 28)
}

fn marked(simulation: &Simulation, name: &str) -> String {
    format!("{name}-{} [cfgate:{}]", short_hash(name, 12), owner_id(simulation, POLICY, "staff"))
}

fn declare(simulation: &Simulation) {
    simulation.cluster.apply(platform());
    simulation.cluster.apply([token_policy(), fixture::access_application(), guarded_route()]);
}

/// A token, a policy and an application with these names and this tag, and the Secret and status that go with them.
fn leave(simulation: &Simulation, [token, policy, tag]: [&str; 3]) -> (ServiceToken, Policy, App) {
    let Simulation { account, cluster, .. } = simulation;
    let token = account.add_service_token(token);
    account.edit_service_token(&token.id, json!({"duration": "10h"}));
    let include = json!([{"service_token": {"token_id": token.id}}]);
    let policy = account.create_policy(json!({"name": policy, "decision": "non_identity", "include": include}));
    ["cfgate", tag].iter().for_each(|tag| account.add_tag(tag));
    let app = account.create_app(json!({
        "type": "self_hosted", "name": "app", "domain": HOST, "tags": ["cfgate", tag], "policies": [policy.id],
        "same_site_cookie_attribute": "lax",
    }));
    let owner = json!({"uid": cluster.get(POLICY, "staff")["metadata"]["uid"], "controller": true,
        "apiVersion": "cfgate.io/v1alpha1", "kind": POLICY, "name": "staff"});
    let data = json!({"CF_ACCESS_CLIENT_ID": token.client_id, "CF_ACCESS_CLIENT_SECRET": token.client_secret});
    let secret = fixture::secret().name("ci").set("/stringData", data).set("/metadata/ownerReferences", json!([owner]));
    cluster.apply([secret]);
    let ids = json!({"accountId": ACCOUNT_ID, "policyId": policy.id, "serviceTokenIds": {"ci": token.id}});
    cluster.patch_status(POLICY, "staff", ids);
    let applications = json!([{"id": app.id, "aud": app.aud, "domain": HOST}]);
    cluster.patch_status(APPLICATION, "app", json!({"accountId": ACCOUNT_ID, "applications": applications}));
    (token, policy, app)
}

#[track_caller]
fn assert_kept(simulation: &Simulation, (token, policy, app): &(ServiceToken, Policy, App)) {
    assert_protected(simulation);
    let account = &simulation.account;
    assert_eq!([account.service_tokens().len(), account.policies().len(), account.apps().len()], [1; 3]);
    assert_eq!([&account.policies()[0].id, &account.apps()[0].aud], [&policy.id, &app.aud]);
    let stored = stored_token(simulation, "ci");
    assert!(stored.1 == token.client_secret && works(simulation, &stored));
}

#[test]
fn marked_objects_are_kept_without_a_write_and_missing_claims_are_restored() {
    simulate(async |mut simulation| {
        declare(&simulation);
        let owner = owner_id(&simulation, APPLICATION, "app");
        let left =
            leave(&simulation, [&marked(&simulation, "ci"), &marked(&simulation, "staff"), &format!("cfgate:{owner}")]);
        simulation.cluster.patch_status(APPLICATION, "app", json!({"ownerId": owner}));
        simulation.settle().await;
        assert_kept(&simulation, &left);
        assert_eq!(simulation.cloudflare.count_writes("access"), 0);
        let claim =
            format!("{NAMESPACE}/cfgate-access-{}", short_hash(format!("{ACCOUNT_ID}/application/{}", left.2.id), 32));
        assert_eq!(simulation.cluster.get("ConfigMap", &claim)["data"]["ownerID"], owner);
    });
}

#[test]
fn old_style_objects_are_marked_only_with_consent_and_keep_their_identity() {
    simulate(async |mut simulation| {
        declare(&simulation);
        let left = leave(&simulation, ["ci", "staff", &format!("cfgate:{}", short_hash("default/app", 28))]);
        for (kind, name) in [(POLICY, "staff"), (APPLICATION, "app")] {
            simulation.settle().await;
            let reason = if kind == POLICY { "ServiceTokenError" } else { "ApplicationError" };
            assert_condition(&simulation, (kind, name), "Ready", reason, &["adopt-existing"]);
            assert_eq!(simulation.account.apps()[0].tags, left.2.tags);
            simulation.cluster.patch(
                kind,
                name,
                json!({"metadata": {"annotations": {"cfgate.io/adopt-existing": "true"}}}),
            );
        }
        simulation.settle().await;
        assert_kept(&simulation, &left);
        assert_eq!(simulation.account.policies()[0].name, marked(&simulation, "staff"));
        assert_eq!(simulation.account.service_tokens()[0].name, marked(&simulation, "ci"));
        assert_eq!(
            simulation.account.apps()[0].tags[1],
            format!("cfgate:{}", owner_id(&simulation, APPLICATION, "app"))
        );
    });
}

#[test]
fn another_installations_owner_id_stops_the_object() {
    simulate(async |mut simulation| {
        simulation.cluster.apply([fixture::secret(), fixture::access_policy()]);
        simulation.cluster.patch_status(POLICY, "staff", json!({"ownerId": "f".repeat(28)}));
        simulation.settle().await;
        assert_condition(&simulation, (POLICY, "staff"), "Ready", "CredentialsInvalid", &["status.ownerId"]);
        assert_eq!(simulation.cloudflare.count_writes(""), 0);
    });
}
