//! Which records an object gets, and when they go.

use flaregate_tests::simulation::simulate;

use super::*;

#[test]
fn a_route_gets_a_marked_record_and_a_claim_until_it_is_deleted() {
    simulate(async |mut simulation| {
        simulation.cluster.apply(fixture::standard());
        simulation.settle().await;
        assert_ready(&simulation);

        let (status, record) = (status(&simulation, "d"), simulation.zone.record("CNAME", APP).unwrap());
        let owner = status["ownerId"].as_str().unwrap();
        assert_eq!(simulation.cluster.get("CloudflareTunnel", "t")["status"]["tunnelDomain"], record.content);
        assert!(record.proxied && record.comment.unwrap().starts_with(&format!("cfgate/owner={owner},op=")));
        assert_eq!(
            simulation.zone.record("TXT", APP_CLAIM).unwrap().content,
            format!("heritage=cfgate,cfgate/owner={owner},cfgate/resource=CloudflareDNS/default/d")
        );
        let entry = json!({
            "hostname": APP, "type": "CNAME", "target": record.content, "proxied": true, "ttl": 1,
            "status": "Synced", "recordId": record.id, "zoneId": simulation.zone.id,
        });
        assert_eq!((&status["records"], &status["pendingWrites"]), (&json!([entry]), &Value::Null));
        assert_eq!((&status["resolvedTarget"], &status["ownershipPrefix"]), (&entry["target"], &json!("_cfgate")));
        for type_ in ["CredentialsValid", "ZonesResolved", "RecordsSynced", "OwnershipVerified"] {
            assert_eq!(verdict(&simulation, type_).0, type_);
        }

        delete(&mut simulation, "HTTPRoute", "web").await;
        assert_eq!(names(&simulation.zone), [""; 0]);
        assert_ready(&simulation);
    });
}

#[test]
fn a_change_of_type_replaces_the_record_in_one_batch_and_keeps_the_claim() {
    simulate(async |mut simulation| {
        publish_app(&mut simulation, fixture::dns()).await;
        assert_eq!(simulation.zone.record("CNAME", APP).unwrap().content, TUNNEL);
        let claim = simulation.zone.record("TXT", APP_CLAIM);
        simulation.cloudflare.clear_calls();
        apply(&mut simulation, [external("A", "203.0.113.10")]).await;
        assert_eq!(names(&simulation.zone), ["TXT _cfgate.app.example.com", "A app.example.com"]);
        assert_eq!((simulation.zone.record("TXT", APP_CLAIM), simulation.cloudflare.count_writes("")), (claim, 1));

        apply(&mut simulation, [fixture::dns().spec("policy: upsert-only")]).await;
        assert_not_ready(&simulation, "RecordSyncFailed", &["cannot become one of type CNAME", "allow deletions"]);
        apply(&mut simulation, [fixture::dns()]).await;
        delete(&mut simulation, DNS, "d").await;
        assert_eq!((simulation.zone.record_count(), simulation.cluster.find(DNS, "d")), (0, None));
    });
}
