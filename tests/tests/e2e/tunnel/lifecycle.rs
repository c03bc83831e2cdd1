//! Creating, claiming, repairing and deleting the tunnel at Cloudflare.

use std::time::Duration;

use anyhow::ensure;
use flaregate_tests::cloudflare::{Fault, Token};
use flaregate_tests::sandbox::{
    ACCOUNT_ID, ACCOUNT_NAME, API_TOKEN, Manifest, NAMESPACE, Sandbox, consistently, eventually, fixture,
};
use http::Method;
use serde_json::{Value, json};

use super::{CONNECTORS, TUNNEL, WEB, full_pass, published, remote, serves, start};

async fn claims(sandbox: &Sandbox) -> Vec<Value> {
    let is_claim = |map: &Value| map["metadata"]["name"].as_str().unwrap().starts_with("cfgate-tunnel-");
    sandbox.list("ConfigMap").await.into_iter().filter(is_claim).collect()
}

async fn fails_saying(sandbox: &Sandbox, name: &str, condition: &str, text: &str) {
    let says = |found: &Value| found["status"] == "False" && found["message"].as_str().unwrap().contains(text);
    sandbox
        .wait_for(TUNNEL, name, |tunnel| flaregate_tests::sandbox::condition(tunnel, condition).is_some_and(says))
        .await;
}

#[tokio::test]
async fn a_tunnel_is_created_claimed_left_alone_and_deleted_after_its_connectors() {
    let sandbox = Sandbox::start().await;
    let token = sandbox.account.add_token(Token::account_owned().unprefixed());
    let secret = fixture::secret().set("/stringData/CLOUDFLARE_API_TOKEN", format!("{token}\r\n"));
    sandbox.apply([published(), vec![secret]].concat().split_off(1)).await.ok();
    serves(&sandbox, "app.example.com/", WEB).await;
    sandbox.wait_for_reason(TUNNEL, "t", "Ready", "DeploymentNotReady").await;
    sandbox.roll_out(CONNECTORS).await;
    sandbox.wait_for_reason(TUNNEL, "t", "Ready", "TunnelOperational").await;

    let tunnel = remote(&sandbox, "t").await;
    let stored = sandbox.wait_for(TUNNEL, "t", |stored| stored["status"]["connectedRouteCount"] == 1).await;
    let status = &stored["status"];
    assert_eq!((&status["tunnelId"], &status["tunnelDomain"]), (&json!(tunnel.id), &json!(tunnel.domain())));
    assert_eq!((&status["accountId"], &status["readyReplicas"]), (&json!(ACCOUNT_ID), &json!(2)));
    let [claim] = claims(&sandbox).await.try_into().unwrap();
    assert_eq!((&claim["metadata"]["namespace"], &claim["immutable"]), (&json!(NAMESPACE), &json!(true)));
    assert_eq!(
        (&claim["data"]["ownerUID"], &claim["data"]["tunnelID"]),
        (&stored["metadata"]["uid"], &json!(tunnel.id))
    );

    // A restart checks everything and writes nothing.
    let versions = async || {
        let mut versions = Vec::new();
        for (kind, name) in
            [("Deployment", CONNECTORS), ("Secret", "t-tunnel-token"), ("Gateway", "gw"), ("HTTPRoute", "web")]
        {
            versions.push(sandbox.get(kind, name).await["metadata"]["resourceVersion"].clone());
        }
        versions
    };
    let before = versions().await;
    sandbox.cloudflare.clear_calls();
    sandbox.operator().restart().await;
    full_pass(&sandbox).await;
    assert!(sandbox.cloudflare.count_calls("configurations") > 0);
    assert_eq!((sandbox.cloudflare.count_writes(""), versions().await), (0, before));

    // Between full passes, a change of routes costs one write, after a read of whose document it is.
    sandbox.cloudflare.clear_calls();
    sandbox.apply(fixture::route_for("second", "second.example.com")).await.ok();
    serves(&sandbox, "second.example.com/", WEB).await;
    assert_eq!((sandbox.cloudflare.calls().len(), sandbox.cloudflare.count_writes("configurations")), (2, 1));

    let labels = &sandbox.get("Deployment", CONNECTORS).await["spec"]["template"]["metadata"]["labels"];
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: connector}, spec: {containers: [{name: c, image: c}]}}";
    sandbox.apply(Manifest::parse("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")).await.ok();
    sandbox.apply(Manifest::parse(pod).merge(json!({"metadata": {"labels": labels}}))).await.ok();
    let connector = sandbox.account.connect(&tunnel.id);
    sandbox.delete(TUNNEL, "t").await;
    fails_saying(&sandbox, "t", "Ready", "connector pods to stop: connector").await;
    assert_eq!(sandbox.get("Deployment", CONNECTORS).await["spec"]["replicas"], 0);
    assert_eq!(sandbox.account.tunnels().len(), 1);

    sandbox.account.lose_connector(&tunnel.id, &connector);
    sandbox.delete("Pod", "connector").await;
    sandbox.wait_until_gone(TUNNEL, "t").await;
    assert!(sandbox.account.tunnels().is_empty() && claims(&sandbox).await.is_empty());
    assert!(
        sandbox.find("Secret", "t-tunnel-token").await.is_none()
            && sandbox.find("Secret", "cloudflare").await.is_some()
    );

    let written = format!("{} {:?} {stored}", sandbox.operator().log(), sandbox.list("Event").await);
    assert!(!written.contains(&token) && !written.contains(&tunnel.token()));
}

