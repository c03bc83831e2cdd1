//! What visitors notice of a new token: nothing. And what cloudflared makes of the added settings.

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
