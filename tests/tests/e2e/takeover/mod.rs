//! The operator and the chart, started on an installation of cfgate.

pub mod cfgate;

use std::time::Duration;

use anyhow::ensure;
use flaregate_tests::sandbox::{Cluster, RELEASE, Sandbox, condition, consistently, eventually, fixture, repository};
use serde_json::{Value, json};

use self::cfgate::Cfgate;
use crate::inspect::run;
use crate::tunnel::WEB;

const CONNECTORS: &str = "t-cloudflared";
const OBJECTS: [(&str, &str); 5] = [
    ("CloudflareAccessApplication", "app"),
    ("CloudflareAccessPolicy", "staff"),
    ("CloudflareAccessPolicy", "robots"),
    ("CloudflareDNS", "d"),
    ("CloudflareTunnel", "t"),
];

/// The changes that `plan` lists, if it finds no problem.
async fn planned(sandbox: &Sandbox) -> Vec<Value> {
    let plan: Value = serde_json::from_str(&run(sandbox, &["plan", "-o", "json"], "").await.ok().stdout).unwrap();
    let all = |field: &str| -> Vec<Value> {
        let objects = plan["objects"].as_array().unwrap().iter();
        objects.filter_map(|object| object[field].as_array()).flatten().cloned().collect()
    };
    assert!(all("problems").is_empty(), "{plan:#}");
    all("changes")
}

/// Every Secret and claim, with its version. The API token's has its content instead, since it gains a finalizer.
async fn secrets_and_claims(sandbox: &Sandbox) -> Vec<Value> {
    let mut all = [sandbox.list("Secret").await, sandbox.list("ConfigMap").await].concat();
    all.retain(|object| object["metadata"]["namespace"] != "kube-system");
    let state = |object: &Value| match &object["metadata"]["name"] {
        name if name == "cloudflare" => json!([name, object["data"]]),
        name => json!([name, object["metadata"]["resourceVersion"]]),
    };
    all.iter().map(state).collect()
}

