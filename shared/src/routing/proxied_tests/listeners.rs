use super::*;
use crate::Kind;
use crate::model::listener::Conflict;
use crate::routing::ListenerOwner;

fn on(name: &str, parent: &str, hostnames: &str, path: &str, service: &str) -> String {
    let rules = format!("[{{matches: [{{path: {{value: {path}}}}}], backendRefs: [{{name: {service}, port: 80}}]}}]");
    object(
        "HTTPRoute",
        &format!("app/{name}"),
        0,
        &format!("parentRefs: [{{{parent}}}], hostnames: [{hostnames}], rules: {rules}"),
    )
}

#[test]
fn a_request_meets_only_the_routes_of_its_narrowest_listener() {
    let table = shared_table(&plain(&[
        gateway("{name: all, port: 80, protocol: HTTP}, {name: own, port: 80, protocol: HTTP, hostname: '*.a.com'}"),
        on("broad", "name: gw, sectionName: all", "'*.com', x.a.com", "/", "s0"),
        on("narrow", "name: gw, sectionName: own", "", "/own", "s1"),
    ]));
    let urls = ["b.com/own", "x.a.com/own", "x.a.com/", "y.a.com/"];
    assert_eq!(urls.map(|url| get(&table, &format!("https://{url}"))), ["s0", "s1", "404", "404"]);
}

#[test]
fn schemes_and_ports_count_only_where_listeners_compete_for_a_name() {
    let table = shared_table(&plain(&[
        gateway(
            "{name: plain, port: 80, protocol: HTTP}, {name: tls, port: 443, protocol: HTTPS}, {name: alt, port: 8443, protocol: HTTPS}",
        ),
        on("redirect", "name: gw, sectionName: plain", "a.com", "/", "s0"),
        on("app", "name: gw, sectionName: tls", "a.com", "/app", "s1"),
        on("admin", "name: gw, sectionName: alt", "a.com", "/", "s2"),
        on("alone", "name: gw, sectionName: plain", "b.com", "/", "s3"),
    ]));
    let urls = ["http://a.com/app", "https://a.com/app", "https://a.com/", "https://a.com:8443/app", "https://b.com/"];
    assert_eq!(urls.map(|url| get(&table, url)), ["s0", "s1", "404", "s2", "s3"]);
}

const BOTH_SCHEMES: &str = "{name: plain, port: 80, protocol: HTTP}, {name: tls, port: 443, protocol: HTTPS}";

#[test]
fn a_route_on_another_listener_takes_only_its_own_name_from_a_wildcard() {
    let with = |wildcard: String| {
        let own = on("own", "name: gw, sectionName: tls", "one.a.com", "/app", "s1");
        let table = shared_table(&plain(&[gateway(BOTH_SCHEMES), wildcard, own]));
        ["https://two.a.com/", "https://one.a.com/app", "https://one.a.com/", "http://one.a.com/app"]
            .map(|url| get(&table, url))
    };
    let wildcard = on("wildcard", "name: gw, sectionName: plain", "'*.a.com'", "/", "s0");
    assert_eq!(with(wildcard.clone()), ["s0", "s1", "404", "s0"]);
    let redirect =
        wildcard.replace("matches:", "filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}], matches:");
    assert_eq!(with(redirect.replace("scheme: https", "hostname: b.com")), ["s0", "s1", "404", "s0"]);
    assert_eq!(with(redirect), ["404", "s1", "404", "s0"]);
}

#[test]
fn no_other_listeners_public_route_gets_an_access_required_match() {
    let required = |parent: &str| {
        on("required", parent, "app.a.com", "/admin", "s0")
            .replace("metadata: {", "metadata: {annotations: {cfgate.io/access-required: app/a}, ")
    };
    for hostname in ["app.a.com", "'*.a.com'"] {
        let public = on("public", "name: gw, sectionName: tls", hostname, "/", "s1");
        let table = shared_table(&plain(&[gateway(BOTH_SCHEMES), required("name: gw, sectionName: plain"), public]));
        let urls = ["http://app.a.com/admin", "https://app.a.com/admin", "https://app.a.com/"];
        assert_eq!(urls.map(|url| get(&table, url)), ["503", "503", "s1"], "{hostname}");
    }
    let redirect = on("redirect", "name: gw, sectionName: plain", "app.a.com", "/", "s2")
        .replace("matches:", "filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}], matches:");
    let table = shared_table(&plain(&[gateway(BOTH_SCHEMES), required("name: gw, sectionName: tls"), redirect]));
    assert_eq!(["http://app.a.com/admin", "https://app.a.com/admin"].map(|url| get(&table, url)), ["s2", "503"]);
}

