//! The life of the Helm release: install, upgrade, certificate renewal and uninstall.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flaregate_tests::pods::{self, Installation, WEBHOOK, WEBHOOK_SECRET};
use flaregate_tests::sandbox::{NAMESPACE, RELEASE, eventually, eventually_within, fixture};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::{name, publish, wait_for_origin};

const CONFIGURATIONS: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

async fn pods_of(installation: &Installation, component: &str) -> Vec<Value> {
    installation.pods(NAMESPACE, "app.kubernetes.io/component", component).await
}

/// The component's pods, once those of earlier rollouts are gone. All are ready, and none has restarted.
async fn settled(installation: &Installation, component: &str) -> Vec<String> {
    let pods = eventually(&format!("two {component} pods"), async || {
        let pods = pods_of(installation, component).await;
        ensure!(pods.len() == 2, "there are {}", pods.len());
        Ok(pods)
    })
    .await;
    for status in pods.iter().map(|pod| &pod["status"]["containerStatuses"][0]) {
        assert!(status["ready"] == true && status["restartCount"] == 0, "{status:#}");
    }
    pods.iter().map(|pod| name(pod).to_owned()).collect()
}

fn certificates(base64: &Value) -> Vec<CertificateDer<'static>> {
    let pem = BASE64_STANDARD.decode(base64.as_str().unwrap()).unwrap();
    CertificateDer::pem_slice_iter(&pem).map(Result::unwrap).collect()
}

async fn stored_certificate(installation: &Installation, secret: &str) -> CertificateDer<'static> {
    certificates(&installation.get("Secret", &format!("{NAMESPACE}/{secret}")).await["data"]["tls.crt"]).remove(0)
}

/// cert-manager adds a renewed CA to the bundle, and keeps the old one until it expires.
async fn trusted_cas(installation: &Installation, configuration: &str) -> Vec<CertificateDer<'static>> {
    certificates(&installation.get(configuration, WEBHOOK).await["webhooks"][0]["clientConfig"]["caBundle"])
}

/// What a pod serves, verified as the API server verifies it.
async fn served_certificate(installation: &Installation, pod: &str) -> Result<CertificateDer<'static>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted_cas(installation, CONFIGURATIONS[1]).await);
    let builder = ClientConfig::builder_with_provider(Arc::clone(CryptoProvider::get_default().unwrap()));
    let tls = TlsConnector::from(Arc::new(
        builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth(),
    ));
    let forward = installation.forward(NAMESPACE, &format!("pod/{pod}"), 9443).await?;
    let host = ServerName::try_from(format!("{WEBHOOK}.{NAMESPACE}.svc"))?;
    let stream = tls.connect(host, TcpStream::connect(forward.address()).await?).await?;
    Ok(stream.get_ref().1.peer_certificates().unwrap()[0].clone())
}

/// Renews a certificate, and returns the new one once it is in its Secret.
async fn renew(installation: &Installation, name: &str, secret: &str) -> CertificateDer<'static> {
    let old = stored_certificate(installation, secret).await;
    installation.renew_certificate(name).await;
    eventually(&format!("a new certificate in {secret}"), async || {
        let new = stored_certificate(installation, secret).await;
        ensure!(new != old, "it has the old one");
        Ok(new)
    })
    .await
}

#[tokio::test]
async fn an_install_that_has_waited_refuses_a_mistake_through_the_webhooks_service() {
    let installation = Installation::start().await;
    installation
        .dry_run(fixture::dns().spec("{tunnelRef: null}"))
        .await
        .refused_with(&["denied the request", "tunnelRef"]);
    for component in ["operator", "webhook"] {
        settled(&installation, component).await;
    }
}

#[tokio::test]
async fn no_apply_fails_during_an_upgrade_and_the_new_leader_carries_on() {
    let installation = Installation::start().await;
    let url = publish(&installation, "upgraded").await;
    let old = [settled(&installation, "operator").await, settled(&installation, "webhook").await].concat();
    installation
        .while_applying(async {
            installation.install(json!({"podAnnotations": {"upgraded": "yes"}})).await.ok();
            let new = [settled(&installation, "operator").await, settled(&installation, "webhook").await].concat();
            assert!(new.iter().all(|pod| !old.contains(pod)), "{old:?} became {new:?}");
        })
        .await;

    assert_eq!(installation.visitor().get(&url).await.unwrap()["name"], "web");
    installation.patch("HTTPRoute", "upgraded/web", json!({"spec": {"hostnames": ["renamed.example.com"]}})).await;
    wait_for_origin(&installation, "http://renamed.example.com", "web").await;
}

#[tokio::test]
async fn a_renewed_certificate_is_served_with_no_restart_and_no_failed_apply() {
    let installation = Installation::start().await;
    println!("The certificate comes from {}.", if installation.has_cert_manager { "cert-manager" } else { "a Secret" });
    let pods = settled(&installation, "webhook").await;
    installation
        .while_applying(async {
            if installation.has_cert_manager {
                let ca = format!("{WEBHOOK}-ca");
                renew(&installation, &ca, &ca).await;
            }
            let renewed = renew(&installation, WEBHOOK, WEBHOOK_SECRET).await;
            for pod in &pods {
                // Any change to a pod has the kubelet refresh its volumes now, and not within a minute or two.
                let nudge = json!({"metadata": {"annotations": {"renewed": "yes"}}});
                installation.patch("Pod", &format!("{NAMESPACE}/{pod}"), nudge).await;
                eventually_within(
                    Duration::from_secs(240),
                    &format!("{pod} to serve the new certificate"),
                    async || {
                        ensure!(served_certificate(&installation, pod).await? == renewed, "it serves the old one");
                        Ok(())
                    },
                )
                .await;
            }
        })
        .await;
    assert_eq!(settled(&installation, "webhook").await, pods);
    if installation.has_cert_manager {
        let ca = stored_certificate(&installation, &format!("{WEBHOOK}-ca")).await;
        for configuration in CONFIGURATIONS {
            eventually(&format!("the {configuration} to trust the renewed CA"), async || {
                ensure!(trusted_cas(&installation, configuration).await.contains(&ca), "it does not");
                Ok(())
            })
            .await;
        }
    }
}

#[tokio::test]
async fn traffic_outlasts_an_uninstall_and_a_new_install_takes_over() {
    let installation = Installation::start().await;
    let url = publish(&installation, "kept").await;
    let id = installation.get("CloudflareTunnel", "kept/t").await["status"]["tunnelId"].take();

    installation.helm(&["uninstall", RELEASE, "--namespace", NAMESPACE, "--wait"]).await.ok();
    eventually("the release's pods to stop", async || {
        ensure!(installation.pods(NAMESPACE, "app.kubernetes.io/instance", RELEASE).await.is_empty(), "some run");
        Ok(())
    })
    .await;
    for configuration in CONFIGURATIONS {
        assert_eq!(installation.find(configuration, WEBHOOK).await, None);
    }
    assert_eq!(installation.visitor().get(&url).await.unwrap()["name"], "web");

    installation.install(json!({})).await.ok();
    installation.apply(pods::origin("next").map(|object| object.namespace("kept"))).await.ok();
    let rules = json!([{"backendRefs": [{"name": "next", "port": 80}]}]);
    installation.patch("HTTPRoute", "kept/web", json!({"spec": {"rules": rules}})).await;
    wait_for_origin(&installation, &url, "next").await;
    assert_eq!(installation.get("CloudflareTunnel", "kept/t").await["status"]["tunnelId"], id);
}
