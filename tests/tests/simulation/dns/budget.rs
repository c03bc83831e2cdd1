//! How many calls things cost, and what happens at the limits.

use std::time::Duration;

use flaregate_tests::cloudflare::{Fault, Permission, Plan};
use flaregate_tests::sandbox::API_TOKEN;
use flaregate_tests::simulation::simulate;

use super::*;

/// The reads and the writes of records since this was last asked.
fn spent(simulation: &Simulation) -> (usize, usize) {
    let (calls, writes) = (simulation.cloudflare.count_calls("dns_records"), simulation.cloudflare.count_writes(""));
    simulation.cloudflare.clear_calls();
    (calls - writes, writes)
}

/// Waits out the back-off, and checks that each retry then costs one read and at most `most_writes`, and no status write.
async fn assert_cheap_retries(simulation: &mut Simulation, most_writes: usize) {
    let (_, version) = (spent(simulation), simulation.cluster.version());
    simulation.run_for(Duration::from_secs(120)).await;
    let (reads, writes) = spent(simulation);
    assert!((3..=5).contains(&reads) && writes <= (reads + 1) * most_writes, "{reads} reads, {writes} writes");
    assert_eq!(simulation.cluster.version(), version);
}

#[test]
fn a_thousand_hostnames_cost_a_read_and_their_batches() {
    for (plan, batches) in [(Plan::Free, 10), (Plan::Pro, 1)] {
        simulate(async |mut simulation| {
            simulation.zone.set_plan(plan);
            simulation.zone.set_record_quota(2000);
            prepare(&mut simulation);
            apply(&mut simulation, [many_routes(0..1000), vec![fixture::dns()]].concat()).await;
            assert_eq!((spent(&simulation), simulation.zone.record_count()), ((1, batches), 2000), "publishing");

            let version = simulation.cluster.version();
            simulation.run_for(Duration::from_secs(300)).await;
            assert_eq!(spent(&simulation), (1, 0), "a resync");
            simulation.crash();
            simulation.settle().await;
            assert_eq!((spent(&simulation), simulation.cluster.version()), ((1, 0), version), "a restart");

            delete(&mut simulation, DNS, "d").await;
            assert_eq!((spent(&simulation), simulation.zone.record_count()), ((2, batches), 0), "removing");
        });
    }
}

#[test]
fn routes_that_arrive_one_by_one_share_a_few_passes() {
    simulate(async |mut simulation| {
        publish_app(&mut simulation, fixture::dns()).await;
        spent(&simulation);
        for index in 0..300 {
            simulation.cluster.apply(many_routes(index..index + 1));
            simulation.run_for(Duration::from_millis(50)).await;
        }
        simulation.settle().await;
        assert_eq!((spent(&simulation), counts(&simulation)), ((2, 2), [301, 0, 0]));
    });
}

#[test]
fn objects_in_one_zone_share_their_reads() {
    simulate(async |mut simulation| {
        simulation.workers = 8;
        prepare(&mut simulation);
        for (index, route) in many_routes(0..1000).into_iter().enumerate() {
            let dns = fixture::dns().name(&format!("d{index}"));
            let dns = dns.spec(&format!("source: {{gatewayRoutes: {{annotationFilter: team={index}}}}}"));
            simulation.cluster.apply([route.annotation("team", &index.to_string()), dns]);
        }
        simulation.settle().await;
        let (reads, writes) = spent(&simulation);
        assert!(reads <= 3 && writes == 10 && simulation.zone.record_count() == 2000, "{reads} reads, {writes} writes");
        simulation.run_for(Duration::from_secs(300)).await;
        assert_eq!(spent(&simulation), (1, 0));
    });
}

#[test]
fn one_refused_hostname_is_found_and_fails_alone() {
    simulate(async |mut simulation| {
        simulation.zone.add_record("NS", "h123.example.com", "ns.example.net");
        prepare(&mut simulation);
        simulation.cluster.apply([many_routes(0..300), vec![fixture::dns()]].concat());
        simulation.run_for(Duration::from_millis(1500)).await;
        assert_eq!(counts(&simulation), [299, 0, 1]);
        assert!(spent(&simulation).1 <= 14);
        assert_not_ready(&simulation, "RecordSyncFailed", &["h123.example.com: Cloudflare refused", "81056"]);
        assert!(!verdict(&simulation, "Ready").1.contains("quota"));

        simulation.settle().await;
        assert_cheap_retries(&mut simulation, 1).await;
    });
}

#[test]
fn a_full_zone_is_named_and_costs_one_write_a_retry_until_there_is_room() {
    simulate(async |mut simulation| {
        simulation.zone.set_plan(Plan::Free);
        simulation.zone.add_record("MX", "example.com", "mail.example.net");
        prepare(&mut simulation);
        apply(&mut simulation, [many_routes(0..300), vec![fixture::dns()]].concat()).await;
        assert_not_ready(&simulation, "RecordSyncFailed", &["record quota", "81045"]);
        assert_eq!((counts(&simulation), simulation.zone.record_count()), ([99, 0, 201], 199));
        assert_cheap_retries(&mut simulation, 1).await;

        simulation.zone.set_record_quota(1000);
        simulation.settle().await;
        assert_eq!(counts(&simulation), [300, 0, 0]);
    });
}

