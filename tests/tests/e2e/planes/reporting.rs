//! What the operator says about planes: in conditions and metrics, and through `plan` and `explain`.

use flaregate_tests::sandbox::{Yaml, condition};

use super::*;
use crate::inspect::run;

const SHADOWED: &str = "cf.k8s.lex.la/RouteShadowed";

#[tokio::test]
async fn a_route_is_marked_for_as_long_as_an_older_one_takes_its_match() {
    let sandbox = builder().start().await;
    install_class(&sandbox).await;
    let named = shared_gateway().name("named").set("/spec/listeners/0/hostname", "app.example.com");
    let first = route_to_origin("first", "*.example.com").set("/spec/parentRefs/0/name", "named");
    sandbox.apply(vec![shared_gateway(), named, origin().await, first.clone(), fixture::route()]).await.ok();
    let shadowed = sandbox.wait_for_reason("HTTPRoute", "web", SHADOWED, "HostnameMatchShadowed").await;
    assert!(shadowed["message"].as_str().unwrap().contains("HTTPRoute default/first also matches"), "{shadowed}");
    sandbox.wait_for_event("HTTPRoute", "web", "RouteShadowed").await;
    sandbox.wait_for_condition("HTTPRoute", "first", "Accepted", "True").await;
    assert_eq!(condition(&sandbox.get("HTTPRoute", "first").await, SHADOWED), None);
    for metric in [r#"synced_routes{type="http"} 2"#, r#"failed_backend_refs{type="http"} 1"#, "ingress_rules 1"] {
        has_metric(&sandbox, &format!("cftunnel_{metric}")).await;
    }
    has_metric(
        &sandbox,
        r#"cftunnel_cloudflare_api_calls_total{method="update",resource="tunnel_config",status="success"} 1"#,
    )
    .await;

    let is_clear = |route: &Value| condition(route, SHADOWED).is_none();
    sandbox.apply(first.clone().set("/spec/rules/0/matches", json!([{"path": {"value": "/other"}}]))).await.ok();
    sandbox.wait_for("HTTPRoute", "web", is_clear).await;
    sandbox.apply(first).await.ok();
    sandbox.wait_for_condition("HTTPRoute", "web", SHADOWED, "True").await;
    sandbox.delete("Gateway", "named").await;
    sandbox.wait_for("HTTPRoute", "web", is_clear).await;
}

#[tokio::test]
async fn a_class_says_whether_it_knows_the_installed_gateway_api() {
    let sandbox = builder().without_operator().start().await;
    install_class(&sandbox).await;
    for (version, reason) in [("v1.6.3", "SupportedVersion"), ("v1.60.0", "UnsupportedVersion")] {
        let annotation = format!("gateway.networking.k8s.io/bundle-version={version}");
        sandbox
            .kubectl(&["annotate", "--overwrite", "crd/gatewayclasses.gateway.networking.k8s.io", &annotation])
            .await
            .ok();
        sandbox.operator().start().await;
        sandbox.wait_for_reason("GatewayClass", "planes", "SupportedVersion", reason).await;
        sandbox.wait_for_condition("GatewayClass", "planes", "Accepted", "True").await;
        sandbox.operator().stop().await;
    }
}

