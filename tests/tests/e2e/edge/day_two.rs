//! What visitors notice of a new token or a new cluster: nothing. And what cloudflared makes of the added settings.

use std::cell::Cell;
use std::time::Duration;

use serde_json::json;

use super::*;

/// Counts rounds of requests, each of which must get its status.
#[derive(Default)]
struct Steady(Cell<usize>);

impl Steady {
    async fn during(&self, requests: &[(&Visitor, &str, u16)], work: impl Future<Output = ()>) {
        let asking = async {
            loop {
                for (visitor, url, status) in requests {
                    assert_eq!(visitor.status(url).await.unwrap(), *status, "{url} in round {}", self.0.get());
                }
                self.0.set(self.0.get() + 1);
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::select! {
            () = asking => {}
            () = async { work.await; self.some_rounds().await } => {}
        }
    }

    async fn some_rounds(&self) {
        let start = self.0.get();
        while self.0.get() < start + 20 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

#[tokio::test]
async fn a_rotation_and_its_rolling_restart_lose_no_request() {
    let RunningTunnel { sandbox, edge, visitor, connector: old } = &RunningTunnel::start(Mode::Quic).await;
    let (steady, token) = (Steady::default(), || sandbox.account.tunnel_named("t").unwrap().token());
    let (before, template) = (token(), sandbox.get("Deployment", CONNECTORS).await["spec"]["template"].take());
    let mut new = None;
    let rotation = async {
        sandbox.kubectl(&["annotate", "cft", "t", "cfgate.io/rotate-token=1"]).await.ok();
        sandbox.wait_for("Deployment", CONNECTORS, |deployment| deployment["spec"]["template"] != template).await;
        steady.some_rounds().await;
        new = Some(edge.run_pod(sandbox, CONNECTORS).await);
        assert!(old.stop().await.success());
    };
    steady.during(&[(visitor, APP, 200)], rotation).await;
    assert_ne!(token(), before);
    assert!(!sandbox.operator().log().contains(&token()));
}

#[tokio::test]
async fn a_rotation_waits_while_the_api_server_refuses_the_connectors() {
    let sandbox = Sandbox::builder().without_webhook().start().await;
    sandbox.apply(fixture::published()).await.ok();
    sandbox.wait_for("Deployment", CONNECTORS, |_| true).await;
    let token = || sandbox.account.tunnel_named("t").unwrap().token();
    let policy =
        "apiVersion: admissionregistration.k8s.io/v1\nmetadata: {name: small}\nkind: ValidatingAdmissionPolicy";
    let rule = "{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}";
    let limit = "validations: [{expression: object.spec.replicas < 3}]";
    let binding = "spec: {policyName: small, validationActions: [Deny]}";
    let policy = format!(
        "{policy}\nspec: {{matchConstraints: {{resourceRules: [{rule}]}}, {limit}}}\n---\n{policy}Binding\n{binding}"
    );
    sandbox.apply(policy).await.ok();
    eventually("the policy to be in force", async || {
        let patch = ["patch", "deployment", CONNECTORS, "--dry-run=server", "-p", r#"{"spec": {"replicas": 3}}"#];
        ensure!(!sandbox.kubectl(&patch).await.success);
        Ok(())
    })
    .await;
    let (before, refused) = (token(), fixture::tunnel().spec("{cloudflared: {replicas: 4}}"));
    sandbox.apply(refused.clone()).await.ok();
    sandbox.wait_for("CloudflareTunnel", "t", |it| it["status"].to_string().contains("cannot write Deployment")).await;
    sandbox.apply(refused.annotation("cfgate.io/rotate-token", "1").spec("{cloudflared: {replicas: 3}}")).await.ok();
    let is_seen = |it: &serde_json::Value| it["status"]["observedGeneration"] == it["metadata"]["generation"];
    sandbox.wait_for("CloudflareTunnel", "t", is_seen).await;
    assert_eq!(token(), before);
    sandbox.apply(fixture::tunnel().annotation("cfgate.io/rotate-token", "1")).await.ok();
    sandbox.wait_for("CloudflareTunnel", "t", |it| it["status"]["tokenRotation"] == "1").await;
    assert_ne!(token(), before);
}

#[tokio::test]
async fn the_proxy_follows_routes_while_a_pause_holds_its_tunnels_deletion_up() {
    let RunningTunnel { sandbox, visitor, .. } = &RunningTunnel::start(Mode::Proxied).await;
    sandbox.kubectl(&["annotate", "cft", "t", "cfgate.io/paused=true"]).await.ok();
    sandbox.kubectl(&["annotate", "cloudflaredns", "d", "cfgate.io/paused=true"]).await.ok();
    sandbox.delete("CloudflareTunnel", "t").await;
    sandbox.wait_for("CloudflareTunnel", "t", |it| it["status"].to_string().contains("the deletion waits")).await;
    answers(visitor, APP, 200).await;
    sandbox.delete("HTTPRoute", "web").await;
    answers(visitor, APP, 404).await;
}

#[tokio::test]
async fn pod_settings_pass_as_restricted_and_cloudflared_takes_every_origin_option() {
    let tunnel = fixture::tunnel().spec(
        "{cloudflared: {extraEnv: [{name: TUNNEL_LOGLEVEL, value: debug}, {name: GOMEMLIMIT, value: 100MiB}], \
           extraVolumes: [{name: extra, secret: {secretName: extra, optional: true}}, {name: scratch, emptyDir: {}}], \
           extraVolumeMounts: [{name: extra, mountPath: /etc/extra}], podSecurityContext: {runAsUser: 1000}, \
           securityContext: {readOnlyRootFilesystem: true}, dnsConfig: {options: [{name: ndots, value: '2'}]}, \
           dnsPolicy: ClusterFirst, hostAliases: [{ip: 192.0.2.1, hostnames: [legacy.internal]}]}, \
          originDefaults: {tlsTimeout: 5s, tcpKeepAlive: 1m, keepAliveTimeout: 2m, keepAliveConnections: 7, \
           matchSNItoHost: true, disableChunkedEncoding: true, noHappyEyeballs: true}}",
    );
    let route = fixture::route()
        .annotation("cfgate.io/origin-keep-alive-connections", "3")
        .annotation("cfgate.io/origin-no-happy-eyeballs", "false");
    let RunningTunnel { sandbox, visitor, connector, .. } = &RunningTunnel::with(tunnel, vec![route]).await;
    answers(visitor, APP, 200).await;
    assert!(connector.log().contains(" DBG "));

    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let answer = http.get(format!("http://{}/config", connector.forward(44483).await)).send().await.unwrap();
    let in_force: serde_json::Value = answer.json().await.unwrap();
    let expected = json!({
        "tlsTimeout": 5, "tcpKeepAlive": 60, "keepAliveTimeout": 120, "keepAliveConnections": 3,
        "matchSNItoHost": true, "disableChunkedEncoding": true, "noHappyEyeballs": false,
    });
    for (option, value) in expected.as_object().unwrap() {
        assert_eq!(&in_force["config"]["ingress"][0]["originRequest"][option], value, "{option} in {in_force}");
    }

    let pod = sandbox.get("Deployment", CONNECTORS).await["spec"]["template"]["spec"].take();
    let settings = [
        "/securityContext/runAsUser",
        "/containers/0/securityContext/readOnlyRootFilesystem",
        "/hostAliases/0/ip",
        "/dnsConfig/options/0/name",
        "/volumes/1/emptyDir",
    ];
    assert_eq!(json!(settings.map(|path| pod.pointer(path))), json!([1000, true, "192.0.2.1", "ndots", {}]));
    sandbox.apply(fixture::namespace("strict").label("pod-security.kubernetes.io/enforce", "restricted")).await.ok();
    let pod = Manifest(json!({"apiVersion": "v1", "kind": "Pod", "spec": pod})).name("pod").namespace("strict");
    sandbox.dry_run(pod).await.ok();
}

/// One test for both modes, since each holds two of the few clusters that may run at once.
#[tokio::test]
async fn a_move_to_another_cluster_loses_no_request_and_keeps_members_logged_in() {
    for mode in [Mode::Quic, Mode::Proxied] {
        Box::pin(move_between_clusters(mode)).await;
    }
}

async fn move_between_clusters(mode: Mode) {
    const WIKI: &str = "https://wiki.example.com";
    let wiki = fixture::route_for("wiki", "wiki.example.com").annotation("cfgate.io/access-policies", "staff");
    let routes = vec![fixture::route(), wiki];
    let RunningTunnel { sandbox: old, edge, visitor, connector } =
        &RunningTunnel::with(mode.tunnel(), [routes.clone(), vec![fixture::access_policy()]].concat()).await;
    old.wait_for_reason("HTTPRoute", "wiki", "AccessProtected", "Protected").await;
    let member = visitor.with_jwt(&edge.jwt(&old.account.app_covering("wiki.example.com", "/").unwrap().aud).await);
    answers(&member, WIKI, 200).await;
    answers(visitor, APP, 200).await;

    let named = [mode.tunnel(), fixture::dns(), fixture::access_policy()];
    let addresses = [("CloudflareTunnel", "t"), ("CloudflareDNS", "d"), ("CloudflareAccessPolicy", "staff")];
    let mut manifests =
        [vec![fixture::secret(), fixture::class(), fixture::gateway(), fixture::service()], routes].concat();
    for (manifest, (kind, name)) in named.into_iter().zip(addresses) {
        let former = old.get(kind, name).await["status"]["ownerId"].take();
        manifests.push(manifest.annotation("cfgate.io/adopt-from", former.as_str().unwrap()));
    }
    let api = format!("--cloudflare-api-url={}", old.cloudflare_url());
    let new = Sandbox::builder().operator_flag(&api).start().await;

    let (steady, mut pod) = (Steady::default(), None);
    let moving = async {
        new.apply(manifests).await.ok();
        edge.echo(&new, "web").await;
        new.wait_for_reason("HTTPRoute", "wiki", "AccessProtected", "Protected").await;
        new.wait_until_ready("CloudflareDNS", "d").await;
        pod = Some(edge.run_pod(&new, CONNECTORS).await);
        steady.some_rounds().await;

        // In either mode, the old cluster would have to write the document for this.
        let late = fixture::route_for("late", "late.example.org");
        old.apply(late.annotation("cfgate.io/access-required", "default/none")).await.ok();
        old.wait_for_reason("CloudflareTunnel", "t", "Ready", "TakenOver").await;
        steady.some_rounds().await;
        old.delete("CloudflareDNS", "d").await;
        old.wait_until_gone("CloudflareDNS", "d").await;
        old.delete("CloudflareTunnel", "t").await;
        old.wait_for("Deployment", CONNECTORS, |deployment| deployment["spec"]["replicas"] == 0).await;
        assert!(connector.stop().await.success());
        old.wait_until_gone("CloudflareTunnel", "t").await;
        old.delete("HTTPRoute", "wiki").await;
        old.delete("CloudflareAccessPolicy", "staff").await;
        old.wait_until_gone("CloudflareAccessPolicy", "staff").await;
    };
    steady.during(&[(visitor, APP, 200), (&member, WIKI, 200), (visitor, WIKI, 403)], moving).await;
    assert_eq!([old.account.tunnels().len(), old.account.apps().len(), old.account.policies().len()], [1; 3]);
    println!("{mode:?}: {} rounds, no request lost", steady.0.get());
}
