//! Deleting an object: what it takes with it, and what holds it.

use std::time::Duration;

use flaregate_tests::cloudflare::Fault;
use flaregate_tests::simulation::{for_each_seed, simulate};
use http::Method;
use rand::Rng;
use rand::seq::SliceRandom;

use super::*;

#[test]
fn d8_with_a_fallback_tunnel_and_dns_finish_in_any_order() {
    for_each_seed(0..24, async |mut simulation| {
        let fallback = "fallbackCredentialsRef: {name: spare}";
        simulation.cluster.apply(fixture::standard());
        let spare = fixture::secret().name("spare");
        apply(&mut simulation, [spare, fixture::tunnel().spec(fallback), fixture::dns().spec(fallback)]).await;
        assert_eq!(simulation.zone.record_count(), 2);

        let mut doomed = [("Secret", "cloudflare"), ("CloudflareTunnel", "t"), (DNS, "d")];
        doomed.shuffle(&mut simulation.rng);
        for (kind, name) in doomed {
            simulation.cluster.delete(kind, name);
            let pause = Duration::from_millis(simulation.rng.random_range(0..1000));
            simulation.run_for(pause).await;
        }
        simulation.settle().await;
        assert!(doomed.iter().all(|(kind, name)| simulation.cluster.find(kind, name).is_none()));
        assert_eq!(simulation.zone.record_count(), 0);
    });
}

#[test]
fn d8_without_credentials_the_finalizer_holds_and_says_why_until_they_return() {
    simulate(async |mut simulation| {
        publish_app(&mut simulation, fixture::dns()).await;
        simulation.cluster.delete("Secret", "cloudflare");
        simulation.cluster.delete(DNS, "d");
        simulation.run_for(Duration::from_secs(50)).await;
        assert_not_ready(&simulation, "CleanupFailed", &["Secret default/cloudflare does not exist"]);
        simulation.run_for(Duration::from_secs(30)).await;
        let events = simulation.cluster.events(DNS, "d");
        assert!(
            ["CleanupFailed", "CleanupBlocked"]
                .iter()
                .all(|reason| events.iter().any(|event| event["reason"] == *reason))
        );

        apply(&mut simulation, [fixture::secret()]).await;
        assert_eq!((simulation.zone.record_count(), simulation.cluster.find(DNS, "d")), (0, None));
    });
}

#[test]
fn orphaning_releases_a_held_object_and_keeps_its_records() {
    simulate(async |mut simulation| {
        publish_app(&mut simulation, fixture::dns()).await;
        simulation.cluster.delete("CloudflareTunnel", "t");
        // As cfgate leaves a status, with no Secret to fall back on.
        simulation.cluster.patch_status(DNS, "d", json!({"credentialSecretRef": null}));
        delete(&mut simulation, DNS, "d").await;
        assert_not_ready(&simulation, "CleanupBlocked", &["default/t is gone", "fallbackCredentialsRef"]);
        apply(&mut simulation, [fixture::dns().annotation("cfgate.io/deletion-policy", "orphan")]).await;
        assert_eq!((simulation.zone.record_count(), simulation.cluster.find(DNS, "d")), (2, None));
    });
}

#[test]
fn an_object_that_never_wrote_is_not_held() {
    let unreadable = format!("zones: [{{name: example.com, id: '{}'}}]", "f".repeat(32));
    for spec in ["tunnelRef: {name: missing}", "zones: [{name: missing.example}]", &unreadable] {
        simulate(async |mut simulation| {
            publish_app(&mut simulation, fixture::dns().spec(spec)).await;
            assert_ne!(verdict(&simulation, "Ready").0, "ReconcileSuccess");
            delete(&mut simulation, DNS, "d").await;
            assert_eq!(simulation.cluster.find(DNS, "d"), None, "{spec}");
        });
    }
}

#[test]
fn records_that_the_status_lacks_are_found_once_the_zone_can_be_read() {
    simulate(async |mut simulation| {
        publish_app(&mut simulation, fixture::dns()).await;
        simulation.cluster.patch_status(DNS, "d", json!({"records": null}));
        let outage = simulation.cloudflare.when(Method::GET, "dns_records").always(Fault::Status(500));
        simulation.cluster.apply([fixture::dns().spec("ownership: {txtRecord: {enabled: false}}")]);
        delete(&mut simulation, DNS, "d").await;
        assert_not_ready(&simulation, "CleanupBlocked", &["reading the zone's records"]);
        outage.clear();
        simulation.settle().await;
        assert_eq!((simulation.zone.record_count(), simulation.cluster.find(DNS, "d")), (0, None));
    });
}

#[test]
fn an_entry_with_no_zone_blocks_cleanup_until_its_zone_is_listed_again() {
    simulate(async |mut simulation| {
        publish_app(&mut simulation, fixture::dns()).await;
        let mut entries = status(&simulation, "d")["records"].take();
        entries[0].as_object_mut().unwrap().remove("zoneId");
        simulation.cluster.patch_status(DNS, "d", json!({"records": entries}));
        simulation.cluster.apply([fixture::dns().spec("zones: [{name: example.org}]")]);
        delete(&mut simulation, DNS, "d").await;
        assert_not_ready(&simulation, "CleanupBlocked", &["list that zone in spec.zones again"]);
        apply(&mut simulation, [fixture::dns()]).await;
        assert_eq!((simulation.zone.record_count(), simulation.cluster.find(DNS, "d")), (0, None));
    });
}