#[tokio::test]
async fn plan_shows_the_documents_that_planes_replace_and_explain_follows_a_request() {
    let sandbox = builder().without_operator().start().await;
    let (class, own) = (install_class(&sandbox).await, sandbox.account.add_tunnel("own"));
    let theirs = json!({"config": {"ingress": [{"service": "http://theirs"}]}});
    let path = sandbox.account.path(&format!("cfd_tunnel/{}/configurations", class.id));
    sandbox.cloudflare.dashboard(http::Method::PUT, &path, theirs).unwrap();
    let plan =
        run(&sandbox, &["plan", "-f", "-"], &dedicated("default", &own.token()).yaml()).await.ok().stdout.clone();
    let expected = format!(
        "GatewayClassConfig main\n  ~ configuration {}\n      - * -> http://theirs\n      + * -> {TO_PROXY}\n\n\
         Gateway default/gw\n  + configuration {}\n      + * -> {TO_PROXY}\n\n1 to create, 1 to change, 0 to delete.\n",
        class.id, own.id
    );
    assert_eq!(plan, expected);
    let refused =
        run(&sandbox, &["plan", "-f", "-"], &dedicated("default", &class.token()).yaml()).await.ok().stdout.clone();
    assert!(refused.contains("! spec.infrastructure.parametersRef: a GatewayClass already serves"), "{refused}");

    sandbox
        .apply(
            [dedicated("default", &own.token()), vec![origin().await, route_to_origin("web", "app.example.com")]]
                .concat(),
        )
        .await
        .ok();
    sandbox.operator().start().await;
    sandbox.wait_for("Deployment", "cf-proxy-gw", |_| true).await;
    let stopped = run(&sandbox, &["explain", "app.example.com/a"], "").await;
    assert!(!stopped.success && stopped.stdout.contains("has no Gateway that is Programmed"), "{stopped}");
    for deployment in ["cf-proxy-gw", SHARED_PLANE] {
        sandbox.roll_out(deployment).await;
    }
    sandbox.wait_for_condition("Gateway", "gw", "Programmed", "True").await;
    sandbox.wait_for_condition("GatewayClassConfig", "main", "Programmed", "True").await;
    let followed = run(&sandbox, &["explain", "app.example.com/a"], "").await.ok().stdout.clone();
    assert!(
        followed.contains("HTTPRoute default/web") && followed.contains("ExternalBackend default/origin"),
        "{followed}"
    );
    assert_eq!(run(&sandbox, &["plan"], "").await.ok().stdout, "0 to create, 0 to change, 0 to delete.\n");
}

#[tokio::test]
async fn a_restart_writes_nothing_for_planes_that_are_as_they_should_be() {
    let sandbox = builder().start().await;
    install_class(&sandbox).await;
    let own = dedicated("default", &sandbox.account.add_tunnel("own").token());
    sandbox
        .apply(
            [own, vec![shared_gateway().name("other"), origin().await, route_to_origin("web", "app.example.com")]]
                .concat(),
        )
        .await
        .ok();
    for (deployment, gateway) in [("cf-proxy-gw", "gw"), (SHARED_PLANE, "other")] {
        sandbox.roll_out(deployment).await;
        sandbox.wait_for_condition("Gateway", gateway, "Programmed", "True").await;
    }
    let versions = async || {
        let mut versions = Vec::new();
        for kind in [
            "GatewayClass",
            "GatewayClassConfig",
            "Gateway",
            "HTTPRoute",
            "Deployment",
            "Secret",
            "Service",
            "NetworkPolicy",
        ] {
            versions.extend(
                sandbox.list(kind).await.into_iter().map(|mut object| object["metadata"]["resourceVersion"].take()),
            );
        }
        versions
    };
    let has_synced = async || {
        has_metric(&sandbox, "cftunnel_ingress_rules 2").await;
        has_metric(&sandbox, r#"cftunnel_synced_routes{type="http"} 1"#).await;
        for name in [r#"name="gw",kind="Gateway""#, r#"name="other",kind="Gateway""#] {
            has_metric(&sandbox, &format!(r#"flaregate_resource_ready{{resource_namespace="default",{name}}} 1"#))
                .await;
        }
        has_metric(
            &sandbox,
            r#"flaregate_resource_ready{resource_namespace="",name="main",kind="GatewayClassConfig"} 1"#,
        )
        .await;
    };
    has_synced().await;
    sandbox.wait_for_condition("HTTPRoute", "web", "Accepted", "True").await;
    for gateway in ["gw", "other"] {
        sandbox.wait_for_condition("Gateway", gateway, "cf.k8s.lex.la/ProxyConfigStored", "True").await;
    }
    sandbox.operator().stop().await;
    let before = versions().await;
    sandbox.cloudflare.clear_calls();
    sandbox.operator().start().await;
    has_synced().await;
    sandbox.operator().stop().await;
    assert_eq!((versions().await, sandbox.cloudflare.count_writes("")), (before, 0));
}
