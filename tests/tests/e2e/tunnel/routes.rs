//! What routes put into the document, and that every change which matters gets there without a resync.

use flaregate_tests::sandbox::{Manifest, Sandbox, fixture};
use serde_json::json;

use super::{CONNECTORS, TUNNEL, WEB, published, remote, serves, serves_on, start};

const NOT_FOUND: &str = "http_status:404";
const NO_BACKEND: &str = "http_status:500";
const UNAVAILABLE: &str = "http_status:503";

#[tokio::test]
async fn t2_t3_each_dependency_takes_effect_on_its_own() {
    let sandbox = start().await;
    let selector = json!({"from": "Selector", "selector": {"matchLabels": {"public": "yes"}}});
    let gateway = fixture::gateway().set("/spec/listeners/0/allowedRoutes/namespaces", selector);
    let route = fixture::route().namespace("team").set("/spec/rules/0/backendRefs/0/namespace", "default");
    let grant = fixture::grant(("HTTPRoute", "team"), ("Service", "default"));
    let team = fixture::namespace("team").label("public", "yes");
    sandbox
        .apply(vec![fixture::secret(), fixture::tunnel(), gateway.clone(), team, route.clone(), grant.clone()])
        .await
        .ok();
    let app = async |service| serves(&sandbox, "app.example.com/", service).await;
    app(NOT_FOUND).await;

    sandbox.apply(fixture::class()).await.ok();
    app(NO_BACKEND).await;
    sandbox.apply(fixture::service()).await.ok();
    app(WEB).await;
    sandbox.kubectl_with(&["delete", "-f", "-"], grant.clone()).await.ok();
    app(NO_BACKEND).await;
    sandbox.apply(grant).await.ok();
    app(WEB).await;
    for (label, service) in [("public=no", NOT_FOUND), ("public=yes", WEB)] {
        sandbox.kubectl(&["label", "--overwrite", "namespace", "team", label]).await.ok();
        app(service).await;
    }
    sandbox.apply(route.annotation("cfgate.io/origin-protocol", "HTTPS")).await.ok();
    let https = "https://web.default.svc.cluster.local:80";
    app(https).await;

    sandbox.apply(vec![fixture::tunnel_named("t2"), gateway.annotation("cfgate.io/tunnel-ref", "t2")]).await.ok();
    serves_on(&sandbox, "t2", "app.example.com/", https).await;
    app(NOT_FOUND).await;
    assert_eq!(remote(&sandbox, "t").await.document().unwrap()["ingress"], json!([{"service": NOT_FOUND}]));
    assert_eq!(sandbox.get("Deployment", CONNECTORS).await["metadata"]["generation"], 1, "routes never restart pods");
}

#[tokio::test]
async fn t5_backends_and_annotations_become_the_right_rules() {
    let sandbox = start().await;
    let route = |name: &str, service: &str| {
        fixture::route_for(name, &format!("{name}.example.com")).set("/spec/rules/0/backendRefs/0/name", service)
    };
    let service = |name: &str, spec: &str| fixture::service().name(name).spec(spec);
    let annotated = [
        ("hostname", "Renamed.Example.com."),
        ("origin-protocol", "https"),
        ("origin-ssl-verify", "YES"),
        ("origin-connect-timeout", "1h30m"),
        ("origin-http-host-header", "internal:8443"),
        ("origin-server-name", "internal.example"),
        ("origin-http2", "1"),
        ("origin-h2c", "no"),
    ];
    let backends = |weights: [u32; 2]| json!([{"name": "headless", "port": 80, "weight": weights[0]}, {"name": "web", "port": 80, "weight": weights[1]}]);
    let extras = vec![
        service("headless", "{clusterIP: None, ports: [{port: 80, targetPort: 3000}]}"),
        service("named", "{clusterIP: None, ports: [{port: 80, targetPort: http}]}"),
        service("udp", "{ports: [{port: 80, protocol: UDP}]}"),
        service("external", "{type: ExternalName, externalName: origin.example.net, selector: null}"),
        route("headless", "headless"),
        route("named", "named"),
        route("udp", "udp"),
        route("external", "external"),
        route("port", "web").set("/spec/rules/0/backendRefs/0/port", 81),
        route("switched", "web").set("/spec/rules/0/backendRefs", backends([0, 5])),
        route("split", "web").set("/spec/rules/0/backendRefs", backends([1, 5])),
        route("method", "web").set("/spec/rules/0/matches", json!([{"method": "GET"}])),
        route("clash", "web")
            .annotation("cfgate.io/origin-h2c", "true")
            .annotation("cfgate.io/origin-protocol", "https"),
        route("typo", "web").annotation("cfgate.io/origin-ssl-verify", "flase"),
        route("h2c", "web").annotation("cfgate.io/origin-h2c", "true"),
        annotated.iter().fold(route("annotated", "web"), |route, (key, value)| {
            route.annotation(&format!("cfgate.io/{key}"), value)
        }),
    ];
    sandbox.apply([published(), extras].concat()).await.ok();
    serves(&sandbox, "renamed.example.com/", "https://web.default.svc.cluster.local:80").await;

    for (name, service, condition, reason) in [
        ("headless", "http://headless.default.svc.cluster.local:3000", "ResolvedRefs", "ResolvedRefs"),
        ("named", NO_BACKEND, "ResolvedRefs", "UnsupportedValue"),
        ("udp", NO_BACKEND, "ResolvedRefs", "UnsupportedProtocol"),
        ("external", NO_BACKEND, "ResolvedRefs", "UnsupportedValue"),
        ("port", NO_BACKEND, "ResolvedRefs", "BackendNotFound"),
        ("switched", WEB, "ResolvedRefs", "ResolvedRefs"),
        ("split", NO_BACKEND, "ResolvedRefs", "UnsupportedValue"),
        ("method", NOT_FOUND, "Accepted", "UnsupportedValue"),
        ("clash", UNAVAILABLE, "Accepted", "UnsupportedValue"),
        ("typo", UNAVAILABLE, "Accepted", "UnsupportedValue"),
        ("h2c", WEB, "Accepted", "Accepted"),
        ("annotated", NOT_FOUND, "Accepted", "Accepted"),
    ] {
        sandbox.wait_for_reason("HTTPRoute", name, condition, reason).await;
        serves(&sandbox, &format!("{name}.example.com/"), service).await;
    }
    sandbox.wait_for_event("HTTPRoute", "clash", "InvalidOriginTransport").await;
    sandbox.wait_for_event("HTTPRoute", "typo", "InvalidAnnotation").await;
    let ingress = remote(&sandbox, "t").await.ingress().unwrap();
    assert_eq!(
        json!(ingress.route("renamed.example.com", "/").origin_request),
        json!({"noTLSVerify": false, "connectTimeout": 5400, "httpHostHeader": "internal:8443", "originServerName": "internal.example", "http2Origin": true})
    );

    sandbox
        .apply(fixture::tunnel().spec("{cloudflared: {image: 'docker.io/cloudflare/cloudflared:2026.9.3'}}"))
        .await
        .ok();
    serves(&sandbox, "h2c.example.com/", UNAVAILABLE).await;
    sandbox.wait_for_event(TUNNEL, "t", "IncompatibleConnectorImage").await;

    sandbox.operator().set_flag("--allow-external-name-services");
    sandbox.operator().set_flag("--cluster-domain=Cluster.Example.");
    sandbox.operator().restart().await;
    serves(&sandbox, "external.example.com/", "http://origin.example.net:80").await;
    serves(&sandbox, "app.example.com/", "http://web.default.svc.cluster.example:80").await;
}

