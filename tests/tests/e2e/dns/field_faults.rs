//! Faults that users of similar software have met. The simulation has each in more variations.

use flaregate_tests::cloudflare::Quirks;

use super::*;

const OWNERSHIP: &str = "_cfgate.app.example.com";

async fn publish(sandbox: &Sandbox, dns: Manifest) {
    sandbox.apply([crate::tunnel::published(), vec![dns]].concat()).await.ok();
    sandbox.wait_for(DNS, "d", |dns| dns["status"]["syncedRecords"] == 1).await;
}

async fn fails_with(sandbox: &Sandbox, name: &str, words: &str) {
    let has_them = |entry: &Value| entry["error"].as_str().is_some_and(|error| error.contains(words));
    sandbox
        .wait_for(DNS, name, |dns| dns["status"]["records"].as_array().is_some_and(|all| all.iter().any(has_them)))
        .await;
}

/// Restarts the operator, and gives the writes to records of its first pass over each object.
async fn writes_after_restart(sandbox: &Sandbox) -> usize {
    sandbox.operator().stop().await;
    sandbox.cloudflare.clear_calls();
    sandbox.operator().start().await;
    let objects = sandbox.list(DNS).await.len();
    eventually("the first passes", async || {
        let metrics = sandbox.operator().metrics().await;
        let is_judged = |line: &&str| line.starts_with("flaregate_resource_ready") && line.contains(DNS);
        ensure!(metrics.lines().filter(is_judged).count() == objects);
        Ok(())
    })
    .await;
    sandbox.cloudflare.count_writes("dns_records")
}

#[tokio::test]
async fn d2_d3_d7_d9_a_record_outlasts_trouble_around_it() {
    let sandbox = start().await;
    let cloudflare = &sandbox.cloudflare;
    cloudflare.when_writing("dns_records").once(Fault::Status(500));
    publish(&sandbox, fixture::dns().spec("defaults: {proxied: true, ttl: 300}")).await;
    let record = sandbox.zone.record("CNAME", APP).unwrap();
    assert_eq!((cloudflare.count_writes("dns_records"), record.ttl), (2, 1), "a failed write is tried again");

    sandbox.wait_for("Deployment", "t-cloudflared", |_| true).await;
    sandbox.set_ready_replicas("t-cloudflared", 0).await;
    sandbox.delete("Service", "web").await;
    crate::tunnel::serves(&sandbox, "app.example.com/", "http_status:500").await;
    sandbox.apply(fixture::route_for("outside", "app.example.org")).await.ok();
    fails_with(&sandbox, "d", "is in none of the listed zones").await;
    assert_eq!(writes_after_restart(&sandbox).await, 0);
    assert_eq!(sandbox.zone.record("CNAME", APP).as_ref(), Some(&record));

    sandbox.apply(fixture::dns().spec("defaults: {proxied: false, ttl: 300}")).await.ok();
    sandbox
        .wait_for(DNS, "d", |dns| dns["status"]["records"][0]["ttl"] == 300 && dns["status"]["syncedRecords"] == 1)
        .await;
    let updated = sandbox.zone.record("CNAME", APP).unwrap();
    assert_eq!((cloudflare.count_writes("dns_records"), updated.id, updated.ttl), (1, record.id, 300));

    sandbox.delete(DNS, "d").await;
    sandbox.wait_until_gone(DNS, "d").await;
    assert_eq!(sandbox.zone.records(), []);
}

#[tokio::test]
async fn d4_records_that_come_back_respelt_are_left_alone_and_cleaned_up() {
    let sandbox = start().await;
    sandbox.cloudflare.set_quirks(Quirks::AWKWARD);
    let spec = "{tunnelRef: null, cloudflare: {secretRef: {name: cloudflare}}, \
        externalTarget: {type: AAAA, value: '2001:DB8:0:0::1'}, \
        source: {gatewayRoutes: null, explicit: [{hostname: Bücher.example.com}]}}";
    publish(&sandbox, fixture::dns().spec(spec)).await;
    assert_eq!((writes_after_restart(&sandbox).await, sandbox.zone.record_count()), (0, 2));
    sandbox.delete(DNS, "d").await;
    sandbox.wait_until_gone(DNS, "d").await;
    assert_eq!(sandbox.zone.records(), []);
}

#[tokio::test]
async fn d5_the_first_to_want_a_hostname_keeps_it() {
    let sandbox = start().await;
    publish(&sandbox, fixture::dns()).await;
    let abroad = "11111111-1111-1111-1111-111111111111/22222222-2222-2222-2222-222222222222";
    let theirs = json!({"type": "CNAME", "name": "www.example.com", "content": "example.net"});
    sandbox.zone.create_record(Manifest(theirs).set("/comment", format!("cfgate/owner={abroad}")).0);
    let records = sandbox.zone.records();

    sandbox.apply([fixture::dns().name("second"), fixture::route_for("www", "www.example.com")]).await.ok();
    fails_with(&sandbox, "second", "belongs to CloudflareDNS default/d").await;
    fails_with(&sandbox, "d", abroad).await;
    assert_eq!((writes_after_restart(&sandbox).await, sandbox.zone.records()), (0, records));
}

#[tokio::test]
async fn d6_a_record_that_replaced_ours_survives_its_route() {
    let sandbox = start().await;
    publish(&sandbox, fixture::dns()).await;
    sandbox.zone.delete_record(&sandbox.zone.record("CNAME", APP).unwrap().id);
    let theirs = sandbox.zone.add_record("CNAME", APP, "elsewhere.example.net");
    sandbox.delete("HTTPRoute", "web").await;
    fails_with(&sandbox, "d", &format!("someone else's CNAME record {} is in its place", theirs.id)).await;
    assert_eq!(sandbox.zone.record("CNAME", APP), Some(theirs));
    assert!(sandbox.zone.record("TXT", OWNERSHIP).is_some());
}
