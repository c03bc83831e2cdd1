//! The chart's quickstart, as far as an API server without pods shows it. `make test-cluster` has the rest.

use anyhow::ensure;
use flaregate_tests::sandbox::{Cluster, NAMESPACE, Output, RELEASE, Sandbox, binary, eventually, fixture};
use serde_json::{Value, json};

use crate::chart::template;

fn ours(name: &str) -> String {
    format!("{NAMESPACE}/{name}")
}

fn with(changes: Value) -> Value {
    let mut values = fixture::quickstart();
    json_patch::merge(&mut values, &json!({"quickstart": changes}));
    values
}

async fn remove(sandbox: &Sandbox) -> Output {
    let mut command = sandbox.command(&binary("flaregate-operator").unwrap());
    command.env("POD_NAMESPACE", NAMESPACE).args(["remove-quickstart", "--release", RELEASE]);
    command.args(["--cloudflare-api-url", &sandbox.cloudflare_url()]);
    Output::of(command, "").await.unwrap()
}

#[tokio::test]
async fn three_values_render_five_plain_objects_and_a_slip_is_named() {
    let rendered = template(with(json!({"domain": "Example.COM.", "login": null}))).await.ok().documents();
    assert!(rendered.iter().all(|it| it["metadata"]["annotations"].get("helm.sh/hook").is_none()));
    let named = Vec::from_iter(rendered.iter().filter(|it| it["metadata"]["name"] == "cloudflare"));
    let spec = |kind: &str| &named.iter().find(|it| it["kind"] == kind).unwrap()["spec"];
    assert_eq!(named.len(), 5);
    assert_eq!(spec("CloudflareDNS")["zones"], json!([{"name": "example.com"}]));
    assert!(spec("CloudflareTunnel")["cloudflared"]["image"].as_str().unwrap().contains("/cloudflare/cloudflared:"));
    assert_eq!(spec("GatewayClass")["controllerName"], spec("IngressClass")["controller"]);

    template(with(json!({"accountId": null}))).await.refused_with(&["quickstart.accountId is missing"]);
    template(with(json!({"domain": "https://example.com"}))).await.refused_with(&["domain"]);
    template(with(json!({"accountId": "My account"}))).await.refused_with(&["accountId"]);
}

#[tokio::test]
async fn it_installs_before_its_crds_and_its_webhook_and_outlasts_a_rollback_and_a_new_install() {
    let cluster = Cluster::with_crds().await.unwrap();
    let crds = flaregate_shared::api::crds().into_iter().map(|crd| crd.metadata.name.unwrap());
    for crd in crds {
        cluster.kubectl(&["delete", "crd", &crd]).await.ok();
    }
    eventually("discovery to follow", async || {
        ensure!(!cluster.kubectl(&["api-versions"]).await.into_result()?.contains("cfgate.io"));
        Ok(())
    })
    .await;
    let tls = json!({"existingSecret": "tls", "caBundle": cluster.authority().pem()});
    let webhook = json!({"webhook": {"tls": tls, "gatewayApiFailurePolicy": "Fail"}});
    cluster.helm_release("install", &[fixture::quickstart(), webhook.clone()]).await.ok();
    let tunnel = async || cluster.get("CloudflareTunnel", &ours("cloudflare")).await;
    let uid = tunnel().await["metadata"]["uid"].take();
    let elsewhere = fixture::tunnel_named("cloudflare").label("app.kubernetes.io/component", "quickstart");
    cluster.apply(elsewhere).await.refused_with(&["failed calling webhook"]);

    let edit = ["annotate", "cloudflaretunnel", "cloudflare", "by=hand", "--namespace", NAMESPACE];
    cluster.kubectl(&edit).await.refused_with(&["failed calling webhook"]);

    let values = [fixture::quickstart(), webhook, json!({"proxy": {"connectorImage": "cloudflare/cloudflared:next"}})];
    cluster.helm_release("upgrade", &values).await.ok();
    assert_eq!(tunnel().await["spec"]["cloudflared"]["image"], "cloudflare/cloudflared:next");
    cluster.helm(&["rollback", RELEASE, "1", "--namespace", NAMESPACE, "--no-hooks"]).await.ok();
    let has_job =
        async || cluster.helm(&["get", "hooks", RELEASE, "-n", NAMESPACE]).await.ok().stdout.contains("kind: Job");
    assert!(has_job().await);

    // If this install were --atomic and failed, a Job would delete a tunnel that is in service.
    cluster.helm(&["uninstall", RELEASE, "--namespace", NAMESPACE, "--no-hooks"]).await.ok();
    cluster.helm_release("install", &values).await.ok();
    assert!(!has_job().await);
    assert_eq!(tunnel().await["metadata"]["uid"], uid);
}

