//! Two operators and one Lease: a leader that stops, is killed, is paused or is cut off.

use anyhow::{Context, ensure};
use flaregate_tests::cloudflare::{BASE_PATH, Fault};
use flaregate_tests::sandbox::{Component, NAMESPACE, Relay, Sandbox, eventually, fixture};
use http::Method;

use crate::tunnel::{WEB, published, serves};

struct Pair {
    standby: Component,
    /// The first leader's ways to the API server and to Cloudflare, and the standby's to Cloudflare.
    to_kubernetes: Relay,
    to_cloudflare: Relay,
    standby_to_cloudflare: Relay,
    sandbox: Sandbox,
}

impl Pair {
    async fn start() -> Self {
        let builder = Sandbox::builder().without_webhook().without_operator().operator_flag("--resync-interval=0s");
        let sandbox = builder.operator_flag("--cloudflare-request-timeout=20s").start().await;
        let (leader, standby) = (sandbox.operator(), sandbox.another_operator());
        let relay = async |operator: &Component| {
            let relay = Relay::to(sandbox.cloudflare_address()).await;
            operator.set_flag(&format!("--cloudflare-api-url=http://{}{BASE_PATH}", relay.address()));
            relay
        };
        let (to_cloudflare, standby_to_cloudflare) = (relay(leader).await, relay(&standby).await);

        // Replicas share a kubeconfig, and read it only when they start.
        let to_kubernetes = Relay::to(sandbox.api_server_address()).await;
        let direct = std::fs::read_to_string(leader.kubeconfig()).unwrap();
        let relayed = direct.replace(&sandbox.api_server_address().to_string(), &to_kubernetes.address().to_string());
        std::fs::write(leader.kubeconfig(), relayed).unwrap();
        leader.start().await;
        std::fs::write(leader.kubeconfig(), direct).unwrap();

        sandbox.apply(published()).await.ok();
        serves(&sandbox, "app.example.com/", WEB).await;
        standby.start().await;
        Self { standby, to_kubernetes, to_cloudflare, standby_to_cloudflare, sandbox }
    }

    async fn wait_until_led_by(&self, operator: &Component) {
        eventually("the Lease to change hands", async || {
            let lease = self.sandbox.get("Lease", &format!("{NAMESPACE}/cfgate.io")).await;
            let holder = lease["spec"]["holderIdentity"].as_str().context("nobody holds it")?;
            ensure!(holder.starts_with(operator.pod_name()), "{holder} holds it");
            Ok(())
        })
        .await;
    }

    async fn publish(&self, name: &str) {
        self.sandbox.apply(fixture::route_for(name, &format!("{name}.example.com"))).await.ok();
        serves(&self.sandbox, &format!("{name}.example.com/"), WEB).await;
    }
}

#[tokio::test]
async fn a_standby_is_silent_until_the_leader_stops_or_is_killed() {
    let pair = Pair::start().await;
    let first = pair.sandbox.operator();
    pair.publish("before").await;
    assert_eq!(pair.standby_to_cloudflare.sent(), 0);

    assert!(first.stop().await.success());
    let lease = pair.sandbox.get("Lease", &format!("{NAMESPACE}/cfgate.io")).await;
    assert!(!lease["spec"]["holderIdentity"].as_str().unwrap_or_default().starts_with(first.pod_name()), "{lease}");
    pair.publish("handed-over").await;

    first.start().await;
    pair.standby.kill().await;
    pair.publish("seized").await;
    pair.wait_until_led_by(first).await;
    assert_eq!(pair.sandbox.account.tunnels().len(), 1);
}

#[tokio::test]
async fn a_leader_that_was_paused_in_the_middle_of_a_pass_sends_nothing_more() {
    let pair = Pair::start().await;
    let (sandbox, leader) = (&pair.sandbox, pair.sandbox.operator());
    // The pass goes on from this answer to more calls, unless the fence stops it.
    let held = sandbox.cloudflare.when(Method::GET, "cfd_tunnel").once(Fault::HoldAnswer);
    sandbox.apply(fixture::tunnel().spec("{fallbackTarget: 'http_status:418'}")).await.ok();
    held.hit().await;
    leader.pause();
    held.release();
    let sent = pair.to_cloudflare.sent();

    pair.wait_until_led_by(&pair.standby).await;
    pair.publish("meanwhile").await;
    leader.resume();
    assert_eq!(leader.wait_for_exit().await.code(), Some(1));
    assert_eq!(pair.to_cloudflare.sent(), sent);
    serves(sandbox, "unknown.example.com/", "http_status:418").await;
}

#[tokio::test]
async fn a_partitioned_leader_gives_up_and_its_successor_repairs_what_was_in_flight() {
    let pair = Pair::start().await;
    let sandbox = &pair.sandbox;
    let in_flight = sandbox.cloudflare.when(Method::PUT, "configurations").once(Fault::HoldRequest);
    sandbox.apply(fixture::route_for("revoked", "revoked.example.com")).await.ok();
    in_flight.hit().await;
    pair.to_kubernetes.cut();
    sandbox.delete("HTTPRoute", "revoked").await;

    assert_eq!(sandbox.operator().wait_for_exit().await.code(), Some(1));
    pair.publish("successor").await;
    in_flight.release();
    eventually("the stale write to land", async || {
        let tunnel = sandbox.account.tunnel_named("t").context("there is no tunnel")?;
        ensure!(tunnel.history().any(|document| document.to_string().contains("revoked")));
        Ok(())
    })
    .await;
    serves(sandbox, "revoked.example.com/", "http_status:404").await;
    serves(sandbox, "successor.example.com/", WEB).await;
}
