//! Clusters with an older Gateway API, with less of it, or with a CRD that comes or goes.

use std::time::Duration;

use anyhow::{Context, ensure};
use flaregate_tests::sandbox::{Cluster, Manifest, NAMESPACE, Sandbox, consistently, eventually, fixture};
use serde_json::{Value, json};

use crate::tunnel::{WEB, serves};

const CRD: &str = "CustomResourceDefinition";
const GROUP: &str = "gateway.networking.k8s.io";

async fn stopped() -> Sandbox {
    Sandbox::builder().without_operator().with_webhook_down().start().await
}

/// Waits until the API server and a new kubectl agree that it serves the resource, or that it does not.
async fn until_served(cluster: &Cluster, plural: &str, is_served: bool) {
    eventually("discovery to follow", async || {
        let served = cluster.kubectl(&["api-resources", "-o", "name"]).await.into_result()?;
        ensure!(served.lines().any(|name| name == format!("{plural}.{GROUP}")) == is_served);
        Ok(())
    })
    .await;
}

/// Returns the CRD, ready to be created again.
async fn uninstall(cluster: &Cluster, plural: &str) -> Value {
    let name = format!("{plural}.{GROUP}");
    let mut crd = cluster.get(CRD, &name).await;
    let approval = &crd["metadata"]["annotations"]["api-approved.kubernetes.io"];
    crd["metadata"] = json!({"name": name, "annotations": {"api-approved.kubernetes.io": approval}});
    cluster.kubectl(&["delete", "crd", &name]).await.ok();
    until_served(cluster, plural, false).await;
    crd
}

async fn install_at(cluster: &Cluster, mut crd: Value, version: &str) {
    let mut only = crd["spec"]["versions"][0].take();
    json_patch::merge(&mut only, &json!({"name": version, "storage": true}));
    json_patch::merge(&mut crd, &json!({"spec": {"versions": [only]}, "status": null}));
    let plural = crd["spec"]["names"]["plural"].as_str().unwrap().to_owned();
    cluster.kubectl_with(&["create", "-f", "-"], Manifest(crd)).await.ok();
    until_served(cluster, &plural, true).await;
}

/// Upstream's 1.2 from the folder `OLDEST_GATEWAY_API_CRDS`, or else today's CRDs without what 1.2 lacks.
async fn downgrade(cluster: &Cluster) {
    for plural in ["listenersets", "grpcroutes", "tcproutes", "backendtlspolicies"] {
        uninstall(cluster, plural).await;
    }
    for plural in ["gatewayclasses", "gateways", "httproutes", "referencegrants"] {
        let mut crd = uninstall(cluster, plural).await;
        if let Ok(folder) = std::env::var("OLDEST_GATEWAY_API_CRDS") {
            cluster.kubectl(&["create", "-f", &format!("{folder}/{GROUP}_{plural}.yaml")]).await.ok();
            until_served(cluster, plural, true).await;
            continue;
        }
        if let Some(status) = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/status/properties") {
            json_patch::merge(status, &json!({"supportedFeatures": null, "attachedListenerSets": null}));
        }
        install_at(cluster, crd, if plural == "referencegrants" { "v1beta1" } else { "v1" }).await;
    }
}

