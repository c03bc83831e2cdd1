//! Whose records are touched: conflicts, adoption, and what cfgate leaves behind.

use std::time::Duration;

use flaregate_tests::sandbox::NAMESPACE;
use flaregate_tests::simulation::{for_each_seed, simulate};

use super::*;

const STRANGER: &str = "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa/bbbbbbbb-bbbb-bbbb-bbbb-bbbbbbbbbbbb";

fn cname(comment: &str) -> Value {
    json!({"type": "CNAME", "name": APP, "content": "theirs.example.net", "comment": comment})
}

fn txt_record(content: &str) -> Value {
    json!({"type": "TXT", "name": APP_OWNERSHIP, "content": content})
}

fn owner_id(simulation: &Simulation, name: &str) -> String {
    let uid = |kind, name| simulation.cluster.get(kind, name)["metadata"]["uid"].as_str().unwrap().to_owned();
    format!("{}/{}", uid("Namespace", NAMESPACE), uid(DNS, name))
}

#[test]
fn consent_to_adopt_takes_unmarked_records_only() {
    let address = json!({"type": "A", "name": APP, "content": "203.0.113.7"});
    for (theirs, cause) in [
        (cname(&format!("cfgate/owner={STRANGER}")), format!("cfgate.io/adopt-from: {STRANGER}")),
        (cname(&format!("was cfgate/owner={STRANGER}")), "names no single owner".to_owned()),
        (
            txt_record(&format!("heritage=cfgate,cfgate/owner={STRANGER},cfgate/resource=CloudflareDNS/a/b")),
            "CloudflareDNS a/b".to_owned(),
        ),
        (txt_record("managed by cfgate"), "names no single owner".to_owned()),
        (address, "adoption deletes nothing".to_owned()),
    ] {
        simulate(async |mut simulation| {
            let theirs = simulation.zone.create_record(theirs);
            let dns = fixture::dns().annotation("cfgate.io/adopt-existing", "true");
            publish_app(&mut simulation, dns.spec("ownership: {txtRecord: {enabled: false}}")).await;
            assert_not_ready(&simulation, "RecordSyncFailed", &[APP, &cause]);
            assert!(verdict(&simulation, "OwnershipVerified").1.contains(&cause));
            delete(&mut simulation, DNS, "d").await;
            assert_eq!((simulation.zone.records(), simulation.cluster.find(DNS, "d")), (vec![theirs], None));
        });
    }
}

#[test]
fn an_unmarked_record_is_adopted_in_place_once_that_is_asked_for() {
    simulate(async |mut simulation| {
        let theirs = simulation.zone.create_record(cname("managed by cfgate"));
        publish_app(&mut simulation, fixture::dns()).await;
        assert_not_ready(&simulation, "RecordSyncFailed", &["cfgate.io/adopt-hostnames"]);
        let adopting = fixture::dns().annotation("cfgate.io/adopt-existing", "true");
        apply(&mut simulation, [adopting.clone().spec("policy: create-only")]).await;
        assert_eq!(simulation.cloudflare.count_writes(""), 0);

        apply(&mut simulation, [adopting]).await;
        let ours = simulation.zone.record("CNAME", APP).unwrap();
        let comment = format!("cfgate/owner={}", owner_id(&simulation, "d"));
        assert_eq!((ours.id, &*ours.content, ours.comment), (theirs.id, TUNNEL, Some(comment)));
        assert_ready(&simulation);
    });
}

#[test]
fn a_rebuilt_cluster_reclaims_the_wanted_records_of_the_owner_that_it_names() {
    simulate(async |mut old| {
        publish_app(&mut old, fixture::dns()).await;
        apply(&mut old, [fixture::route_for("www", "www.example.com")]).await;
        let (former, before) = (owner_id(&old, "d"), old.zone.records());
        old.crash();

        let mut new = old.another_installation(2);
        publish_app(&mut new, fixture::dns()).await;
        assert_not_ready(&new, "RecordSyncFailed", &[&format!("cfgate.io/adopt-from: {former}")]);
        apply(&mut new, [fixture::dns().annotation("cfgate.io/adopt-from", &former)]).await;
        assert_ready(&new);
        for (before, after) in before.iter().zip(new.zone.records()) {
            let is_ours = format!("{} {:?}", after.content, after.comment).contains(&owner_id(&new, "d"));
            assert_eq!((&after.id, is_ours), (&before.id, after.name.ends_with(APP)));
        }
        delete(&mut new, DNS, "d").await;
        assert_eq!(names(&new.zone), ["TXT _cfgate.www.example.com", "CNAME www.example.com"]);
    });
}

#[test]
fn the_id_of_a_living_object_adopts_nothing() {
    simulate(async |mut simulation| {
        publish_app(&mut simulation, fixture::dns().name("holder")).await;
        let before = simulation.zone.records();
        let thief = fixture::dns().annotation("cfgate.io/adopt-from", &owner_id(&simulation, "holder"));
        apply(&mut simulation, [thief]).await;
        assert_not_ready(&simulation, "InvalidSpec", &["default/holder, which still exists"]);
        assert_eq!(simulation.zone.records(), before);
    });
}

