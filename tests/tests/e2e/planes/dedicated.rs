use super::*;

/// The Gateway `gw` with a plane of its own, and what that takes.
fn dedicated(namespace: &str, token: &str) -> Vec<Manifest> {
    let gateway = shared_gateway()
        .spec("{infrastructure: {parametersRef: {group: cf.k8s.lex.la, kind: GatewayConfig, name: own}}}");
    let config = object(PLANES_API, "GatewayConfig", "own", "{tunnelTokenSecretRef: {name: token}}");
    [secret_with("token", "tunnel-token", token), config, gateway].map(|object| object.namespace(namespace)).into()
}

async fn is_refused(sandbox: &Sandbox, gateway: &str, words: &str) {
    let says = |found: &Value| {
        let accepted = flaregate_tests::sandbox::condition(found, "Accepted");
        accepted
            .is_some_and(|it| it["reason"] == "InvalidParameters" && it["message"].as_str().unwrap().contains(words))
    };
    sandbox.wait_for("Gateway", gateway, says).await;
}

#[tokio::test]
async fn a_dedicated_plane_follows_its_config_and_goes_with_the_reference() {
    let sandbox = builder().start().await;
    let (class, own) = (install_class(&sandbox).await, sandbox.account.add_tunnel("own"));
    sandbox.apply(dedicated("default", &format!("{}\n", own.token()))).await.ok();
    sandbox.apply(vec![origin().await, route_to_origin("web", "app.example.com")]).await.ok();
    sandbox.roll_out("cf-proxy-gw").await;
    sandbox.wait_for_condition("Gateway", "gw", "Programmed", "True").await;
    has_services(&sandbox, &own.id, &[TO_PROXY]).await;
    assert_eq!(sandbox.get("Service", "cf-proxy-gw-config").await["spec"]["clusterIP"], "None");
    let policy = sandbox.get("NetworkPolicy", "cf-proxy-gw-netpol").await;
    assert_eq!(
        policy["spec"]["ingress"][0]["from"][0]["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"],
        NAMESPACE
    );
    sandbox
        .patch(
            "Namespace",
            "default",
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
        )
        .await;
    ProxyPod::start(&sandbox, "cf-proxy-gw", "own").await.answers("app.example.com/a", "/base/a").await;
    ProxyPod::start(&sandbox, "flaregate-system/flaregate-proxy-main", "shared")
        .await
        .answers("app.example.com/a", "404")
        .await;

    let image = "example.net/cloudflare-tunnel-gateway-controller-proxy:3.4.1";
    let spec = json!({"image": image, "autoscaling": {"maxReplicas": 5, "targetInflightPerPod": 1000}});
    sandbox.patch("GatewayConfig", "own", json!({"spec": spec})).await;
    let scaler = sandbox.wait_for("HorizontalPodAutoscaler", "cf-proxy-gw", |_| true).await;
    assert_eq!(scaler["spec"]["metrics"][0]["pods"]["metric"]["name"], "cftunnel_proxy_requests_in_flight");
    sandbox.wait_for_event("Gateway", "gw", "ConfigOverridden").await;
    let deployment = sandbox.get("Deployment", "cf-proxy-gw").await;
    assert_ne!(deployment["spec"]["template"]["spec"]["initContainers"][0]["image"], image);

    sandbox.patch("Gateway", "gw", json!({"spec": {"infrastructure": null}})).await;
    sandbox.wait_for("Gateway", "gw", |gateway| gateway["status"]["addresses"][0]["value"] == class.domain()).await;
    for (kind, suffix) in [
        ("Deployment", ""),
        ("HorizontalPodAutoscaler", ""),
        ("Service", "-config"),
        ("NetworkPolicy", "-netpol"),
        ("Secret", "-auth"),
    ] {
        assert_eq!(sandbox.find(kind, &format!("cf-proxy-gw{suffix}")).await, None, "{kind}");
    }
}

