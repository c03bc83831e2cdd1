//! The token Secret, the Deployment and the disruption budget.

use flaregate_tests::sandbox::{Manifest, Sandbox, eventually, fixture};
use serde_json::{Value, json};

use super::{CONNECTORS, TUNNEL, WEB, full_pass, published, remote, serves, start};

async fn template(sandbox: &Sandbox) -> Value {
    sandbox.wait_for("Deployment", CONNECTORS, |_| true).await["spec"]["template"].clone()
}

fn ca_secret(pem: &str) -> Manifest {
    fixture::secret().name("ca").merge(json!({"stringData": {"CLOUDFLARE_API_TOKEN": null, "chain.pem": pem}}))
}

#[tokio::test]
async fn every_setting_reaches_pods_that_restricted_pod_security_admits() {
    let sandbox = start().await;
    sandbox.apply(published()).await.ok();
    let plain = template(&sandbox).await;
    let container = &plain["spec"]["containers"][0];
    assert_eq!(container["args"], json!(["tunnel", "--no-autoupdate", "--metrics", "0.0.0.0:44483", "run"]));
    assert_eq!(container["env"][0]["valueFrom"]["secretKeyRef"], json!({"name": "t-tunnel-token", "key": "token"}));
    assert_eq!(container["resources"]["limits"], json!({"cpu": "500m", "memory": "256Mi"}));
    assert_eq!(plain["spec"]["topologySpreadConstraints"][0]["topologyKey"], "kubernetes.io/hostname");
    let budget = sandbox.wait_for("PodDisruptionBudget", CONNECTORS, |_| true).await;
    assert_eq!(
        budget["spec"]["selector"]["matchLabels"],
        json!({"app.kubernetes.io/name": "cloudflared", "app.kubernetes.io/instance": "t"})
    );

    let tuned = fixture::tunnel().spec(
        r#"
        cloudflared:
          replicas: 3
          image: registry.example/cloudflared:1
          imagePullPolicy: Never
          protocol: http2
          resources: {requests: {cpu: "0.5"}, limits: {cpu: 1}}
          nodeSelector: {edge: ""}
          tolerations: [{key: edge, effect: NoSchedule}]
          podAnnotations: {note: kept}
          podLabels: {team: edge}
          extraArgs: [--loglevel, debug]
          metrics: {enabled: false, port: 2000}
          affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}}
          priorityClassName: system-cluster-critical
          imagePullSecrets: [{name: registry}]
        originDefaults: {connectTimeout: 2m, noTLSVerify: true, http2Origin: true, caPoolSecretRef: {name: ca, key: chain.pem}}
        fallbackTarget: http://fallback:8080
        "#,
    );
    sandbox.apply(tuned).await.ok();
    // Without its CA the Deployment waits, but the document does not, and names no file that the pods lack.
    sandbox.wait_for_reason(TUNNEL, "t", "CloudflaredDeployed", "DeploymentError").await;
    serves(&sandbox, "unknown.example.com/", "http://fallback:8080").await;
    let origin = async || remote(&sandbox, "t").await.document().unwrap()["originRequest"].clone();
    assert_eq!(origin().await, json!({"connectTimeout": 120, "noTLSVerify": true, "http2Origin": true}));
    assert_eq!(template(&sandbox).await, plain);

    sandbox.apply(ca_secret(&sandbox.authority().pem().replace('\n', "\r\n"))).await.ok();
    sandbox.wait_for_reason(TUNNEL, "t", "CloudflaredDeployed", "DeploymentNotReady").await;
    eventually("the document to name the CA", async || {
        anyhow::ensure!(origin().await["caPool"] == "/etc/cfgate/origin-ca-pool/ca.pem");
        Ok(())
    })
    .await;
    let mut pod = template(&sandbox).await;
    for varying in ["cfgate.io/tunnel-token-revision", "cfgate.io/origin-ca-revision"] {
        pod["metadata"]["annotations"].as_object_mut().unwrap().remove(varying).unwrap();
    }
    // Older API servers print it as null.
    pod["metadata"].as_object_mut().unwrap().retain(|field, _| field != "creationTimestamp");
    insta::assert_snapshot!(serde_saphyr::to_string(&pod).unwrap());

    let namespace = fixture::namespace("strict").label("pod-security.kubernetes.io/enforce", "restricted");
    let account =
        Manifest::parse("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: strict}}");
    sandbox.apply(vec![namespace, account]).await.ok();
    sandbox
        .dry_run(Manifest(pod).merge(json!({"apiVersion": "v1", "kind": "Pod"})).name("p").namespace("strict"))
        .await
        .ok();

    sandbox.apply(fixture::tunnel()).await.ok();
    sandbox.wait_for("Deployment", CONNECTORS, |deployment| deployment["spec"]["template"] == plain).await;
}

