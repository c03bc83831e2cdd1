//! The status of GatewayClasses, Gateways, listeners and routes.

use anyhow::Context;
use flaregate_tests::sandbox::{condition, eventually, fixture};
use serde_json::{Value, json};

use super::{published, remote, start};

/// Each listener's name, attached routes, number of kinds, and the reasons of its conditions.
fn listeners(gateway: &Value) -> Vec<String> {
    let summary = |listener: &Value| {
        let reasons: Vec<&str> =
            listener["conditions"].as_array().unwrap().iter().map(|found| found["reason"].as_str().unwrap()).collect();
        let kinds = listener["supportedKinds"].as_array().unwrap().len();
        format!("{} {} {kinds} {}", listener["name"].as_str().unwrap(), listener["attachedRoutes"], reasons.join(" "))
    };
    gateway["status"]["listeners"].as_array().into_iter().flatten().map(summary).collect()
}

#[tokio::test]
async fn gateways_and_routes_say_what_attached_and_why_not() {
    let sandbox = start().await;
    let gateway = fixture::gateway().spec(
        r#"
        listeners:
          - {name: wide, protocol: HTTP, port: 80, hostname: "*.example.com"}
          - {name: narrow, protocol: HTTP, port: 8080, hostname: app.example.com}
          - {name: grpc, protocol: HTTP, port: 9090, allowedRoutes: {kinds: [{kind: GRPCRoute}]}}
          - {name: raw, protocol: UDP, port: 22}
        "#,
    );
    let route = |name: &str| fixture::route_for(name, "app.example.com");
    let others = vec![
        gateway,
        fixture::namespace("team"),
        fixture::gateway().name("bare").merge(json!({"metadata": {"annotations": null}})),
        fixture::gateway().name("dangling").annotation("cfgate.io/tunnel-ref", "absent"),
        fixture::gateway().name("remote").namespace("team").annotation("cfgate.io/tunnel-ref", "default/t"),
        fixture::tunnel_named("pending").spec("{cloudflare: {secretRef: {name: absent}}}"),
        fixture::gateway().name("pending").annotation("cfgate.io/tunnel-ref", "pending"),
        route("by-port").set("/spec/parentRefs/0/port", 8080),
        route("section").set("/spec/parentRefs/0/sectionName", "absent"),
        route("outsider").namespace("team"),
        route("elsewhere").set("/spec/hostnames/0", "app.example.org"),
        route("method").set("/spec/rules/0/matches", json!([{"method": "GET"}])),
        route("bare").set("/spec/parentRefs/0/name", "bare"),
        route("ungranted").set("/spec/parentRefs/0", json!({"name": "remote", "namespace": "team"})),
        route("kind").set("/spec/parentRefs/0/name", "pending").set("/spec/rules/0/backendRefs/0/kind", "Bucket"),
        route("old").set("/spec/parentRefs/0/name", "pending").annotation("cfgate.io/access-policy", "staff"),
    ];
    sandbox.apply(published()).await.ok();
    sandbox.apply(others).await.ok();

    for (kind, name, type_, reason) in [
        ("GatewayClass", "cfgate", "Accepted", "Accepted"),
        ("Gateway", "gw", "Accepted", "ListenersNotValid"),
        ("Gateway", "gw", "Programmed", "Programmed"),
        ("Gateway", "bare", "Accepted", "MissingTunnelRef"),
        ("Gateway", "dangling", "Accepted", "TunnelNotFound"),
        ("Gateway", "team/remote", "Accepted", "TunnelNotFound"),
        ("Gateway", "pending", "Programmed", "TunnelNotReady"),
        ("HTTPRoute", "section", "Accepted", "NoMatchingParent"),
        ("HTTPRoute", "team/outsider", "Accepted", "NotAllowedByListeners"),
        ("HTTPRoute", "elsewhere", "Accepted", "NoMatchingListenerHostname"),
        ("HTTPRoute", "method", "Accepted", "UnsupportedValue"),
        ("HTTPRoute", "bare", "Accepted", "NoTunnelRef"),
        ("HTTPRoute", "ungranted", "Accepted", "RefNotPermitted"),
        ("HTTPRoute", "kind", "ResolvedRefs", "InvalidKind"),
        ("HTTPRoute", "old", "AccessPolicyResolved", "AccessPolicyNotFound"),
    ] {
        sandbox.wait_for_reason(kind, name, type_, reason).await;
    }
    let expected = [
        "wide 1 1 Accepted Programmed ResolvedRefs",
        "narrow 2 1 Accepted Programmed ResolvedRefs",
        "grpc 0 0 Accepted Programmed InvalidRouteKinds",
        "raw 0 0 UnsupportedProtocol Invalid ResolvedRefs",
    ];
    let gateway = sandbox.wait_for("Gateway", "gw", |gateway| listeners(gateway) == expected).await;
    assert_eq!(
        gateway["status"]["addresses"],
        json!([{"type": "Hostname", "value": remote(&sandbox, "t").await.domain()}])
    );

    sandbox.patch("HTTPRoute", "old", json!({"metadata": {"annotations": null}})).await;
    sandbox.wait_for("HTTPRoute", "old", |route| condition(route, "AccessPolicyResolved").is_none()).await;
}