#[tokio::test]
async fn a_tunnel_needs_a_token_that_cloudflare_confirms_and_no_other_holder() {
    let sandbox = builder().start().await;
    let (class, own) = (install_class(&sandbox).await, sandbox.account.add_tunnel("own"));
    sandbox.account.rotate_tunnel_secret(&own.id);
    let current = sandbox.account.tunnel(&own.id).unwrap().token();
    sandbox
        .apply(
            [dedicated("default", &own.token()), vec![origin().await, route_to_origin("web", "app.example.com")]]
                .concat(),
        )
        .await
        .ok();
    is_refused(&sandbox, "gw", "not the token that Cloudflare has").await;
    sandbox.wait_for_reason("HTTPRoute", "web", "Accepted", "ParentNotAccepted").await;
    sandbox.apply(dedicated("default", &class.token())).await.ok();
    is_refused(&sandbox, "gw", "a GatewayClass already serves").await;
    assert_eq!(sandbox.find("Deployment", "cf-proxy-gw").await, None);
    assert_eq!(sandbox.account.tunnel(&own.id).unwrap().document(), None);

    sandbox.apply(dedicated("default", &current)).await.ok();
    sandbox.wait_for_condition("HTTPRoute", "web", "Accepted", "True").await;
    sandbox.apply([vec![fixture::namespace("team")], dedicated("team", &current)].concat()).await.ok();
    is_refused(&sandbox, "team/gw", "another namespace already serves").await;
    assert_eq!(sandbox.find("Deployment", "team/cf-proxy-gw").await, None);

    sandbox.patch("GatewayClassConfig", "main", json!({"spec": {"allowSharedTunnels": true}})).await;
    ProxyPod::start(&sandbox, "team/cf-proxy-gw", "guest").await.answers("app.example.com/a", "/base/a").await;
    sandbox.wait_for_condition("Gateway", "gw", "cf.k8s.lex.la/TunnelShared", "True").await;
}

#[tokio::test]
async fn lowering_the_quota_evicts_the_youngest_plane_until_a_slot_is_free() {
    let sandbox = builder().start().await;
    install_class(&sandbox).await;
    let mut objects = dedicated("default", &sandbox.account.add_tunnel("own").token());
    sandbox.apply(objects.clone()).await.ok();
    // Creation times are whole seconds.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    sandbox.apply(objects.pop().unwrap().name("young")).await.ok();
    sandbox.wait_for("Deployment", "cf-proxy-young", |_| true).await;

    sandbox.patch("GatewayClassConfig", "main", json!({"spec": {"maxDataPlanesPerNamespace": 1}})).await;
    sandbox.wait_for_reason("Gateway", "young", "Accepted", "DataPlaneQuotaExceeded").await;
    sandbox.wait_until_gone("Deployment", "cf-proxy-young").await;
    sandbox.wait_for("Deployment", "cf-proxy-gw", |_| true).await;
    sandbox.delete("Gateway", "gw").await;
    sandbox.wait_for("Deployment", "cf-proxy-young", |_| true).await;
}

#[tokio::test]
async fn the_deployment_of_the_other_controller_is_taken_over_in_place() {
    let sandbox = builder().without_operator().start().await;
    install_class(&sandbox).await;
    sandbox.apply(dedicated("default", &sandbox.account.add_tunnel("own").token())).await.ok();
    let uid = sandbox.get("Gateway", "gw").await["metadata"]["uid"].clone();
    let owner = json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "name": "gw", "uid": uid, "controller": true});
    let labels = "{app.kubernetes.io/name: cloudflare-tunnel-gateway-proxy, cf.k8s.lex.la/gateway: gw}";
    let spec = format!(
        "{{selector: {{matchLabels: {labels}}}, template: {{metadata: {{labels: {labels}}}, spec: {{containers: [{{name: proxy, image: theirs}}]}}}}}}"
    );
    let theirs = object("apps/v1", "Deployment", "cf-proxy-gw", &spec).set("/metadata/ownerReferences", json!([owner]));
    sandbox.kubectl_with(&["create", "-f", "-"], theirs).await.ok();

    sandbox.operator().start().await;
    let pod = |found: &Value| found["spec"]["template"]["spec"].clone();
    let taken = sandbox.wait_for("Deployment", "cf-proxy-gw", |found| pod(found)["initContainers"].is_array()).await;
    assert_eq!(
        Vec::from_iter(pod(&taken)["containers"].as_array().unwrap().iter().map(|it| &it["name"])),
        ["cloudflared"]
    );
}
