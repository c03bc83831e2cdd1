//! Access through the built operator and a real API server. The simulations hold the rest of its rules.

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flaregate_tests::cloudflare::Fault;
use flaregate_tests::sandbox::{Manifest, Sandbox, eventually, fixture, repository};
use http::Method;
use serde_json::{Value, json};

use crate::tunnel::{WEB, published, serves};

const POLICY: &str = "CloudflareAccessPolicy";
const APPLICATION: &str = "CloudflareAccessApplication";

/// With no resync, to show that each step wakes the next.
async fn start() -> Sandbox {
    Sandbox::builder().without_webhook().operator_flag("--resync-interval=0s").start().await
}

#[tokio::test]
async fn the_worked_example_leads_from_nothing_to_a_protected_app() {
    let sandbox = Sandbox::start().await;
    for folder in ["examples", "examples/access"] {
        sandbox.kubectl(&["apply", "--filename", repository(folder).to_str().unwrap()]).await.ok();
    }
    sandbox.wait_for_reason("HTTPRoute", "shop/dashboard", "AccessProtected", "Protected").await;
    let app = sandbox.account.app_covering("dashboard.example.com", "/").unwrap();
    let policy = sandbox.account.policy(app.policy_ids()[0]).unwrap();
    assert_eq!(policy.include, [json!({"email_domain": {"domain": "example.com"}})]);
    let ingress = sandbox.account.tunnels()[0].ingress().unwrap();
    let rule = ingress.route("dashboard.example.com", "/");
    assert_eq!(rule.service, "http://dashboard.shop.svc.cluster.local:80");
    assert_eq!(rule.access.as_ref().unwrap().aud_tags, [app.aud]);
    eventually("the CNAME", async || sandbox.zone.record("CNAME", "dashboard.example.com").context("there is none"))
        .await;

    sandbox
        .kubectl(&["delete", "--wait=false", "--filename", repository("examples/access").to_str().unwrap()])
        .await
        .ok();
    sandbox.wait_until_gone(POLICY, "edge/staff").await;
    assert!(sandbox.list(APPLICATION).await.is_empty());
    assert!(sandbox.account.apps().is_empty() && sandbox.account.policies().is_empty());
    assert_eq!(sandbox.account.tags(), ["cfgate"]);
}

#[tokio::test]
async fn t8_each_path_of_each_named_rule_has_its_own_application_and_they_share_the_policy() {
    let sandbox = start().await;
    let rule = |name: &str, paths: &[&str]| {
        let matches: Vec<Value> = paths.iter().map(|path| json!({"path": {"value": path}})).collect();
        json!({"name": name, "matches": matches, "backendRefs": [{"name": "web", "port": 80}]})
    };
    let route = fixture::route()
        .set("/spec/rules", json!([rule("admin", &["/admin"]), rule("api", &["/a", "/b", "/c", "/d"])]));
    let application = |name: &str| fixture::access_application().name(name).set("/spec/targetRef/sectionName", name);
    sandbox
        .apply((published(), [route, fixture::access_policy(), application("admin"), application("api")]))
        .await
        .ok();
    sandbox.wait_until_ready(APPLICATION, "admin").await;
    assert_eq!(sandbox.wait_until_ready(APPLICATION, "api").await["status"]["attachedTargets"], 4);
    let policy = sandbox.wait_for(POLICY, "staff", |policy| policy["status"]["appCount"] == 5).await;
    let (admin, api): (Vec<_>, Vec<_>) = sandbox.account.apps().into_iter().partition(|app| app.name == "admin");
    assert_eq!((admin[0].uris(), api.len()), (vec!["app.example.com/admin"], 4));
    assert!(admin.iter().chain(&api).all(|app| json!(app.policy_ids()) == json!([policy["status"]["policyId"]])));

    sandbox.delete(APPLICATION, "admin").await;
    sandbox.wait_until_gone(APPLICATION, "admin").await;
    assert_eq!(sandbox.account.apps(), api);
}