#[tokio::test]
async fn an_installation_is_taken_over_in_place_with_one_restart_and_no_gap() {
    let sandbox = Sandbox::builder().without_webhook().without_operator().start().await;
    let cfgate = Cfgate::install(&sandbox).await;
    let (tunnel, before) = (sandbox.account.tunnels().remove(0), secrets_and_claims(&sandbox).await);
    let changes = planned(&sandbox).await;
    assert!(changes.iter().all(|change| change["kind"] == "configuration"), "{changes:#?}");

    sandbox.cloudflare.clear_calls();
    let cfgate_leads = async {
        loop {
            cfgate.renew_lease().await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    let operator_stands_by = async {
        sandbox.operator().start().await;
        consistently(Duration::from_secs(3), "silence while cfgate leads", async || {
            ensure!(sandbox.cloudflare.calls().is_empty(), "{:?}", sandbox.cloudflare.calls());
            Ok(())
        })
        .await;
    };
    tokio::select! {
        () = cfgate_leads => {}
        () = operator_stands_by => {}
    }

    sandbox.wait_for("Deployment", CONNECTORS, |live| live["metadata"]["generation"] != 1).await;
    sandbox.roll_out(CONNECTORS).await;
    for (kind, name) in OBJECTS {
        let is_ours_and_ready = |ready: &Value| ready["status"] == "True" && ready["message"] != "by cfgate";
        sandbox.wait_for(kind, name, |object| condition(object, "Ready").is_some_and(is_ours_and_ready)).await;
    }
    sandbox.wait_for("CloudflareDNS", "d", |dns| dns["status"]["pendingWrites"][0].is_null()).await;
    assert_eq!(planned(&sandbox).await, [Value::Null; 0]);

    let writes = sandbox.cloudflare.writes_to("");
    let own_document = format!("{}/configurations", tunnel.id);
    assert!(writes.len() <= 1 && writes.iter().all(|write| write.path.ends_with(&own_document)), "{writes:#?}");
    for document in sandbox.account.tunnel(&tunnel.id).unwrap().history() {
        let first = &document["ingress"][0];
        assert!(first["hostname"] == "app.example.com" && first["service"] == WEB, "{document:#}");
    }
    assert_eq!(secrets_and_claims(&sandbox).await, before);
    assert_eq!(sandbox.get("Deployment", CONNECTORS).await["metadata"]["generation"], 2);

    // What cfgate made is now the operator's to change and to remove.
    sandbox.patch("CloudflareTunnel", "t", json!({"spec": {"cloudflared": {"nodeSelector": null}}})).await;
    sandbox.wait_for("Deployment", CONNECTORS, |live| live["spec"]["template"]["spec"]["nodeSelector"].is_null()).await;
    for (kind, name) in OBJECTS {
        sandbox.delete(kind, name).await;
        sandbox.wait_until_gone(kind, name).await;
    }
    let account = &sandbox.account;
    assert!(account.tunnels().is_empty() && account.apps().is_empty() && account.service_tokens().is_empty());
    assert_eq!(sandbox.zone.record_count(), 0);
}

#[tokio::test]
async fn plan_shows_the_records_that_the_documented_defaults_would_proxy() {
    let sandbox = Sandbox::builder().without_webhook().without_operator().start().await;
    Cfgate::install(&sandbox).await;
    sandbox.patch("CloudflareDNS", "d", json!({"spec": {"defaults": null}})).await;
    for record in sandbox.zone.records().iter().filter(|record| record.kind == "CNAME") {
        sandbox.zone.edit_record(&record.id, json!({"proxied": false}));
    }
    let to_records = async || planned(&sandbox).await.iter().filter(|change| change["kind"] != "configuration").count();
    assert_eq!(to_records().await, 4);

    sandbox.patch("CloudflareDNS", "d", json!({"spec": {"defaults": {"proxied": false}}})).await;
    assert_eq!(to_records().await, 0);
}

#[tokio::test]
async fn the_chart_takes_over_the_crds_that_cfgates_release_left() {
    let cluster = Cluster::empty().await;
    // cfgate's chart has its CRDs as kept templates, and Helm 3 installed them without server-side apply.
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": "v1alpha1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema});
    let name = "cloudflaretunnels.cfgate.io";
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": name, "annotations": {"helm.sh/resource-policy": "keep"}},
        "spec": {
            "group": "cfgate.io", "scope": "Namespaced", "versions": [version],
            "names": {"kind": "CloudflareTunnel", "plural": "cloudflaretunnels"},
        },
    });
    let folder = cluster.folder().join("cfgate");
    std::fs::create_dir_all(folder.join("templates")).unwrap();
    std::fs::write(folder.join("Chart.yaml"), "{apiVersion: v2, name: cfgate, version: 1.10.0}").unwrap();
    std::fs::write(folder.join("templates/crds.yaml"), format!("{crd:#}")).unwrap();
    let helm = async |args: &[&str]| cluster.helm(&[args, &["--namespace", "cfgate-system"]].concat()).await;
    helm(&["install", "cfgate", folder.to_str().unwrap(), "--create-namespace", "--server-side=false"]).await.ok();
    eventually("the CRD to be served", async || cluster.apply(fixture::tunnel()).await.into_result()).await;
    let before = cluster.patch_status("CloudflareTunnel", "t", json!({"tunnelId": "kept"})).await;
    helm(&["uninstall", "cfgate"]).await.ok();

    let chart = repository("charts/flaregate");
    let install = ["install", RELEASE, chart.to_str().unwrap(), "--set=webhook.enabled=false,checkPrerequisites=false"];
    helm(&install).await.refused_with(&["invalid ownership metadata"]);
    helm(&[&install[..], &["--take-ownership", "--force-conflicts"]].concat()).await.ok();

    let crd = cluster.get("CustomResourceDefinition", name).await;
    assert_eq!(crd["metadata"]["annotations"]["meta.helm.sh/release-name"], RELEASE);
    assert!(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].is_object());
    let after = cluster.get("CloudflareTunnel", "t").await;
    assert_eq!((&after["metadata"]["uid"], &after["status"]["tunnelId"]), (&before["metadata"]["uid"], &json!("kept")));
    helm(&[&["upgrade"], &install[1..]].concat()).await.ok();

    helm(&["uninstall", RELEASE]).await.ok();
    helm(&["install", "cfgate", folder.to_str().unwrap(), "--take-ownership", "--force-conflicts"]).await.ok();
    assert_eq!(cluster.get("CloudflareTunnel", "t").await["metadata"]["uid"], before["metadata"]["uid"]);
}