#[tokio::test]
async fn t6_pods_restart_for_a_new_token_or_ca_and_a_platforms_additions_stay() {
    let sandbox = start().await;
    let tunnel = fixture::tunnel().spec("{originDefaults: {caPoolSecretRef: {name: ca, key: chain.pem}}}");
    sandbox.apply(vec![fixture::secret(), ca_secret(&sandbox.authority().pem()), tunnel]).await.ok();
    sandbox.wait_for_condition(TUNNEL, "t", "ConfigurationSynced", "True").await;

    let containers =
        json!([{"name": "cloudflared", "resources": {"requests": {"cpu": "250m"}}}, {"name": "mesh", "image": "mesh"}]);
    let patch_pods = async |containers: Value| {
        let patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
        sandbox.kubectl(&["patch", "deployment", CONNECTORS, "--patch", &patch.to_string()]).await.ok();
    };
    patch_pods(containers).await;
    let tuned = sandbox.get("Deployment", CONNECTORS).await;
    sandbox.patch("Secret", "t-tunnel-token", json!({"metadata": {"labels": {"backup": "yes"}}})).await;
    sandbox.patch("Secret", "ca", json!({"stringData": {"unrelated": "key"}})).await;
    full_pass(&sandbox).await;
    full_pass(&sandbox).await;
    assert_eq!(sandbox.get("Deployment", CONNECTORS).await, tuned);

    patch_pods(json!([{"name": "cloudflared", "image": "tampered"}])).await;
    sandbox
        .wait_for("Deployment", CONNECTORS, |deployment| deployment["spec"]["template"] == tuned["spec"]["template"])
        .await;

    let changes = async |annotation: &str| {
        let revision =
            |deployment: &Value| deployment["spec"]["template"]["metadata"]["annotations"][annotation].clone();
        sandbox.wait_for("Deployment", CONNECTORS, |deployment| revision(deployment) != revision(&tuned)).await;
    };
    sandbox.apply(ca_secret(&flaregate_tests::sandbox::Authority::new().unwrap().pem())).await.ok();
    changes("cfgate.io/origin-ca-revision").await;
    sandbox.account.rotate_tunnel_secret(&remote(&sandbox, "t").await.id);
    full_pass(&sandbox).await;
    changes("cfgate.io/tunnel-token-revision").await;
}

#[tokio::test]
async fn objects_that_are_not_ours_are_never_overwritten_and_long_names_fit() {
    let sandbox = start().await;
    sandbox.apply(fixture::secret().name("t-tunnel-token")).await.ok();
    let theirs = sandbox.get("Secret", "t-tunnel-token").await;
    let budget = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: mine}, spec: {minAvailable: 1, selector: {matchLabels: {app.kubernetes.io/instance: t}}}}";
    sandbox.apply([published(), vec![Manifest::parse(budget)]].concat()).await.ok();
    let refusal = sandbox.wait_for_reason(TUNNEL, "t", "CloudflaredDeployed", "DeploymentError").await;
    assert!(refusal["message"].as_str().unwrap().contains("Secret default/t-tunnel-token exists"), "{refusal}");
    serves(&sandbox, "app.example.com/", WEB).await;
    assert_eq!(sandbox.get("Secret", "t-tunnel-token").await, theirs);

    sandbox.delete("Secret", "t-tunnel-token").await;
    sandbox.wait_for_reason(TUNNEL, "t", "CloudflaredDeployed", "DeploymentNotReady").await;
    assert!(sandbox.find("PodDisruptionBudget", CONNECTORS).await.is_none(), "two budgets would block every eviction");

    let long = "long-".repeat(50) + "one";
    sandbox.apply(fixture::tunnel_named("long").name(&long)).await.ok();
    sandbox.wait_for_reason(TUNNEL, &long, "CloudflaredDeployed", "DeploymentNotReady").await;
    sandbox.delete(TUNNEL, &long).await;
    sandbox.wait_until_gone(TUNNEL, &long).await;
    assert!(sandbox.account.tunnel_named("long").is_none());
}