#[test]
fn a_status_from_another_owner_or_prefix_stops_the_object() {
    simulate(async |mut simulation| {
        publish_app(&mut simulation, fixture::dns()).await;
        simulation.cluster.apply([fixture::dns().spec("ownership: {txtRecord: {prefix: _other}}")]);
        apply(&mut simulation, [fixture::route_for("www", "www.example.com")]).await;
        assert_not_ready(&simulation, "InvalidSpec", &["immutable", "_cfgate"]);

        simulation.cluster.patch_status(DNS, "d", json!({"ownerId": STRANGER}));
        delete(&mut simulation, DNS, "d").await;
        assert_not_ready(&simulation, "CleanupBlocked", &["status.ownerId"]);
        assert_eq!(simulation.zone.record_count(), 2);

        simulation.cluster.patch_status(DNS, "d", json!({"ownerId": owner_id(&simulation, "d")}));
        simulation.settle().await;
        assert_eq!((simulation.zone.record_count(), simulation.cluster.find(DNS, "d")), (0, None));
    });
}

#[test]
fn what_cfgate_leaves_is_taken_over_without_a_write() {
    simulate(async |mut simulation| {
        prepare(&mut simulation);
        simulation.cluster.apply([vec![fixture::dns()], many_routes(0..3)].concat());
        let (owner, zone) = (owner_id(&simulation, "d"), simulation.zone.clone());
        let comments =
            ["cfgate/owner=O,op=AAAAAAAAAA", "heritage=cfgate,cfgate/owner=O", "cfgate/owner=O,op=BBBBBBBBBB"];
        let mut entries = Vec::new();
        for (index, comment) in comments.iter().enumerate() {
            let name = format!("h{index}.example.com");
            let text = format!("heritage=cfgate,cfgate/owner={owner},cfgate/resource=CloudflareDNS/default/d");
            zone.create_record(json!({"type": "TXT", "name": format!("_cfgate.{name}"), "content": text}));
            let comment = comment.replace('O', &owner);
            let record = zone.create_record(
                json!({"type": "CNAME", "name": name, "content": TUNNEL, "proxied": true, "comment": comment}),
            );
            entries.push(json!({"hostname": name, "type": "CNAME", "target": TUNNEL, "proxied": true, "status": "Synced", "recordId": record.id}));
        }
        // One entry is older than zone ids, one has an intent that changed nothing, and one write was never recorded.
        entries[1]["zoneId"] = zone.id.clone().into();
        let intent = |hostname, operation| json!({"zoneId": zone.id, "hostname": hostname, "type": "CNAME", "operationId": operation});
        let mut intents = [intent("h1.example.com", "CCCCCCCCCC"), intent("h2.example.com", "BBBBBBBBBB")];
        intents[0]["previousRecordId"] = entries[1]["recordId"].clone();
        simulation.cluster.patch_status(
            DNS,
            "d",
            json!({"ownerId": owner, "records": entries[..2], "pendingWrites": intents}),
        );

        simulation.settle().await;
        assert_eq!((simulation.cloudflare.count_writes(""), counts(&simulation)), (0, [3, 0, 0]));
        assert_eq!(status(&simulation, "d")["pendingWrites"], Value::Null);
    });
}

#[test]
fn d5_the_first_to_want_a_hostname_keeps_it_and_nothing_flaps() {
    simulate(async |mut first| {
        publish_app(&mut first, fixture::dns().name("first")).await;
        let mut second = first.another_installation(2);
        apply(&mut first, [fixture::dns()]).await;
        publish_app(&mut second, fixture::dns()).await;
        let versions = (first.cluster.version(), second.cluster.version());
        tokio::join!(first.run_for(Duration::from_secs(900)), second.run_for(Duration::from_secs(900)));

        for simulation in [&first, &second] {
            assert_not_ready(
                simulation,
                "RecordSyncFailed",
                &["CloudflareDNS default/first", &owner_id(&first, "first")],
            );
        }
        assert_eq!((first.cluster.version(), second.cluster.version()), versions);
        assert_eq!(first.cloudflare.count_writes(""), 1);
    });
}

#[test]
fn of_two_objects_that_want_one_address_record_at_once_only_one_gets_it() {
    for_each_seed(0..30, async |mut simulation| {
        simulation.cluster.apply([external("A", "203.0.113.2").name("other")]);
        publish_app(&mut simulation, external("A", "203.0.113.1")).await;
        assert_eq!(names(&simulation.zone), ["TXT _cfgate.app.example.com", "A app.example.com"]);
    });
}

#[test]
fn d6_a_record_that_replaced_ours_survives_and_is_reported() {
    for has_our_comment in [false, true] {
        simulate(async |mut simulation| {
            publish_app(&mut simulation, fixture::dns()).await;
            let ours = simulation.zone.record("CNAME", APP).unwrap();
            simulation.zone.delete_record(&ours.id);
            let theirs =
                simulation.zone.create_record(cname(&ours.comment.filter(|_| has_our_comment).unwrap_or_default()));
            delete(&mut simulation, "HTTPRoute", "web").await;
            assert_not_ready(&simulation, "RecordSyncFailed", &[APP, &theirs.id]);
            delete(&mut simulation, DNS, "d").await;
            assert_not_ready(&simulation, "CleanupBlocked", &[&theirs.id, "orphan"]);
            assert_eq!((simulation.zone.record_count(), simulation.cloudflare.count_writes("")), (2, 1));

            // The message's two ways out: their record goes, or our TXT record does.
            let txt_record = simulation.zone.record("TXT", APP_OWNERSHIP).unwrap();
            simulation.zone.delete_record(if has_our_comment { &theirs.id } else { &txt_record.id });
            simulation.settle().await;
            assert_eq!(simulation.zone.records(), Vec::from_iter((!has_our_comment).then_some(theirs)));
            assert_eq!(simulation.cluster.find(DNS, "d"), None);
        });
    }
}
