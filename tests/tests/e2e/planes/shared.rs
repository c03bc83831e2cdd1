use flaregate_tests::sandbox::condition;

use super::*;

const DEPLOYMENT: &str = "flaregate-system/flaregate-proxy-main";

#[tokio::test]
async fn a_class_config_becomes_a_plane_that_follows_its_routes_without_calling_cloudflare() {
    let sandbox = builder().start().await;
    let tunnel = install_class(&sandbox).await;
    sandbox.apply(vec![shared_gateway(), origin().await]).await.ok();
    sandbox.wait_for_reason("Gateway", "gw", "Programmed", "Pending").await;
    sandbox.roll_out(DEPLOYMENT).await;
    sandbox.wait_for_condition("Gateway", "gw", "Programmed", "True").await;
    assert_eq!(sandbox.get("Gateway", "gw").await["status"]["addresses"][0]["value"], tunnel.domain());
    assert_eq!(secret_value(&sandbox, &format!("{DEPLOYMENT}-token"), "tunnel-token").await, tunnel.token().as_bytes());
    has_services(&sandbox, &tunnel.id, &[TO_PROXY]).await;

    let pod = ProxyPod::start(&sandbox, DEPLOYMENT, "first").await;
    sandbox.cloudflare.clear_calls();
    let route = route_to_origin("api", "app.example.com")
        .set("/spec/rules/0/matches", json!([{"queryParams": [{"name": "v", "value": "2"}]}]));
    sandbox.apply(vec![route, fixture::service(), fixture::route()]).await.ok();
    pod.answers("app.example.com/a?v=2", "/base/a?v=2").await;
    pod.answers("app.example.com/a?v=1", "503").await;
    sandbox.delete("Service", "web").await;
    pod.answers("app.example.com/a?v=1", "500").await;
    sandbox.wait_for_reason("HTTPRoute", "web", "ResolvedRefs", "BackendNotFound").await;
    assert_eq!(sandbox.cloudflare.count_calls(""), 0);

    // The copy is written beside the push, so the operator may stop only once that has the route too.
    let token = secret_value(&sandbox, &format!("{DEPLOYMENT}-auth"), "auth-token").await;
    let token = flaregate_shared::proxy::AuthToken::new(std::str::from_utf8(&token).unwrap()).unwrap();
    eventually("the stored copy", async || {
        let copy = secret_value(&sandbox, &format!("{DEPLOYMENT}-table"), "table.json.gz").await;
        ensure!(flaregate_shared::proxy::Table::decode(&copy, &token)?.rules.len() == 2);
        Ok(())
    })
    .await;
    sandbox.operator().kill().await;
    ProxyPod::start(&sandbox, DEPLOYMENT, "second").await.answers("app.example.com/a?v=2", "/base/a?v=2").await;
}

#[tokio::test]
async fn new_endpoints_are_pushed_even_while_the_credentials_are_gone() {
    let sandbox = builder().start().await;
    install_class(&sandbox).await;
    sandbox.apply(vec![shared_gateway(), fixture::service(), fixture::route()]).await.ok();
    let pod = ProxyPod::start(&sandbox, DEPLOYMENT, "only").await;
    pod.answers("app.example.com/", "503").await;
    sandbox.delete("Secret", &format!("{NAMESPACE}/api")).await;
    sandbox.wait_for_reason("GatewayClassConfig", "main", "SecretsResolved", "SecretsMissing").await;
    sandbox.wait_for_reason("Gateway", "gw", "Accepted", "InvalidParameters").await;

    let token = String::from_utf8(secret_value(&sandbox, &format!("{DEPLOYMENT}-auth"), "auth-token").await).unwrap();
    let pushed_after = async |earlier: u64| {
        eventually("a push", async || {
            let request = client().get(format!("http://{}/config", pod.admin.address())).bearer_auth(&token);
            let status: Value = request.send().await?.json().await?;
            status["version"].as_u64().filter(|version| *version > earlier).with_context(|| status.to_string())
        })
        .await
    };
    let before = pushed_after(0).await;
    // No request is sent from here on, so nothing dials this address.
    let slice = Manifest::parse(
        "{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{name: http, port: 80}], \
         endpoints: [{addresses: [192.0.2.1]}]}",
    );
    sandbox.apply(slice.name("web").namespace("default").label("kubernetes.io/service-name", "web")).await.ok();
    pushed_after(before).await;
}