#[test]
fn a_broad_redirect_to_https_still_takes_the_visitors_of_an_access_required_host() {
    let required = on("required", "name: gw, sectionName: tls", "app.a.com", "/", "s0")
        .replace("metadata: {", "metadata: {annotations: {cfgate.io/access-required: app/a}, ");
    let redirect = on("redirect", "name: gw, sectionName: plain", "", "/", "s2")
        .replace("matches:", "filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}], matches:");
    let public = on("public", "name: gw, sectionName: tls", "'*.a.com'", "/", "s1");
    let table = shared_table(&plain(&[gateway(BOTH_SCHEMES), required, redirect, public]));
    assert_eq!(["http://app.a.com/", "https://app.a.com/"].map(|url| get(&table, url)), ["s2", "503"]);
}

#[test]
fn a_visitor_who_names_a_port_meets_that_listeners_routes_alone() {
    let table = shared_table(&plain(&[
        gateway("{name: usual, port: 80, protocol: HTTP}, {name: other, port: 8080, protocol: HTTP}"),
        on("all", "name: gw, sectionName: usual", "a.com, x.b.com", "/", "s0"),
        on("some", "name: gw, sectionName: other", "a.com, '*.b.com'", "/some", "s1"),
    ]));
    let urls = ["a.com/some", "a.com:8080/some", "a.com:8080/", "x.b.com:8080/some", "x.b.com/some", "y.b.com/some"];
    assert_eq!(urls.map(|url| get(&table, &format!("http://{url}"))), ["s0", "s1", "404", "s1", "s0", "s1"]);
}

#[test]
fn a_visitor_who_names_the_port_of_a_listener_without_routes_meets_none() {
    let table = shared_table(&plain(&[
        gateway(
            "{name: tls, port: 443, protocol: HTTPS}, {name: used, port: 8080, protocol: HTTP}, \
             {name: idle, port: 8880, protocol: HTTP, hostname: '*.a.com'}",
        ),
        on("app", "name: gw, sectionName: used", "x.a.com, b.com", "/", "s0"),
    ]));
    let urls = ["http://x.a.com:8080/", "http://x.a.com:8880/", "https://x.a.com/", "http://b.com:8880/"];
    assert_eq!(urls.map(|url| get(&table, url)), ["s0", "404", "s0", "s0"]);
}

#[test]
fn a_listener_set_yields_to_the_gateway_and_to_older_sets() {
    let set = |key: &str, minute, protocol: &str, name: &str| {
        let listener = format!("{{name: l, port: 80, protocol: {protocol}, hostname: {name}}}");
        object("ListenerSet", key, minute, &format!("parentRef: {{name: gw, namespace: app}}, listeners: [{listener}]"))
    };
    let snapshot = plain(&[
        gateway("{name: own, port: 80, protocol: HTTP, hostname: a.com}"),
        set("other/outsider", 0, "HTTP", "b.com"),
        set("app/tls", 1, "HTTPS", "b.com"),
        set("app/old", 2, "HTTP", "b.com"),
        set("app/young", 3, "HTTP", "b.com"),
        set("app/twin", 3, "HTTP", "a.com"),
        set("app/tcp", 4, "TCP", "c.com"),
        set("app/udp", 4, "UDP", "c.com"),
        on("served", "kind: ListenerSet, name: old", "", "/", "s0"),
        on("lost", "kind: ListenerSet, name: young", "", "/lost", "s1"),
    ]);
    let conflict = |name| {
        let holder = ListenerOwner::of((Kind::ListenerSet, &Key::new("app", name)), &snapshot).unwrap();
        holder.conflict(&holder.listeners()[0], &snapshot)
    };
    let hostname = Some(Conflict::Hostname);
    assert_eq!(["tls", "old", "young", "twin"].map(conflict), [Some(Conflict::Protocol), None, hostname, hostname]);
    assert_eq!(["tcp", "udp"].map(conflict), [Some(Conflict::Protocol), None]);
    assert_eq!(get(&shared_table(&snapshot), "https://b.com/lost"), "s0");
}

#[test]
fn a_confined_namespace_publishes_only_under_its_suffix() {
    let documents = |label: &str| {
        [
            format!("{{kind: Namespace, metadata: {{name: app, labels: {{{label}}}}}}}"),
            open_gateway(),
            on("inside", "name: gw", "a.com, '*.a.com'", "/", "s0"),
            on("outside", "name: gw", "a.com, nota.com", "/x", "s1"),
            on("nameless", "name: gw", "", "/", "s2"),
        ]
    };
    let settings = Settings { hostname_ownership_enforce: true, ..Settings::default() };
    let snapshot = world(settings.clone(), "", &documents("cf.k8s.lex.la/hostname-suffix: A.com"));
    let refused = Some(Reason::HostnameNotPermitted);
    assert_eq!(["inside", "outside", "nameless"].map(|name| fault(&snapshot, name)), [None, refused, refused]);
    assert_eq!(
        ["a.com/x", "nota.com/x"].map(|url| get(&shared_table(&snapshot), &format!("https://{url}"))),
        ["s0", "404"]
    );
    assert_eq!(fault(&world(settings, "", &documents("")), "inside"), refused);
}
