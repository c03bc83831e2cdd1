use std::time::Duration;

use flaregate_tests::sandbox::consistently;

use super::*;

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
    ProxyPod::start(&sandbox, SHARED_PLANE, "shared").await.answers("app.example.com/a", "404").await;

    let image = "example.net/cloudflare-tunnel-gateway-controller-proxy:3.4.1";
    let spec = json!({"image": image, "autoscaling": {"maxReplicas": 5, "targetInflightPerPod": 1000}});
    sandbox.patch("GatewayConfig", "own", json!({"spec": spec})).await;
    let scaler = sandbox.wait_for("HorizontalPodAutoscaler", "cf-proxy-gw", |_| true).await;
    assert_eq!(scaler["spec"]["metrics"][0]["pods"]["metric"]["name"], "cftunnel_proxy_requests_in_flight");
    sandbox.wait_for_event("Gateway", "gw", "ConfigOverridden").await;
    let deployment = sandbox.get("Deployment", "cf-proxy-gw").await;
    let proxy = &deployment["spec"]["template"]["spec"]["initContainers"][0];
    assert_ne!(proxy["image"], image);
    // These are what starts the proxy before cloudflared and stops it after.
    assert_eq!(
        (&proxy["restartPolicy"], &proxy["startupProbe"]["httpGet"]["path"]),
        (&json!("Always"), &json!("/readyz"))
    );
    assert_eq!(deployment["spec"]["replicas"], 2, "until the autoscaler has written a count");
    sandbox.kubectl(&["scale", "deployment/cf-proxy-gw", "--replicas=4"]).await.ok();
    for (kind, name) in [
        ("HorizontalPodAutoscaler", "cf-proxy-gw"),
        ("NetworkPolicy", "cf-proxy-gw-netpol"),
        ("Service", "cf-proxy-gw-config"),
    ] {
        sandbox.delete(kind, name).await;
        sandbox.wait_for(kind, name, |_| true).await;
    }
    assert_eq!(sandbox.get("Deployment", "cf-proxy-gw").await["spec"]["replicas"], 4);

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
    tokio::time::sleep(Duration::from_secs(1)).await;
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

#[tokio::test]
async fn rotating_a_token_rolls_the_pods_or_passes_the_tunnel_to_whoever_has_the_new_one() {
    let sandbox = builder().start().await;
    install_class(&sandbox).await;
    let own = sandbox.account.add_tunnel("own");
    let rotate = || {
        sandbox.account.rotate_tunnel_secret(&own.id);
        sandbox.account.tunnel(&own.id).unwrap().token()
    };
    sandbox.apply(dedicated("default", &own.token())).await.ok();
    let template = sandbox.wait_for("Deployment", "cf-proxy-gw", |_| true).await["spec"]["template"].take();
    sandbox.apply(dedicated("default", &rotate())).await.ok();
    sandbox.wait_for("Deployment", "cf-proxy-gw", |found| found["spec"]["template"] != template).await;

    sandbox.apply([vec![fixture::namespace("team")], dedicated("team", &rotate())].concat()).await.ok();
    is_refused(&sandbox, "team/gw", "another namespace already serves").await;
    // A restart stands for the resync at which the first Gateway's token is compared again.
    sandbox.operator().restart().await;
    sandbox.wait_for("Deployment", "team/cf-proxy-gw", |_| true).await;
    sandbox.wait_for_condition("Gateway", "gw", "cf.k8s.lex.la/TunnelConfirmed", "False").await;
    sandbox.wait_until_gone("Deployment", "cf-proxy-gw").await;
}

