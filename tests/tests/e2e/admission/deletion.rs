//! What deleting is told, and when it is refused.

use super::*;

async fn try_deleting(sandbox: &Sandbox, kind: &str, name: &str) -> flaregate_tests::sandbox::Output {
    sandbox.kubectl(&["delete", kind, name, "--dry-run=server"]).await
}

#[tokio::test]
async fn deleting_what_serves_warns_and_protection_refuses_only_while_the_webhook_is_up() {
    let sandbox = Sandbox::builder().without_operator().start().await;
    let protected = |manifest: Manifest| manifest.annotation("cfgate.io/deletion-protection", "true");
    let several = fixture::route().name("several").set("/spec/hostnames", json!(["a.example.com", "b.example.com"]));
    let foreign = fixture::gateway().name("foreign").spec("{gatewayClassName: another}");
    sandbox.apply([several, fixture::gateway().name("idle"), protected(foreign)]).await.ok();
    apply_standard_objects(&sandbox).await;

    for (kind, name) in [("Gateway", "gw"), ("CloudflareTunnel", "t")] {
        let parts = [&format!("{kind} default/{name} stops serving 3 hostnames"), "[deletion-unpublishes]"];
        try_deleting(&sandbox, kind, name).await.warned_with(&parts);
    }
    sandbox.apply([fixture::ingress_class(), fixture::ingress()]).await.ok();
    eventually("the class's warning", async || {
        let warnings = try_deleting(&sandbox, "IngressClass", "cloudflare").await.warnings;
        ensure!(warnings.concat().contains("stops serving 1 hostname"), "{warnings:?}");
        Ok(())
    })
    .await;
    for name in ["idle", "foreign"] {
        assert_eq!(try_deleting(&sandbox, "Gateway", name).await.ok().warnings, [] as [String; 0]);
    }

    let objects = [("Gateway", "gw"), ("CloudflareTunnel", "t"), ("CloudflareDNS", "d"), ("HTTPRoute", "web")];
    sandbox.apply([fixture::gateway(), fixture::tunnel(), fixture::dns(), fixture::route()].map(protected)).await.ok();
    for (kind, name) in objects {
        try_deleting(&sandbox, kind, name).await.refused_with(&["remove the annotation", "[deletion-protected]"]);
    }
    sandbox.kubectl(&["delete", "cft", "--all"]).await.refused_with(&["[deletion-protected]"]);
    sandbox.apply(protected(fixture::route().name("stranded").set("/spec/parentRefs/0/name", "gone"))).await.ok();
    try_deleting(&sandbox, "HTTPRoute", "stranded").await.refused_with(&["[deletion-protected]"]);
    sandbox.apply(fixture::dns()).await.ok();
    try_deleting(&sandbox, "CloudflareDNS", "d").await.ok();

    sandbox.webhook().kill().await;
    for (kind, name) in objects {
        sandbox.delete(kind, name).await;
    }
}
