//! What a route says of its own hostnames, to an owner who can read nothing else.

use flaregate_tests::simulation::simulate;

use super::*;

const PUBLISHED: &str = "HostnamesPublished";

#[track_caller]
fn assert_says(simulation: &Simulation, type_: &str, reason: &str, part: &str) {
    let verdict = route_verdict(simulation, "web", type_);
    assert!(verdict.as_ref().is_some_and(|it| it.0 == reason && it.1.contains(part)), "{verdict:?}");
}

fn listeners(yaml: &str) -> Manifest {
    fixture::gateway().spec(&format!("listeners: [{yaml}]"))
}

#[test]
fn a_conflict_is_on_the_route_for_as_long_as_it_lasts() {
    simulate(async |mut simulation| {
        let theirs = simulation.zone.create_record(json!({"type": "A", "name": APP, "content": "203.0.113.7"}));
        apply(&mut simulation, fixture::standard()).await;
        assert_says(&simulation, PUBLISHED, "DNSConflict", "has no owner's marker");
        assert!(json!(simulation.cluster.events("HTTPRoute", "web")).to_string().contains("HostnameNotPublished"));
        simulation.zone.delete_record(&theirs.id);
        simulation.settle().await;
        assert_eq!(route_verdict(&simulation, "web", PUBLISHED), None);

        apply(&mut simulation, [fixture::route().annotation("cfgate.io/ttl", "7")]).await;
        assert_says(&simulation, PUBLISHED, "DNSFailed", "cfgate.io/ttl");
    });
}

#[test]
fn so_is_a_cloudflare_dns_that_publishes_nothing() {
    let grant = |kind| fixture::grant((DNS, "ops"), (kind, "default"));
    let dns = fixture::dns().namespace("ops").spec("tunnelRef: {namespace: default}");
    let invalid = dns.clone().spec("ownership: {txtRecord: {prefix: 'no prefix'}}");
    for (broken, repair, cause) in [
        (vec![dns.clone(), grant("CloudflareTunnel")], grant("Secret"), "its credentials do not work"),
        (vec![dns.clone(), grant("Secret")], grant("CloudflareTunnel"), "no ReferenceGrant lets it"),
        (vec![invalid, grant("Secret"), grant("CloudflareTunnel")], dns.clone(), "its spec is invalid"),
        (
            vec![dns.clone().annotation("cfgate.io/paused", "true"), grant("Secret"), grant("CloudflareTunnel")],
            dns.clone().annotation("cfgate.io/paused", "false"),
            "it is paused",
        ),
    ] {
        simulate(async |mut simulation| {
            let others = fixture::standard().into_iter().filter(|it| it.0["kind"] != DNS);
            apply(&mut simulation, others.chain([fixture::namespace("ops")])).await;
            apply(&mut simulation, broken).await;
            assert_says(&simulation, PUBLISHED, "DNSUnavailable", cause);
            apply(&mut simulation, [repair]).await;
            assert_eq!((route_verdict(&simulation, "web", PUBLISHED), simulation.zone.record_count()), (None, 2));

            // A record that exists goes on working.
            delete(&mut simulation, "Secret", "cloudflare").await;
            assert_eq!(route_verdict(&simulation, "web", PUBLISHED), None);
        });
    }
}

#[test]
fn so_is_a_hostname_that_the_zones_or_filters_leave_out() {
    simulate(async |mut simulation| {
        simulation.account.add_zone("example.org", flaregate_tests::cloudflare::Plan::Free);
        simulation.cluster.apply(fixture::standard());
        apply(&mut simulation, [fixture::route().set("/spec/hostnames", [APP, "app.example.org"].as_slice())]).await;
        assert_says(&simulation, PUBLISHED, "NoManagedZone", "app.example.org is in no zone");

        let both = fixture::dns().spec("zones: [{name: example.com}, {name: example.org}]");
        apply(&mut simulation, [both.clone()]).await;
        assert_eq!(route_verdict(&simulation, "web", PUBLISHED), None);
        apply(&mut simulation, [both.spec("source: {gatewayRoutes: {annotationFilter: public}}")]).await;
        assert_says(&simulation, PUBLISHED, "NotDiscovered", "CloudflareDNS default/d");
        // Something else may make the records.
        delete(&mut simulation, DNS, "d").await;
        assert_eq!(route_verdict(&simulation, "web", PUBLISHED), None);
    });
}

#[test]
fn so_is_a_hostname_that_no_listener_of_any_parent_takes() {
    simulate(async |mut simulation| {
        let route = fixture::route().set("/spec/hostnames", [APP, "example.com"].as_slice());
        simulation.cluster.apply(fixture::standard());
        apply(
            &mut simulation,
            [route.clone(), listeners("{name: a, protocol: HTTP, port: 80, hostname: '*.example.com'}")],
        )
        .await;
        assert_says(
            &simulation,
            PUBLISHED,
            "NoMatchingListenerHostname",
            "*.example.com covers only the names below it",
        );

        let apex = listeners("{name: a, protocol: HTTP, port: 80, hostname: example.com}").name("apex");
        apply(&mut simulation, [apex, route.spec("parentRefs: [{name: gw}, {name: apex}]")]).await;
        assert_eq!((route_verdict(&simulation, "web", PUBLISHED), counts(&simulation)), (None, [2, 0, 0]));
    });
}

#[test]
fn a_listener_that_does_serve_the_hostname_is_named_with_what_keeps_the_route_from_it() {
    let other = "{name: other, protocol: HTTP, port: 80, hostname: other.example.com}";
    let own = |more: &str| format!("{{name: own, protocol: HTTP, port: 80, hostname: {APP}, {more}}}");
    for (rest, parent, cause) in [
        (own(""), "sectionName: other", "the parentRef selects another listener"),
        (own("allowedRoutes: {kinds: [{kind: GRPCRoute}]}"), "", "it admits no HTTPRoutes from namespace default"),
        (own("allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {a: b}}}}"), "", "it admits no"),
        (format!("{}, {}", own(""), own("").replace("own", "twin")), "", "it conflicts with another listener"),
    ] {
        simulate(async |mut simulation| {
            let route = fixture::route().spec(&format!("parentRefs: [{{name: gw, {parent}}}]"));
            simulation.cluster.apply(fixture::standard());
            apply(&mut simulation, [listeners(&format!("{other}, {rest}")), route]).await;
            let said = format!("listener \"own\" of Gateway default/gw serves {APP}, but {cause}");
            assert_says(&simulation, "Accepted", "NoMatchingListenerHostname", &said);
        });
    }
}
