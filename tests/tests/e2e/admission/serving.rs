//! The webhook answers through renewals, restarts and odd requests.

use std::fs;

use anyhow::ensure;
use flaregate_tests::sandbox::{Manifest, Sandbox, eventually, fixture};
use kube::api::PostParams;
use reqwest::StatusCode;
use reqwest::tls::TlsInfo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::{apply_standard_objects, creation_review};

#[tokio::test]
async fn the_webhook_keeps_answering() {
    let sandbox = Sandbox::builder().without_operator().webhook_flag("--shutdown-delay=10m").start().await;
    apply_standard_objects(&sandbox).await;

    a8_odd_requests_get_an_answer(&sandbox).await;
    reviews_are_counted_under_a_closed_set_of_labels(&sandbox).await;
    an_object_over_the_limit_is_refused_unread_if_it_is_ours(&sandbox).await;
    a4_no_apply_fails_while_the_certificate_is_renewed(&sandbox).await;
    a7_the_first_and_the_last_review_are_answered(&sandbox).await;
}

/// Each call makes a new connection.
async fn post(sandbox: &Sandbox, path: &str, body: String) -> reqwest::Response {
    sandbox.post_to_webhook(path, body).await.unwrap()
}

async fn review(sandbox: &Sandbox, path: &str, object: Manifest) -> Value {
    let answer: Value = post(sandbox, path, creation_review(&object).to_string()).await.json().await.unwrap();
    assert_eq!(answer["response"]["uid"], "u");
    answer["response"].clone()
}

async fn a8_odd_requests_get_an_answer(sandbox: &Sandbox) {
    let newer_filter = fixture::route().spec("rules: [{filters: [{type: Teleport, teleport: {to: Mars}}]}]");
    for (object, refusal) in [
        (fixture::route().spec("rules: [{}, {matches: [{}]}]"), None),
        (fixture::route().spec("rules: null"), None),
        (fixture::route().spec("hostnames: 7"), None),
        (newer_filter, Some("spec.rules[0].filters[0]")),
        (fixture::dns().spec("zones: example.com"), Some("spec.zones")),
        (fixture::dns().set("/spec", json!([])), Some("spec")),
        (fixture::dns().set("/metadata", 7), Some("metadata: invalid type")),
        (fixture::secret(), None),
    ] {
        review(sandbox, "/mutate", object.clone()).await;
        let response = review(sandbox, "/validate", object).await;
        assert_eq!(response["allowed"], refusal.is_none(), "{response}");
        assert!(refusal.is_none_or(|part| response["status"]["message"].to_string().contains(part)), "{response}");
    }
    let odd = json!({"request": {"uid": "u", "kind": 7}}).to_string();
    assert!(post(sandbox, "/validate", odd).await.text().await.unwrap().contains("not a well-formed AdmissionReview"));
    for body in [String::new(), "{}".to_owned(), "<html>".to_owned(), "[".repeat(100_000)] {
        assert_eq!(post(sandbox, "/validate", body).await.status(), StatusCode::BAD_REQUEST);
    }
    assert_eq!(post(sandbox, "/allow", String::new()).await.status(), StatusCode::NOT_FOUND);
}

async fn reviews_are_counted_under_a_closed_set_of_labels(sandbox: &Sandbox) {
    let metrics = sandbox.webhook().metrics().await;
    for sample in [
        r#"flaregate_admission_reviews_total{kind="CloudflareDNS",operation="create",verdict="refused"} 3"#,
        r#"flaregate_admission_reviews_total{kind="other",operation="create",verdict="allowed"} 1"#,
        "flaregate_admission_duration_seconds_count ",
        "flaregate_webhook_certificate_expiry_timestamp_seconds 67",
    ] {
        assert!(metrics.contains(sample), "no {sample} in {metrics}");
    }
}

async fn an_object_over_the_limit_is_refused_unread_if_it_is_ours(sandbox: &Sandbox) {
    let huge = fixture::route().set("/spec/rules", vec![json!({"name": "a"}); 30_000]);
    let labels = Value::from_iter((0..60_000).map(|number| (format!("l{number}"), "")));
    for (object, refusal) in [
        (huge.clone(), Some("spec: it holds 60008 values, over the limit of 50000")),
        (huge.clone().set("/spec/parentRefs/0/name", "foreign"), None),
        (fixture::route().set("/metadata/labels", labels), Some("metadata: it holds 60004 values")),
        (fixture::route().annotation("note", &"a,".repeat(100_000)), None),
    ] {
        let response = review(sandbox, "/validate", object).await;
        assert_eq!(response["allowed"], refusal.is_none(), "{response}");
        assert!(refusal.is_none_or(|part| response["status"]["message"].to_string().contains(part)), "{response}");
    }
    let mut update = creation_review(&huge.clone().label("a", "b"));
    (update["request"]["operation"], update["request"]["oldObject"]) = (json!("UPDATE"), huge.0);
    let answer: Value = post(sandbox, "/validate", update.to_string()).await.json().await.unwrap();
    assert!(answer["response"]["allowed"] == true && answer.to_string().contains("[too-large]"), "{answer}");
}

/// Fails unless the API server reaches the webhook, since our kinds fail closed.
async fn dry_run_a_tunnel(sandbox: &Sandbox) {
    let tunnel = serde_json::from_value(fixture::tunnel_named("probe").0).unwrap();
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    sandbox.api("CloudflareTunnel", "default").create(&dry_run, &tunnel).await.unwrap();
}

async fn served_certificate(sandbox: &Sandbox) -> Vec<u8> {
    let response = post(sandbox, "/validate", String::new()).await;
    response.extensions().get::<TlsInfo>().unwrap().peer_certificate().unwrap().to_vec()
}

async fn a4_no_apply_fails_while_the_certificate_is_renewed(sandbox: &Sandbox) {
    let (certificate_file, key_file) = sandbox.webhook_tls_files();
    let (first, renewed) = (served_certificate(sandbox).await, sandbox.issue_webhook_certificate().await);

    fs::write(certificate_file, &renewed.certificate).unwrap();
    eventually("the half-written pair to be noticed", async || {
        dry_run_a_tunnel(sandbox).await;
        ensure!(sandbox.webhook().log().contains("still serving the previous one"));
        Ok(())
    })
    .await;
    assert_eq!(served_certificate(sandbox).await, first);

    fs::write(key_file, &renewed.key).unwrap();
    let renewed = CertificateDer::from_pem_slice(renewed.certificate.as_bytes()).unwrap();
    eventually("the renewed certificate", async || {
        dry_run_a_tunnel(sandbox).await;
        ensure!(served_certificate(sandbox).await == *renewed);
        Ok(())
    })
    .await;
}

async fn a7_the_first_and_the_last_review_are_answered(sandbox: &Sandbox) {
    let webhook = sandbox.webhook();
    webhook.terminate();
    eventually("readiness to fail", async || {
        ensure!(!webhook.is_ready().await);
        Ok(())
    })
    .await;
    dry_run_a_tunnel(sandbox).await;
    webhook.kill().await;

    webhook.set_flag("--shutdown-delay=0s");
    webhook.start().await;
    // Only a webhook that has the class and the Gateway knows that this route is ours.
    let response = review(sandbox, "/validate", fixture::route().annotation("cfgate.io/ttl", "5")).await;
    assert_eq!(response["allowed"], false);
    dry_run_a_tunnel(sandbox).await;
    assert!(webhook.stop().await.success());
}
