//! Admission, through a real API server.

mod cases;
mod deletion;
mod grants;
mod ingress;
mod policies;
mod serving;
mod traps;

use anyhow::ensure;
use flaregate_tests::sandbox::{Manifest, Sandbox, eventually, fixture};
use serde_json::{Value, json};

/// Applies the standard objects, and waits until the webhook has seen them.
async fn apply_standard_objects(sandbox: &Sandbox) {
    sandbox.apply(fixture::standard()).await.ok();
    let duplicate = fixture::route().name("probe");
    eventually("the webhook to see the standard objects", async || {
        let warnings = sandbox.dry_run(&duplicate).await.warnings;
        ensure!(matches!(&warnings[..], [only] if only.contains("default/web")), "{warnings:?}");
        Ok(())
    })
    .await;
}

/// Waits until the webhook refuses `manifest`, and returns what kubectl printed.
async fn wait_for_refusal(sandbox: &Sandbox, manifest: &Manifest) -> String {
    eventually("a refusal", async || {
        let output = sandbox.dry_run(manifest).await;
        ensure!(output.stderr.contains("denied the request"), "{output}");
        Ok(output.stderr)
    })
    .await
}

/// The least that the webhook needs of an AdmissionReview.
fn creation_review(Manifest(object): &Manifest) -> Value {
    let group = object["apiVersion"].as_str().unwrap().split('/').next();
    let kind = json!({"group": group, "kind": object["kind"]});
    json!({"request": {"uid": "u", "kind": kind, "operation": "CREATE", "object": object}})
}
