//! CloudflareDNS through the built operator: what needs a real process, real watches or a real schema.

mod field_faults;

use std::time::Duration;

use anyhow::{Context, ensure};
use flaregate_shared::Kind;
use flaregate_tests::cloudflare::{Fault, Plan};
use flaregate_tests::sandbox::{Manifest, Sandbox, consistently, eventually, fixture};
use serde_json::{Value, json};

const DNS: &str = "CloudflareDNS";
const APP: &str = "app.example.com";

/// With no resync, to show that changes wake the operator; with no Lease, so that it works at once after a kill.
async fn start() -> Sandbox {
    let builder = Sandbox::builder().without_webhook().operator_flag("--resync-interval=0s");
    builder.operator_flag("--leader-elect=false").start().await
}

async fn holds_records(sandbox: &Sandbox, count: usize) {
    eventually(&format!("{count} records"), async || {
        ensure!(sandbox.zone.record_count() == count, "there are {}", sandbox.zone.record_count());
        Ok(())
    })
    .await;
}

/// Routes with as many hostnames each as Gateway API allows.
fn routes_for(hostnames: &[String]) -> Vec<Manifest> {
    let route = |(index, names): (usize, &[String])| {
        fixture::route_for(&format!("r{index}"), APP).set("/spec/hostnames", names)
    };
    hostnames.chunks(16).enumerate().map(route).collect()
}

