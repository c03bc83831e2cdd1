//! Applications: their targets, settings, ownership and cleanup.

use flaregate_tests::cloudflare::{Fault, Quirks};
use flaregate_tests::simulation::simulate;
use http::Method;

use super::*;

const APP: (&str, &str) = (APPLICATION, "app");

async fn start(simulation: &mut Simulation, application: Manifest) {
    simulation.cluster.apply(platform());
    apply(simulation, [fixture::route(), fixture::access_policy(), application]).await;
}

fn domains(simulation: &Simulation) -> Vec<String> {
    let mut domains: Vec<String> = simulation.account.apps().into_iter().filter_map(|app| app.domain).collect();
    domains.sort();
    domains
}

#[test]
fn every_setting_is_written_once_and_drift_is_repaired() {
    simulate(async |mut simulation| {
        simulation.cloudflare.set_quirks(Quirks::AWKWARD);
        let application = fixture::access_application().spec(
            "{application: {name: Shop, path: /a:b, sessionDuration: 90m, allowedIdps: [idp], appLauncherVisible: false, \
              httpOnlyCookieAttribute: false, enableBindingCookie: true, skipInterstitial: true, \
              autoRedirectToIdentity: true, pathCookieAttribute: true, serviceAuth401Redirect: true, \
              sameSiteCookieAttribute: strict, logoUrl: l, customDenyMessage: m, customDenyUrl: u, \
              customNonIdentityDenyUrl: i, readServiceTokensFromHeader: Authorization, \
              corsHeaders: {allowCredentials: true, allowedMethods: [POST, GET], allowedOrigins: [o], maxAge: 60}}}",
        );
        simulation.cluster.apply([token_policy().name("robots")]);
        start(&mut simulation, application.spec("{policyRefs: [{name: staff}, {name: robots}]}")).await;
        let conditions = status(&simulation, APPLICATION, "app")["conditions"].take();
        assert_eq!(conditions.as_array().unwrap().iter().filter(|it| it["status"] == "True").count(), 7);
        let written = simulation.account.apps().remove(0);
        assert_eq!((written.name.as_str(), written.uris()), ("Shop", vec!["app.example.com/a:b"]));
        let expected = json!({
            "session_duration": "90m", "allowed_idps": ["idp"], "app_launcher_visible": false,
            "http_only_cookie_attribute": false, "enable_binding_cookie": true, "skip_interstitial": true,
            "auto_redirect_to_identity": true, "path_cookie_attribute": true, "service_auth_401_redirect": true,
            "same_site_cookie_attribute": "strict", "logo_url": "l", "custom_deny_message": "m", "custom_deny_url": "u",
            "custom_non_identity_deny_url": "i", "read_service_tokens_from_header": "Authorization",
        });
        expected
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(key, value)| assert_eq!(written.settings[key], *value, "{key}"));
        assert_eq!(written.settings["cors_headers"]["allowed_methods"], json!(["POST", "GET"]));
        resync(&mut simulation).await;
        assert_eq!(simulation.cloudflare.count_writes("apps"), 1);

        simulation
            .account
            .edit_app(&written.id, json!({"policies": [], "cors_headers": null, "service_auth_401_redirect": false}));
        resync(&mut simulation).await;
        let repaired = simulation.account.app(&written.id).unwrap();
        assert_eq!((repaired.policies, repaired.settings), (written.policies, written.settings));
    });
}

#[test]
fn policies_are_linked_in_list_order_or_by_precedence() {
    simulate(async |mut simulation| {
        simulation.cluster.apply([fixture::access_policy().name("guests")]);
        let linking = |refs: &str| fixture::access_application().spec(&format!("{{policyRefs: {refs}}}"));
        start(&mut simulation, linking("[{name: staff}, {name: guests}]")).await;
        let [staff, guests] = ["staff", "guests"].map(|name| status(&simulation, POLICY, name)["policyId"].take());
        assert_eq!(json!(simulation.account.apps()[0].policy_ids()), json!([staff, guests]));

        apply(&mut simulation, [linking("[{name: staff, precedence: 20}, {name: guests, precedence: 5}]")]).await;
        assert_eq!(json!(simulation.account.apps()[0].policy_ids()), json!([guests, staff]));
        apply(&mut simulation, [linking("[{name: staff, precedence: 1}, {name: guests}]")]).await;
        assert_condition(&simulation, APP, "PoliciesResolved", "PolicyError", &["precedence"]);

        apply(&mut simulation, [linking("[{name: staff}]")]).await;
        assert_eq!(["staff", "guests"].map(|name| status(&simulation, POLICY, name)["appCount"].take()), [1, 0]);
    });
}

#[test]
fn what_does_not_resolve_is_named_and_leaves_the_protection_in_place() {
    simulate(async |mut simulation| {
        start(&mut simulation, fixture::access_application()).await;
        let regex = "{rules: [{name: r, matches: [{path: {type: RegularExpression, value: ^/a}}]}]}";
        let hosts: Vec<String> = (0..65).map(|index| format!("h{index}.example.com")).collect();
        let routes =
            [fixture::route().name("regex").spec(regex), fixture::route().name("wide").set("/spec/hostnames", hosts)];
        simulation.cluster.apply(routes);
        simulation.cloudflare.clear_calls();
        for (spec, type_, reason) in [
            ("{targetRef: {name: missing}}", "TargetsResolved", "TargetNotFound"),
            ("{targetRef: {name: regex, sectionName: r}}", "TargetsResolved", "UnsupportedPathMatch"),
            ("{targetRef: {name: wide}}", "TargetsResolved", "TargetResolutionFailed"),
            ("{targetRef: {namespace: other}}", "ReferenceGrantValid", "ReferenceGrantRequired"),
            ("{policyRefs: [{name: staff, namespace: other}]}", "PoliciesResolved", "ReferenceGrantRequired"),
            ("{policyRefs: [{name: missing}]}", "PoliciesResolved", "PolicyError"),
            ("{cloudflareRef: {name: missing, accountId: a}}", "CredentialsValid", "CredentialsInvalid"),
            ("{application: {type: ssh}}", "ApplicationSynced", "UnsupportedApplicationType"),
        ] {
            apply(&mut simulation, [fixture::access_application().spec(spec)]).await;
            assert_condition(&simulation, APP, type_, reason, &[]);
            assert_condition(&simulation, APP, "Ready", reason, &[]);
        }
        assert_eq!(simulation.cloudflare.count_writes("access"), 0);
    });
}