#[tokio::test]
async fn a_crash_between_creating_and_claiming_recovers_by_itself() {
    let sandbox = start().await;
    sandbox.apply(fixture::secret()).await.ok();
    let crash_while_creating = async |name: &str| {
        let held = sandbox.cloudflare.when(Method::POST, "cfd_tunnel").once(Fault::HoldAnswer);
        sandbox.apply(fixture::tunnel_named(name)).await.ok();
        held.hit().await;
        sandbox.operator().kill().await;
        remote(&sandbox, name).await
    };

    let created = crash_while_creating("t").await;
    sandbox.patch(TUNNEL, "t", json!({"spec": {"tunnel": {"name": "renamed-meanwhile"}}})).await;
    sandbox.operator().start().await;
    sandbox.wait_for(TUNNEL, "t", |stored| stored["status"]["tunnelId"] == created.id).await;

    crash_while_creating("short-lived").await;
    sandbox.delete(TUNNEL, "short-lived").await;
    sandbox.operator().start().await;
    sandbox.wait_until_gone(TUNNEL, "short-lived").await;
    assert_eq!((sandbox.account.tunnels().len(), claims(&sandbox).await.len()), (1, 1));
}

#[tokio::test]
async fn a_strangers_tunnel_needs_consent_and_a_claimed_one_is_never_taken() {
    let sandbox = start().await;
    let existing = sandbox.account.add_tunnel("t");
    sandbox.apply(vec![fixture::secret(), fixture::tunnel().name("passer-by").spec("{tunnel: {name: t}}")]).await.ok();
    fails_saying(&sandbox, "passer-by", "TunnelReady", "cfgate.io/adopt-existing").await;
    sandbox.delete(TUNNEL, "passer-by").await;
    sandbox.wait_until_gone(TUNNEL, "passer-by").await;
    assert_eq!(sandbox.cloudflare.count_writes(""), 0);

    let adopting = fixture::tunnel().annotation("cfgate.io/adopt-existing", "true");
    sandbox
        .apply(adopting.clone().spec(&format!("{{cloudflare: {{accountId: null, accountName: {ACCOUNT_NAME}}}}}")))
        .await
        .ok();
    sandbox.wait_for(TUNNEL, "t", |stored| stored["status"]["tunnelId"] == existing.id).await;
    sandbox.apply(adopting.name("rival")).await.ok();
    fails_saying(&sandbox, "rival", "TunnelReady", "claimed by CloudflareTunnel default/t").await;
    sandbox.delete(TUNNEL, "rival").await;
    sandbox.wait_until_gone(TUNNEL, "rival").await;

    // A misspelt policy must not be read as consent to delete.
    let policy = |value: &str| json!({"metadata": {"annotations": {"cfgate.io/deletion-policy": value}}});
    sandbox.patch(TUNNEL, "t", policy("orphaned")).await;
    sandbox.delete(TUNNEL, "t").await;
    fails_saying(&sandbox, "t", "Ready", "\"orphaned\" is not a value").await;
    sandbox.patch(TUNNEL, "t", policy("orphan")).await;
    sandbox.wait_until_gone(TUNNEL, "t").await;
    assert_eq!((sandbox.account.tunnels().len(), claims(&sandbox).await.len()), (1, 1));
}