#[tokio::test]
async fn gateway_api_1_2_without_its_optional_kinds_is_enough() {
    let sandbox = stopped().await;
    let tcp = sandbox.get(CRD, &format!("tcproutes.{GROUP}")).await["spec"].take();
    downgrade(&sandbox).await;
    tokio::join!(sandbox.operator().start(), sandbox.webhook().start());
    let planes = fixture::plane_class(&sandbox.account.add_tunnel("shared").id);
    let more = [fixture::namespace("team"), fixture::service().namespace("team"), fixture::access_policy()];
    sandbox.apply([fixture::standard(), planes, more.into()].concat()).await.ok();
    sandbox.apply([fixture::shared_gateway().name("shared"), fixture::tcp_gateway()]).await.ok();
    sandbox.wait_for_condition("HTTPRoute", "web", "Accepted", "True").await;
    sandbox.wait_for_condition("Gateway", "shared", "Accepted", "True").await;

    let across = fixture::route().set("/spec/rules/0/backendRefs/0/namespace", "team");
    let refusal = sandbox.apply(across.clone()).await.to_string();
    let grant = &refusal[refusal.find(&format!("apiVersion: {GROUP}/v1beta1\n")).expect(&refusal)..];
    sandbox.apply(Vec::from_iter(grant.lines().take(10)).join("\n")).await.ok();
    sandbox.apply(across).await.ok();
    serves(&sandbox, "app.example.com/", "http://web.team.svc.cluster.local:80").await;

    // Until 1.6, TCPRoute was experimental.
    let metadata =
        json!({"name": format!("tcproutes.{GROUP}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": CRD, "metadata": metadata, "spec": tcp});
    install_at(&sandbox, crd, "v1alpha2").await;
    let route = fixture::tcp_route("db", "db.example.com").set("/apiVersion", format!("{GROUP}/v1alpha2"));
    sandbox.apply(route.clone()).await.warned_with(&["open to anyone"]);
    sandbox.apply(route.annotation("cfgate.io/access-policies", "staff")).await.ok();
    eventually("the route to be protected", async || {
        let status = sandbox.kubectl(&["get", "tcproute", "db", "-o", "jsonpath={.status}"]).await.into_result()?;
        ensure!(status.contains(r#""reason":"Protected""#), "{status}");
        Ok(())
    })
    .await;
    serves(&sandbox, "db.example.com/", "tcp://web.default.svc.cluster.local:80").await;
    let application = sandbox.list("CloudflareAccessApplication").await.remove(0);
    assert_eq!(application["metadata"]["ownerReferences"][0]["apiVersion"], format!("{GROUP}/v1alpha2"));

    sandbox.operator().restart().await;
    let class = sandbox.wait_for_condition("GatewayClass", "planes", "Accepted", "True").await;
    assert_eq!(class["status"]["supportedFeatures"], Value::Null);
}

#[tokio::test]
async fn nothing_is_deleted_with_a_crd() {
    let sandbox = Sandbox::builder().without_webhook().start().await;
    let more = [fixture::tcp_gateway(), fixture::tcp_route("db", "db.example.com")];
    sandbox.apply([fixture::standard(), more.into()].concat()).await.ok();
    let has_records = async |count: usize| (sandbox.zone.record_count() == count).then_some(()).context("it has not");
    eventually("the zone to have both hosts", async || has_records(4).await).await;
    serves(&sandbox, "db.example.com/", "tcp://web.default.svc.cluster.local:80").await;

    sandbox.cloudflare.clear_calls();
    let is_untouched = async || {
        ensure!(sandbox.cloudflare.count_writes("") == 0, "{:?}", sandbox.cloudflare.writes_to(""));
        Ok(())
    };
    let tcp = uninstall(&sandbox, "tcproutes").await;
    consistently(Duration::from_secs(3), "Cloudflare to be left alone", is_untouched).await;
    let record = format!("{NAMESPACE}/flaregate-uninstalled-tcproutes");
    sandbox.wait_for("ConfigMap", &record, |it| it.to_string().contains("db.example.com")).await;
    sandbox.operator().restart().await;
    eventually("a new look at the zone", async || {
        sandbox.cloudflare.calls().iter().any(|call| call.path.contains("dns_records")).then_some(()).context("none")
    })
    .await;
    consistently(Duration::from_secs(3), "a restart to change nothing", is_untouched).await;

    // A CRD that is back says which objects there are.
    install_at(&sandbox, tcp, "v1").await;
    eventually("the zone to lose the TCP host", async || has_records(2).await).await;
    serves(&sandbox, "db.example.com/", "http_status:404").await;
    sandbox.wait_until_gone("ConfigMap", &record).await;

    sandbox.cloudflare.clear_calls();
    uninstall(&sandbox, "httproutes").await;
    for name in ["cloudflaretunnels.cfgate.io", "cloudflarednses.cfgate.io"] {
        sandbox.kubectl(&["delete", "crd", name, "--timeout=100s"]).await.ok();
        consistently(Duration::from_secs(3), "Cloudflare to be left alone", is_untouched).await;
    }
    serves(&sandbox, "app.example.com/", WEB).await;
}

/// The sandbox has no garbage collector, so the test deletes what one would.
#[tokio::test]
async fn what_is_collected_after_a_crd_is_not_made_again_and_its_login_stays() {
    let sandbox = Sandbox::builder().without_webhook().start().await;
    let planes = fixture::plane_class(&sandbox.account.add_tunnel("shared").id);
    let protected = fixture::route().annotation("cfgate.io/access-policies", "staff");
    let more = [fixture::service(), fixture::access_policy(), protected, fixture::shared_gateway().name("shared")];
    sandbox.apply([fixture::platform(), planes, more.into()].concat()).await.ok();
    serves(&sandbox, "app.example.com/", WEB).await;
    let plane = "flaregate-system/flaregate-proxy-main";
    sandbox.wait_for("Deployment", plane, |_| true).await;
    sandbox.wait_for("GatewayClass", "planes", |class| class["metadata"]["finalizers"].is_array()).await;

    sandbox.cloudflare.clear_calls();
    uninstall(&sandbox, "httproutes").await;
    sandbox.kubectl(&["delete", "cloudflareaccessapplications", "--all", "--timeout=100s"]).await.ok();
    sandbox.kubectl(&["delete", "crd", "gatewayclassconfigs.cf.k8s.lex.la", "--timeout=100s"]).await.ok();
    sandbox.delete("Deployment", plane).await;
    consistently(Duration::from_secs(3), "nothing to be made again, or deleted at Cloudflare", async || {
        ensure!(sandbox.list("CloudflareAccessApplication").await.is_empty(), "there is an application");
        ensure!(sandbox.find("Deployment", plane).await.is_none(), "there is a plane");
        ensure!(sandbox.cloudflare.count_writes("access") == 0, "{:?}", sandbox.cloudflare.writes_to("access"));
        Ok(())
    })
    .await;

    // In the order of upstream's file, so the class is still in use when its deletion begins.
    let classes = format!("gatewayclasses.{GROUP}");
    sandbox.kubectl(&["delete", "crd", &classes, "--wait=false"]).await.ok();
    sandbox.wait_for("GatewayClass", "planes", |class| class["metadata"]["deletionTimestamp"].is_string()).await;
    uninstall(&sandbox, "gateways").await;
    until_served(&sandbox, "gatewayclasses", false).await;
}

#[tokio::test]
async fn a_deletion_that_began_before_the_crds_is_finished() {
    let sandbox = Sandbox::builder().without_webhook().start().await;
    sandbox.apply(fixture::standard()).await.ok();
    eventually("the zone to have the host", async || (sandbox.zone.record_count() == 2).then_some(()).context("no"))
        .await;
    sandbox.operator().stop().await;
    sandbox.kubectl(&["delete", "cloudflaredns", "d", "--wait=false"]).await.ok();
    // Kubernetes gives these times in seconds.
    tokio::time::sleep(Duration::from_secs(1)).await;
    sandbox.kubectl(&["delete", "crd", "cloudflarednses.cfgate.io", "--wait=false"]).await.ok();
    sandbox.operator().start().await;
    eventually("the records to go", async || (sandbox.zone.record_count() == 0).then_some(()).context("they stay"))
        .await;
}

#[tokio::test]
async fn the_operator_the_webhook_and_the_chart_say_what_is_missing() {
    let sandbox = stopped().await;
    let without_secret = json!({"webhook": {"tls": {"existingSecret": "", "caBundle": ""}}});
    sandbox.upgrade(without_secret).await.refused_with(&["cert-manager is not installed", "kubectl apply"]);
    uninstall(&sandbox, "referencegrants").await;
    let complaint = ["the cluster does not serve ReferenceGrant", "kubectl apply --server-side"];
    for component in [sandbox.operator(), sandbox.webhook()] {
        component.spawn();
        assert_eq!(component.wait_for_exit().await.code(), Some(1));
        assert!(complaint.iter().all(|part| component.log().contains(part)), "{}", component.log());
    }
    sandbox.upgrade(json!({})).await.refused_with(&complaint);
    sandbox.upgrade(json!({"checkPrerequisites": false})).await.ok();

    uninstall(&sandbox, "httproutes").await;
    let operator = sandbox.operator();
    operator.spawn();
    assert_eq!(operator.wait_for_exit().await.code(), Some(1));
    let complaint = "Gateway API is not installed: the cluster does not serve HTTPRoute";
    assert!(operator.log().contains(complaint), "{}", operator.log());
}

#[tokio::test]
async fn on_openshift_no_pod_fixes_its_user() {
    let sandbox = Sandbox::builder().without_webhook().start().await;
    let class = fixture::plane_class(&sandbox.account.add_tunnel("shared").id);
    let more = [fixture::shared_gateway(), fixture::secret(), fixture::tunnel().spec("{proxy: {}}")];
    sandbox.apply([class, more.into()].concat()).await.ok();
    let plane = "flaregate-system/flaregate-proxy-main";
    sandbox.wait_for("Deployment", plane, |it| it["spec"].to_string().contains("runAsUser")).await;

    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, \
        metadata: {name: constraints.security.openshift.io}, spec: {group: security.openshift.io, scope: Cluster, \
        names: {kind: Constraint, plural: constraints}, \
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}";
    sandbox.apply(Manifest::parse(crd)).await.ok();
    eventually("the group to be served", async || sandbox.kubectl(&["get", "constraints"]).await.into_result()).await;
    sandbox.operator().restart().await;
    sandbox.wait_for("Deployment", "t-cloudflared", |_| true).await;
    eventually("no Deployment to name a user", async || {
        let all = sandbox.list("Deployment").await;
        ensure!(all.len() == 3 && all.iter().all(|it| !it["spec"].to_string().contains("runAsUser")));
        Ok(())
    })
    .await;
}