#[tokio::test]
async fn the_address_of_the_shared_plane_is_no_claim_on_its_tunnel() {
    let sandbox = builder().start().await;
    let class = install_class(&sandbox).await;
    sandbox.patch("GatewayClassConfig", "main", json!({"spec": {"allowSharedTunnels": true}})).await;
    let private = route_to_origin("private", "private.example.com").set("/spec/parentRefs/0/name", "other");
    sandbox.apply(vec![shared_gateway(), shared_gateway().name("other"), origin().await, private]).await.ok();
    sandbox.wait_for("Gateway", "gw", |gateway| gateway["status"]["addresses"][0]["value"] == class.domain()).await;

    let mut objects = dedicated("default", "no-token");
    objects[1] = objects[1].clone().spec("{authTokenSecretRef: {name: auth}}");
    sandbox.apply([vec![secret_with("auth", "auth-token", "known")], objects].concat()).await.ok();
    is_refused(&sandbox, "gw", "is no connector token").await;
    assert_eq!(sandbox.get("Gateway", "gw").await["status"]["addresses"], Value::Null);
    consistently(Duration::from_secs(1), "no route of another Gateway to be stored", async || {
        let is_stored = sandbox.find("Secret", "cf-proxy-gw-table").await.is_some();
        ensure!(!is_stored || stored_table(&sandbox, "cf-proxy-gw", "known").await.rules.is_empty());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_missing_token_for_the_config_api_is_reported_in_a_status_that_stays() {
    let sandbox = builder().start().await;
    install_class(&sandbox).await;
    let mut objects = dedicated("default", &sandbox.account.add_tunnel("own").token());
    objects[1] = objects[1].clone().spec("{authTokenSecretRef: {name: auth}}");
    sandbox.apply(objects).await.ok();
    is_refused(&sandbox, "gw", "authTokenSecretRef").await;
    let version = async || sandbox.get("Gateway", "gw").await["metadata"]["resourceVersion"].take();
    let before = version().await;
    consistently(Duration::from_secs(2), "the status to stay", async || {
        ensure!(version().await == before);
        Ok(())
    })
    .await;
    sandbox.apply(secret_with("auth", "auth-token", "token")).await.ok();
    sandbox.wait_for("Deployment", "cf-proxy-gw", |_| true).await;
}

#[tokio::test]
async fn a_gateway_brings_its_own_credentials_but_never_gets_a_cloudflaretunnels_tunnel() {
    let sandbox = builder().start().await;
    install_class(&sandbox).await;
    let theirs = sandbox.cloudflare.add_account("theirs");
    let own = theirs.add_tunnel("own");
    sandbox.apply(dedicated("default", &own.token())).await.ok();
    sandbox.wait_for_reason("Gateway", "gw", "Accepted", "InvalidParameters").await;
    sandbox.apply(secret_with("api", "api-token", &theirs.token())).await.ok();
    sandbox.patch("GatewayConfig", "own", json!({"spec": {"cloudflareCredentialsSecretRef": {"name": "api"}}})).await;
    sandbox.wait_for("Deployment", "cf-proxy-gw", |_| true).await;
    assert!(theirs.tunnel(&own.id).unwrap().document().is_some());

    sandbox.apply(vec![fixture::namespace("team"), fixture::secret(), fixture::tunnel()]).await.ok();
    sandbox.wait_for_condition("CloudflareTunnel", "t", "ConfigurationSynced", "True").await;
    let claimed = sandbox.account.tunnel_named("t").unwrap();
    sandbox.apply(dedicated("team", &claimed.token())).await.ok();
    is_refused(&sandbox, "team/gw", "a CloudflareTunnel manages").await;
    assert_eq!(sandbox.account.tunnel(&claimed.id).unwrap().version(), claimed.version());

    // The Gateway leaves for another controller while nobody is looking.
    sandbox.operator().stop().await;
    sandbox.apply(fixture::class().name("foreign").spec("{controllerName: example.net/other}")).await.ok();
    sandbox.patch("Gateway", "gw", json!({"spec": {"gatewayClassName": "foreign"}})).await;
    sandbox.operator().start().await;
    sandbox.wait_until_gone("Deployment", "cf-proxy-gw").await;
}