#[tokio::test]
async fn t4_another_controllers_status_stays_where_it_is() {
    let sandbox = start().await;
    let (ours, theirs) = (json!({"name": "gw"}), json!({"name": "other"}));
    let foreign = vec![
        fixture::class().name("other").spec("{controllerName: example.net/other}"),
        fixture::gateway().name("other").spec("{gatewayClassName: other}"),
        fixture::route().set("/spec/parentRefs", json!([ours, theirs])),
    ];
    sandbox.apply(published()).await.ok();
    sandbox.apply(foreign).await.ok();
    sandbox.wait_for_condition("HTTPRoute", "web", "Accepted", "True").await;

    // The other controller is careless, and overwrites our entry with its own.
    let accepted = json!({"type": "Accepted", "status": "True", "reason": "Accepted", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let entry = json!({"parentRef": theirs, "controllerName": "example.net/other", "conditions": [accepted]});
    let entry =
        sandbox.patch_status("HTTPRoute", "web", json!({"parents": [entry]})).await["status"]["parents"][0].clone();
    let route =
        sandbox.wait_for("HTTPRoute", "web", |route| route["status"]["parents"][1]["parentRef"]["name"] == "gw").await;
    assert_eq!(route["status"]["parents"][0], entry);

    sandbox.patch("HTTPRoute", "web", json!({"spec": {"parentRefs": [theirs]}})).await;
    sandbox.wait_for("HTTPRoute", "web", |route| route["status"]["parents"] == json!([entry])).await;
    for kind in ["GatewayClass", "Gateway"] {
        assert!(
            condition(&sandbox.get(kind, "other").await, "Accepted").is_none_or(|found| found["status"] == "Unknown")
        );
    }
}

#[tokio::test]
async fn a_gateway_whose_class_is_deleted_no_longer_claims_to_be_programmed() {
    let sandbox = start().await;
    sandbox.apply(published()).await.ok();
    sandbox.wait_for_condition("Gateway", "gw", "Programmed", "True").await;
    let class =
        sandbox.wait_for("GatewayClass", "cfgate", |class| class["status"]["supportedFeatures"].is_array()).await;
    let features = ["Gateway", "HTTPRouteNamedRouteRule", "HTTPRouteParentRefPort", "ReferenceGrant"];
    assert_eq!(class["status"]["supportedFeatures"], json!(features.map(|name| json!({"name": name}))));
    let completed = r#"cfgate_controller_last_completed_reconcile_timestamp_seconds{controller="cloudflaretunnel"}"#;
    eventually("the metric", async || sandbox.operator().metrics().await.find(completed).context("it is absent")).await;

    sandbox.delete("GatewayClass", "cfgate").await;
    sandbox.wait_for_reason("Gateway", "gw", "Accepted", "GatewayClassNotFound").await;
    assert_eq!(sandbox.get("Gateway", "gw").await["status"]["addresses"], Value::Null);
    sandbox.apply(fixture::class()).await.ok();
    sandbox.wait_for_condition("Gateway", "gw", "Programmed", "True").await;
}