#[test]
fn many_refused_hostnames_cost_two_writes_a_retry_and_hold_no_new_one_up() {
    simulate(async |mut simulation| {
        prepare(&mut simulation);
        let private = external("A", "10.0.0.1");
        apply(&mut simulation, [many_routes(0..60), vec![private]].concat()).await;
        assert_eq!(counts(&simulation), [0, 0, 60]);
        assert_cheap_retries(&mut simulation, 2).await;

        simulation.cluster.apply([fixture::route().annotation("cfgate.io/cloudflare-proxied", "false")]);
        simulation.run_for(Duration::from_secs(1)).await;
        assert_eq!(counts(&simulation), [1, 0, 60]);
    });
}

#[test]
fn a_token_that_may_not_write_is_named_at_the_first_refusal() {
    simulate(async |mut simulation| {
        simulation.cloudflare.edit_token(API_TOKEN, |token| token.permissions([Permission::DnsRead]));
        prepare(&mut simulation);
        simulation.cluster.apply([many_routes(0..50), vec![fixture::dns()]].concat());
        simulation.run_for(Duration::from_secs(1)).await;
        assert_not_ready(&simulation, "RecordSyncFailed", &["give the token DNS Edit"]);
        assert_eq!((counts(&simulation), spent(&simulation)), ([0, 0, 50], (1, 1)));
    });
}

#[test]
fn the_inventory_takes_no_more_than_a_thousand_and_never_drops_a_record() {
    simulate(async |mut simulation| {
        prepare(&mut simulation);
        apply(&mut simulation, [many_routes(0..1000), vec![fixture::dns()]].concat()).await;
        apply(&mut simulation, [fixture::route()]).await;
        assert_not_ready(&simulation, "RecordSyncFailed", &[APP, "at most 1000"]);
        let entries = status(&simulation, "d")["records"].as_array().unwrap().clone();
        assert!(entries.len() == 1000 && entries.iter().all(|entry| entry["recordId"].is_string()));
        assert_eq!((simulation.zone.record_count(), counts(&simulation)), (2000, [1000, 0, 1]));

        spent(&simulation);
        delete(&mut simulation, "HTTPRoute", "h0.example.com").await;
        assert_eq!((spent(&simulation), counts(&simulation)), ((1, 2), [901, 0, 0]));
    });
}

#[test]
fn nothing_is_sent_while_cloudflare_says_to_wait() {
    simulate(async |mut simulation| {
        simulation.cloudflare.when_writing("batch").once(Fault::TooManyRequests { retry_after: Some(200) });
        publish_app(&mut simulation, fixture::dns()).await;
        simulation.cloudflare.clear_calls();
        apply(&mut simulation, [fixture::route_for("www", "www.example.com")]).await;
        assert_eq!(simulation.cloudflare.count_calls(""), 0);
        simulation.run_for(Duration::from_secs(120)).await;
        assert_eq!(counts(&simulation), [2, 0, 0]);
    });
}

#[test]
fn a_withdrawal_goes_through_when_the_budget_has_no_room_for_a_publication() {
    simulate(async |mut simulation| {
        publish_app(&mut simulation, fixture::dns()).await;
        simulation.cloudflare.spend_rate_limit(API_TOKEN, 1050);
        simulation.cluster.apply([fixture::route_for("www", "www.example.com")]);
        simulation.run_for(Duration::from_secs(5)).await;
        simulation.cluster.delete("HTTPRoute", "web");
        simulation.run_for(Duration::from_secs(5)).await;
        assert_eq!((simulation.zone.record_count(), simulation.cloudflare.rate_limited_calls()), (0, 0));
        simulation.run_for(Duration::from_secs(30)).await;
        assert_eq!(counts(&simulation), [1, 0, 0]);
    });
}

#[test]
fn a_paid_zone_that_is_named_by_its_id_gets_large_batches_too() {
    simulate(async |mut simulation| {
        prepare(&mut simulation);
        let pinned = fixture::dns().spec(&format!("zones: [{{name: example.com, id: '{}'}}]", simulation.zone.id));
        apply(&mut simulation, [many_routes(0..300), vec![pinned.clone()]].concat()).await;
        assert_eq!(spent(&simulation), (1, 1), "publishing");
        apply(&mut simulation, [pinned.spec("defaults: {proxied: false}")]).await;
        assert_eq!(spent(&simulation), (1, 1), "updating");
        delete(&mut simulation, DNS, "d").await;
        assert_eq!(spent(&simulation), (2, 1), "removing");
    });
}

#[test]
fn a_shared_read_from_before_an_objects_own_write_confirms_nothing() {
    simulate(async |mut simulation| {
        simulation.intervals.resync = None;
        prepare(&mut simulation);
        // A zone of this size rests for longer than a burst takes to end.
        apply(&mut simulation, [many_routes(0..900), vec![fixture::dns(), fixture::route()]].concat()).await;
        let before = status(&simulation, "d");
        simulation.cluster.delete("HTTPRoute", "web");
        while counts(&simulation) != [900, 0, 0] {
            simulation.run_for(Duration::from_millis(5)).await;
        }
        // As if the write of the status had been lost.
        simulation.cluster.patch_status(DNS, "d", before);
        apply(&mut simulation, [fixture::route()]).await;
        assert!(simulation.zone.record("CNAME", APP).is_some());
    });
}
