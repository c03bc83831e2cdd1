//! Which records an object gets, and when they go.

use std::time::Duration;

use flaregate_tests::cloudflare::{Fault, Permission, Plan, Quirks, TxtForm};
use flaregate_tests::sandbox::API_TOKEN;
use flaregate_tests::simulation::simulate;
use http::Method;

use super::*;

#[test]
fn a_route_gets_a_marked_record_and_an_ownership_record_until_it_is_deleted() {
    simulate(async |mut simulation| {
        simulation.cluster.apply(fixture::standard());
        simulation.settle().await;
        assert_ready(&simulation);

        let (status, record) = (status(&simulation, "d"), simulation.zone.record("CNAME", APP).unwrap());
        let owner = status["ownerId"].as_str().unwrap();
        assert_eq!(simulation.cluster.get("CloudflareTunnel", "t")["status"]["tunnelDomain"], record.content);
        assert!(record.proxied && record.comment.unwrap().starts_with(&format!("cfgate/owner={owner},op=")));
        assert_eq!(
            simulation.zone.record("TXT", APP_OWNERSHIP).unwrap().content,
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
fn a_change_of_type_replaces_the_record_in_one_batch_and_keeps_the_ownership_record() {
    simulate(async |mut simulation| {
        publish_app(&mut simulation, fixture::dns()).await;
        assert_eq!(simulation.zone.record("CNAME", APP).unwrap().content, TUNNEL);
        let txt_record = simulation.zone.record("TXT", APP_OWNERSHIP);
        simulation.cloudflare.clear_calls();
        apply(&mut simulation, [external("A", "203.0.113.10")]).await;
        assert_eq!(names(&simulation.zone), ["TXT _cfgate.app.example.com", "A app.example.com"]);
        assert_eq!(
            (simulation.zone.record("TXT", APP_OWNERSHIP), simulation.cloudflare.count_writes("")),
            (txt_record, 1)
        );

        apply(&mut simulation, [fixture::dns().spec("policy: upsert-only")]).await;
        assert_not_ready(&simulation, "RecordSyncFailed", &["cannot become one of type CNAME", "allow deletions"]);
        apply(&mut simulation, [fixture::dns()]).await;
        delete(&mut simulation, DNS, "d").await;
        assert_eq!((simulation.zone.record_count(), simulation.cluster.find(DNS, "d")), (0, None));
    });
}

#[test]
fn entries_win_over_routes_and_settings_are_inherited_from_the_most_specific_zone() {
    simulate(async |mut simulation| {
        let team = simulation.account.add_zone("team.example.com", Plan::Free);
        let dns = fixture::dns().spec(
            "{zones: [{name: example.com}, {name: Team.Example.com., proxied: false}], defaults: {ttl: 600},
              source: {explicit: [{hostname: APP.example.com., target: other.example.net, proxied: false, ttl: 60},
                                  {hostname: api.team.example.com, target: '{{.TunnelDomain}}'}]}}",
        );
        publish_app(&mut simulation, dns).await;
        let annotated = fixture::route_for("www", "www.team.example.com").annotation("cfgate.io/ttl", "120");
        apply(&mut simulation, [annotated, fixture::route_for("apex", "example.com")]).await;

        for (zone, name, expected) in [
            (&simulation.zone, APP, ("other.example.net", false, 60)),
            (&simulation.zone, "example.com", (TUNNEL, true, 1)),
            (&team, "api.team.example.com", (TUNNEL, false, 600)),
            (&team, "www.team.example.com", (TUNNEL, false, 120)),
        ] {
            let record = zone.record("CNAME", name).unwrap();
            assert_eq!((&*record.content, record.proxied, record.ttl), expected, "{name}");
        }
        assert_eq!(counts(&simulation), [4, 0, 0]);
    });
}

#[test]
fn filters_take_effect_without_a_resync_and_admit_nothing_by_themselves() {
    simulate(async |mut simulation| {
        simulation.intervals.resync = None;
        let source = "{annotationFilter: dns=on, namespaceSelector: {matchLabels: {team: a}}}";
        publish_app(&mut simulation, fixture::dns().spec(&format!("source: {{gatewayRoutes: {source}}}"))).await;
        assert_ready(&simulation);
        let detached = fixture::route_for("other", "other.example.com").set("/spec/parentRefs/0/name", "missing");
        apply(&mut simulation, [fixture::route(), detached].map(|route| route.annotation("dns", "on"))).await;
        assert_eq!(simulation.zone.record_count(), 0);

        apply(&mut simulation, [fixture::namespace("default").label("team", "a")]).await;
        assert_eq!(names(&simulation.zone), ["TXT _cfgate.app.example.com", "CNAME app.example.com"]);
        apply(&mut simulation, [fixture::route()]).await;
        assert_eq!(simulation.zone.record_count(), 0);
    });
}

#[test]
fn each_policy_does_only_what_it_allows() {
    for (spec, updates, removes, cleans_up) in [
        ("policy: sync", true, true, true),
        ("policy: upsert-only", true, false, false),
        ("policy: create-only", false, false, false),
        ("cleanupPolicy: {deleteOnRouteRemoval: false}", true, false, true),
        ("cleanupPolicy: {deleteOnResourceRemoval: false, onlyManaged: false}", true, true, false),
    ] {
        simulate(async |mut simulation| {
            publish_app(&mut simulation, fixture::dns().spec(spec)).await;
            let unproxied = fixture::route().annotation("cfgate.io/cloudflare-proxied", "false");
            apply(&mut simulation, [unproxied, fixture::route_for("www", "www.example.com")]).await;
            assert_eq!(simulation.zone.record("CNAME", APP).unwrap().proxied, !updates, "{spec}");

            delete(&mut simulation, "HTTPRoute", "web").await;
            assert_eq!(simulation.zone.record("CNAME", APP).is_none(), removes, "{spec}");
            assert_eq!(counts(&simulation), [1, i64::from(!removes), 0], "{spec}");
            assert_ready(&simulation);

            delete(&mut simulation, DNS, "d").await;
            assert_eq!((simulation.zone.record_count() == 0, simulation.cluster.find(DNS, "d")), (cleans_up, None));
        });
    }
}

#[test]
fn a_hostname_moves_to_another_zone_only_once_its_old_record_is_gone() {
    simulate(async |mut simulation| {
        let child = simulation.account.add_zone(APP, Plan::Free);
        publish_app(&mut simulation, fixture::dns()).await;
        let refusal = Fault::Error { status: 400, code: 1001 };
        let fault = simulation.cloudflare.when_writing(&simulation.zone.id).always(refusal);
        apply(&mut simulation, [fixture::dns().spec("zones: [{name: app.example.com}]")]).await;
        assert_eq!((simulation.zone.record_count(), child.record_count(), counts(&simulation)), (2, 0, [0, 1, 1]));

        fault.clear();
        simulation.settle().await;
        assert_eq!((simulation.zone.record_count(), child.record_count(), counts(&simulation)), (0, 2, [1, 0, 0]));
    });
}

#[test]
fn a_hostname_that_fails_keeps_its_record_and_the_others_go_on() {
    simulate(async |mut simulation| {
        publish_app(&mut simulation, fixture::dns()).await;
        let before = simulation.zone.records_named(APP);
        let rival = fixture::route().name("rival").annotation("cfgate.io/cloudflare-proxied", "false");
        apply(&mut simulation, [rival, fixture::route_for("www", "www.example.com")]).await;
        assert_not_ready(&simulation, "RecordSyncFailed", &["default/rival", "default/web"]);
        assert_eq!((simulation.zone.records_named(APP), counts(&simulation)), (before, [1, 0, 1]));
    });
}

#[test]
fn a_misspelt_zone_deletes_nothing_but_a_zone_that_left_is_cleaned() {
    simulate(async |mut simulation| {
        simulation.account.add_zone("example.org", Plan::Free);
        publish_app(&mut simulation, fixture::dns()).await;
        apply(&mut simulation, [fixture::dns().spec("zones: [{name: exmaple.com}]")]).await;
        assert_not_ready(&simulation, "ZoneResolutionFailed", &["exmaple.com", "correct the name"]);
        assert_eq!(verdict(&simulation, "OwnershipVerified").0, "OwnershipFailed");
        assert_eq!(simulation.zone.record_count(), 2);
        apply(&mut simulation, [fixture::dns().spec("zones: [{name: example.org}]")]).await;
        assert_eq!(simulation.zone.record_count(), 0);
    });
}

#[test]
fn a_pinned_zone_needs_no_right_to_read_zones_and_a_wrong_id_gets_no_record() {
    let pinned = |id: &str| fixture::dns().set("/spec/zones/0/id", id);
    simulate(async |mut simulation| {
        simulation.cloudflare.edit_token(API_TOKEN, |token| token.without(Permission::ZoneRead));
        // The first call for the zone lists its records, and the second asks about the zone itself.
        let denied = simulation.cloudflare.when(Method::GET, &simulation.zone.id).after(1).once(Fault::Status(403));
        let dns = pinned(&simulation.zone.id);
        publish_app(&mut simulation, dns).await;
        assert_ready(&simulation);
        assert!(denied.hits() == 1 && simulation.cloudflare.calls().iter().all(|call| call.path != "/zones"));
    });
    simulate(async |mut simulation| {
        let other = simulation.account.add_zone("example.org", Plan::Free);
        publish_app(&mut simulation, pinned(&other.id)).await;
        assert_not_ready(&simulation, "ZoneResolutionFailed", &["is that of the zone example.org"]);
        assert_eq!(simulation.cloudflare.count_writes(""), 0);
    });
    simulate(async |mut simulation| {
        let other = simulation.account.add_zone("example.org", Plan::Free);
        other.add_record("A", "www.example.org", "203.0.113.1");
        simulation.cloudflare.when(Method::GET, &other.id).after(1).once(Fault::Status(403));
        publish_app(&mut simulation, pinned(&other.id)).await;
        assert_not_ready(&simulation, "ZoneResolutionFailed", &["is that of the zone that holds www.example.org"]);
        assert_eq!(simulation.cloudflare.count_writes(""), 0);
    });
}

#[test]
fn a_namespace_selector_takes_the_union_of_its_names_and_its_labels() {
    for (selector, expected) in [
        ("{}", &["blank", "named", "plain", "tagged"][..]),
        ("{matchNames: [named]}", &["named"]),
        ("{matchLabels: {dns: 'on'}, matchNames: [named]}", &["named", "tagged"]),
        ("{matchLabels: {dns: ''}}", &["blank"]),
    ] {
        simulate(async |mut simulation| {
            prepare(&mut simulation);
            for (name, label) in [("blank", Some("")), ("named", None), ("plain", None), ("tagged", Some("on"))] {
                let route = fixture::route_for(name, &format!("{name}.example.com")).namespace(name);
                let namespace = label.into_iter().fold(fixture::namespace(name), |it, value| it.label("dns", value));
                simulation.cluster.apply([namespace, route.set("/spec/parentRefs/0/namespace", "default")]);
            }
            let source = format!("source: {{gatewayRoutes: {{namespaceSelector: {selector}}}}}");
            apply(&mut simulation, [fixture::dns().spec(&source)]).await;
            let published = simulation.zone.records().into_iter().filter(|record| record.kind == "CNAME");
            let mut published = Vec::from_iter(published.map(|record| record.name.replace(".example.com", "")));
            published.sort();
            assert_eq!(published, expected, "{selector}");
        });
    }
}

#[test]
fn without_an_ownership_record_a_replaced_record_is_ceded_with_an_event() {
    simulate(async |mut simulation| {
        publish_app(&mut simulation, fixture::dns().spec("ownership: {txtRecord: {enabled: false}}")).await;
        simulation.zone.delete_record(&simulation.zone.record("CNAME", APP).unwrap().id);
        let theirs = simulation.zone.add_record("CNAME", APP, "elsewhere.example.net");
        delete(&mut simulation, "HTTPRoute", "web").await;
        assert!(simulation.cluster.events(DNS, "d").iter().any(|event| event["reason"] == "RecordReplaced"));
        assert_eq!(simulation.zone.records(), [theirs]);
        assert_ready(&simulation);
    });
}

#[test]
fn inherited_credentials_need_grants_and_losing_one_deletes_nothing() {
    simulate(async |mut simulation| {
        let dns = fixture::dns().namespace("team").spec("tunnelRef: {namespace: default}");
        let reason = |simulation: &Simulation| {
            condition(&simulation.cluster.get(DNS, "team/d"), "Ready").unwrap()["reason"].clone()
        };
        publish_app(&mut simulation, dns).await;
        assert_eq!(reason(&simulation), "TargetResolutionFailed");
        apply(&mut simulation, [fixture::grant((DNS, "team"), ("CloudflareTunnel", "default"))]).await;
        assert_eq!((reason(&simulation), simulation.cloudflare.count_calls("")), (json!("CredentialsInvalid"), 0));
        apply(&mut simulation, [fixture::grant((DNS, "team"), ("Secret", "default"))]).await;
        assert_eq!(reason(&simulation), "ReconcileSuccess");
        delete(&mut simulation, "ReferenceGrant", "team-cloudflaredns-to-cloudflaretunnel").await;
        assert_eq!((reason(&simulation), simulation.zone.record_count()), (json!("TargetResolutionFailed"), 2));
    });
}

#[test]
fn a_deep_subdomain_is_published_with_a_warning_unless_it_is_allowed() {
    for (dns, warnings) in
        [(fixture::dns(), 1), (fixture::dns().annotation("cfgate.io/allow-deep-subdomains", "true"), 0)]
    {
        simulate(async |mut simulation| {
            publish_app(&mut simulation, dns).await;
            apply(&mut simulation, [fixture::route_for("deep", "api.staging.example.com")]).await;
            simulation.run_for(Duration::from_secs(600)).await;
            let events = simulation.cluster.events(DNS, "d");
            assert_eq!(events.iter().filter(|event| event["reason"] == "DeepSubdomain").count(), warnings);
            assert_eq!(counts(&simulation), [2, 0, 0]);
        });
    }
}

#[test]
fn a_printed_plan_writes_nothing_and_shows_the_very_batch_that_follows() {
    simulate(async |simulation| {
        simulation.cluster.apply(fixture::standard());
        let early = crate::planned(&simulation, DNS).await;
        let cname = early.iter().find(|change| change["name"] == format!("CNAME {APP}")).unwrap();
        assert_eq!(cname["after"]["content"], "tunnel-id.cfargotunnel.com");
        assert_eq!(simulation.cloudflare.count_writes(""), 0);
    });
    simulate(async |mut simulation| {
        apply(&mut simulation, fixture::standard()).await;
        simulation.crash();
        simulation.cluster.apply([fixture::route_for("web", "www.example.com")]);
        simulation.cloudflare.clear_calls();
        let version = simulation.cluster.version();
        let changes = crate::planned(&simulation, DNS).await;
        assert_eq!((simulation.cloudflare.count_writes(""), simulation.cluster.version()), (0, version));

        simulation.settle().await;
        let to = |action: &'static str| changes.iter().filter(move |change| change["action"] == action);
        let deletes = Vec::from_iter(to("delete").map(|change| json!({"id": change["id"]})));
        let posts = Vec::from_iter(to("create").map(|change| {
            let ((kind, name), mut record) =
                (change["name"].as_str().unwrap().split_once(' ').unwrap(), change["after"].clone());
            json_patch::merge(&mut record, &json!({"type": kind, "name": name}));
            record
        }));
        let sent: Vec<Value> = simulation.cloudflare.writes_to("dns_records").iter().map(|call| call.json()).collect();
        assert_eq!(sent, [json!({"deletes": deletes}), json!({"posts": posts})]);
    });
}

#[test]
fn d2_an_unhealthy_backend_or_tunnel_keeps_every_record() {
    simulate(async |mut simulation| {
        simulation.cluster.apply(fixture::standard());
        simulation.settle().await;
        let before = simulation.zone.records();
        simulation.cluster.patch_status("Deployment", "t-cloudflared", json!({"replicas": 2, "readyReplicas": 0}));
        delete(&mut simulation, "Service", "web").await;
        let document = simulation.cloudflare.writes_to("configurations").pop().unwrap().json();
        assert_eq!(document["config"]["ingress"][0]["service"], "http_status:500");
        assert_eq!((before.len(), simulation.zone.records()), (2, before));
        assert_ready(&simulation);
    });
}

#[test]
fn d3_a_ttl_takes_effect_only_without_the_proxy() {
    simulate(async |mut simulation| {
        publish_app(&mut simulation, fixture::dns().spec("defaults: {proxied: true, ttl: 300}")).await;
        simulation.run_for(Duration::from_secs(600)).await;
        apply(&mut simulation, [fixture::dns().spec("defaults: {proxied: false, ttl: 300}")]).await;
        let writes: Vec<Value> = simulation.cloudflare.writes_to("").iter().map(|call| call.json()).collect();
        assert_eq!(
            (writes.len(), &writes[0]["posts"][0]["ttl"], &writes[1]["patches"][0]["ttl"]),
            (2, &json!(1), &json!(300))
        );
    });
}

#[test]
fn d4_records_are_recognised_however_cloudflare_spells_them() {
    for txt_form in [TxtForm::AsSent, TxtForm::Quoted, TxtForm::Split] {
        for dns in [external("AAAA", "2001:DB8:0:0::1"), external("CNAME", "Bücher.Example.net.")] {
            simulate(async |mut simulation| {
                simulation.cloudflare.set_quirks(Quirks { txt_form, ..Quirks::AWKWARD });
                let zone = simulation.account.add_zone("bücher.example", Plan::Free);
                let hostnames =
                    "[{hostname: ö.bücher.example}, {hostname: '*.bücher.example'}, {hostname: bücher.example}]";
                let spec = format!(
                    "{{zones: [{{name: Bücher.example}}], source: {{gatewayRoutes: null, explicit: {hostnames}}}}}"
                );
                publish_app(&mut simulation, dns.spec(&spec)).await;
                simulation.run_for(Duration::from_secs(600)).await;
                assert_eq!(
                    (zone.record_count(), simulation.cloudflare.count_writes(""), counts(&simulation)),
                    (6, 1, [3, 0, 0])
                );
                delete(&mut simulation, DNS, "d").await;
                assert_eq!(zone.record_count(), 0);
            });
        }
    }
}

#[test]
fn d7_a_hostname_outside_the_zones_fails_alone_and_holds_no_finalizer() {
    simulate(async |mut simulation| {
        publish_app(&mut simulation, fixture::dns()).await;
        apply(&mut simulation, [fixture::route_for("outside", "app.badexample.com")]).await;
        assert_not_ready(&simulation, "RecordSyncFailed", &["app.badexample.com is in none of the listed zones"]);
        assert_eq!((simulation.zone.record_count(), counts(&simulation)), (2, [1, 0, 1]));
        delete(&mut simulation, DNS, "d").await;
        assert_eq!((simulation.zone.record_count(), simulation.cluster.find(DNS, "d")), (0, None));
    });
}

#[test]
fn d9_a_write_that_fails_once_is_retried_and_one_that_landed_is_not_replayed() {
    for (fault, writes) in [
        (Fault::Status(500), 2),
        (Fault::Error { status: 200, code: 1001 }, 2),
        (Fault::TooManyRequests { retry_after: Some(20) }, 2),
        (Fault::LoseRequest, 2),
        (Fault::LoseAnswer, 1),
        (Fault::AppliedThenStatus(504), 1),
    ] {
        simulate(async |mut simulation| {
            simulation.cloudflare.when_writing("batch").once(fault);
            publish_app(&mut simulation, fixture::dns()).await;
            assert_eq!(
                (simulation.zone.record_count(), simulation.cloudflare.count_writes("")),
                (2, writes),
                "{fault:?}"
            );
            assert_eq!(
                status(&simulation, "d")["records"][0]["recordId"],
                simulation.zone.record("CNAME", APP).unwrap().id
            );
            assert_ready(&simulation);
        });
    }
}