#[tokio::test]
async fn a_secret_that_is_lost_with_the_process_is_replaced_and_none_is_ever_shown() {
    let sandbox = Sandbox::builder().without_webhook().operator_flag("--log-level=debug").start().await;
    let answer = sandbox.cloudflare.when(Method::POST, "service_tokens").once(Fault::HoldAnswer);
    let policy = fixture::access_policy().spec(
        "{decision: non_identity, include: [{serviceToken: {name: ci}}], serviceTokens: [{name: ci, secretRef: {name: ci}}]}",
    );
    sandbox.apply([fixture::secret(), policy]).await.ok();
    answer.hit().await;
    sandbox.operator().kill().await;
    answer.clear();
    let lost = sandbox.account.service_tokens().remove(0);

    sandbox.operator().start().await;
    let policy = sandbox.wait_until_ready(POLICY, "staff").await;
    assert_eq!(policy["status"]["serviceTokenIds"], json!({"ci": lost.id}));
    let secret = sandbox.get("Secret", "ci").await;
    let text = |key: &str| String::from_utf8(STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap()).unwrap();
    let stored = text("CF_ACCESS_CLIENT_SECRET");
    assert!(sandbox.account.accepts_service_token(&text("CF_ACCESS_CLIENT_ID"), &stored));
    assert!(!sandbox.account.accepts_service_token(&lost.client_id, &lost.client_secret));
    assert_eq!((sandbox.account.service_tokens().len(), &secret["metadata"]["annotations"]), (1, &Value::Null));
    assert_eq!(secret["metadata"]["ownerReferences"][0]["uid"], policy["metadata"]["uid"]);

    let shown = format!("{}{policy}{}", sandbox.operator().log(), json!(sandbox.events(POLICY, "staff").await));
    assert!(shown.contains("ServiceTokenRotated"));
    assert!([&stored, &STANDARD.encode(&stored), &lost.client_secret].iter().all(|secret| !shown.contains(*secret)));
}

#[tokio::test]
async fn an_application_outlives_its_route_until_the_withdrawal_is_read_back_even_across_a_kill() {
    let sandbox = start().await;
    let route = fixture::route().annotation("cfgate.io/access-required", "default/app");
    let mut manifests: Vec<Manifest> = published().into_iter().filter(|it| *it != fixture::route()).collect();
    manifests.extend([route, fixture::access_policy(), fixture::access_application()]);
    sandbox.apply(manifests).await.ok();
    serves(&sandbox, "app.example.com/", WEB).await;

    let outage = sandbox.cloudflare.when(Method::PUT, "configurations").always(Fault::Status(500));
    sandbox.delete(APPLICATION, "app").await;
    sandbox.delete(POLICY, "staff").await;
    outage.hit().await;
    sandbox.operator().kill().await;
    sandbox.operator().start().await;
    eventually("the application to name the tunnel", async || {
        let status = sandbox.get(APPLICATION, "app").await["status"].to_string();
        ensure!(status.contains("waiting for CloudflareTunnel default/t"), "{status}");
        Ok(())
    })
    .await;
    assert_eq!(sandbox.get("CloudflareTunnel", "t").await["status"]["accessDependencies"][0]["pending"], true);
    assert_eq!(sandbox.account.apps().len(), 1);

    outage.clear();
    sandbox.wait_until_gone(POLICY, "staff").await;
    serves(&sandbox, "app.example.com/", "http_status:503").await;
    let calls = sandbox.cloudflare.calls();
    let last =
        |method: Method, part: &str| calls.iter().rposition(|call| call.method == method && call.path.contains(part));
    let order = [
        last(Method::PUT, "configurations"),
        last(Method::DELETE, "access/apps"),
        last(Method::DELETE, "access/policies"),
    ];
    assert!(order[0].is_some() && order.is_sorted(), "{calls:#?}");
}