#[test]
fn a_misspelt_child_zone_moves_nothing_and_a_lost_zone_holds_up_no_other() {
    simulate(async |mut simulation| {
        let child = simulation.account.add_zone("team.example.com", flaregate_tests::cloudflare::Plan::Pro);
        let dns = |zone: &str| fixture::dns().spec(&format!("{{zones: [{{name: example.com}}, {{name: {zone}}}]}}"));
        publish_app(&mut simulation, dns("team.example.com")).await;
        apply(&mut simulation, [fixture::route_for("b", "b.team.example.com")]).await;
        apply(&mut simulation, [dns("taem.example.com")]).await;
        assert_eq!((simulation.zone.record_count(), child.record_count()), (2, 2));

        child.remove();
        delete(&mut simulation, DNS, "d").await;
        assert_eq!(simulation.zone.record_count(), 0);
        assert!(simulation.cluster.find(DNS, "d").is_some());
    });
}

#[test]
fn the_fallback_is_used_when_a_valid_token_has_lost_its_zone() {
    for status in [json!({}), json!({"records": null})] {
        simulate(async |mut simulation| {
            let spare =
                fixture::secret().name("spare").set("/stringData/CLOUDFLARE_API_TOKEN", simulation.account.token());
            simulation.cluster.apply([spare]);
            publish_app(&mut simulation, fixture::dns().spec("{fallbackCredentialsRef: {name: spare}}")).await;
            simulation.cloudflare.edit_token(flaregate_tests::sandbox::API_TOKEN, |token| token.only_zones([]));
            simulation.cluster.patch_status(DNS, "d", status);
            delete(&mut simulation, DNS, "d").await;
            assert!(simulation.zone.records().is_empty() && simulation.cluster.find(DNS, "d").is_none());
        });
    }
}

#[test]
fn the_fallback_is_read_at_the_key_of_the_secret_that_it_stands_in_for_or_at_the_default() {
    let keys = "cloudflare: {secretKeys: {apiToken: token}}";
    for dns in [fixture::dns(), external("CNAME", "origin.example.net").spec(keys)] {
        for key in ["token", "CLOUDFLARE_API_TOKEN"] {
            simulate(async |mut simulation| {
                let secret = |name, key| fixture::secret_with(name, key, flaregate_tests::sandbox::API_TOKEN);
                prepare(&mut simulation);
                simulation.cluster.apply([
                    secret("cloudflare", "token"),
                    secret("spare", key),
                    fixture::tunnel().spec(keys),
                ]);
                apply(&mut simulation, [dns.clone().spec("fallbackCredentialsRef: {name: spare}"), fixture::route()])
                    .await;
                assert_eq!(simulation.zone.record_count(), 2);
                simulation.cluster.delete("Secret", "cloudflare");
                simulation.cluster.delete("CloudflareTunnel", "t");
                delete(&mut simulation, DNS, "d").await;
                assert_eq!((simulation.zone.record_count(), simulation.cluster.find(DNS, "d")), (0, None), "{key}");
            });
        }
    }
}

#[test]
fn an_outage_holds_an_object_whose_status_lists_nothing() {
    simulate(async |mut simulation| {
        publish_app(&mut simulation, fixture::dns()).await;
        simulation.crash();
        simulation.cluster.patch_status(DNS, "d", json!({"records": null}));
        let outage = simulation.cloudflare.when_calling("").always(Fault::Status(503));
        delete(&mut simulation, DNS, "d").await;
        assert_not_ready(&simulation, "CleanupBlocked", &["checking the token"]);
        outage.clear();
        simulation.settle().await;
        assert_eq!((simulation.zone.record_count(), simulation.cluster.find(DNS, "d")), (0, None));
    });
}

#[test]
fn a_restored_object_that_is_deleted_before_it_adopts_leaves_its_former_records() {
    simulate(async |mut lost| {
        publish_app(&mut lost, fixture::dns()).await;
        let (backup, records) = (status(&lost, "d"), lost.zone.records());
        lost.crash();

        let mut rebuilt = lost.another_installation(2);
        prepare(&mut rebuilt);
        rebuilt.cluster.apply([fixture::dns(), fixture::route()]);
        rebuilt.cluster.patch_status(DNS, "d", backup.clone());
        rebuilt.settle().await;
        delete(&mut rebuilt, DNS, "d").await;
        assert_not_ready(&rebuilt, "CleanupBlocked", &["cfgate.io/adopt-from"]);
        let former = backup["ownerId"].as_str().unwrap();
        apply(&mut rebuilt, [fixture::dns().annotation("cfgate.io/adopt-from", former)]).await;
        assert_eq!((rebuilt.zone.records(), rebuilt.cluster.find(DNS, "d")), (records, None));
    });
}

#[test]
fn a_write_that_lands_after_its_object_or_its_zone_was_dropped_is_still_removed() {
    for deletes in [true, false] {
        simulate(async |mut simulation| {
            simulation.account.add_zone("example.org", flaregate_tests::cloudflare::Plan::Free);
            let late = simulation.cloudflare.when_writing("batch").once(Fault::HoldRequest);
            prepare(&mut simulation);
            simulation.cluster.apply([fixture::dns(), fixture::route()]);
            simulation.run_for(Duration::from_secs(1)).await;
            match deletes {
                true => simulation.cluster.delete(DNS, "d"),
                false => simulation.cluster.apply([fixture::dns().spec("zones: [{name: example.org}]")]),
            }
            // The operator gives up after 30 seconds.
            simulation.run_for(Duration::from_secs(45)).await;
            late.release();
            simulation.settle().await;
            assert_eq!((simulation.cloudflare.count_writes("batch"), simulation.zone.record_count()), (2, 0));
            assert_eq!(simulation.cluster.find(DNS, "d").is_none(), deletes);
        });
    }
}