#[tokio::test]
async fn d8_a_published_route_is_cleaned_up_with_the_fallback_after_tunnel_and_secret_are_gone() {
    let sandbox = Sandbox::start().await;
    sandbox.apply(fixture::standard()).await.ok();
    let status = sandbox.wait_for(DNS, "d", |dns| dns["status"]["syncedRecords"] == 1).await["status"].take();
    let (record, tunnel) = (sandbox.zone.record("CNAME", APP).unwrap(), sandbox.account.tunnel_named("t").unwrap());
    assert_eq!(record.content, format!("{}.cfargotunnel.com", tunnel.id));
    assert_eq!(status["records"][0]["recordId"], record.id);
    assert!(
        sandbox
            .zone
            .record("TXT", "_cfgate.app.example.com")
            .unwrap()
            .content
            .contains(status["ownerId"].as_str().unwrap())
    );
    sandbox.wait_until_ready(DNS, "d").await;
    sandbox.wait_for_event(DNS, "d", "RecordsChanged").await;
    let metrics = sandbox.operator().metrics().await;
    assert!(
        metrics.contains(r#"flaregate_dns_records{resource_namespace="default",name="d",state="synced"} 1"#),
        "{metrics}"
    );

    let fallback = "fallbackCredentialsRef: {name: spare}";
    sandbox.apply([fixture::secret().name("spare"), fixture::tunnel().spec(fallback)]).await.ok();
    sandbox.delete("Secret", "cloudflare").await;
    sandbox.wait_until_gone("Secret", "cloudflare").await;
    sandbox.delete("CloudflareTunnel", "t").await;
    sandbox.wait_until_gone("CloudflareTunnel", "t").await;
    sandbox.delete(DNS, "d").await;
    let held = sandbox.wait_for_event(DNS, "d", "CleanupFailed").await;
    assert!(held["message"].as_str().unwrap().contains("Secret default/cloudflare does not exist"), "{held}");
    assert_eq!(sandbox.zone.record_count(), 2);

    sandbox.apply(fixture::dns().spec(fallback)).await.ok();
    sandbox.wait_until_gone(DNS, "d").await;
    assert_eq!(sandbox.zone.records(), []);
}

#[tokio::test]
async fn a_namespace_that_is_deleted_keeps_its_secret_until_nothing_is_left_at_cloudflare() {
    let sandbox = Sandbox::start().await;
    let own = [fixture::secret(), fixture::tunnel(), fixture::gateway(), fixture::dns(), fixture::service()];
    let own = own.into_iter().chain([fixture::route().set("/spec/parentRefs/0/namespace", "edge")]);
    let own = Vec::from_iter(own.map(|object| object.namespace("edge")));
    sandbox.apply([vec![fixture::namespace("edge"), fixture::class()], own.clone()].concat()).await.ok();
    holds_records(&sandbox, 2).await;
    sandbox.wait_for("Secret", "edge/cloudflare", |secret| secret["metadata"]["finalizers"].is_array()).await;

    // The operator is down for the deletion, and finds all of it at once.
    sandbox.operator().kill().await;
    sandbox.kubectl(&["delete", "namespace", "edge", "--wait=false"]).await.ok();
    sandbox.kubectl_with(&["delete", "--wait=false", "--ignore-not-found", "-f", "-"], own).await.ok();
    sandbox.operator().restart().await;
    for (kind, name) in [("Secret", "edge/cloudflare"), (DNS, "edge/d"), ("CloudflareTunnel", "edge/t")] {
        sandbox.wait_until_gone(kind, name).await;
    }
    assert_eq!((sandbox.zone.record_count(), sandbox.account.tunnels().len()), (0, 0));
}

#[tokio::test]
async fn a_write_in_flight_at_kill_9_is_neither_lost_nor_doubled() {
    let sandbox = start().await;
    let (operator, cloudflare) = (sandbox.operator(), &sandbox.cloudflare);
    sandbox.account.add_zone("example.org", Plan::Free);

    // It lands, and by the restart the spec no longer has its zone: only the intent leads there.
    let unanswered = cloudflare.when_writing("dns_records").once(Fault::HoldAnswer);
    sandbox.apply(fixture::standard()).await.ok();
    unanswered.hit().await;
    operator.kill().await;
    let intent = sandbox.get(DNS, "d").await["status"]["pendingWrites"][0].take();
    assert!(
        sandbox.zone.record("CNAME", APP).unwrap().comment.unwrap().ends_with(intent["operationId"].as_str().unwrap())
    );
    sandbox.apply(fixture::dns().spec("zones: [{name: example.org}]")).await.ok();
    operator.start().await;
    holds_records(&sandbox, 0).await;

    // It lands only after the next process has read the zone and sent the same.
    let late = cloudflare.when_writing("dns_records").once(Fault::HoldRequest);
    sandbox.apply(fixture::dns()).await.ok();
    late.hit().await;
    operator.kill().await;
    let second = cloudflare.when_writing("dns_records").once(Fault::HoldRequest);
    operator.start().await;
    second.hit().await;
    late.release();
    second.release();
    let ready = sandbox.wait_for(DNS, "d", |dns| dns["status"]["syncedRecords"] == 1).await;
    assert_eq!(ready["status"]["records"][0]["recordId"], sandbox.zone.record("CNAME", APP).unwrap().id);
    assert_eq!((sandbox.zone.record_count(), &ready["status"]["pendingWrites"]), (2, &Value::Null));

    // The cleanup's own batch lands, and nobody hears of it.
    let deletion = cloudflare.when_writing("dns_records").once(Fault::HoldAnswer);
    sandbox.delete(DNS, "d").await;
    deletion.hit().await;
    operator.kill().await;
    cloudflare.clear_calls();
    operator.start().await;
    sandbox.wait_until_gone(DNS, "d").await;
    assert_eq!((sandbox.zone.record_count(), cloudflare.count_writes("dns_records")), (0, 0));
}

#[tokio::test]
async fn d1_a_restart_that_cannot_list_one_kind_changes_nothing() {
    let sandbox = start().await;
    let (operator, cloudflare) = (sandbox.operator(), &sandbox.cloudflare);
    let hostnames: Vec<String> = (0..20).map(|index| format!("h{index}.example.com")).collect();
    sandbox.apply([fixture::platform(), vec![fixture::service()], routes_for(&hostnames)].concat()).await.ok();
    sandbox.wait_for(DNS, "d", |dns| dns["status"]["syncedRecords"] == 20).await;
    crate::tunnel::serves(&sandbox, "h0.example.com/", crate::tunnel::WEB).await;
    crate::tunnel::serves(&sandbox, "h19.example.com/", crate::tunnel::WEB).await;
    operator.stop().await;
    cloudflare.clear_calls();

    let roles = sandbox.list("ClusterRole").await;
    let role =
        roles.iter().find(|role| role["metadata"]["labels"]["app.kubernetes.io/component"] == "operator").unwrap();
    let name = role["metadata"]["name"].as_str().unwrap();
    for kind in Kind::WATCHED.into_iter().filter(|kind| !kind.is_optional()) {
        let plural = kind.resource().plural;
        let mut rules = role["rules"].as_array().unwrap().clone();
        rules.iter_mut().for_each(|rule| rule["resources"].as_array_mut().unwrap().retain(|other| *other != plural));
        rules.retain(|rule| rule["resources"] != json!([]));
        sandbox.patch("ClusterRole", name, json!({"rules": rules})).await;
        let kubeconfig = format!("--kubeconfig={}", operator.kubeconfig().display());
        eventually("the right to be revoked", async || {
            ensure!(!sandbox.kubectl(&[&kubeconfig, "auth", "can-i", "list", &plural, "-A"]).await.success);
            Ok(())
        })
        .await;

        let logged = operator.log().len();
        operator.spawn();
        let refusal = format!("cannot list resource \\\"{plural}\\\"");
        eventually("the list to fail", async || operator.log()[logged..].find(&refusal).context("it has not")).await;
        consistently(Duration::from_millis(700), "the operator to wait", async || {
            ensure!(
                !operator.is_ready().await && cloudflare.calls().is_empty(),
                "without {kind}: {:?}",
                cloudflare.calls()
            );
            Ok(())
        })
        .await;
        if Some(&kind) != Kind::WATCHED.last() {
            operator.kill().await;
        }
    }

    // The last list has only lagged.
    sandbox.patch("ClusterRole", name, json!({"rules": role["rules"]})).await;
    for resource in ["dns_records", "configurations"] {
        eventually("the first passes", async || cloudflare.calls_to(resource).pop().context("no call yet")).await;
    }
    operator.stop().await;
    assert_eq!((cloudflare.count_writes(""), sandbox.zone.record_count()), (0, 40));
}

#[tokio::test]
async fn the_api_server_takes_the_status_of_a_thousand_of_the_longest_names() {
    let sandbox = start().await;
    let labels = ["a".repeat(63), "b".repeat(63), "c".repeat(63), "d".repeat(32)].join(".");
    let hostnames: Vec<String> = (1000..2001).map(|index| format!("h{index}.{labels}.example.com")).collect();
    let target = json!({"type": "CNAME", "value": format!("{}.{labels}.example.net", "t".repeat(16))});
    let spec =
        json!({"tunnelRef": null, "externalTarget": target, "cloudflare": {"secretRef": {"name": "cloudflare"}}});
    sandbox.apply([crate::tunnel::published(), routes_for(&hostnames)].concat()).await.ok();
    sandbox.delete("HTTPRoute", "web").await;

    // The largest status there is: every entry has an error and an intent.
    sandbox.zone.set_record_quota(0);
    sandbox.apply(fixture::dns().merge(json!({"spec": spec}))).await.ok();
    let status = sandbox.wait_for(DNS, "d", |dns| dns["status"]["failedRecords"] == 1001).await["status"].take();
    assert_eq!(["records", "pendingWrites"].map(|list| status[list].as_array().unwrap().len()), [1000, 1000]);
    assert!(status["records"][0]["error"].as_str().unwrap().contains("record quota"));

    sandbox.zone.set_plan(Plan::Pro);
    let status = sandbox.wait_for(DNS, "d", |dns| dns["status"]["syncedRecords"] == 1000).await["status"].take();
    assert_eq!((&status["failedRecords"], sandbox.zone.record_count()), (&json!(1), 2000));
    sandbox.delete(DNS, "d").await;
    sandbox.wait_until_gone(DNS, "d").await;
    assert_eq!(sandbox.zone.record_count(), 0);
}