#[tokio::test]
async fn credentials_that_come_and_go_are_reported_and_never_strand_a_deletion() {
    let sandbox = start().await;
    let tunnel = |name| fixture::tunnel_named(name).spec("{cloudflare: {secretRef: {namespace: vault}}}");
    let with_fallback = tunnel("spare").spec("{fallbackCredentialsRef: {name: fallback}}");
    sandbox
        .apply(vec![fixture::namespace("vault"), fixture::secret().name("fallback"), tunnel("t"), with_fallback])
        .await
        .ok();
    fails_saying(&sandbox, "t", "CredentialsValid", "kind: ReferenceGrant").await;
    sandbox.apply(fixture::grant((TUNNEL, "default"), ("Secret", "vault"))).await.ok();
    fails_saying(&sandbox, "t", "CredentialsValid", "Secret vault/cloudflare does not exist").await;
    let secret = fixture::secret().namespace("vault");
    sandbox.apply(secret.clone().set("/stringData/CLOUDFLARE_API_TOKEN", API_TOKEN.replace('0', "1"))).await.ok();
    fails_saying(&sandbox, "t", "CredentialsValid", "Cloudflare refused").await;
    sandbox.apply(secret.clone()).await.ok();
    for name in ["t", "spare"] {
        sandbox.wait_for_condition(TUNNEL, name, "ConfigurationSynced", "True").await;
    }

    sandbox.delete("Secret", "vault/cloudflare").await;
    sandbox.wait_until_gone("Secret", "vault/cloudflare").await;
    sandbox.delete(TUNNEL, "t").await;
    sandbox.delete(TUNNEL, "spare").await;
    sandbox.wait_until_gone(TUNNEL, "spare").await;
    sandbox.wait_for_event(TUNNEL, "t", "CleanupFailed").await;
    assert_eq!(sandbox.get("Deployment", CONNECTORS).await["spec"]["replicas"], 2);
    sandbox.apply(secret).await.ok();
    sandbox.wait_until_gone(TUNNEL, "t").await;
    assert!(sandbox.account.tunnels().is_empty());
}

#[tokio::test]
async fn t7_drift_is_repaired_and_a_deleted_tunnel_is_replaced_everywhere() {
    let builder = Sandbox::builder().without_webhook().operator_flag("--resync-interval=1s");
    let sandbox = builder.operator_flag("--full-resync-interval=2s").start().await;
    sandbox.apply(fixture::standard()).await.ok();
    serves(&sandbox, "app.example.com/", WEB).await;
    let first = remote(&sandbox, "t").await;
    sandbox.account.set_tunnel_document(&first.id, json!({"ingress": [{"service": "http://elsewhere"}]}));
    serves(&sandbox, "app.example.com/", WEB).await;

    // A failed read is no proof that the tunnel is gone.
    let outage = sandbox.cloudflare.when_calling("cfd_tunnel").always(Fault::Status(403));
    sandbox.wait_for_condition(TUNNEL, "t", "TunnelReady", "False").await;
    consistently(Duration::from_secs(1), "the id to stay", async || {
        ensure!(sandbox.get(TUNNEL, "t").await["status"]["tunnelId"] == first.id);
        Ok(())
    })
    .await;
    outage.clear();

    let pods = sandbox.get("Deployment", CONNECTORS).await["spec"]["template"].clone();
    sandbox.account.delete_tunnel(&first.id);
    let second = remote(&sandbox, "t").await;
    sandbox.wait_for_event(TUNNEL, "t", "TunnelReplaced").await;
    serves(&sandbox, "app.example.com/", WEB).await;
    sandbox.wait_for("Gateway", "gw", |gateway| gateway["status"]["addresses"][0]["value"] == second.domain()).await;
    sandbox.wait_for("Deployment", CONNECTORS, |deployment| deployment["spec"]["template"] != pods).await;
    let token = k8s_openapi::ByteString(second.token().into_bytes());
    assert_eq!(sandbox.get("Secret", "t-tunnel-token").await["data"]["token"], json!(token));
    eventually("the CNAME to follow", async || {
        let record = sandbox.zone.record("CNAME", "app.example.com");
        ensure!(record.as_ref().is_some_and(|record| record.content == second.domain()), "it is {record:?}");
        Ok(())
    })
    .await;
    let [claim] = claims(&sandbox).await.try_into().unwrap();
    assert_eq!(claim["data"]["tunnelID"], second.id);
}