#[test]
fn inherited_credentials_need_every_grant_and_serve_cleanup_once_the_targets_are_gone() {
    simulate(async |mut simulation| {
        let application = fixture::access_application()
            .namespace("team")
            .spec("{targetRef: {namespace: default}, policyRefs: [{name: staff, namespace: default}]}");
        start(&mut simulation, application).await;
        for kind in [ROUTE, POLICY, TUNNEL, "Secret"] {
            assert_condition(&simulation, (APPLICATION, "team/app"), "Ready", "ReferenceGrantRequired", &[kind]);
            apply(&mut simulation, [fixture::grant((APPLICATION, "team"), (kind, "default"))]).await;
        }
        assert_eq!(domains(&simulation), [HOST]);
        let remembered = status(&simulation, APPLICATION, "team/app")["credentialSecretRef"].take();
        assert_eq!(remembered, json!({"name": "cloudflare", "namespace": "default"}));

        for (kind, name) in
            [(ROUTE, "web"), (TUNNEL, "t"), ("ReferenceGrant", "team-cloudflareaccessapplication-to-secret")]
        {
            delete(&mut simulation, kind, name).await;
        }
        delete(&mut simulation, APPLICATION, "team/app").await;
        assert_condition(&simulation, (APPLICATION, "team/app"), "Ready", "CleanupBlocked", &["ReferenceGrant"]);
        simulation.cluster.delete(POLICY, "staff");
        apply(&mut simulation, [fixture::grant((APPLICATION, "team"), ("Secret", "default"))]).await;
        assert_cleaned_up(&simulation, 0);
    });
}

#[test]
fn old_protection_goes_only_when_all_the_new_is_in_place() {
    simulate(async |mut simulation| {
        start(&mut simulation, fixture::access_application()).await;
        let refusal = simulation.cloudflare.when(Method::POST, "apps").after(1).always(Fault::Status(500));
        apply(&mut simulation, [fixture::route().spec("{hostnames: [b.example.com, c.example.com]}")]).await;
        assert_eq!(domains(&simulation), [HOST, "b.example.com"]);
        let halfway = status(&simulation, APPLICATION, "app");
        assert_eq!(halfway["applications"][0]["domain"], HOST);
        assert_eq!(halfway["pendingApplications"][0]["domain"], "b.example.com");

        refusal.clear();
        simulation.settle().await;
        assert_eq!(domains(&simulation), ["b.example.com", "c.example.com"]);
        let done = status(&simulation, APPLICATION, "app");
        assert_eq!((&done["attachedTargets"], &done["pendingApplications"]), (&json!(2), &Value::Null));
        assert_eq!(done["ancestors"][1]["ancestorRef"]["namespace"], "default");
        assert_eq!(simulation.account.apps()[0].name, "app-b-example-com");
    });
}

#[test]
fn an_application_of_someone_else_on_the_domain_is_named_and_left_alone() {
    simulate(async |mut simulation| {
        let theirs = simulation.account.add_app("Theirs", HOST);
        start(&mut simulation, fixture::access_application().annotation("cfgate.io/adopt-existing", "true")).await;
        assert_condition(&simulation, APP, "ApplicationSynced", "ApplicationError", &["\"Theirs\"", &theirs.id]);
        delete(&mut simulation, APPLICATION, "app").await;
        assert_eq!((simulation.cluster.find(APPLICATION, "app"), simulation.account.apps()), (None, vec![theirs]));
    });
}

#[test]
fn ownership_is_judged_afresh_before_a_deletion() {
    simulate(async |mut simulation| {
        start(&mut simulation, fixture::access_application()).await;
        simulation.cluster.patch(APPLICATION, "app", json!({"metadata": {"annotations": {"list": "now"}}}));
        simulation.run_for(Duration::from_secs(1)).await;
        let id = simulation.account.apps().remove(0).id;
        simulation.account.edit_app(&id, json!({"tags": []}));
        delete(&mut simulation, APPLICATION, "app").await;
        assert!(simulation.cluster.find(APPLICATION, "app").is_none() && simulation.account.app(&id).is_some());
    });
}

#[test]
fn a_printed_plan_writes_nothing_and_is_the_one_that_is_then_applied() {
    simulate(async |mut simulation| {
        start(&mut simulation, fixture::access_application()).await;
        simulation.crash();
        simulation.cluster.apply([fixture::route().spec("{hostnames: [b.example.com]}")]);
        simulation.cloudflare.clear_calls();
        let version = simulation.cluster.version();
        let steps =
            crate::planned(&simulation, APPLICATION).await.into_iter().map(|it| json!([it["action"], it["name"]]));
        assert_eq!(Vec::from_iter(steps), [json!(["create", "b.example.com"]), json!(["delete", HOST])]);
        assert_eq!((simulation.cloudflare.count_writes(""), simulation.cluster.version()), (0, version));

        simulation.settle().await;
        let methods: Vec<_> = simulation.cloudflare.writes_to("access").into_iter().map(|call| call.method).collect();
        assert_eq!(methods, [Method::POST, Method::DELETE]);
    });
}
