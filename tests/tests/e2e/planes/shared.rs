use flaregate_tests::sandbox::condition;

use super::*;

#[tokio::test]
async fn a_class_config_becomes_a_plane_that_follows_its_routes_without_calling_cloudflare() {
    let sandbox = builder().start().await;
    let tunnel = install_class(&sandbox).await;
    sandbox.apply(vec![shared_gateway(), origin().await]).await.ok();
    sandbox.wait_for_reason("Gateway", "gw", "Programmed", "Pending").await;
    sandbox.roll_out(SHARED_PLANE).await;
    sandbox.wait_for_condition("Gateway", "gw", "Programmed", "True").await;
    assert_eq!(sandbox.get("Gateway", "gw").await["status"]["addresses"][0]["value"], tunnel.domain());
    assert_eq!(
        secret_value(&sandbox, &format!("{SHARED_PLANE}-token"), "tunnel-token").await,
        tunnel.token().as_bytes()
    );
    has_services(&sandbox, &tunnel.id, &[TO_PROXY]).await;

    let pod = ProxyPod::start(&sandbox, SHARED_PLANE, "first").await;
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
    let token = generated_token(&sandbox, SHARED_PLANE).await;
    eventually("the stored copy", async || {
        ensure!(stored_table(&sandbox, SHARED_PLANE, &token).await.rules.len() == 2);
        Ok(())
    })
    .await;
    sandbox.operator().kill().await;
    ProxyPod::start(&sandbox, SHARED_PLANE, "second").await.answers("app.example.com/a?v=2", "/base/a?v=2").await;
}

#[tokio::test]
async fn new_endpoints_are_pushed_even_while_the_credentials_are_gone() {
    let sandbox = builder().start().await;
    install_class(&sandbox).await;
    sandbox.apply(vec![shared_gateway(), fixture::service(), fixture::route()]).await.ok();
    let pod = ProxyPod::start(&sandbox, SHARED_PLANE, "only").await;
    pod.answers("app.example.com/", "503").await;
    sandbox.delete("Secret", &format!("{NAMESPACE}/api")).await;
    sandbox.wait_for_reason("GatewayClassConfig", "main", "SecretsResolved", "SecretsMissing").await;
    sandbox.wait_for_reason("Gateway", "gw", "Accepted", "InvalidParameters").await;

    let token = generated_token(&sandbox, SHARED_PLANE).await;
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
    sandbox.roll_out(SHARED_PLANE).await;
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
    sandbox.wait_for("Deployment", SHARED_PLANE, |_| true).await;
    let claimed = sandbox.account.tunnel_named("t").unwrap();

    sandbox.patch("GatewayClassConfig", "main", json!({"spec": {"tunnelID": claimed.id}})).await;
    let valid = sandbox.wait_for_condition("GatewayClassConfig", "main", "Valid", "False").await;
    assert!(valid["message"].as_str().unwrap().contains("a CloudflareTunnel manages"), "{valid}");
    assert_eq!(sandbox.find("Deployment", SHARED_PLANE).await, None);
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

#[tokio::test]
async fn a_slip_in_the_config_or_the_class_keeps_the_pods_and_the_address() {
    let sandbox = builder().start().await;
    let tunnel = install_class(&sandbox).await;
    sandbox.apply(shared_gateway()).await.ok();
    let has_address = |gateway: &Value| gateway["status"]["addresses"][0]["value"] == tunnel.domain();
    sandbox.wait_for("Gateway", "gw", has_address).await;
    let uid = sandbox.wait_for("Deployment", SHARED_PLANE, |_| true).await["metadata"]["uid"].take();

    for (kind, name, slip, mended) in [
        (
            "GatewayClassConfig",
            "main",
            json!({"tunnelID": "00000000-0000-4000-8000-000000000000"}),
            json!({"tunnelID": tunnel.id}),
        ),
        (
            "GatewayClass",
            "planes",
            json!({"parametersRef": {"name": "mian"}}),
            json!({"parametersRef": {"name": "main"}}),
        ),
    ] {
        sandbox.patch(kind, name, json!({"spec": slip})).await;
        sandbox.wait_for_reason("Gateway", "gw", "Accepted", "InvalidParameters").await;
        let reason = if kind == "GatewayClass" { "Unused" } else { "Invalid" };
        sandbox.wait_for_reason("GatewayClassConfig", "main", "Programmed", reason).await;
        assert!(has_address(&sandbox.get("Gateway", "gw").await), "{kind}");
        assert_eq!(sandbox.get("Deployment", SHARED_PLANE).await["metadata"]["uid"], uid, "{kind}");
        sandbox.patch(kind, name, json!({"spec": mended})).await;
        sandbox.wait_for_condition("Gateway", "gw", "Accepted", "True").await;
    }
    sandbox.delete("Gateway", "gw").await;
    sandbox.delete("GatewayClass", "planes").await;
    sandbox.wait_until_gone("Deployment", SHARED_PLANE).await;
}

#[tokio::test]
async fn an_account_id_in_the_secret_spares_the_search_for_one() {
    let sandbox = builder().start().await;
    let tunnel = install_class(&sandbox).await;
    sandbox.wait_for_condition("GatewayClassConfig", "main", "Valid", "True").await;
    sandbox.operator().stop().await;
    let secret = secret_with("api", "api-token", API_TOKEN).namespace(NAMESPACE);
    sandbox.apply(secret.set("/stringData/account-id", format!("{}\n", sandbox.account.id))).await.ok();
    sandbox.delete("Deployment", SHARED_PLANE).await;
    sandbox.cloudflare.clear_calls();
    sandbox.operator().start().await;
    sandbox.wait_for("Deployment", SHARED_PLANE, |_| true).await;
    assert!(sandbox.cloudflare.calls().iter().all(|call| call.path.contains(&tunnel.id)));
}

#[tokio::test]
async fn service_imports_are_served_where_their_crd_is_installed() {
    let sandbox = builder().start().await;
    install_class(&sandbox).await;
    let route = fixture::route()
        .spec("{rules: [{backendRefs: [{group: multicluster.x-k8s.io, kind: ServiceImport, name: web, port: 80}]}]}");
    sandbox.apply(vec![shared_gateway(), route]).await.ok();
    sandbox.wait_for_reason("HTTPRoute", "web", "ResolvedRefs", "BackendNotFound").await;

    let definition = Manifest::parse(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, \
          metadata: {name: serviceimports.multicluster.x-k8s.io}, \
          spec: {group: multicluster.x-k8s.io, scope: Namespaced, names: {kind: ServiceImport, plural: serviceimports}, \
            versions: [{name: v1alpha1, served: true, storage: true, \
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}",
    );
    sandbox.apply(definition).await.ok();
    let import =
        object("multicluster.x-k8s.io/v1alpha1", "ServiceImport", "web", "{type: ClusterSetIP, ports: [{port: 80}]}");
    eventually("the CRD to be served", async || sandbox.apply(import.clone()).await.into_result()).await;
    sandbox.wait_for_condition("HTTPRoute", "web", "ResolvedRefs", "True").await;
}