#[tokio::test]
async fn any_namespace_publishes_and_protects_and_the_removal_leaves_nothing_at_cloudflare() {
    let sandbox = Sandbox::builder().quickstart().start().await;
    let ingress = |name, host| fixture::ingress_for(name, host).spec("{ingressClassName: cloudflare}");
    let private = ingress("private", "app.example.com").annotation("cfgate.io/access-policies", &ours("login"));
    sandbox.wait_until_ready("CloudflareAccessPolicy", &ours("login")).await;
    sandbox.apply([fixture::service(), ingress("apex", "example.com"), private]).await.ok();
    let answers = async |host: &str, service: &str| {
        eventually(&format!("{host} to lead to {service}"), async || {
            let tunnel = sandbox.account.tunnel_named("example-com");
            let rules = tunnel.as_ref().and_then(|it| it.document()?["ingress"].as_array()).into_iter().flatten();
            let rules = Vec::from_iter(rules.filter(|rule| rule["hostname"] == host));
            ensure!(rules.iter().any(|rule| rule["service"].as_str().unwrap().contains(service)), "{rules:?}");
            ensure!(service != "web" || sandbox.zone.record("CNAME", host).is_some(), "no record");
            Ok(())
        })
        .await
    };
    answers("example.com", "web").await;
    answers("app.example.com", "web").await;
    assert!(sandbox.account.app_covering("app.example.com", "/").is_some());

    let annotate = async |kind, name, key: &str, value: Value| {
        sandbox.patch(kind, &ours(name), json!({"metadata": {"annotations": {key: value}}})).await
    };
    annotate("CloudflareAccessPolicy", "login", "cfgate.io/shared", Value::Null).await;
    answers("app.example.com", "http_status:503").await;
    annotate("CloudflareAccessPolicy", "login", "cfgate.io/shared", json!("true")).await;
    answers("app.example.com", "web").await;

    annotate("CloudflareDNS", "cloudflare", "cfgate.io/deletion-protection", json!("true")).await;
    remove(&sandbox).await.refused_with(&["CloudflareDNS", "deletion-protection", "--no-hooks"]);
    sandbox.get("Gateway", &ours("cloudflare")).await;
    annotate("CloudflareDNS", "cloudflare", "cfgate.io/deletion-protection", Value::Null).await;

    sandbox.apply([fixture::secret(), fixture::access_policy()]).await.ok();
    sandbox.wait_until_ready("CloudflareAccessPolicy", "staff").await;
    let removal = remove(&sandbox).await;
    assert!(removal.ok().stdout.contains("have at Cloudflare: CloudflareAccessPolicy default/staff\n"), "{removal}");
    let account = &sandbox.account;
    assert!(account.tunnel_named("example-com").is_none() && account.apps().is_empty());
    assert_eq!((account.policies().len(), sandbox.zone.record_count()), (1, 0));
    assert!(account.tags() == ["cfgate"] && removal.stdout.contains("Access tag cfgate"), "{removal}");
    assert_eq!(sandbox.get("Secret", &ours("cloudflare")).await["metadata"]["finalizers"], Value::Null);
}

#[tokio::test]
async fn the_removal_leaves_a_login_that_another_tunnel_uses() {
    let sandbox = Sandbox::builder().quickstart().start().await;
    sandbox.wait_until_ready("CloudflareAccessPolicy", &ours("login")).await;
    sandbox.apply(fixture::standard()).await.ok();
    sandbox.apply(fixture::route().annotation("cfgate.io/access-policies", &ours("login"))).await.ok();
    sandbox.wait_for_reason("HTTPRoute", "web", "AccessProtected", "Protected").await;
    let removal = remove(&sandbox).await;
    assert!(removal.ok().stdout.contains("CloudflareAccessPolicy flaregate-system/login, "), "{removal}");
    let policy = sandbox.get("CloudflareAccessPolicy", &ours("login")).await;
    assert!(policy["metadata"]["deletionTimestamp"].is_null() && sandbox.account.tunnel_named("example-com").is_none());
}