#[tokio::test]
async fn a_burst_is_written_at_most_once_a_second_and_overload_can_give_one_503() {
    let values = json!({"controller": {"maxIngressRules": 62, "overload": "close"}});
    let sandbox = Sandbox::builder().without_webhook().values(values).start().await;
    let route = |index: usize| fixture::route_for(&format!("r{index}"), &format!("r{index}.example.com"));
    sandbox.apply([published(), (0..60).map(route).collect::<Vec<Manifest>>()].concat()).await.ok();
    serves(&sandbox, "r59.example.com/", WEB).await;

    sandbox.apply(route(60)).await.ok();
    let overload = sandbox.wait_for_reason(TUNNEL, "t", "ConfigurationSynced", "ConfigSyncError").await;
    assert!(overload["message"].as_str().unwrap().contains("63 ingress rules, over the limit of 62"), "{overload}");
    assert_eq!(remote(&sandbox, "t").await.document().unwrap()["ingress"], json!([{"service": UNAVAILABLE}]));
    sandbox.delete("HTTPRoute", "r0").await;
    serves(&sandbox, "r60.example.com/", WEB).await;

    // A lower bound on time, which no slowness of the machine can break.
    let writes = sandbox.cloudflare.writes_to("configurations");
    assert!(writes.windows(2).all(|pair| pair[1].at.duration_since(pair[0].at).as_millis() >= 1000));
}

#[tokio::test]
async fn one_undecodable_object_stops_nothing_else() {
    let sandbox = Sandbox::builder().without_webhook().without_operator().start().await;
    // Stands for an object that was stored under an older schema.
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let patch =
        json!([{"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema", "value": schema}]).to_string();
    sandbox.kubectl(&["patch", "crd", "cloudflaretunnels.cfgate.io", "--type=json", "--patch", &patch]).await.ok();
    let broken = fixture::tunnel_named("broken").spec("{cloudflared: {replicas: many}}");
    flaregate_tests::sandbox::eventually("the looser schema", async || {
        sandbox.apply(broken.clone()).await.into_result()
    })
    .await;
    sandbox.apply(published()).await.ok();

    sandbox.operator().start().await;
    serves(&sandbox, "app.example.com/", WEB).await;
    let event = sandbox.wait_for_event(TUNNEL, "broken", "Undecodable").await;
    assert!(event["message"].as_str().unwrap().contains("spec.cloudflared.replicas"), "{event}");
}

/// The operator keeps few of a route's labels.
#[tokio::test]
async fn a_login_that_is_asked_for_in_a_label_closes_the_route() {
    let sandbox = Sandbox::builder().without_webhook().start().await;
    sandbox.apply(published()).await.ok();
    serves(&sandbox, "app.example.com/", WEB).await;
    sandbox.apply(fixture::route().label("team", "shop").label("cfgate.io/access-policies", "staff")).await.ok();
    serves(&sandbox, "app.example.com/", UNAVAILABLE).await;
}
