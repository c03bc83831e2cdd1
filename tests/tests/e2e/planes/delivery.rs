//! Tables on their way to the pods, and into the stored copy.

use flaregate_shared::proxy::{PrivateKey, Roots};
use flaregate_tests::cloudflare::Fault;
use rand::SeedableRng;
use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::SmallRng;

use super::*;

const PUSHED: &str = "cf.k8s.lex.la/ProxyConfigPushed";
const STORED: &str = "cf.k8s.lex.la/ProxyConfigStored";

/// A route with 16 header matches in each of `matches`, whose values are as long as they may be.
fn bulky(name: &str, matches: usize, mut value: impl FnMut() -> String) -> Manifest {
    let mut headers = || Vec::from_iter((0..16).map(|index| json!({"name": format!("x-{index}"), "value": value()})));
    let matches = Vec::from_iter((0..matches).map(|_| json!({"headers": headers()})));
    route_to_origin(name, &format!("{name}.example.com")).set("/spec/rules/0/matches", matches)
}

async fn create(sandbox: &Sandbox, manifests: Vec<Manifest>) {
    sandbox.kubectl_with(&["create", "-f", "-"], manifests).await.ok();
}

#[tokio::test]
async fn a_pod_that_cannot_be_reached_is_reported_until_it_is_gone() {
    let sandbox = builder().start().await;
    sandbox.cloudflare.when_writing("configurations").once(Fault::Status(500));
    install_class(&sandbox).await;
    sandbox.apply(vec![shared_gateway(), origin().await]).await.ok();
    let (sound, mut broken) = (
        ProxyPod::start(&sandbox, SHARED_PLANE, "sound").await,
        ProxyPod::start(&sandbox, SHARED_PLANE, "broken").await,
    );
    sandbox.roll_out(SHARED_PLANE).await;
    broken.process.kill().await.unwrap();
    sandbox.apply(route_to_origin("web", "app.example.com")).await.ok();

    let failed = sandbox.wait_for_reason("Gateway", "gw", PUSHED, "ProxyConfigPushFailed").await;
    assert!(failed["message"].as_str().unwrap().starts_with("pod broken does not answer"), "{failed}");
    sound.answers("app.example.com/a", "/base/a").await;
    has_metric(&sandbox, r#"flaregate_resource_ready{resource_namespace="default",name="gw",kind="Gateway"} 0"#).await;
    has_metric(&sandbox, r#"cftunnel_sync_errors_total{error_type="proxy_push"}"#).await;
    has_metric(&sandbox, r#"cftunnel_cloudflare_api_errors_total{method="update",error_type="server_error"} 1"#).await;
    crate::monitoring::assert_documented(&sandbox.operator().metrics().await, "cftunnel");
    sandbox.delete("Pod", &format!("{NAMESPACE}/broken")).await;
    sandbox.wait_for_condition("Gateway", "gw", PUSHED, "True").await;
    has_metric(&sandbox, r#"flaregate_resource_ready{resource_namespace="default",name="gw",kind="Gateway"} 1"#).await;
}

#[tokio::test]
async fn a_copy_that_does_not_fit_is_removed_and_reported_while_pushes_go_on() {
    let sandbox = builder().start().await;
    install_class(&sandbox).await;
    sandbox.apply(vec![shared_gateway(), origin().await]).await.ok();
    let pod = ProxyPod::start(&sandbox, SHARED_PLANE, "only").await;
    let mut rng = SmallRng::seed_from_u64(7);
    let incompressible = ["a", "b"].map(|name| bulky(name, 12, || Alphanumeric.sample_string(&mut rng, 4096)));
    create(&sandbox, [incompressible.into(), vec![route_to_origin("web", "app.example.com")]].concat()).await;

    sandbox.wait_for_reason("Gateway", "gw", STORED, "ProxyConfigTooLarge").await;
    assert_eq!(sandbox.get("Secret", &format!("{SHARED_PLANE}-table")).await["data"], Value::Null);
    pod.answers("app.example.com/a", "/base/a").await;
    sandbox.delete("HTTPRoute", "a").await;
    sandbox.wait_for_condition("Gateway", "gw", STORED, "True").await;
}

#[tokio::test]
async fn routes_that_would_burst_the_table_are_left_out_and_the_others_are_served() {
    let sandbox = builder().start().await;
    install_class(&sandbox).await;
    sandbox.apply(vec![shared_gateway(), origin().await, route_to_origin("app", "old.example.com")]).await.ok();
    let pod = ProxyPod::start(&sandbox, SHARED_PLANE, "only").await;
    let repeated = |(name, matches): (&str, usize)| {
        let hostnames = Vec::from_iter((0..16).map(|index| format!("{name}{index}.example.com")));
        let mut serials = 0..;
        bulky(name, matches, || format!("{:04096}", serials.next().unwrap())).set("/spec/hostnames", hostnames)
    };
    create(&sandbox, [("large", 17), ("newer", 16)].map(repeated).into()).await;
    let left_out = sandbox.wait_for_reason("Gateway", "gw", PUSHED, "RoutesLeftOut").await;
    assert!(
        left_out["message"].as_str().unwrap().contains("1 of its routes, such as HTTPRoute default/newer:"),
        "{left_out}"
    );
    sandbox.wait_for_reason("HTTPRoute", "newer", "Accepted", "LeftOut").await;
    has_metric(
        &sandbox,
        r#"flaregate_routes_left_out{resource_namespace="",name="main",kind="GatewayClassConfig",from="table"} 1"#,
    )
    .await;
    sandbox.apply(route_to_origin("app", "app.example.com")).await.ok();
    pod.answers("app.example.com/a", "/base/a").await;
}

#[tokio::test]
async fn pods_get_tables_under_the_token_that_they_started_with() {
    let sandbox = builder().start().await;
    install_class(&sandbox).await;
    let mut objects = dedicated("default", &sandbox.account.add_tunnel("own").token());
    objects[1] = objects[1].clone().spec("{authTokenSecretRef: {name: auth}}");
    sandbox.apply([vec![secret_with("auth", "auth-token", "first\n"), origin().await], objects].concat()).await.ok();
    let old = ProxyPod::start(&sandbox, "cf-proxy-gw", "old").await;
    let template = sandbox.get("Deployment", "cf-proxy-gw").await["spec"]["template"].take();
    assert_eq!(sandbox.find("Secret", "cf-proxy-gw-auth").await, None);

    sandbox.apply(secret_with("auth", "auth-token", "second")).await.ok();
    sandbox.wait_for("Deployment", "cf-proxy-gw", |found| found["spec"]["template"] != template).await;
    let new = ProxyPod::start(&sandbox, "cf-proxy-gw", "new").await;
    sandbox.delete("Secret", "auth").await;
    sandbox.wait_for_reason("Gateway", "gw", "Accepted", "InvalidParameters").await;
    sandbox.apply(route_to_origin("web", "app.example.com")).await.ok();
    for pod in [&old, &new] {
        pod.answers("app.example.com/a", "/base/a").await;
    }

    sandbox.operator().restart().await;
    let lost = sandbox.wait_for_reason("Gateway", "gw", PUSHED, "ProxyConfigPushFailed").await;
    assert!(lost["message"].as_str().unwrap().contains("restore Secret default/auth"), "{lost}");
}

#[tokio::test]
async fn a_gateways_client_certificate_reaches_the_table_with_its_key_sealed() {
    let sandbox = builder().start().await;
    install_class(&sandbox).await;
    let pair = sandbox.authority().issue("client.example.com").unwrap();
    let secret = secret_with("pair", "tls.crt", &pair.certificate).merge(json!({"stringData": {"tls.key": pair.key}}));
    let policy = "{targetRefs: [{group: '', kind: Service, name: web}], \
        validation: {hostname: web.example.com, wellKnownCACertificates: System}}";
    let gateway = shared_gateway().spec("{tls: {backend: {clientCertificateRef: {name: pair}}}}");
    let objects =
        vec![secret, gateway, fixture::service(), gateway_api("BackendTLSPolicy", "web", policy), fixture::route()];
    sandbox.apply(objects).await.ok();

    let token = generated_token(&sandbox, SHARED_PLANE).await;
    let table = eventually("the certificate", async || {
        let table = stored_table(&sandbox, SHARED_PLANE, &token).await;
        ensure!(
            table
                .upstreams
                .iter()
                .any(|upstream| upstream.tls.as_ref().is_some_and(|tls| tls.client_certificate == Some(0)))
        );
        Ok(table)
    })
    .await;
    assert!(table.client_certificates[0].key == PrivateKey::Clear(pair.key));
    let overheard = stored_table(&sandbox, SHARED_PLANE, "another").await;
    assert!(matches!(overheard.client_certificates[0].key, PrivateKey::Sealed(_)));
}

#[tokio::test]
async fn a_tunnels_origin_authorities_are_used_only_once_every_pod_has_them() {
    let sandbox = builder().start().await;
    let route = fixture::route().annotation("cfgate.io/origin-protocol", "https");
    sandbox.apply([crate::tunnel::published(), vec![fixture::tunnel().spec("{proxy: {}}"), route]].concat()).await.ok();
    let template = sandbox.wait_for("Deployment", "t-cloudflared", |found| {
        found["spec"]["template"]["spec"]["initContainers"].is_array()
    });
    let pod = Manifest(template.await["spec"]["template"].take()).merge(json!({"apiVersion": "v1", "kind": "Pod"}));
    sandbox.apply(pod.name("old").namespace("default")).await.ok();

    let settings = json!({"originDefaults": {"connectTimeout": "7s", "caPoolSecretRef": {"name": "authorities"}}});
    sandbox.apply(secret_with("authorities", "ca.crt", &sandbox.authority().pem())).await.ok();
    sandbox.patch("CloudflareTunnel", "t", json!({"spec": settings})).await;
    let token = generated_token(&sandbox, "t-tunnel-proxy").await;
    let trusts = async |roots: Roots| {
        eventually(&format!("{roots:?}"), async || {
            let upstream =
                stored_table(&sandbox, "t-tunnel-proxy", &token).await.upstreams.pop().context("there is none")?;
            ensure!(upstream.connect_timeout_ms == Some(7000) && upstream.tls.is_some_and(|tls| tls.roots == roots));
            Ok(())
        })
        .await
    };
    trusts(Roots::System).await;
    sandbox.delete("Pod", "old").await;
    trusts(Roots::OriginPool).await;
}