#[tokio::test]
async fn listener_sets_grpc_routes_and_tls_policies_report_as_gateway_api_defines() {
    let sandbox = builder().start().await;
    install_class(&sandbox).await;
    let set = |name, listener: &str| {
        gateway_api("ListenerSet", name, &format!("{{parentRef: {{name: gw}}, listeners: [{{name: l, {listener}}}]}}"))
    };
    let policy = "{targetRefs: [{group: '', kind: Service, name: web}], \
        validation: {hostname: web.example.com, caCertificateRefs: [{group: '', kind: ConfigMap, name: ca}]}}";
    let grpc = "{parentRefs: [{kind: ListenerSet, name: extra}], rules: [{backendRefs: [{name: web, port: 80}]}]}";
    let objects = vec![
        shared_gateway(),
        fixture::service(),
        set("extra", "port: 80, protocol: HTTP, hostname: rpc.example.com"),
        set("twin", "port: 80, protocol: HTTP"),
        set("tls", "port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: pair}]}"),
        gateway_api("GRPCRoute", "rpc", grpc),
        gateway_api("BackendTLSPolicy", "web", policy),
    ];
    sandbox.apply(objects).await.ok();
    sandbox.wait_for_reason("ListenerSet", "extra", "Accepted", "NotAllowed").await;
    sandbox.wait_for_condition("GRPCRoute", "rpc", "Accepted", "False").await;

    sandbox.patch("Gateway", "gw", json!({"spec": {"allowedListeners": {"namespaces": {"from": "Same"}}}})).await;
    sandbox.roll_out(DEPLOYMENT).await;
    sandbox.wait_for_condition("ListenerSet", "extra", "Programmed", "True").await;
    sandbox.wait_for_condition("GRPCRoute", "rpc", "Accepted", "True").await;
    sandbox.wait_for("ListenerSet", "extra", |set| set["status"]["listeners"][0]["attachedRoutes"] == 1).await;
    for (name, type_, reason) in
        [("twin", "Conflicted", "HostnameConflict"), ("tls", "ResolvedRefs", "InvalidCertificateRef")]
    {
        sandbox.wait_for_reason("ListenerSet", name, "Accepted", "ListenersNotValid").await;
        let set = sandbox.get("ListenerSet", name).await;
        let listener = json!({"metadata": set["metadata"], "status": set["status"]["listeners"][0]});
        assert_eq!(condition(&listener, type_).unwrap()["reason"], reason);
    }
    sandbox.wait_for("Gateway", "gw", |gateway| gateway["status"]["attachedListenerSets"] == 1).await;
    sandbox.wait_for_reason("BackendTLSPolicy", "web", "Accepted", "NoValidCACertificate").await;

    let pair = sandbox.authority().issue("example.com").unwrap();
    let ca = Manifest(json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"ca.crt": sandbox.authority().pem()}}));
    let secret = secret_with("pair", "tls.crt", &pair.certificate).merge(json!({"stringData": {"tls.key": pair.key}}));
    sandbox.apply(vec![ca.name("ca").namespace("default"), secret]).await.ok();
    sandbox.wait_for_condition("BackendTLSPolicy", "web", "Accepted", "True").await;
    sandbox.wait_for("Gateway", "gw", |gateway| gateway["status"]["attachedListenerSets"] == 2).await;
}

#[tokio::test]
async fn a_tunnel_that_a_cloudflaretunnel_claims_is_not_written_through_a_class() {
    let sandbox = builder().start().await;
    install_class(&sandbox).await;
    sandbox.apply(vec![fixture::secret(), fixture::tunnel()]).await.ok();
    sandbox.wait_for_condition("CloudflareTunnel", "t", "ConfigurationSynced", "True").await;
    sandbox.wait_for("Deployment", DEPLOYMENT, |_| true).await;
    let claimed = sandbox.account.tunnel_named("t").unwrap();

    sandbox.patch("GatewayClassConfig", "main", json!({"spec": {"tunnelID": claimed.id}})).await;
    let valid = sandbox.wait_for_condition("GatewayClassConfig", "main", "Valid", "False").await;
    assert!(valid["message"].as_str().unwrap().contains("a CloudflareTunnel manages"), "{valid}");
    assert_eq!(sandbox.find("Deployment", DEPLOYMENT).await, None);
    assert_eq!(sandbox.account.tunnel(&claimed.id).unwrap().version(), claimed.version());
}

#[tokio::test]
async fn with_one_api_switched_off_the_other_works_and_its_classes_are_left_alone() {
    let sandbox = Sandbox::builder().without_webhook().values(json!({"disabledApiGroup": "cfgate.io"})).start().await;
    sandbox.apply(vec![fixture::secret(), fixture::tunnel(), fixture::class()]).await.ok();
    install_class(&sandbox).await;
    sandbox.wait_for_condition("GatewayClassConfig", "main", "Valid", "True").await;
    sandbox.wait_for_condition("GatewayClass", "planes", "Accepted", "True").await;
    assert_eq!(condition(&sandbox.get("GatewayClass", "cfgate").await, "Accepted"), None);
    assert!(sandbox.account.tunnel_named("t").is_none());
    let role = sandbox.get("ClusterRole", "flaregate-operator").await;
    assert!(!role["rules"].to_string().contains("cfgate.io"), "{role}");
}
